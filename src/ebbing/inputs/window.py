"""Reads the options that name a period: `since`, `until`, `as_of` and `around`."""

import math
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.containers import unwrap_scalar
from ebbing.inputs.errors import shown
from ebbing.inputs.hints import Period, Time
from ebbing.inputs.times import instants_of, read_instant


class Window(NamedTuple):
    """The first and last instants that are inside, in microseconds. An open end is infinite."""

    since: float
    until: float


ALL_TIME = Window(-math.inf, math.inf)


def read_window(since: Time | None, until: Time | None, unit: str | None, tz: tzinfo) -> Window:
    """Read the bounds. A bare date as `until` includes its whole day.

    `unit` is None for a call that has no such argument, and so takes seconds.
    """
    if since is None and until is None:
        return ALL_TIME
    first = -math.inf if since is None else read_instant(since, "since", unit, tz)
    last = math.inf if until is None else read_last_instant(until, "until", unit, tz)
    if first > last:
        raise ValueError(f"since is {shown(since)}, which is after until, {shown(until)}")
    return Window(first, last)


def read_around(around: Period, unit: str | None, tz: tzinfo) -> Window:
    """Read one time or a pair. A bare date is its whole day, and None leaves an end open."""
    ends = around if isinstance(around, tuple | list) else (around, around)
    if len(ends) != 2 or (ends[0] is None and ends[1] is None):
        raise ValueError(f"around is {shown(around)}; it must be a date, or (start, end)")
    start, end = ends
    first = -math.inf if start is None else read_instant(start, "around", unit, tz)
    last = math.inf if end is None else read_last_instant(end, "around", unit, tz)
    if first > last:
        raise ValueError(f"around starts at {shown(start)}, which is after its end, {shown(end)}")
    return Window(first, last)


def read_last_instant(time: Time, name: str, unit: str | None, tz: tzinfo) -> float:
    """Read a time or, for a bare date, the last microsecond of that day."""
    instant = read_instant(time, name, unit, tz)
    if isinstance(time, np.datetime64) and np.datetime_data(time.dtype)[0] in {"Y", "M", "W"}:
        period: Any = np.datetime_data(time.dtype)
        following = time + np.timedelta64(1, period)
        time = following.astype("datetime64[D]") - np.timedelta64(1, "D")  # the period's last day
    next_day = instants_of([unwrap_scalar(time)], unit or "s", tz, end_of_day=True)
    return max(instant, float(next_day.item()) - 1)
