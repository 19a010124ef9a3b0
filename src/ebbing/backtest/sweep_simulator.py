"""Replays an access log through periodic sweeps, to find when each policy evicts each memory.

Time is in days from the first memory, and sweep n runs after n periods. An event at the very time
of a sweep comes before it. Each `evict_*` method returns, for each memory, the number of the sweep
that evicts it. A memory that is never evicted gets the number after the last sweep's.

The retention score ages on the owners' clocks. The baselines go by the calendar, as a cache does.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ebbing.backtest._gaps import idle_gaps
from ebbing.backtest.access_log import Accesses
from ebbing.backtest.replay_clocks import ROUNDING_DAYS, ReplayClocks
from ebbing.kernels.interface import Floats, Integers
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, retention_score
from ebbing.sweep.clocks import OwnerNumbers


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
    """`created`, `salience` and `owners` describe the memories that a sweep may evict."""

    created: Floats
    salience: Floats
    owners: OwnerNumbers
    log: Accesses
    clocks: ReplayClocks
    end: float
    period: float
    protect_days: float

    def __post_init__(self) -> None:
        self.last_sweep = int(self.end // self.period)
        log, clocks = self.log, self.clocks
        self.start = float(log.times[0]) if len(log.times) else 0.0
        # Before the log starts no loss can be seen, so what is stored then is not counted either.
        self._counted_from = self._next_sweep(np.maximum(self.created, self.start))
        timing = self.period, self.protect_days, self.last_sweep
        is_new_actor = log.is_new_actor.view(np.uint8)
        self._gaps = gaps = idle_gaps(self.created, log.rows, log.times, is_new_actor, *timing)
        self._gap_row = rows = np.ascontiguousarray(gaps["row"])
        self._gap_salience, self._gap_owner = self.salience.take(rows), self.owners.take(rows)
        self._created_on_clock = clocks.reading(self.owners, self.created)
        self._start_on_clock = clocks.reading(self._gap_owner, gaps["start"])
        # These are measured on the owner's clock, at the last sweep of each gap.
        last_reading = clocks.reading(self._gap_owner, gaps["last_sweep"] * self.period)
        self._age_days = last_reading - self._created_on_clock.take(rows)
        self._idle_days = last_reading - self._start_on_clock
        self._is_unprotected = self._idle_days >= self.protect_days - ROUNDING_DAYS

    def earlier_half(self) -> Self:
        """Return a simulator of the log as it stood when half of its accesses had happened."""
        half = len(self.log.times) // 2
        return dataclasses.replace(self, log=self.log.take(slice(half)), end=self.log.times[half])

    def costs(self, evicted: Integers) -> dict[str, Costs]:
        """Measure evictions over ``all`` the log, and over its ``earlier`` and ``later`` half."""
        times, half = self.log.times, len(self.log.times) // 2
        middle = min(math.ceil(times[half] / self.period), self.last_sweep) if len(times) else 0
        is_lost = np.zeros(0, np.bool_)
        if evicted.min() <= self.last_sweep:  # if nothing is evicted, this slow pass finds no loss
            is_lost = (evicted * self.period).take(self.log.rows) < times
        departures = self._departures(evicted)

        def costs_of_first(sweeps: int, needs: int) -> Costs:
            arrivals = int(np.minimum(self._counted_from, sweeps).sum())
            return Costs(
                stored_memories=int(np.minimum(departures, sweeps).sum()) - arrivals,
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
        cold = np.flatnonzero((scores < params.cold_threshold) & self._is_unprotected)
        gaps, rows, start = self._gaps.take(cold), self._gap_row[cold], self._start_on_clock[cold]
        days = days_until_cold(
            start - self._created_on_clock[rows],
            gaps["accesses"],
            0.0,
            self._gap_salience[cold],
            distinct_actors=gaps["actors"],
            params=params,
        )
        days = np.maximum(days, self.protect_days)
        due = self.clocks.time_of(self._gap_owner[cold], start + days)
        # With no wait it is due at once, even if its owner's clock has never run.
        sweeps = np.ceil(np.where(days > 0, due, gaps["start"]) / self.period)
        return self._evict_at_first(rows, np.minimum(sweeps, gaps["last_sweep"]).astype(np.int64))

    def evict_by_age(self, days: float) -> Integers:
        return np.minimum(self._next_sweep(self.created + days), self.last_sweep + 1)

    def evict_by_idle_time(self, days: float) -> Integers:
        days = max(days, self.protect_days)
        idle = np.flatnonzero(self._calendar_idle_days >= days)
        sweeps = self._next_sweep(self._gaps["start"][idle] + days)
        return self._evict_at_first(self._gap_row[idle], sweeps)

    def evict_to_match(self, evict: Callable[[float], Integers], target: Integers) -> Integers:
        """Call `evict` with the fewest days at which it stores as much as `target` does."""
        wanted = self._departures(target).sum()
        low, high = 0.0, (self.last_sweep + 1) * self.period
        while high - low > self.period / 1000:
            middle = (low + high) / 2
            stores_less = self._departures(evict(middle)).sum() < wanted
            low, high = (middle, high) if stores_less else (low, middle)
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
    def _calendar_idle_days(self) -> Floats:
        days: Floats = self._gaps["last_sweep"] * self.period - self._gaps["start"]
        return days

    @cached_property
    def _events(self) -> tuple[Integers, Integers]:
        """Each creation and access in time order: its memory, and its last sweep as the latest."""
        times = np.concatenate([self.created, self.log.times])
        by_time = np.argsort(times, kind="stable")
        rows = np.concatenate([np.arange(len(self.created)), self.log.rows])[by_time]
        by_row = np.argsort(rows, kind="stable")
        earlier, later = by_row[:-1], by_row[1:]
        is_same = rows[earlier] == rows[later]
        last_sweep = np.full(len(rows), self.last_sweep)
        last_sweep[earlier[is_same]] = self._next_sweep(times[by_time[later[is_same]]]) - 1
        return rows, last_sweep

    def _departures(self, evicted: Integers) -> Integers:
        """Return the sweep from which each memory no longer counts as stored."""
        return np.maximum(evicted, self._counted_from)

    def _evict_at_first(self, rows: Integers, sweeps: Integers) -> Integers:
        evicted = self.evict_nothing()
        np.minimum.at(evicted, rows, sweeps)
        return evicted

    def _next_sweep(self, days: Floats) -> Integers:
        return np.ceil(days / self.period).astype(np.int64)
