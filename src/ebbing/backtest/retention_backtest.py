"""`retention`: replays an access log through periodic sweeps, and fits `DecayParams` to it."""

import dataclasses
import math
from collections.abc import Iterable
from datetime import tzinfo

from ebbing.backtest.access_log import read_accesses, read_memories
from ebbing.backtest.params_fit import Budget, fit_params
from ebbing.backtest.replay_clocks import ReplayClocks
from ebbing.backtest.retention_report import RetentionReport
from ebbing.backtest.sweep_simulator import SweepSimulator
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Many, Number, Table, Time
from ebbing.inputs.parameters import FRACTION, POSITIVE, read_number
from ebbing.inputs.times import read_instants
from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.retention.params import DecayParams, weights_of
from ebbing.sweep.census import FEW_ROWS
from ebbing.sweep.options import LIMIT_READERS, SweepOptions

MAX_SWEEPS = 1_000_000
# Besides the fit, the default proportions are tried at these half-lives in days, and thresholds.
_HALF_LIVES = (90, 180, 365)
_THRESHOLDS = (0.5, 0.2, 0.05)


def retention(
    created_at: Many | Table,
    accessed: Many,
    accessed_at: Many,
    *,
    candidates: Iterable[DecayParams] | None = None,
    fit: bool | None = None,
    salience: Number | Many | None = None,
    owner: Many | None = None,
    actor: Many | None = None,
    sweep_every_days: float = 1,
    protect_days: float = SweepOptions.protect_days,
    idle_days: float | None = SweepOptions.idle_days,
    max_loss: float | None = None,
    max_stored: float | None = None,
    until: Time | None = None,
    columns: Columns = Columns(),
    unit: str | None = None,
    tz: tzinfo | str | None = None,
) -> RetentionReport:
    """Fit `DecayParams` to an access log, and measure what each candidate would store and lose.

    Every access that a recorder would count is a need. One that finds its memory evicted is lost,
    and the memory stays gone.

    Parameters
    ----------
    created_at : column or table
        When each memory was written. Or the table of memories that a sweep reads, whose
        `salience`, owner, `pinned` and `tier` are then found as the sweep finds them.
    accessed, accessed_at, actor : columns
        The log: which memory was needed, when, and by whom. `accessed` holds a table's ids, or
        else row numbers.
    salience, owner : columns, optional
        One value for each memory. With no owner, all memories share one clock.
    candidates : DecayParams, optional
        By default a grid of half-lives and thresholds.
    fit : bool, optional
        Whether to fit `DecayParams` too. By default it does unless `candidates` are given.
    max_loss, max_stored : float, optional
        The budget, which is one of these: the share of needs that may be lost, or the share of
        memories that may be stored, summed over all sweeps. The default is ``max_loss=0.01``.
    until : time, optional
        When the log ends. By default, at its last access.
    sweep_every_days, protect_days, idle_days, columns
        As you run the sweep.
    unit, tz : optional
        How to read every time. By default they are those of `columns`.
    """
    policies = list(dict.fromkeys(_default_grid() if candidates is None else candidates))
    for params in policies:
        weights_of(params)
    budget = _read_budget(max_loss, max_stored)
    period = read_number(sweep_every_days, "sweep_every_days", POSITIVE)
    protect_days = LIMIT_READERS["protect_days"](protect_days, "protect_days")
    idle_days = LIMIT_READERS["idle_days"](idle_days, "idle_days")
    columns = require_columns(columns)
    if unit is not None or tz is not None:
        columns = dataclasses.replace(columns, unit=unit or columns.unit, tz=tz or columns.tz)
    memories = read_memories(created_at, salience, owner, columns)
    log = read_accesses(memories, accessed, accessed_at, actor, columns)

    # Past the last access no need would be seen, so any eviction there would seem to be free.
    origin, end = memories.created.min(), log.times[-1]
    if until is not None:
        end = read_instants(until, "until", columns.unit, columns.zone).item()
        if end < log.times[-1]:
            raise ValueError("until is before the last access of the log")
    days = (end - origin) / MICROS_PER_DAY
    if days > MAX_SWEEPS * period:
        raise ValueError(f"that is over the limit of {MAX_SWEEPS:,} sweeps; raise sweep_every_days")
    log.times[:] -= origin
    log.times[:] /= MICROS_PER_DAY
    if len(memories.created) <= FEW_ROWS:  # a sweep of so few goes by the calendar
        idle_days = None
    clocks = ReplayClocks(memories.owners, log.rows, log.times, days, idle_days)

    # An access to a memory that no sweep evicts runs its owner's clock, and does nothing else.
    decays = memories.decays
    if not decays.all():
        log = log.take(decays[log.rows])
        if not len(log.rows):
            raise ValueError(
                "every memory that the log names is pinned or of a tier that does not decay; "
                "to replay all tiers, pass Columns(tier=None)"
            )
        log = log._replace(rows=(decays.cumsum() - 1)[log.rows])
    simulator = SweepSimulator(
        created=(memories.created[decays] - origin) / MICROS_PER_DAY,
        salience=memories.salience[decays],
        owners=memories.owners[decays],
        log=log,
        clocks=clocks,
        end=days,
        period=period,
        protect_days=protect_days,
    )
    should_fit = candidates is None if fit is None else fit
    fitted = fit_params(simulator, budget) if should_fit else None
    return RetentionReport(simulator, policies, fitted, budget)


def _read_budget(max_loss: float | None, max_stored: float | None) -> Budget:
    if max_loss is not None and max_stored is not None:
        raise ValueError("pass max_loss or max_stored, not both; the fit minimises the other")
    return Budget(
        max_loss=0.01 if max_loss is None else read_number(max_loss, "max_loss", FRACTION),
        max_stored=None if max_stored is None else read_number(max_stored, "max_stored", FRACTION),
    )


def _default_grid() -> list[DecayParams]:
    rates = [DecayParams().lambda_, *[round(math.log(2) / days, 4) for days in _HALF_LIVES]]
    return [
        DecayParams(lambda_=rate, mu=2 * rate, cold_threshold=threshold)
        for rate in rates
        for threshold in _THRESHOLDS
    ]
