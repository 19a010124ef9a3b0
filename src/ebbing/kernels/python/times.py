"""Ticks in any unit to instants, and instants to ages."""

import math

from ebbing.kernels import interface
from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Times
from ebbing.kernels.python.reader import part_rows, read_values


def days_since(instant: float, now: float) -> float:
    """Return the days since an instant: 0 for a future one, NaN for one that is not there."""
    return max(0.0, (now - instant) / MICROS_PER_DAY) if math.isfinite(instant) else math.nan


def instant_of(ticks: float, times: Times) -> float:
    micros = round(ticks * times.micros_per_tick, 0)
    if ticks == 0 or math.isnan(ticks) or (micros == interface.YEAR_1 and not times.epoch):
        return math.nan
    low, high = (
        (interface.YEAR_1971, interface.YEAR_10000) if times.epoch else (-math.inf, math.inf)
    )
    return micros if low <= micros < high else interface.UNREADABLE


def read_times(times: Times, now: float | None, result: Floats, part: int, parts: int) -> int:
    span = part_rows(len(result), part, parts)
    first_bad = -1
    for row, ticks in zip(span, read_values(times.ticks, len(result), span), strict=True):
        instant = instant_of(ticks, times)
        if instant == interface.UNREADABLE and first_bad < 0:
            first_bad = row
        result[row] = instant if now is None else days_since(instant, now)
    return first_bad
