"""`TimeColumn`: how to write a time into a column, matching what the column already holds."""

import math
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from ebbing.inputs.stamps import first_example, write_time
from ebbing.sql.target import Target

# This many of a column's values are searched for one whose form can be copied.
EXAMPLES = 100


class TimeColumn:
    def __init__(self, target: Target, field: str, seen: Iterable[Any] | None = None) -> None:
        """`seen` holds values that were read from the column. Without it, some are fetched."""
        self._target, self._seen = target, seen
        self._column = target.column[field]
        self._kind = target.catalog.kind(self._column.name)

    def value_for(self, instant: float) -> Any:
        return write_time(instant, self.example, self._target.options.columns)

    def value_for_no_time(self) -> Any:
        """Return NULL or, where that is forbidden, a zero time: the default, if that is one."""
        described = self._target.catalog.described[self._column.name]
        if described["nullable"]:
            return None
        default = (described["default"] or "x").partition("::")[0].strip("'")
        return self._target.dialect.bindable(self._zero_time(default), self._kind)

    def _zero_time(self, default: str) -> Any:
        if math.isnan(self._target.instants([default])[0]):
            return 0 if default == "0" else default
        if isinstance(self._kind, sa.DateTime | sa.Date):
            return "1970-01-01 00:00:00" + ("+00" if self._target.dialect.enforces_types else "")
        return "" if isinstance(self.example, str) else 0

    @cached_property
    def example(self) -> Any:
        """A time in the form that is written."""
        kind, is_enforced = self._kind, self._target.dialect.enforces_types
        if isinstance(kind, sa.Integer | sa.Numeric | sa.Float):
            by_type: Any = 1 if isinstance(kind, sa.Integer) else 1.0
        elif isinstance(kind, sa.DateTime):
            moment = datetime(2000, 1, 1, tzinfo=UTC if kind.timezone else None)
            by_type = moment if is_enforced else "2000-01-01 00:00:00.000000"
        elif isinstance(kind, sa.Date):
            by_type = date(2000, 1, 1) if is_enforced else "2000-01-01"
        else:
            return self._stored_example() or "2000-01-01T00:00:00.000000+00:00"
        return by_type if is_enforced else self._stored_example() or by_type

    def _stored_example(self) -> Any:
        """Return a time from this column or else from the rows' dates, if their type is alike."""
        target, columns = self._target, self._target.options.columns
        values = self._fetch(self._column.name) if self._seen is None else self._seen
        dates = target.column.get("updated_at", target.column.get("created_at"))
        if (own := first_example(values, columns)) or dates is None:
            return own
        is_alike = type(self._kind) in {type(target.catalog.kind(dates.name)), sa.types.NullType}
        return first_example(self._fetch(dates.name), columns) if is_alike else None

    def _fetch(self, name: str) -> list[Any]:
        catalog = self._target.catalog
        query = self._target.select.with_only_columns(catalog.readable(name))
        query = query.where(catalog.table.c[name].is_not(None)).limit(EXAMPLES)
        return [value for (value,) in self._target.dialect.fetch(query)]
