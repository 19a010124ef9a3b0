"""Lists, restores and explains the tombstones of any backend."""

import dataclasses
import math
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import to_list
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.ids import read_id_argument, read_ids, refuse_duplicates
from ebbing.inputs.names import normalize_name
from ebbing.inputs.numbers import read_number_list
from ebbing.inputs.state import read_expiry
from ebbing.inputs.times import as_datetime, instants_of, to_instants
from ebbing.kernels.interface import Floats
from ebbing.sweep import apply
from ebbing.sweep.backend import Backend, Row, RowsByField, Spared, by_field
from ebbing.sweep.classify import classify
from ebbing.sweep.decision import Decision, Eviction, decide
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.owners import Owners

# A row that is spared while it is being restored is read again, for about five seconds.
_TRIES, _PAUSE_SECONDS = 100, 0.05


class Tombstone(NamedTuple):
    id: Any
    evicted_at: datetime


def list_tombstones(pages: Iterable[RowsByField], columns: Columns) -> list[Tombstone]:
    """Return the rows that have a readable `evicted_at`, latest first."""
    found = []
    for page in pages:
        instants = instants_of(page["evicted_at"], columns.unit, columns.zone)
        rows = np.flatnonzero(np.isfinite(instants)).tolist()
        found += [Tombstone(page["id"][row], as_datetime(instants[row])) for row in rows]
    return sorted(found, key=lambda each: each.evicted_at, reverse=True)


def read_wanted_ids(ids: Any, columns: Columns) -> list[Any]:
    """Read one id or many. Where ids have parts, a tuple of plain values is one id."""
    has_parts = isinstance(columns.id, tuple) and isinstance(ids, tuple) and bool(ids)
    is_one = has_parts and not all(isinstance(each, tuple | list) for each in ids)
    return to_list(read_id_argument([ids] if is_one else ids))


def fields_to_restore(options: SweepOptions) -> list[str]:
    """Return the fields that `restore` needs; a backend may leave out the others."""
    needed = {"id", "evicted_at", "updated_at", "created_at", "expires_at", "salience"}
    if len(options.params) > 1:
        needed.add("tier")
    return [field for field in options.fields if field in needed]


def restore(backend: Backend, ids: Any, options: SweepOptions) -> NDArray[Any]:
    """Bring tombstones back, and return their ids. Live rows and unknown ids are passed over."""
    if options.columns.evicted_at is None:
        raise ValueError("restoring needs the evicted_at column")
    wanted = read_wanted_ids(ids, options.columns)
    restored: list[Any] = []
    for start in range(0, len(wanted), apply.BATCH_ROWS):
        restored += _restore_batch(backend, wanted[start : start + apply.BATCH_ROWS], options)
    backend.log.info("%s: restored %d of %d", backend.name, len(restored), len(wanted))
    return read_ids(restored, "ids")


def _restore_batch(backend: Backend, ids: list[Any], options: SweepOptions) -> list[Any]:
    restored: list[Any] = []
    for _ in range(_TRIES):
        spared: Spared = {}
        for values, rows in _group_by_new_values(backend.rows(ids), options):
            spared |= backend.update(rows, values, lambda ids: None)
            restored += [row["id"] for row in rows if row["id"] not in spared]
        if not spared:
            return restored
        ids = list(spared)
        time.sleep(_PAUSE_SECONDS)
    raise TimeoutError(
        f"{backend.name}: the row with the id {shown(ids[0])} is locked or keeps changing, and "
        "was not restored; try again"
    )


def _group_by_new_values(
    rows: list[Row], options: SweepOptions
) -> list[tuple[Mapping[str, float | None], list[Row]]]:
    """Return the new values that tombstones need, each with the rows that need just those."""
    if not rows:
        return []
    columns = by_field(rows)
    is_tombstone = ~np.isnan(_instants(columns, "evicted_at", options))
    unit, zone = options.columns.unit, options.columns.zone
    expiries = to_instants(read_expiry(columns.get("expires_at", [None] * len(rows)), unit, zone))
    saliences = read_number_list(columns.get("salience", [None] * len(rows)))
    first = next(iter(options.params.values()))
    alike: dict[tuple[tuple[str, float | None], ...], list[Row]] = {}
    for at in np.flatnonzero(is_tombstone).tolist():
        values: dict[str, float | None] = {"evicted_at": None}
        if "updated_at" in columns:
            values["updated_at"] = options.now
        if -math.inf < expiries[at] <= options.now:
            values["expires_at"] = None
        least = options.params.get(normalize_name(rows[at].get("tier")), first).salience_default
        if saliences[at] < least:
            values["salience"] = least
        alike.setdefault(tuple(values.items()), []).append(rows[at])
    return [(dict(values), some) for values, some in alike.items()]


def explain(backend: Backend, id: Any, options: SweepOptions) -> Decision:
    """Say what a sweep would make of one row and, for a tombstone, how it stood when evicted."""
    rows = backend.rows([id])
    if not rows:
        raise KeyError(f"{backend.name} has no row with the id {shown(id)}")
    columns = by_field(rows)
    decision = _decide(columns, options)
    evicted_at = _instants(columns, "evicted_at", options).item()
    if not math.isfinite(evicted_at):
        return decision
    as_live = {field: v for field, v in columns.items() if field not in {"evicted_at", "due_at"}}
    then = _decide(as_live, dataclasses.replace(options, now=evicted_at))
    if then.action != "evict":  # by max_live, under other parameters, or edited since
        return dataclasses.replace(decision, eviction=Eviction(as_datetime(evicted_at), None))
    eviction = Eviction(as_datetime(evicted_at), then.cause)
    return dataclasses.replace(decision, eviction=eviction, explanation=then.explanation)


def _decide(columns: RowsByField, options: SweepOptions) -> Decision:
    ids = read_ids(columns["id"], "id")
    refuse_duplicates(ids, "id")
    (page,) = classify(ids, columns, Owners(), options)
    return decide(ids.item(0), page.verdicts.item(0), page.evidence, 0, options)


def _instants(columns: RowsByField, field: str, options: SweepOptions) -> Floats:
    values = columns.get(field, [None] * len(columns["id"]))
    return instants_of(values, options.columns.unit, options.columns.zone)
