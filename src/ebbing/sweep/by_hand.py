"""Evicts and restores the rows that a caller names, on any backend."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

from ebbing.inputs.column import to_list
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.ids import read_id_argument, read_ids
from ebbing.inputs.names import normalize_name
from ebbing.inputs.numbers import read_number_list
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.times import instants_of
from ebbing.sweep import apply
from ebbing.sweep.backend import Backend, Row, Spared
from ebbing.sweep.options import SweepOptions

# New values by field. A row that needs none is passed over.
Values: TypeAlias = dict[str, float | None]

# A row that is locked, or was changed just before the write, is tried again for five seconds.
_TRIES, _PAUSE_SECONDS = 100, 0.05


def read_wanted_ids(ids: Any, columns: Columns) -> list[Any]:
    """Read one id or many. Where ids have parts, a tuple of plain values is one id."""
    has_parts = isinstance(columns.id, tuple) and isinstance(ids, tuple) and bool(ids)
    is_one = has_parts and not all(isinstance(each, tuple | list) for each in ids)
    return to_list(read_id_argument([ids] if is_one else ids))


def fields_to_restore(options: SweepOptions) -> list[str]:
    """Return the fields that `restore` and `evict` need; a backend may leave out the others."""
    needed = {"id", "evicted_at", "updated_at", "created_at", "expires_at", "salience"}
    if len(options.params) > 1:
        needed.add("tier")
    return [field for field in options.fields if field in needed]


def evict(backend: Backend, ids: Any, options: SweepOptions) -> NDArray[Any]:
    """Turn live rows into tombstones, and return their ids. Other ids are passed over."""

    def values_for(rows: list[Row]) -> list[Values]:
        stamp: Values = {"evicted_at": max(options.now, backend.clock())}
        return [{} if is_tombstone else stamp for is_tombstone in _are_tombstones(rows, options)]

    apply.check_can_evict(backend, options)
    return _change(backend, ids, options, values_for, "evicted")


def restore(backend: Backend, ids: Any, options: SweepOptions) -> NDArray[Any]:
    """Bring tombstones back, and return their ids. Other ids are passed over."""
    if options.columns.evicted_at is None:
        raise ValueError("restoring needs the evicted_at column")
    return _change(backend, ids, options, lambda rows: _revivals(rows, options), "restored")


def _change(
    backend: Backend,
    ids: Any,
    options: SweepOptions,
    values_for: Callable[[list[Row]], list[Values]],
    verb: str,
) -> NDArray[Any]:
    wanted, done = read_wanted_ids(ids, options.columns), []
    for start in range(0, len(wanted), apply.BATCH_ROWS):
        waiting = wanted[start : start + apply.BATCH_ROWS]
        for _ in range(_TRIES):
            rows, spared = backend.rows(waiting), Spared()
            alike: dict[tuple[tuple[str, float | None], ...], list[Row]] = {}
            for row, values in zip(rows, values_for(rows), strict=True):
                alike.setdefault(tuple(values.items()), []).append(row)
            alike.pop((), None)
            for pairs, some in alike.items():
                spared |= backend.update(some, dict(pairs), lambda ids: None)
                done += [row["id"] for row in some if row["id"] not in spared]
            if not (waiting := list(spared)):
                break
            time.sleep(_PAUSE_SECONDS)
        else:
            raise TimeoutError(
                f"{backend.name}: the row with the id {shown(waiting[0])} is locked or keeps "
                f"changing, and was not {verb}; try again"
            )
    backend.log.info("%s: %s %d of %d", backend.name, verb, len(done), len(wanted))
    return read_ids(done, "ids")


def _are_tombstones(rows: list[Row], options: SweepOptions) -> list[bool]:
    times = [row.get("evicted_at") for row in rows]
    instants = instants_of(times, options.columns.unit, options.columns.zone)
    return [not math.isnan(instant) for instant in instants.tolist()]


def _revivals(rows: list[Row], options: SweepOptions) -> list[Values]:
    unit, zone = options.columns.unit, options.columns.zone
    expiries = read_expiry_instants([row.get("expires_at") for row in rows], unit, zone)
    saliences = read_number_list([row.get("salience") for row in rows])
    first = next(iter(options.params.values()))
    revivals: list[Values] = []
    for at, is_tombstone in enumerate(_are_tombstones(rows, options)):
        values: Values = {"evicted_at": None}
        if "updated_at" in rows[at]:
            values["updated_at"] = options.now
        if -math.inf < expiries[at] <= options.now:
            values["expires_at"] = None
        least = options.params.get(normalize_name(rows[at].get("tier")), first).salience_default
        if saliences[at] < least:
            values["salience"] = least
        revivals.append(values if is_tombstone else {})
    return revivals
