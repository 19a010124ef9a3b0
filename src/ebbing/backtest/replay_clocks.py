"""The owners' clocks over a whole access log, for a replay."""

import numpy as np

from ebbing.kernels.interface import Floats, Integers
from ebbing.sweep._uses import days_in_stretches, spans_of_use
from ebbing.sweep.clocks import Clocks, OwnerNumbers, Uses

# A reading that the clock reaches just as it stops must not be put off until it starts again.
ROUNDING_DAYS = 1e-9


class ReplayClocks(Clocks):
    """The sweep's clocks as they stand at `end`. Times are days on the replay's calendar."""

    def __init__(
        self,
        owners: OwnerNumbers,
        rows: Integers,
        times: Floats,
        end: float,
        idle_days: float | None,
    ) -> None:
        """`owners` has each memory's owner, and `rows` and `times` are the recorded accesses."""
        self._end, uses = end, []
        if idle_days is not None and owners.any():
            uses = [Uses(*spans_of_use(owners.take(rows), end - times, idle_days))]
        elif idle_days is not None:  # one owner's accesses are in order, which is much quicker
            breaks = np.flatnonzero(times[1:] - times[:-1] > idle_days)
            firsts, lasts = times[np.append(0, breaks + 1)], times[np.append(breaks, -1)]
            uses = [Uses(np.zeros(len(lasts), np.int32), end - lasts, end - firsts)]
        super().__init__(uses, int(owners.max()) + 1, idle_days)

    def reading(self, owners: OwnerNumbers, times: Floats) -> Floats:
        """Return what each owner's clock showed at a time. Only differences have a meaning."""
        return -self.days(owners, self._end - times)

    def time_of(self, owners: OwnerNumbers, readings: Floats) -> Floats:
        """Return the time at which each owner's clock reached a reading."""
        days = np.maximum(-readings, 0.0) + ROUNDING_DAYS
        if not self.is_calendar:
            # This is the look-up of `days`, with the clock and the calendar changing places.
            no_limits = np.full(len(self._ends), np.inf)
            stretches = self._first_stretch, self._days_after, no_limits, self._ends
            days = days_in_stretches(owners, days, *stretches)
        return self._end - days
