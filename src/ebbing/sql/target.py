"""The caller's table: its columns, the scope of a sweep, and how to page through it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from ebbing.inputs.errors import shown
from ebbing.inputs.tables import absent_fields, respelled
from ebbing.retention.judge import Judge
from ebbing.sql.database import fetch, is_sqlite

Condition = sa.ColumnElement[bool]
Row = tuple[Any, ...]


class Raw(sa.types.UserDefinedType[Any]):
    """Passes values to and from the driver untouched, so that what was read compares equal."""

    cache_ok = True


class Target:
    """A table as one sweep sees it. `column` maps the sweep's fields to its columns."""

    def __init__(
        self, connection: sa.Connection, table: Any, judge: Judge, match: Mapping[str, Any] | None
    ) -> None:
        self.connection = connection
        self.judge = judge
        self._inspector = sa.inspect(connection)
        self.schema, self.name = self._locate(table)
        self.described = {c["name"]: c for c in self._inspector.get_columns(self.name, self.schema)}
        self.table = raw_table(self.schema, self.name, self.described)
        self.column = {field: self.table.c[name] for field, name in self._names().items()}
        self._match = self._read_match(match)
        self.scope = [self.table.c[name] == value for name, value in self._match.items()]
        self.select = sa.select(*map(self.readable, self.column)).where(*self.scope)

    def readable(self, field: str) -> sa.ColumnElement[Any]:
        """Select a field so that every value can be fetched, and comes back exactly."""
        column = self.column[field]
        kind = self.described[column.name]["type"]
        if field == "id" or is_sqlite(self.connection):
            return column
        if isinstance(kind, sa.DateTime | sa.Date):  # drivers cannot load 'infinity'
            return sa.cast(column, sa.Text)
        return sa.cast(column, sa.Double) if isinstance(kind, sa.REAL) else column

    def pages(
        self, where: Sequence[Condition], size: int, first_by: str | None = None
    ) -> Iterator[list[Row]]:
        """Read rows in order of id, or of another field and then id, each page on its own."""
        key = self.column["id"]
        lead = None if first_by is None else self.column[first_by]
        query = (
            self.select.where(*where).order_by(*([] if lead is None else [lead]), key).limit(size)
        )
        after: list[Condition] = []
        while rows := fetch(self.connection, query.where(*after)):
            last = dict(zip(self.column, rows[-1], strict=True))
            is_full = len(rows) == size
            yield rows
            if not is_full:
                return
            after = [key > last["id"]]
            if lead is not None and first_by:
                after = [lead >= last[first_by], sa.or_(lead > last[first_by], *after)]

    def refuse_duplicate_ids(self) -> None:
        key = self.column["id"]
        fixed = {key.name, *[name for name, value in self._match.items() if value is not None]}
        if any(names and set(names) <= fixed for names in self._unique_keys()):
            return
        twice = sa.select(key).where(*self.scope).group_by(key).having(sa.func.count() > 1)
        if rows := fetch(self.connection, twice.limit(1)):
            raise ValueError(
                f"more than one row has {key.name} {shown(rows[0][0])}; ids must be unique. "
                'If they repeat across tenants, sweep each with match={"tenant": ...}'
            )

    def _unique_keys(self) -> Iterator[Sequence[str | None]]:
        yield self._inspector.get_pk_constraint(self.name, self.schema)["constrained_columns"]
        for index in self._inspector.get_indexes(self.name, self.schema, include_auto_indexes=True):
            is_partial = any(key.endswith("_where") for key in index.get("dialect_options", {}))
            if index["unique"] and not is_partial:
                yield index["column_names"]

    def _locate(self, table: Any) -> tuple[str | None, str]:
        table = getattr(table, "__table__", table)
        if isinstance(table, sa.Table):
            return table.schema, table.name
        if not isinstance(table, str):
            raise TypeError(f"table is {table!r}; it must be a name or a SQLAlchemy Table")
        names = self._inspector.get_table_names()
        if table in names:
            return None, table
        schema, _, name = table.strip().rpartition(".")
        if schema in self._inspector.get_schema_names() and self._inspector.has_table(name, schema):
            return schema, name
        if (found := respelled(table, names)) is None:
            raise ValueError(f"there is no table {table!r}. The tables are: {', '.join(names)}")
        return None, found

    def _resolve(self, name: str) -> str | None:
        return name if name in self.described else respelled(name, self.described)

    def _names(self) -> dict[str, str]:
        names, absent = {}, []
        for field in self.judge.fields:
            place = getattr(self.judge.columns, field)
            if not isinstance(place, str):
                raise TypeError(
                    f"Columns: {field} is {place!r}; over SQL it must be a column's name"
                )
            if name := self._resolve(place):
                names[field] = name
            elif field not in self.judge.optional:
                absent.append(field)
        if absent:
            raise absent_fields(absent, self.judge.columns, list(self.described))
        if list(names.values()).count(names.get("evicted_at", "")) > 1:
            raise ValueError("evicted_at must be a column of its own, since the sweep writes to it")
        return names

    def _read_match(self, match: Any) -> dict[str, Any]:
        if match is not None and not isinstance(match, Mapping):
            raise TypeError(f"match is {match!r}; it must map column names to values")
        values = {}
        for given, value in (match or {}).items():
            if (name := self._resolve(given)) is None or name in values:
                raise ValueError(
                    f"match names {given!r}; name each once, of: {', '.join(self.described)}"
                )
            if isinstance(value, list | tuple | set | Mapping | sa.ClauseElement):
                raise TypeError(f"match[{given!r}] is {shown(value)}; it must be one value")
            values[name] = value.item() if isinstance(value, np.generic) else value
        return values


def raw_table(schema: str | None, name: str, columns: Iterable[str]) -> sa.TableClause:
    """Describe a table with every name quoted: SQLAlchemy does not know every keyword."""
    return sa.table(
        sa.quoted_name(name, True),
        *[sa.column(sa.quoted_name(column, True), Raw()) for column in columns],
        schema=schema and sa.quoted_name(schema, True),
    )
