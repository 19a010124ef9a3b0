"""A sweep of any backend, from start to finish."""

import time
from collections.abc import Callable
from typing import Any

from ebbing.inputs.flags import read_flags
from ebbing.inputs.ids import read_ids
from ebbing.inputs.times import as_datetime
from ebbing.kernels.sweep_fields import CLOCK_SKEW_MICROS
from ebbing.sweep import groups
from ebbing.sweep._rows import as_rows
from ebbing.sweep.apply import evict, purge
from ebbing.sweep.backend import Backend
from ebbing.sweep.classify import classify, field_at_fault
from ebbing.sweep.decision import Decision
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.plan import SweepBraked, SweepPlan
from ebbing.sweep.planning import conclude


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
    if apply:
        _check_can_apply(backend, options)
    ledger = _read(backend, options, keep_rows=apply)
    if apply:
        _refuse_flags(ledger, options)
    guards = conclude(ledger, options, backend.count_unread)
    plan = SweepPlan(ledger, guards, options)
    _log(backend, "planned", started, plan)
    if not apply:
        return plan
    if plan.braked:
        backend.log.info("%s: braked, so nothing was changed", backend.name)
        raise SweepBraked(plan)

    started = time.perf_counter()
    evict(backend, ledger, options, on_evict)
    purge(backend, ledger, on_purge)
    plan = SweepPlan(ledger, guards, options, applied=True)
    _log(backend, "applied", started, plan)
    return plan


def require_hooks(*hooks: object) -> None:
    """Check the caller's own hooks, before they are wrapped or anything is opened."""
    if not all(hook is None or callable(hook) for hook in hooks):
        raise TypeError("on_purge and on_evict must be functions")


def _check_can_apply(backend: Backend, options: SweepOptions) -> None:
    if options.columns.evicted_at is None:
        raise ValueError("applying a sweep needs an evicted_at column, in which to mark tombstones")
    actual = backend.clock()
    if options.now > actual + CLOCK_SKEW_MICROS:
        raise ValueError(
            f"now is {as_datetime(options.now):%Y-%m-%d %H:%M} UTC, more than a day ahead of "
            f"the database's clock ({as_datetime(actual):%Y-%m-%d %H:%M}); "
            "it can be previewed but not applied"
        )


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


def _read(backend: Backend, options: SweepOptions, *, keep_rows: bool) -> Ledger:
    """Classify every page. With `keep_rows`, save the rows' values, to notice later changes."""
    may_change = groups.EVICTED_OR_PURGED
    if options.max_live is not None:
        may_change |= groups.WARM
    ledger, read = Ledger(), 0
    for columns in backend.pages():
        start = 0
        for page in classify(read_ids(columns["id"], "id"), columns, ledger.owners, options):
            if keep_rows:
                positions = page.rows(may_change)
                rows = as_rows(columns, (positions + start).tolist())
                page.evidence.rows_as_read.update(zip(positions.tolist(), rows, strict=True))
            ledger.append(page)
            start += len(page.verdicts)
        read += start
        backend.log.debug("read %d rows", read, extra={"progress": ("reading", read, None)})
    return ledger


def _log(backend: Backend, stage: str, started: float, plan: SweepPlan) -> None:
    seconds = time.perf_counter() - started
    backend.log.info("%s: %s in %.3f s: %s", backend.name, stage, seconds, plan.counts)
