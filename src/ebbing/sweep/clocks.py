"""Each owner's clock, which runs only while a use of a memory would have been recorded.

A moment counts if the owner has a recorded use in the `idle_days` before it. Every time here is
in days before now, so a larger number is an earlier time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Booleans, Floats
from ebbing.sweep._uses import days_in_stretches

OwnerNumbers = NDArray[np.int32]

# Uses that are exactly `idle_days` apart must leave no gap, whatever the rounding.
_ROUNDING_DAYS = 1e-9
# More days than lie between the years 1 and 9999. It keeps owners apart in one sorted array.
_OWNER_STRIDE = 4e6


class Uses(NamedTuple):
    """Spans of time in each of which an owner's uses are at most `idle_days` apart."""

    owners: OwnerNumbers
    latest: Floats
    earliest: Floats


class Clocks:
    """Holds the stretches of time for which each owner's clock ran, latest first."""

    is_running: Booleans
    has_uses: bool
    unbroken_days: Floats  # for how long each clock has been running without a stop

    def __init__(self, uses: list[Uses], owner_count: int, idle_days: float | None) -> None:
        """With None for `idle_days`, every clock is the calendar."""
        self.is_calendar = idle_days is None
        self.has_uses = any(len(each.owners) for each in uses)
        # The last entry stands for an owner that turns up later, and so has no known use.
        self.unbroken_days = np.full(owner_count + 1, math.inf if self.is_calendar else 0.0)
        self.is_running = np.full(owner_count, self.is_calendar)
        self._first_stretch = np.zeros(owner_count + 2, np.intp)
        self._ends = self._starts = self._days_after = np.empty(0)
        if idle_days is not None and self.has_uses:
            self._find_stretches(join_spans(uses, idle_days), idle_days)

    def differs(self, owners: OwnerNumbers, calendar_days: Floats) -> Booleans:
        """Tell which of these times lie before the latest stop of their owner's clock."""
        return calendar_days > self.unbroken_days.take(owners, mode="clip")

    def days(self, owners: OwnerNumbers, calendar_days: Floats) -> Floats:
        """Return how far each owner's clock has run since a time. A null stays a null."""
        if self.is_calendar:
            return np.maximum(calendar_days, 0.0)
        stretches = self._first_stretch, self._ends, self._starts, self._days_after
        return days_in_stretches(owners, calendar_days, *stretches)

    def _find_stretches(self, uses: Uses, idle_days: float) -> None:
        owners, self._starts = uses.owners, uses.earliest
        self._ends = np.maximum(uses.latest - idle_days, 0.0)
        self._first_stretch = np.searchsorted(owners, np.arange(len(self._first_stretch)))

        lengths, is_first = self._starts - self._ends, np.append(True, owners[1:] != owners[:-1])
        total_before = lengths.cumsum() - lengths
        self._days_after = total_before - np.maximum.accumulate(total_before * is_first)
        reaches_now = is_first & (self._ends == 0)
        self.is_running[owners[reaches_now]] = True
        self.unbroken_days[owners[reaches_now]] = self._starts[reaches_now]


def join_spans(some_uses: list[Uses], idle_days: float) -> Uses:
    """Return the fewest spans that give the same clocks, by owner and then latest first."""
    uses = Uses(*map(np.concatenate, zip(*some_uses, strict=True)))
    order = by_owner(uses.owners, np.argsort(uses.latest))
    owners, latest = uses.owners[order], uses.latest[order]
    # Spans may overlap, so find the earliest use so far within each owner.
    earliest = _running_max(uses.earliest[order], owners)
    is_new = np.append(True, owners[1:] != owners[:-1])
    is_new |= latest - idle_days > np.roll(earliest, 1) + _ROUNDING_DAYS
    return Uses(owners[is_new], latest[is_new], earliest[np.append(is_new[1:], True)])


def by_owner(owners: OwnerNumbers, order: NDArray[np.intp]) -> NDArray[np.intp]:
    """Group an order of rows by owner, and keep it within each."""
    # NumPy sorts narrow integers by radix, which is several times faster.
    narrow = owners.astype(np.min_scalar_type(owners.max(initial=0)))
    return order[np.argsort(narrow[order], kind="stable")]


def _running_max(values: Floats, owners: OwnerNumbers) -> Floats:
    """Return the highest value so far, starting afresh at each owner. `owners` is sorted."""
    keys = owners * _OWNER_STRIDE + values
    is_highest = keys == np.maximum.accumulate(keys)
    return values[np.maximum.accumulate(np.arange(len(keys)) * is_highest)]
