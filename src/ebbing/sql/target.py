"""The caller's table as one call sees it: where its fields are, its scope, and its pages."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any

import sqlalchemy as sa

from ebbing.inputs._records import transpose
from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.column import fill_nulls, to_list
from ebbing.inputs.near_miss import mark_near_misses, near_misses_by_field
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.times import instants_of
from ebbing.inputs.unreadable import parse_json
from ebbing.kernels.interface import Floats
from ebbing.sql.catalog import Catalog, Location
from ebbing.sql.dialects.base import Condition
from ebbing.sql.ids import IdColumns
from ebbing.sql.match import Match
from ebbing.sweep._rows import as_rows
from ebbing.sweep.backend import Row, RowsByField
from ebbing.sweep.documents import DocumentReader
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.owners import owner_fields

PAGE_ROWS = 10_000
_DATE_LENGTH = len("2026-01-31")
_TIME_TYPES = sa.DateTime, sa.Date, sa.Integer, sa.Numeric, sa.Float, sa.String, sa.types.NullType


class Target:
    """`location` has every field but the id. `column` has those that are columns of their own."""

    def __init__(
        self,
        catalog: Catalog,
        match: Mapping[str, Any] | None,
        options: SweepOptions,
        fields: Sequence[str],
        *,
        is_judged: bool = False,
    ) -> None:
        """If the rows are to be judged, one that has `is_pinned` for `pinned` is unreadable."""
        self.catalog, self.dialect, self.name = catalog, catalog.dialect, catalog.table_name.name
        self.options = options
        self.ids, self.location = self._locate(fields)
        self.column = {
            field: catalog.table.c[location.column]
            for field, location in self.location.items()
            if not location.path
        }
        if "evicted_at" in self.location:
            self._check_evicted_at()
        self.match = Match(catalog, match)
        self.scope = self.match.conditions()

        self._in_json = [field for field in self.location if field not in self.column]
        self.json_columns = {self.location[field].column for field in self._in_json}
        self.documents = DocumentReader(options.columns, self._in_json)
        self._is_judged = is_judged
        self._near_misses = near_misses_by_field(
            options.columns, self.column if is_judged else (), catalog.described
        )
        self.owner_columns = self._find_owner_columns()
        keys = [column.name for column in self.ids.columns] + self.owner_columns
        others = chain([at.column for at in self.location.values()], *self._near_misses.values())
        self.selected = {
            name: catalog.readable(name, is_key=name in keys) for name in chain(keys, others)
        }
        for name in self.json_columns:
            self.selected[name] = self.dialect.json_text(catalog.table.c[name], self.selected[name])
        self.select = sa.select(*self.selected.values()).where(*self.scope)

    def read(self, query: sa.Executable) -> RowsByField:
        """Run a query that selects what `select` does."""
        return self.by_field(self.dialect.fetch(query))

    def by_field(self, rows: list[Any]) -> RowsByField:
        """Turn rows of `select` into a list of values for each field."""
        lists = zip(self.selected, transpose(rows, len(self.selected)), strict=True)
        stored = {name: self.catalog.plain(name, values) for name, values in lists}
        page: dict[str, Any] = {"id": self.ids.join(stored)}
        page |= {field: stored[column.name] for field, column in self.column.items()}
        mark_near_misses(page, self._near_misses, stored, self.options.columns)
        if self.owner_columns:
            page["owner"] = self.owners(stored)
        if not self.json_columns:
            return page
        documents: list[dict[str, Any]] = [{} for _ in rows]
        for name in sorted(self.json_columns):
            for document, text in zip(documents, stored[name], strict=True):
                document[name] = parse_json(text)
        if self._is_judged:
            if self.options.columns.owner is None:
                # Every page gets the field, or a row would seem changed when read among others.
                page.setdefault("owner", [None] * len(rows))
                for name in self.owner_columns:  # a key in JSON may come before or after these
                    for document, owner in zip(documents, stored[name], strict=True):
                        document[name] = owner
            return page | self.documents.read(documents)
        found = find_fields(Records(documents), self.options.columns, self._in_json)
        return page | {f: to_list(found.get(f, [None] * len(rows))) for f in self._in_json}

    def as_rows(self, rows: list[Any]) -> list[Row]:
        return as_rows(self.by_field(rows), range(len(rows)))

    def pages(self, *where: Condition, first_by: str | None = None) -> Iterator[RowsByField]:
        """Read rows in order of id, or of another field and then id, each page on its own."""
        leading = [] if first_by is None else [self.column[first_by]]
        query = self.select.where(*where).order_by(*leading, *self.ids.columns).limit(PAGE_ROWS)
        after: list[Condition] = []
        while (page := self.read(query.where(*after)))["id"]:
            yield page
            if len(page["id"]) < PAGE_ROWS:
                return
            after = [self.ids.whole > self.ids.bound(page["id"][-1])]
            if first_by:
                lead = self.column[first_by]
                last = self.dialect.bindable(page[first_by][-1], self.catalog.kind(lead.name))
                after = [lead >= last, sa.or_(lead > last, *after)]

    def owners(self, stored: Mapping[str, list[Any]]) -> list[Any]:
        """Return each row's first value in `owner_columns` that is not null."""
        return reduce(fill_nulls, [stored[name] for name in self.owner_columns])

    def guessed_owner(self) -> list[str]:
        """Return the columns, and the keys read so far, that stand in for an unnamed owner."""
        return owner_fields(
            self.options.columns, [*self.owner_columns, *self.documents.owner_fields]
        )

    def instants(self, values: list[Any]) -> Floats:
        return instants_of(values, self.options.columns.unit, self.options.columns.zone)

    def _locate(self, fields: Sequence[str]) -> tuple[IdColumns, dict[str, Location]]:
        columns = self.options.columns
        parts = columns.id if isinstance(columns.id, tuple) else (columns.id,)
        key = [self._find("id", part) for part in parts]
        found = {f: self._find(f, getattr(columns, f)) for f in fields if f != "id"}
        absent = ["id"] * (None in key) + [
            field
            for field, location in found.items()
            if location is None and field not in self.options.optional_fields
        ]
        if absent:
            names = list(self.catalog.described)
            raise AbsentFields(absent, columns, names, self.catalog.how_to_add_evicted_at())
        if any(location and location.path for location in key):
            raise ValueError(f"id is {columns.id!r}; over SQL it must be a column, not inside one")
        names = [location.column for location in key if location]
        return (
            IdColumns(self.catalog, names, is_composite=isinstance(columns.id, tuple)),
            {field: location for field, location in found.items() if location},
        )

    def _find_owner_columns(self) -> list[str]:
        if "owner" in self.column:
            return [self.column["owner"].name]
        names = self.catalog.described if self._is_judged else ()
        return [
            name
            for name in owner_fields(self.options.columns, names)
            if not isinstance(self.catalog.kind(name), sa.JSON | sa.ARRAY)
        ]

    def _find(self, field: str, name: Any) -> Location | None:
        if not isinstance(name, str):
            raise TypeError(f"{field} is {name!r}; over SQL it must be a column's name, or a path")
        return self.catalog.locate(name)

    def _check_evicted_at(self) -> None:
        location = self.location["evicted_at"]
        others = [each for field, each in self.location.items() if field != "evicted_at"]
        for other in [*others, *[Location(column.name) for column in self.ids.columns]]:
            depth = min(len(location.path), len(other.path))
            if other.column == location.column and other.path[:depth] == location.path[:depth]:
                raise ValueError("evicted_at must be a field of its own, since the sweep writes it")
        kind = self.catalog.kind(location.column)
        is_too_small = isinstance(kind, sa.SmallInteger | sa.Enum) or (
            isinstance(kind, sa.String) and (kind.length or _DATE_LENGTH) < _DATE_LENGTH
        )
        if not location.path and (is_too_small or not isinstance(kind, _TIME_TYPES)):
            raise ValueError(
                f"evicted_at is the column {location.column!r}, whose type {type(kind).__name__} "
                "cannot hold a time. A sweep needs a column of its own: "
                + self.catalog.how_to_add_evicted_at()
            )
