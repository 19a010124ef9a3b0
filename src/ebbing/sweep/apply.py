"""Applies a plan to a backend in short batches, and records the rows that it spares."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import Any, NamedTuple

from ebbing.inputs.times import as_datetime
from ebbing.kernels.sweep_fields import CLOCK_SKEW_MICROS
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.backend import Backend, Row, Spared
from ebbing.sweep.decision import Decision, decide
from ebbing.sweep.judgement import Judgement
from ebbing.sweep.ledger import Ledger, LedgerPage
from ebbing.sweep.options import SweepOptions

BATCH_ROWS = 5000
# A batch holds its rows' locks while cascades and hooks run, and only trying shows how long those
# take. So such batches start small, and each is sized by the time that the last one took.
FIRST_ROWS = 20
_FEWEST_ROWS = 5
_MOST_GROWTH = 20
_BATCH_SECONDS = 0.25


class RowToChange(NamedTuple):
    """A row to change: its place in the ledger, and its values as they were read."""

    page: LedgerPage
    position: int
    row: Row


def check_can_evict(backend: Backend, options: SweepOptions) -> None:
    if options.columns.evicted_at is None:
        raise ValueError("evicting needs an evicted_at column, in which to mark tombstones")
    actual = backend.clock()
    if options.now > actual + CLOCK_SKEW_MICROS:
        raise ValueError(
            f"now is {as_datetime(options.now):%Y-%m-%d %H:%M} UTC, more than a day ahead of "
            f"the database's clock ({as_datetime(actual):%Y-%m-%d %H:%M}); "
            "it can be previewed but not applied"
        )


def evict(
    backend: Backend, judgement: Judgement, on_evict: Callable[[list[Decision]], object] | None
) -> None:
    def write(batch: list[RowToChange]) -> Spared:
        def call_on_evict(ids: list[Any]) -> None:
            if on_evict:
                done = set(ids)
                on_evict(_decisions([each for each in batch if each.row["id"] in done], judgement))

        stamp = {"evicted_at": max(judgement.options.now, backend.clock())}
        return backend.update([each.row for each in batch], stamp, call_on_evict)

    rows = _rows_to_change(backend, judgement.ledger, groups.EVICTED, "evicting")
    _in_batches(rows, write, FIRST_ROWS if on_evict else BATCH_ROWS)


def purge(backend: Backend, ledger: Ledger, on_purge: Callable[[list[Any]], object] | None) -> None:
    def write(batch: list[RowToChange]) -> Spared:
        return backend.delete([each.row for each in batch], on_purge or (lambda ids: None))

    needed = _in_batches(
        _rows_to_change(backend, ledger, groups.PURGED, "purging"), write, FIRST_ROWS
    )
    # A tombstone can be deleted once the rows that depend on it are gone. Reversing the order on
    # each retry clears a chain of versions in two passes, whichever way its references point.
    before = None
    while needed and len(needed) != before:
        before, needed = len(needed), _in_batches(reversed(needed), write, FIRST_ROWS)
    _overrule(needed, Verdict.NEEDED)


def _rows_to_change(
    backend: Backend, ledger: Ledger, group: groups.Group, stage: str
) -> Iterator[RowToChange]:
    total, done = ledger.count(group), 0
    for page, positions in ledger.find(group):
        rows_as_read = page.evidence.rows_as_read
        yield from [
            RowToChange(page, position, rows_as_read[position]) for position in positions.tolist()
        ]
        done += len(positions)
        backend.log.debug(
            "%s: %d of %d", stage, done, total, extra={"progress": (stage, done, total)}
        )


def _in_batches(
    rows: Iterable[RowToChange], write: Callable[[list[RowToChange]], Spared], size: int
) -> list[RowToChange]:
    """Write all the rows. Return those that others depend on, and note the rest that are spared."""
    waiting, needed = iter(rows), []
    while batch := list(islice(waiting, min(size, BATCH_ROWS))):
        started = time.perf_counter()
        spared = write(batch)
        growth = min(_BATCH_SECONDS / (time.perf_counter() - started), _MOST_GROWTH)
        size = max(int(len(batch) * growth), _FEWEST_ROWS)
        for verdict in set(spared.values()):
            left = [each for each in batch if spared.get(each.row["id"]) is verdict]
            if verdict is Verdict.NEEDED:
                needed += left
            else:
                _overrule(left, verdict)
    return needed


def _overrule(rows: list[RowToChange], verdict: Verdict) -> None:
    for page, some in groupby(rows, lambda each: each.page):
        page.overrule([each.position for each in some], verdict)


def _decisions(rows: list[RowToChange], judgement: Judgement) -> list[Decision]:
    decisions = []
    for page, some in groupby(rows, lambda each: each.page):
        positions = [each.position for each in some]
        decisions += decide(page, positions, judgement.clocks, judgement.options)
    return decisions
