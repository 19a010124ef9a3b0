"""Lists the tombstones of any backend, and explains any of its rows."""

import dataclasses
import math
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.errors import shown
from ebbing.inputs.ids import read_ids, refuse_duplicates
from ebbing.inputs.times import as_datetime, instants_of
from ebbing.kernels.interface import MICROS_PER_DAY, YEAR_10000, Floats
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.aging import wait_days
from ebbing.sweep.backend import Backend, RowsByField, by_field
from ebbing.sweep.classify import classify, classify_when_evicted
from ebbing.sweep.clocks import Clocks
from ebbing.sweep.decision import Decision, Eviction, decide, explain_score
from ebbing.sweep.judgement import clocks_of, judge
from ebbing.sweep.ledger import Ledger, LedgerPage, Positions
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.run import read_ledger

_WILL_BE_PURGED = groups.PURGED | groups.group_of(Verdict.WAITING)


class Tombstone(NamedTuple):
    """A memory that was evicted, and can still be restored.

    Attributes
    ----------
    id
    evicted_at : datetime
    cause : {"cold", "expired", "too_old", "other"}
        It is worked out from the row. "other" covers `evict`, the caps and other parameters.
    purge_after : datetime or None
        The earliest time at which a sweep may purge it, or None if no sweep will. The date moves
        back while its owner is away.
    """

    id: Any
    evicted_at: datetime
    cause: str
    purge_after: datetime | None


def list_tombstones(backend: Backend, options: SweepOptions) -> list[Tombstone]:
    """Return the rows that have a readable `evicted_at`, latest first."""
    if options.columns.evicted_at is None:
        raise ValueError("listing tombstones needs the evicted_at field")
    found: list[tuple[LedgerPage, Positions, Floats, list[str]]] = []

    def note(page: LedgerPage, columns: RowsByField) -> None:
        instants = _evicted_at(columns, options)
        if len(rows := np.flatnonzero(np.isfinite(instants))):
            some = {field: [values[row] for row in rows] for field, values in columns.items()}
            codes = classify_when_evicted(some, instants[rows], options).verdicts.tolist()
            found.append((page, rows, instants[rows], [_cause(code) or "other" for code in codes]))

    clocks = clocks_of(read_ledger(backend, options, note), options)
    tombstones: list[Tombstone] = []
    for page, rows, instants, causes in found:
        purges = _earliest_purges(page, rows, instants, clocks, options)
        times = map(as_datetime, instants.tolist())
        tombstones += map(Tombstone, page.ids[rows].tolist(), times, causes, purges)
    return sorted(tombstones, key=lambda each: each.evicted_at, reverse=True)


def explain(backend: Backend, id: Any, options: SweepOptions) -> Decision:
    """Preview a sweep, and say what it makes of one row. Add how a tombstone stood when evicted."""
    rows = backend.rows([id])
    if not rows:
        raise KeyError(f"{backend.name} has no row with the id {shown(id)}")
    columns = by_field(rows)
    ids = read_ids(columns["id"], "id")
    refuse_duplicates(ids, "id")
    judgement = judge(read_ledger(backend, options), options)
    if (found := judgement.ledger.locate(ids.item(0))) is None:  # the row is not due
        (page,) = classify(ids, columns, Ledger(judgement.ledger.owners), options)
        found = page, 0
    page, row = found
    (decision,) = decide(page, [row], judgement.clocks, options)

    evicted_at = _evicted_at(columns, options)
    if not math.isfinite(evicted_at.item()):
        return decision
    then = classify_when_evicted(columns, evicted_at, options)
    eviction = Eviction(as_datetime(evicted_at.item()), _cause(then.verdicts.item()))
    if eviction.cause is None:
        return dataclasses.replace(decision, eviction=eviction)
    owner, since = page.owners_of(np.array([row])), (options.now - evicted_at) / MICROS_PER_DAY

    def on_clock(days: Floats) -> Floats:
        return judgement.clocks.days(owner, days + since) - judgement.clocks.days(owner, since)

    ages = then.arguments
    if since.item() > 0 and judgement.clocks.differs(owner, ages.age_days + since).item():
        ages = ages._replace(
            age_days=on_clock(ages.age_days), days_since_access=on_clock(ages.days_since_access)
        )
    return dataclasses.replace(
        decision,
        eviction=eviction,
        explanation=explain_score(ages, 0, then.details.item(), options),
        calendar_age_days=then.arguments.age_days.item(),
    )


def _evicted_at(columns: RowsByField, options: SweepOptions) -> Floats:
    values = columns.get("evicted_at", [None] * len(columns["id"]))
    return instants_of(values, options.columns.unit, options.columns.zone)


def _cause(code: int) -> str | None:
    return groups.VERDICTS[code].name.lower() if code in groups.EVICTED else None


def _earliest_purges(
    page: LedgerPage, rows: Positions, evicted_at: Floats, clocks: Clocks, options: SweepOptions
) -> list[datetime | None]:
    evidence = page.evidence
    wait = wait_days(evidence, rows, options)
    # This is null for an expired tombstone, which waits by the calendar.
    days_left = wait - clocks.days(page.owners_of(rows), evidence.tombstone_days[rows])
    on_clock = np.where(days_left > 0, options.now + days_left * MICROS_PER_DAY, np.nan)
    instants = np.fmax(evicted_at + wait * MICROS_PER_DAY, on_clock)
    return [
        as_datetime(round(instant)) if code in _WILL_BE_PURGED and instant < YEAR_10000 else None
        for instant, code in zip(instants.tolist(), page.verdicts[rows].tolist(), strict=True)
    ]
