"""The two brakes: the sweep's, for a fault that hits everyone, and each owner's, which drains."""

from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.times import read_now
from ebbing.kernels.interface import MICROS_PER_DAY, Booleans, Floats, Integers
from ebbing.kernels.sweep_fields import CLOCK_SKEW_MICROS
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.aging import score_rows
from ebbing.sweep.census import FEW_ROWS, count_by_owner
from ebbing.sweep.clocks import Clocks
from ebbing.sweep.ledger import Ledger, LedgerPage, Positions
from ebbing.sweep.options import SweepOptions

# The share of its rows that a braked owner loses for each day of its clock.
DRAIN_PER_DAY = 0.05
# A nightly job does not start at the same second each night, so this much counts as a whole day.
_NEARLY_A_DAY = 0.98


class Hold(NamedTuple):
    """Why some of an owner's rows are held.

    Attributes
    ----------
    owner
        None if the sweep has no owners, or for rows that have none.
    guard : {"cold", "evictions", "purges"}
        "cold" is the owner's brake. The others are the sweep's, by the owner's larger loss.
    rows, of : int
        The rows that it would have lost, and the number that the brake held them against.
    likely_cause : {"backlog", "max_live", "expiries", "short_wait"}
    """

    owner: Any
    guard: str
    rows: int
    of: int
    likely_cause: str


class Brakes:
    """Making one holds, in the ledger, the rows that the brakes stop."""

    def __init__(self, ledger: Ledger, clocks: Clocks, options: SweepOptions) -> None:
        self._owners, self._options = list(ledger.owners.numbers), options
        self._counts = counts = count_by_owner(
            ledger,
            rows=groups.ALL,
            live=groups.LIVE | groups.SUPERSEDED,
            lost=groups.BRAKED,
            expiries=groups.BY_CALENDAR & groups.BRAKED,
            cold=groups.EVICTED_BY_CLOCK,
            over_limit=groups.group_of(Verdict.OVER_LIMIT),
            purges=groups.PURGED & groups.BRAKED,
        )
        unread = ledger.unread
        np.add.at(counts["rows"], unread.owners, unread.rows)
        np.add.at(counts["live"], unread.owners, unread.rows * np.isnan(unread.tombstone_days))
        has_rows = counts["rows"] > 0
        self.owner_count = int(has_rows.sum())
        self.idle_owners = int((has_rows & ~clocks.is_running).sum())
        self._judged = has_rows & clocks.is_running if clocks.is_running.any() else has_rows

        self.is_braked = self._stops_everyone(counts["lost"])
        self._is_held = self._is_too_many(counts["cold"], counts["live"])
        if self.is_braked:
            holds_expiries = self._stops_everyone(counts["expiries"])
            self._is_held = counts["lost"] > (0 if holds_expiries else counts["expiries"])
            exempt = groups.Group() if holds_expiries else groups.BY_CALENDAR
            for page, rows in ledger.find(groups.BRAKED - exempt):
                page.hold(rows)
        elif self._is_held.any():
            self._drain(ledger, clocks)

    def holds(self) -> list[Hold]:
        holds = [self._hold_of(number) for number in np.flatnonzero(self._is_held).tolist()]
        return sorted(holds, key=lambda hold: -hold.rows)

    def _is_too_many(self, lost: Any, of: Any) -> Any:
        return (lost > FEW_ROWS) & (lost > self._options.max_evict_fraction * of)

    def _stops_everyone(self, lost: Integers) -> bool:
        """Whether too many of all the rows would go, and most owners would lose too many too."""
        rows = self._counts["rows"]
        loses_most: Booleans = (lost > self._options.max_evict_fraction * rows)[self._judged]
        return bool(self._is_too_many(lost.sum(), rows.sum()) and loses_most.mean() > 0.5)

    def _drain(self, ledger: Ledger, clocks: Clocks) -> None:
        """Let each braked owner lose its coldest rows, as many as it is due since it last did."""
        everyone = np.arange(len(self._owners), dtype=np.int32)
        since = self._days_since_eviction(ledger)
        days = np.where(np.isfinite(since), clocks.days(everyone, np.fmin(since, 1e6)), 1.0)
        per_day = np.maximum(DRAIN_PER_DAY * self._counts["rows"], 1.0)
        allowed = np.floor(per_day * np.where(days < _NEARLY_A_DAY, days, 1.0) + 1e-6)
        cold = score_rows(ledger, groups.EVICTED_BY_CLOCK, self._is_held, clocks, self._options)
        waits = cold.colder_rows >= allowed[cold.owners]
        for page, rows in ledger.choose(groups.EVICTED_BY_CLOCK, self._is_held, waits):
            _postpone(page, rows, clocks, Verdict.OWNER_AWAY)
        for page, rows in ledger.find(groups.PURGED_BY_CLOCK, self._is_held):
            _postpone(page, rows, clocks, Verdict.WAITING)
        self._is_held &= clocks.is_running

    def _days_since_eviction(self, ledger: Ledger) -> Floats:
        """Return the age of each owner's newest tombstone, not counting expired ones."""
        # A stamp from a clock that ran far ahead would stop the draining until its date came.
        now = self._options.now
        least = (now - max(now, read_now(None)) - CLOCK_SKEW_MICROS) / MICROS_PER_DAY
        ages = [(ledger.unread.owners, ledger.unread.tombstone_days)]
        for page, rows in ledger.find(groups.ALL - groups.LIVE, self._is_held):
            ages.append((page.owners_of(rows), page.evidence.tombstone_days[rows]))
        newest = np.full(len(self._owners), np.inf)
        for owners, days in ages:
            np.minimum.at(newest, owners[days >= least], days[days >= least])
        return newest

    def _hold_of(self, number: int) -> Hold:
        count = {name: counts.item(number) for name, counts in self._counts.items()}
        owner, lost = self._owners[number], count["lost"]
        cause = "max_live" if 2 * count["over_limit"] > count["cold"] else "backlog"
        if not self.is_braked:
            return Hold(owner, "cold", count["cold"], count["live"], cause)
        if 2 * count["purges"] > lost:
            return Hold(owner, "purges", lost, count["rows"], "short_wait")
        cause = "expiries" if 2 * count["expiries"] > lost else cause
        return Hold(owner, "evictions", lost, count["rows"], cause)


def _postpone(page: LedgerPage, rows: Positions, clocks: Clocks, if_away: Verdict) -> None:
    """Hold rows, but simply keep those of an owner who is away, or it would be braked for good."""
    is_running = clocks.is_running[page.owners_of(rows)]
    page.hold(rows[is_running])
    page.overrule(rows[~is_running], if_away)
