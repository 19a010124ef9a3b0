"""`retention`: replays an access log through periodic sweeps, and fits `DecayParams` to it."""

import math
from collections.abc import Iterable
from datetime import UTC, tzinfo

import numpy as np

from ebbing.backtest.history import read_row_numbers
from ebbing.backtest.params_fit import Budget, fit_params
from ebbing.backtest.retention_report import RetentionReport
from ebbing.backtest.sweep_simulator import SweepSimulator
from ebbing.inputs._labels import Encoder
from ebbing.inputs.column import shared_length, to_floats, to_list
from ebbing.inputs.containers import as_column
from ebbing.inputs.hints import Many, Number, Time
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.parameters import FRACTION, NOT_NEGATIVE, POSITIVE, read_number
from ebbing.inputs.times import read_instants
from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.retention.params import DecayParams, weights_of
from ebbing.retention.score import retention_score

MAX_SWEEPS = 1_000_000
_HALF_LIVES = (90, 180, 365)
_THRESHOLDS = (0.5, 0.2, 0.05)


def retention(
    created_at: Many,
    accessed: Many,
    accessed_at: Many,
    *,
    candidates: Iterable[DecayParams] | None = None,
    fit: bool | None = None,
    salience: Number | Many | None = None,
    actor: Many | None = None,
    sweep_every_days: float = 1,
    protect_days: float = 7,
    max_loss: float | None = None,
    max_stored: float | None = None,
    until: Time | None = None,
    unit: str = "s",
    tz: tzinfo | str = UTC,
) -> RetentionReport:
    """Fit `DecayParams` to an access log, and measure what each candidate would store and lose.

    Every access is a need. One that finds its memory evicted is lost, and the memory stays gone.

    Parameters
    ----------
    created_at, salience : columns
        The memories that a sweep may evict. Leave out pinned ones and other tiers.
    accessed, accessed_at, actor : columns
        The log: the row number of the memory, when it was needed, and by whom.
    candidates : DecayParams, optional
        By default a grid of half-lives and thresholds.
    fit : bool, optional
        Whether to fit `DecayParams` too. By default it does unless `candidates` are given.
    max_loss, max_stored : float, optional
        The budget, which is one of these: the share of needs that may be lost, or the share of
        memories that may be stored, summed over all sweeps. The default is ``max_loss=0.01``.
    until : time, optional
        When the log ends. By default, at its last event.
    sweep_every_days, protect_days, unit, tz
    """
    policies = list(dict.fromkeys(_default_grid() if candidates is None else candidates))
    for params in policies:
        weights_of(params)
    budget = _read_budget(max_loss, max_stored)
    period = read_number(sweep_every_days, "sweep_every_days", POSITIVE)
    created = read_instants(created_at, "created_at", unit, tz)
    times = read_instants(accessed_at, "accessed_at", unit, tz)
    rows = read_row_numbers(accessed, "accessed", len(created))
    actors = None
    if actor is not None:  # a null is encoded as -1, and counts as one more actor
        actors = Encoder().encode_list(to_list(as_column(actor, "actor"))) + np.int64(1)
    saliences = to_floats(read_numbers(salience, "salience"), len(created))
    shared_length(created_at=created, salience=saliences)
    retention_score(0.0, salience=saliences)  # raises an error that names a bad salience's row
    if not shared_length(accessed=rows, accessed_at=times, actor=actors):
        raise ValueError("the log is empty; with no needs there is nothing to lose")
    if (is_early := times < created.take(rows)).any():
        at = int(np.argmax(is_early))
        raise ValueError(f"accessed_at[{at}] is before memory {rows[at]} was created")
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times)
        times, rows, actors = times[order], rows[order], None if actors is None else actors[order]

    origin, end = created.min(), max(created.max(), times[-1])
    if until is not None:
        last_event, end = end, read_instants(until, "until", unit, tz).item()
        if end < last_event:
            raise ValueError("until is before the last event of the log")
    if (end - origin) / MICROS_PER_DAY > MAX_SWEEPS * period:
        raise ValueError(f"that is over the limit of {MAX_SWEEPS:,} sweeps; raise sweep_every_days")
    times -= origin
    times /= MICROS_PER_DAY
    simulator = SweepSimulator(
        created=(created - origin) / MICROS_PER_DAY,
        salience=saliences,
        accessed_row=rows,
        accessed_at=times,
        actors=actors,
        end=(end - origin) / MICROS_PER_DAY,
        period=period,
        protect_days=read_number(protect_days, "protect_days", NOT_NEGATIVE),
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
