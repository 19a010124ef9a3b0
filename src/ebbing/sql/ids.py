"""`IdColumns`: the column, or columns, that hold a table's ids. Several give tuples as ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from ebbing.inputs.errors import shown
from ebbing.sql.catalog import Catalog
from ebbing.sql.dialects.base import Condition, Raw


class IdColumns:
    def __init__(self, catalog: Catalog, names: list[str], *, is_composite: bool) -> None:
        self._catalog = catalog
        self._is_composite = is_composite
        self.columns = [catalog.table.c[name] for name in names]
        self.whole = sa.tuple_(*self.columns) if len(names) > 1 else self.columns[0]
        # The most ids in one statement. Those with parts make a chain of ORs, which SQLite limits.
        self.most_ids = 400 if is_composite else 10_000

    def join(self, by_column: Mapping[str, list[Any]]) -> list[Any]:
        """Make ids from the values of each column. One with a null part is null."""
        parts = [by_column[column.name] for column in self.columns]
        if not self._is_composite:
            return parts[0]
        return [None if None in id else id for id in zip(*parts, strict=True)]

    def split(self, id: Any) -> tuple[Any, ...]:
        if not self._is_composite:
            return (id,)
        if not isinstance(id, tuple | list) or len(id) != len(self.columns):
            names = ", ".join(column.name for column in self.columns)
            raise ValueError(f"the id {shown(id)} must have a value for each of: {names}")
        return tuple(id)

    def bound(self, id: Any) -> sa.ColumnElement[Any]:
        """Return an id that was read from this table, to compare with `whole`."""
        parts = [sa.bindparam(None, part, Raw()) for part in self.split(id)]
        return sa.tuple_(*parts) if len(parts) > 1 else parts[0]

    def among(self, ids: list[Any]) -> Condition:
        """Test for ids that were read from this table."""
        if not self._is_composite:
            return self._one_of(self.columns[0], ids)
        *leading, last = self.columns
        endings: dict[tuple[Any, ...], list[Any]] = {}
        for id in ids:
            endings.setdefault(id[:-1], []).append(id[-1])
        return sa.or_(
            *[
                sa.and_(
                    *[column == part for column, part in zip(leading, start, strict=True)],
                    self._one_of(last, ends),
                )
                for start, ends in endings.items()
            ]
        )

    def given(self, ids: Sequence[Any]) -> Condition:
        """Test for ids that a caller, or a shell, gave."""

        def is_given(column: sa.ColumnClause[Any], values: Sequence[Any]) -> Condition:
            return column.in_([s for v in values for s in self._catalog.spellings(column.name, v)])

        if not self._is_composite:
            return is_given(self.columns[0], ids)
        rows = [zip(self.columns, self.split(id), strict=True) for id in ids]
        return sa.or_(
            *[sa.and_(*[is_given(column, [part]) for column, part in row]) for row in rows]
        )

    def _one_of(self, column: sa.ColumnClause[Any], values: list[Any]) -> Condition:
        if len(values) == 1:  # usual for ids with parts, and far quicker to build than a list
            return sa.or_(column == values[0])
        return self._catalog.dialect.is_in(column, values)
