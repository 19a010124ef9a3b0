"""Reads only the rows that are due."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from ebbing.inputs._records import transpose
from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.sql.constraints import indexed_columns
from ebbing.sql.dialects.base import Condition
from ebbing.sql.target import Target
from ebbing.sql.time_column import TimeColumn
from ebbing.sweep.backend import RowsByField, UnreadGroups


class Part(NamedTuple):
    """Some of the rows that are due, which the index on one field can serve."""

    where: Condition
    first_by: str | None


def can_narrow(target: Target) -> bool:
    """Return whether SQL can pick out the rows that are due, and those that the guards need."""
    compared = {"due_at", "expires_at", "owner", "updated_at", "created_at", "last_accessed_at"}
    return "due_at" in target.column and compared & target.location.keys() <= target.column.keys()


class DueRows:
    def __init__(self, target: Target) -> None:
        self._target = target
        due = target.column["due_at"]
        passed = self._passed("due_at")
        self._parts = [*[Part(where, "due_at") for where in passed], Part(due.is_(None), None)]
        if "expires_at" in target.column:
            is_later = sa.and_(due.is_not(None), _is_not(sa.or_(*passed)))
            self._parts += [
                Part(sa.and_(where, is_later), "expires_at") for where in self._passed("expires_at")
            ]
        if self._can_find_tombstones():
            is_tombstone = target.column["evicted_at"].is_not(None)
            self._parts.append(Part(is_tombstone & self._is_unread(), None))

    def pages(self) -> Iterator[RowsByField]:
        for part in self._parts:
            yield from self._target.pages(part.where, first_by=part.first_by)

    def unread(self) -> UnreadGroups:
        target = self._target
        used = "updated_at" if target.options.writes_are_uses else "last_accessed_at"
        keys = [
            target.selected[target.column[field].name] if field in target.column else sa.null()
            for field in ("owner", "evicted_at", used)
        ]
        query = target.select.with_only_columns(sa.func.count(), *keys).where(self._is_unread())
        groups = target.dialect.fetch(query.group_by(*map(sa.literal_column, "234")))
        rows, owner, evicted_at, uses = transpose(groups, 4)
        return UnreadGroups(owner=owner, rows=rows, evicted_at=evicted_at, uses=[uses])

    def _is_unread(self) -> Condition:
        return _is_not(sa.or_(*[part.where for part in self._parts]))

    def _can_find_tombstones(self) -> bool:
        """Return whether to read the tombstones that are not due, and so report any still in use.

        They are read unless that alone would cost a scan of the whole table.
        """
        target = self._target
        column = target.column.get("evicted_at")
        if column is None or not target.catalog.described[column.name]["nullable"]:
            return False
        indexed = indexed_columns(target)
        return column.name in indexed or target.column["due_at"].name not in indexed

    def _passed(self, field: str) -> list[Condition]:
        """Narrow down the rows whose time has passed. Python then compares the times itself."""
        # Comparing times as text ignores their zones, so a day's margin keeps an expiry on time.
        margin = MICROS_PER_DAY if field == "expires_at" else 0
        now = TimeColumn(self._target, field).value_for(self._target.options.now + margin)
        return self._target.dialect.may_be_by(self._target.column[field], now)


def _is_not(condition: Condition) -> Condition:
    """Negate null-safely, in a form that keeps the planner off the index for so many rows."""
    return condition.is_not(sa.true())
