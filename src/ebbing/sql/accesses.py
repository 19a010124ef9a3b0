"""Records accesses, in one statement that no concurrent one can double."""

import math
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ebbing.inputs._records import transpose
from ebbing.sql import places
from ebbing.sql.catalog import Condition
from ebbing.sql.database import set_local, transaction
from ebbing.sql.stamps import Stamp
from ebbing.sql.target import Target
from ebbing.sql.writing import LONG_LOCK_TIMEOUT, NOT_AVAILABLE, sqlstate
from ebbing.sweep.accesses import Access, due_accesses
from ebbing.sweep.backend import Row


def record(target: Target, rows: list[Row]) -> list[Any]:
    """Count an access to those of some rows that are due one, and return the ids that took it."""
    options = target.options
    accesses = due_accesses(rows, options.now, options.columns)
    if not accesses:
        return []
    stamp = Stamp(target, "last_accessed_at", [row["last_accessed_at"] for row in rows])(
        options.now
    )
    try:
        return _write(target, accesses, stamp, skip_locked=False)
    except sa.exc.DBAPIError as error:
        if sqlstate(error) != NOT_AVAILABLE:
            raise
    # Waiting on, with some rows locked, could make the application the victim of a deadlock.
    return _write(target, accesses, stamp, skip_locked=True)


def _write(target: Target, accesses: list[Access], stamp: Any, *, skip_locked: bool) -> list[Any]:
    connection, step = target.connection, target.key.most_ids
    done: list[Any] = []
    with transaction(connection):
        if not skip_locked:
            set_local(connection, {"lock_timeout": LONG_LOCK_TIMEOUT})
        for at in range(0, len(accesses), step):
            some = accesses[at : at + step]
            done += connection.execute(_statement(target, some, stamp, skip_locked=skip_locked))
    return target.key.join(transpose(done, len(target.key.columns)))


def _statement(
    target: Target, accesses: Sequence[Access], stamp: Any, *, skip_locked: bool
) -> sa.Executable:
    values = {target.place["last_accessed_at"]: stamp}
    if "access_count" in target.place:
        values[target.place["access_count"]] = _next_count(target, accesses)
    # Whoever writes first moves the time, or sets the tombstone, to a value that is not listed.
    as_read = [
        _as_read(target, field, {access.row[field] for access in accesses})
        for field in sorted(target.place.keys() & {"last_accessed_at", "evicted_at"})
    ]
    # Locking in order of id keeps two such statements from each waiting for the other.
    locked = (
        sa.select(*target.key.columns)
        .where(*target.scope, target.key.among([access.row["id"] for access in accesses]), *as_read)
        .order_by(*target.key.columns)
        .with_for_update(key_share=True, skip_locked=skip_locked)
        .correlate(None)
    )
    return (
        places.update(target.catalog, values)
        .where(*target.scope, target.key.whole.in_(locked))
        .returning(*target.key.columns)
    )


def _as_read(target: Target, field: str, values: set[Any]) -> Condition:
    """Test for values that were read. A float does not say how JSON spelled it, as 1.50 or 1.5."""
    place = target.place[field]
    floats = {v for v in values if place.path and isinstance(v, float) and math.isfinite(v)}
    tests = [target.holds(field, list(values - floats))] if values - floats else []
    if floats:
        tests.append(places.holds_about(target.catalog, place, min(floats), max(floats)))
    return sa.or_(*tests)


def _next_count(target: Target, accesses: Sequence[Access]) -> sa.ColumnElement[Any]:
    stored = sa.cast(places.value_at(target.catalog, target.place["access_count"]), sa.Text)
    count = sa.cast(sa.func.nullif(sa.func.trim(stored), ""), sa.Numeric)
    counted = [access.row["id"] for access in accesses if access.count_so_far]
    if_null = sa.case((target.key.among(counted), 1), else_=0) if counted else 0
    return sa.cast(sa.func.coalesce(count, if_null) + 1, sa.BigInteger)
