"""The guards, which hold an owner's rows when it would lose too many at once, or is idle."""

from typing import Any, NamedTuple

import numpy as np

from ebbing.sweep import groups
from ebbing.sweep.census import BRAKES, Census
from ebbing.sweep.ledger import Ledger


class Hold(NamedTuple):
    """Why one owner's rows are held.

    Attributes
    ----------
    owner
        None if the sweep has no owners, or for rows that have none.
    guard : {"cold", "evictions", "purges", "idle"}
        The count that tripped the brake, or the pause.
    rows, of : int
        The rows that it would have lost, and the number that the guard held them against.
    likely_cause : {"silence", "max_live", "expiries", "backlog", "short_wait", "sudden"}
    """

    owner: Any
    guard: str
    rows: int
    of: int
    likely_cause: str


class Guards:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._braked = self._idle = np.zeros(len(census["rows"]), np.bool_)
        if census.is_guarded:
            self._braked = census.braked()
            if not census.is_small():
                self._idle = (census["active"] == 0) & (census["pausing"] > 0) & ~self._braked
        self.is_braked = census.is_guarded and bool(self._braked.all())

    @property
    def lacks_accesses(self) -> bool:
        return bool(self._census["at_risk"].any() and not self._census["accessed"].any())

    def hold(self, ledger: Ledger) -> None:
        if not self._census.is_guarded:
            return
        for is_held, group in (
            (self._braked, groups.EVICTED_OR_PURGED),
            (self._idle, groups.HELD_WHILE_IDLE),
        ):
            for page, rows in ledger.find(group) if is_held.any() else ():
                page.hold(rows if page.owners is None else rows[is_held[page.owners[rows]]])

    def holds(self) -> list[Hold]:
        census, holds = self._census, []
        untold = np.ones(len(self._braked), np.bool_)
        guards = [(b.losses, b.losses, b.of, census.trips(b) & self._braked) for b in BRAKES]
        for guard, losses, of, applies in [*guards, ("idle", "pausing", "rows", self._idle)]:
            chosen = applies & untold
            untold &= ~applies
            for owner, at in zip(
                census.owners(chosen), np.flatnonzero(chosen).tolist(), strict=True
            ):
                cause = self._likely_cause(guard, at)
                holds.append(
                    Hold(owner, guard, census[losses].item(at), census[of].item(at), cause)
                )
        return sorted(holds, key=lambda hold: (hold.guard == "idle", -hold.rows))

    def _likely_cause(self, guard: str, at: int) -> str:
        census = self._census
        if guard == "idle" or not census["active"][at]:
            return "silence"
        if guard == "purges":
            return "short_wait"
        if 2 * census["over_limit"][at] > census["evictions"][at]:
            return "max_live"
        if 2 * census["cold"][at] < census["evictions"][at]:
            return "expiries"
        return "sudden" if census["waiting"][at] else "backlog"
