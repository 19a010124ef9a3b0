"""Replays an access log through periodic sweeps, to find when each policy evicts each memory.

Time is in days from the first memory, and sweep n runs after n periods. An event at the very time
of a sweep comes before it. Each `evict_*` method returns, for each memory, the number of the sweep
that evicts it. A memory that is never evicted gets the number after the last sweep's.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ebbing.backtest._gaps import idle_gaps
from ebbing.kernels.interface import Floats, Integers
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, retention_score


class Costs(NamedTuple):
    """What a policy stores and loses. The counts of memories are summed over the sweeps."""

    stored_memories: int
    all_memories: int
    lost_needs: int
    all_needs: int

    @property
    def stored(self) -> float:
        return self.stored_memories / self.all_memories if self.all_memories else 1.0

    @property
    def lost(self) -> float:
        return self.lost_needs / max(self.all_needs, 1)


@dataclasses.dataclass(kw_only=True)
class SweepSimulator:
    """`created` and `salience` describe the memories. The log is in order of time."""

    created: Floats
    salience: Floats
    accessed_row: Integers
    accessed_at: Floats
    actors: Integers | None
    end: float
    period: float
    protect_days: float

    def __post_init__(self) -> None:
        self.last_sweep = int(self.end // self.period)
        self._first_sweep = self._next_sweep(self.created)
        rows, actors = self.accessed_row, self.actors
        is_new_actor = np.zeros(len(rows), np.uint8)
        if actors is not None:
            pairs = rows * (actors.max(initial=0) + 1) + actors
            is_new_actor[np.unique(pairs, return_index=True)[1]] = 1
        timing = self.period, self.protect_days, self.last_sweep
        self._gaps = gaps = idle_gaps(self.created, rows, self.accessed_at, is_new_actor, *timing)
        self._gap_row = np.ascontiguousarray(gaps["row"])
        self._gap_salience = self.salience.take(self._gap_row)
        # These two are measured at the last sweep of each gap.
        self._age_days = gaps["last_sweep"] * self.period - self.created.take(self._gap_row)
        self._idle_days = gaps["last_sweep"] * self.period - gaps["start"]

    def earlier_half(self) -> Self:
        """Return a simulator of the log as it stood when half of its accesses had happened."""
        half = len(self.accessed_row) // 2
        return dataclasses.replace(
            self,
            accessed_row=self.accessed_row[:half],
            accessed_at=self.accessed_at[:half],
            actors=None if self.actors is None else self.actors[:half],
            end=self.accessed_at[half],
        )

    def costs(self, evicted: Integers) -> dict[str, Costs]:
        """Measure evictions over ``all`` the log, and over its ``earlier`` and ``later`` half."""
        times, half = self.accessed_at, len(self.accessed_at) // 2
        middle = min(math.ceil(times[half] / self.period), self.last_sweep) if len(times) else 0
        is_lost = np.zeros(0, np.bool_)
        if evicted.min() <= self.last_sweep:  # if nothing is evicted, this slow pass finds no loss
            is_lost = (evicted * self.period).take(self.accessed_row) < times

        def costs_of_first(sweeps: int, needs: int) -> Costs:
            arrivals = int(np.minimum(self._first_sweep, sweeps).sum())
            return Costs(
                stored_memories=int(np.minimum(evicted, sweeps).sum()) - arrivals,
                all_memories=sweeps * len(evicted) - arrivals,
                lost_needs=int(np.count_nonzero(is_lost[:needs])),
                all_needs=needs,
            )

        whole = costs_of_first(self.last_sweep + 1, len(times))
        earlier = costs_of_first(middle, half)
        later = Costs(*map(operator.sub, whole, earlier))
        return {"all": whole, "earlier": earlier, "later": later}

    def evict_nothing(self) -> Integers:
        return np.full(len(self.created), self.last_sweep + 1)

    def evict_by_score(self, params: DecayParams) -> Integers:
        # A score only falls within a gap, so the gap's last sweep shows whether any would evict.
        # Before the first access the count is 0, so the idle time does not matter.
        scores = retention_score(
            self._age_days,
            self._gaps["accesses"],
            self._idle_days,
            self._gap_salience,
            distinct_actors=self._gaps["actors"],
            params=params,
        )
        cold = np.flatnonzero(scores < params.cold_threshold)
        gaps, rows = self._gaps.take(cold), self._gap_row[cold]
        days = days_until_cold(
            gaps["start"] - self.created[rows],
            gaps["accesses"],
            0.0,
            self._gap_salience[cold],
            distinct_actors=gaps["actors"],
            params=params,
        )
        sweeps = np.ceil((gaps["start"] + np.maximum(days, self.protect_days)) / self.period)
        return self._evict_at_first(rows, np.minimum(sweeps, gaps["last_sweep"]).astype(np.int64))

    def evict_by_age(self, days: float) -> Integers:
        return np.minimum(self._next_sweep(self.created + days), self.last_sweep + 1)

    def evict_by_idle_time(self, days: float) -> Integers:
        days = max(days, self.protect_days)
        idle = np.flatnonzero(self._idle_days >= days)
        sweeps = self._next_sweep(self._gaps["start"][idle] + days)
        return self._evict_at_first(self._gap_row[idle], sweeps)

    def evict_to_match(self, evict: Callable[[float], Integers], target: Integers) -> Integers:
        """Call `evict` with the fewest days at which it stores as much as `target` does."""
        wanted, low, high = target.sum(), 0.0, (self.last_sweep + 1) * self.period
        while high - low > self.period / 1000:
            middle = (low + high) / 2
            low, high = (middle, high) if evict(middle).sum() < wanted else (low, middle)
        return evict(high)

    def evict_by_lru(self, target: Integers) -> Integers:
        """At each sweep, evict as many of the least recently used as `target` evicts."""
        event_row, is_latest_until = self._events
        evicted, at = self.evict_nothing(), 0
        quotas = np.bincount(target)[: self.last_sweep + 1]
        for sweep in np.flatnonzero(quotas).tolist():
            quota, size = quotas[sweep], 4 * quotas[sweep] + 256
            while quota and at < len(event_row):
                rows = event_row[at : at + size]
                is_idle = (is_latest_until[at : at + size] >= sweep) & (evicted[rows] > sweep)
                chosen = np.flatnonzero(is_idle)[:quota]
                evicted[rows[chosen]] = sweep
                quota -= len(chosen)
                at += size if quota else chosen[-1] + 1
                size *= 2
        return evicted

    @cached_property
    def _events(self) -> tuple[Integers, Integers]:
        """Each creation and access in time order: its memory, and its last sweep as the latest."""
        times = np.concatenate([self.created, self.accessed_at])
        by_time = np.argsort(times, kind="stable")
        rows = np.concatenate([np.arange(len(self.created)), self.accessed_row])[by_time]
        by_row = np.argsort(rows, kind="stable")
        earlier, later = by_row[:-1], by_row[1:]
        is_same = rows[earlier] == rows[later]
        last_sweep = np.full(len(rows), self.last_sweep)
        last_sweep[earlier[is_same]] = self._next_sweep(times[by_time[later[is_same]]]) - 1
        return rows, last_sweep

    def _evict_at_first(self, rows: Integers, sweeps: Integers) -> Integers:
        evicted = self.evict_nothing()
        np.minimum.at(evicted, rows, sweeps)
        return evicted

    def _next_sweep(self, days: Floats) -> Integers:
        return np.ceil(days / self.period).astype(np.int64)
