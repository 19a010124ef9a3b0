from collections.abc import Callable
from datetime import date, datetime, tzinfo
from typing import Any

from ebbing.kernels.interface import Floats

def numbers(values: list[Any], clean: Callable[[Any, int], float], /) -> Floats: ...
def flags(values: list[Any], clean: Callable[[Any], float], /) -> tuple[Floats, list[Any] | None]:
    """Return 1, 0, NaN or UNREADABLE for each value, and the unreadable values if any."""

def flags_to_instants(flag_array: Floats, time_array: Floats | None, /) -> None:
    """In place, make true YEAR_1, false NaN, and each UNREADABLE flag the next of the times."""

def instant(moment: datetime, tz: tzinfo, /) -> float: ...
def instants(
    values: list[Any], tz: tzinfo, clean: Callable[[Any], date | float], end_of_day: bool, /
) -> tuple[Floats | None, Floats | None]:
    """Return the instants of the dates, and the bare numbers; either is None if there are none."""
