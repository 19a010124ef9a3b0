"""A sweep of any backend, from start to finish."""

import time
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any

from ebbing.inputs.flags import read_flags
from ebbing.inputs.ids import read_ids
from ebbing.sweep import groups
from ebbing.sweep._rows import as_rows
from ebbing.sweep.apply import check_can_evict, evict, purge
from ebbing.sweep.backend import Backend, RowsByField
from ebbing.sweep.classify import classify, field_at_fault
from ebbing.sweep.decision import Decision
from ebbing.sweep.judgement import add_unread, judge
from ebbing.sweep.ledger import Ledger, LedgerPage
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.plan import SweepBraked, SweepPlan


def run_sweep(
    backend: Backend,
    options: SweepOptions,
    *,
    apply: bool,
    on_evict: Callable[[list[Decision]], object] | None = None,
    on_purge: Callable[[list[Any]], object] | None = None,
) -> SweepPlan:
    """Preview a sweep, or carry it out. The hooks run before each batch's commit."""
    if not isinstance(apply, bool):
        raise TypeError(f"apply is {apply!r}; it must be True or False")
    started = time.perf_counter()

    def save_rows(page: LedgerPage, columns: RowsByField) -> None:
        """Keep the values of the rows that may go, to notice if they change meanwhile."""
        positions = page.rows(groups.EVICTED_OR_PURGED | options.may_evict).tolist()
        page.evidence.rows_as_read.update(zip(positions, as_rows(columns, positions), strict=True))

    if apply:
        check_can_evict(backend, options)
    ledger = read_ledger(backend, options, save_rows if apply else None)
    if apply:
        _refuse_flags(ledger, options)
    judgement = judge(ledger, options)
    plan = SweepPlan(judgement)
    _log(backend, "planned", started, plan)
    if not apply:
        return plan

    if not plan.braked or ledger.count(groups.EVICTED_OR_PURGED):  # expiries may pass the brake
        started = time.perf_counter()
        evict(backend, judgement, on_evict)
        purge(backend, ledger, on_purge)
        plan = SweepPlan(judgement, applied=True)
        _log(backend, "applied", started, plan)
    if plan.braked:
        backend.log.info("%s: braked", backend.name)
        raise SweepBraked(plan)
    return plan


def read_ledger(
    backend: Backend,
    options: SweepOptions,
    on_page: Callable[[LedgerPage, RowsByField], None] | None = None,
) -> Ledger:
    """Judge every row of a backend by the calendar. `on_page` sees each page with its values."""
    ledger, read = Ledger(), 0
    for columns in backend.pages():
        start = 0
        for page in classify(read_ids(columns["id"], "id"), columns, ledger, options):
            stop = start + len(page.verdicts)
            if on_page:
                on_page(page, {field: values[start:stop] for field, values in columns.items()})
            ledger.append(page)
            start = stop
        read += start
        backend.log.debug("read %d rows", read, extra={"progress": ("reading", read, None)})
    if unread := backend.unread():
        add_unread(ledger, unread, options)
    ledger.owners.guessed_from = backend.guessed_owner()
    return ledger


def require_hooks(*hooks: object) -> None:
    """Check the caller's own hooks, before they are wrapped or anything is opened."""
    if not all(hook is None or callable(hook) for hook in hooks):
        raise TypeError("on_purge and on_evict must be functions")
    if any(map(iscoroutinefunction, hooks)):  # the rows would go, and the hook would never run
        raise TypeError("this call cannot await on_purge or on_evict; pass a plain function")


def _refuse_flags(ledger: Ledger, options: SweepOptions) -> None:
    """Refuse an `evicted_at` that holds true or false: the application uses it for its own ends."""
    for page, _ in ledger.find(groups.UNREADABLE):
        evidence = page.evidence
        unreadable = evidence.unreadable.items()
        values = [v for row, v in unreadable if field_at_fault(evidence, row) == "evicted_at"]
        if (read_flags(values)[0] >= 0).any():
            raise ValueError(
                f"evicted_at is {options.columns.evicted_at!r}, which holds flags. A sweep writes "
                "times there and later deletes those rows, so add a field for that alone"
            )


def _log(backend: Backend, stage: str, started: float, plan: SweepPlan) -> None:
    seconds = time.perf_counter() - started
    backend.log.info("%s: %s in %.3f s: %s", backend.name, stage, seconds, plan.counts)
