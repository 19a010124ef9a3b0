"""An access log on a grid of sweeps, and the sweep at which each policy evicts each memory.

Time is in days from the first memory, and sweep n runs at n periods. What happens at the very time
of a sweep comes before it. A memory that is never evicted has the sweep after the last.
"""

from functools import cached_property

import numpy as np

from ebbing.kernels.interface import Floats, Integers
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, retention_score


class Timeline:
    def __init__(
        self,
        created: Floats,
        rows: Integers,
        accessed: Floats,
        *,
        end: float,
        period: float,
        protect_days: float,
        salience: Floats,
        actors: Integers | None,
    ) -> None:
        """`rows`, `accessed` and `actors` are the log, in order of time."""
        self.created, self.rows, self.accessed = created, rows, accessed
        self.period = period
        self.sweeps = int(end // period)
        self._protect_days = protect_days
        self.born = self._next_sweep(created)
        self.access_sweeps = self._next_sweep(accessed)

        # A memory's life is a run of gaps: one after its creation, and one after each access.
        # Sorting keys that hold a row and a position groups them, in order of time.
        count = len(created)
        bits = (count + len(rows)).bit_length()
        keys = np.concatenate([np.arange(count), rows])
        keys <<= bits
        keys |= np.arange(len(keys))
        keys.sort()
        self._owner, self._event = keys >> bits, keys & (1 << bits) - 1
        first_gaps = np.flatnonzero(self._event < count)
        start = np.concatenate([created, accessed]).take(self._event)
        self._last_sweep = np.empty(len(keys))
        np.ceil(start[1:] / period, out=self._last_sweep[:-1])
        self._last_sweep -= 1
        self._last_sweep[np.append(first_gaps[1:], len(keys)) - 1] = self.sweeps

        # A score only falls within a gap, so the gap's last sweep shows whether any would evict.
        idle = self._last_sweep * period - start
        gaps = np.flatnonzero(idle >= protect_days)
        self._gap_owner = owner = self._owner.take(gaps)
        self._gap_start, self._gap_sweep = start.take(gaps), self._last_sweep.take(gaps)
        self._count = gaps - first_gaps.take(owner)
        self._age = self._gap_sweep * period - created.take(owner)
        self._since = idle.take(gaps)  # before the first access the count is 0, and this is moot
        self._salience = salience.take(owner)
        self._actors = np.zeros(1).repeat(len(gaps))
        if actors is not None:
            pairs = rows * (int(actors.max(initial=0)) + 1) + actors
            is_first = np.zeros(len(keys), np.int64)
            is_first[count + np.unique(pairs, return_index=True)[1]] = 1
            seen = is_first.take(self._event).cumsum()
            self._actors = (seen.take(gaps) - seen.take(first_gaps.take(owner))).astype(np.float64)

    def never(self) -> Integers:
        return np.full(len(self.created), self.sweeps + 1)

    def under(self, params: DecayParams) -> Integers:
        """Return the sweep that evicts each memory. Once gone, it stays gone."""
        scores = retention_score(
            self._age,
            self._count,
            self._since,
            self._salience,
            distinct_actors=self._actors,
            params=params,
        )
        cold = np.flatnonzero(scores < params.cold_threshold)
        owner = self._gap_owner.take(cold)
        is_first = np.diff(owner, prepend=-1) != 0
        fatal, owner = cold[is_first], owner[is_first]

        start = self._gap_start.take(fatal)
        days = days_until_cold(
            start - self.created.take(owner),
            self._count.take(fatal),
            0.0,
            self._salience.take(fatal),
            distinct_actors=self._actors.take(fatal),
            params=params,
        )
        sweep = np.ceil((start + np.maximum(days, self._protect_days)) / self.period)
        evicted = self.never()
        evicted[owner] = np.minimum(sweep, self._gap_sweep.take(fatal))
        return evicted

    def under_ttl(self, like: Integers) -> Integers:
        """Evict at a fixed age: the least that stores as much, over all sweeps, as `like` does."""
        wanted = (like - self.born).sum()
        short, long = 0.0, (self.sweeps + 1) * self.period
        for _ in range(30):
            middle = (short + long) / 2
            if (self._after(middle) - self.born).sum() < wanted:
                short = middle
            else:
                long = middle
        return self._after(long)

    def under_lru(self, like: Integers) -> Integers:
        """At each sweep, evict as many of the least recently used as `like` evicts."""
        owner, stays_latest_until = self._by_time
        evicted, at = self.never(), 0
        quotas = np.bincount(like, minlength=self.sweeps + 1)[: self.sweeps + 1]
        for sweep in np.flatnonzero(quotas).tolist():
            quota, size = quotas[sweep], 4 * quotas[sweep] + 256
            while quota and at < len(owner):
                some = owner[at : at + size]
                is_idle = (stays_latest_until[at : at + size] >= sweep) & (evicted[some] > sweep)
                chosen = np.flatnonzero(is_idle)[:quota]
                evicted[some[chosen]] = sweep
                quota -= len(chosen)
                at += size if quota else chosen[-1] + 1
                size *= 2
        return evicted

    @cached_property
    def _by_time(self) -> tuple[Integers, Floats]:
        """Each event's memory, and the last sweep at which it is that memory's latest."""
        place = np.empty(len(self._event), np.int64)
        place[self._event] = np.arange(len(place))
        order = place.take(np.argsort(np.concatenate([self.created, self.accessed]), kind="stable"))
        return self._owner.take(order), self._last_sweep.take(order)

    def _after(self, days: float) -> Integers:
        return np.minimum(self._next_sweep(self.created + days), self.sweeps + 1)

    def _next_sweep(self, days: Floats) -> Integers:
        return np.ceil(days / self.period).astype(np.int64)
