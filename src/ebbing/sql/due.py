"""Picks out the only rows that a call must read: those that are due, or the tombstones."""

from typing import NamedTuple

import sqlalchemy as sa

from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.sql.constraints import indexed_columns
from ebbing.sql.dialects.base import Condition
from ebbing.sql.target import Target
from ebbing.sql.time_column import TimeColumn


class Part(NamedTuple):
    """Some of the rows to read, which the index on one field can serve. Parts do not overlap."""

    where: Condition
    first_by: str | None


def due_rows(target: Target) -> list[Part]:
    """Return no parts if SQL cannot pick these rows out."""
    if "due_at" not in target.column or "expires_at" in target.location.keys() - target.column:
        return []
    due, passed = target.column["due_at"], _passed(target, "due_at")
    parts = [*[Part(where, "due_at") for where in passed], Part(due.is_(None), None)]
    if "expires_at" in target.column:
        is_later = is_in_none(parts)
        parts += [Part(where & is_later, "expires_at") for where in _passed(target, "expires_at")]
    if _can_find_tombstones(target):
        parts.append(Part(target.column["evicted_at"].is_not(None) & is_in_none(parts), None))
    return parts


def tombstone_rows(target: Target) -> list[Part]:
    """Return no parts if SQL cannot pick these rows out."""
    column = target.column.get("evicted_at")
    return [] if column is None else [Part(column.is_not(None), None)]


def is_in_none(parts: list[Part]) -> Condition:
    """Negate null-safely, in a form that keeps the planner off the index for so many rows."""
    return sa.or_(*[part.where for part in parts]).is_not(sa.true())


def _can_find_tombstones(target: Target) -> bool:
    """Return whether to read the tombstones that are not due, and so report any still in use.

    They are read unless that alone would cost a scan of the whole table.
    """
    column = target.column.get("evicted_at")
    if column is None or not target.catalog.described[column.name]["nullable"]:
        return False
    indexed = indexed_columns(target)
    return column.name in indexed or target.column["due_at"].name not in indexed


def _passed(target: Target, field: str) -> list[Condition]:
    """Narrow down the rows whose time has passed. Python then compares the times itself."""
    # Comparing times as text ignores their zones, so a day's margin keeps an expiry on time.
    margin = MICROS_PER_DAY if field == "expires_at" else 0
    now = TimeColumn(target, field).value_for(target.options.now + margin)
    return target.dialect.may_be_by(target.column[field], now)
