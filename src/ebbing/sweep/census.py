"""`Census`: how many rows of each kind each owner has, which is all that the guards go by."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.ids import read_ids
from ebbing.kernels.interface import Booleans, Integers
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep._codes import add_by_owner
from ebbing.sweep.classify import classify
from ebbing.sweep.ledger import Ledger, LedgerPage
from ebbing.sweep.options import SweepOptions

# A handful of rows is no sign of a wrong clock, unit or import.
FEW_ROWS = 10

_COUNTED = {
    "rows": groups.ALL,
    "live": groups.LIVE,
    "at_risk": groups.AT_RISK,
    "evictions": groups.EVICTED,
    "cold": groups.EVICTED & groups.HELD_WHILE_IDLE,
    "over_limit": groups.group_of(Verdict.OVER_LIMIT),
    "purges": groups.PURGED,
    "pausing": groups.HELD_WHILE_IDLE,
    "waiting": groups.group_of(Verdict.WAITING),
    "active": groups.ACTIVE,
    "accessed": groups.ACCESSED & groups.AT_RISK,
}
_PLACES = {name: place for place, name in enumerate(_COUNTED)}


class Brake(NamedTuple):
    """Trips when one count is over `FEW_ROWS`, and over `max_evict_fraction` of another."""

    losses: str
    of: str


BRAKES = (Brake("cold", of="at_risk"), Brake("evictions", of="live"), Brake("purges", of="rows"))


def _amounts(*names: str) -> Integers:
    """Return what a row with each code adds to each count, if only these counts are kept."""
    amounts = np.zeros((256, len(_COUNTED)), np.int64)
    for name in names:
        amounts[list(_COUNTED[name]), _PLACES[name]] = 1
    return amounts


_AS_READ = _amounts(*_COUNTED)
_AS_SIGNS_OF_USE = _amounts("active", "accessed")
_AS_UNREAD = _AS_SIGNS_OF_USE + _amounts(*[brake.of for brake in BRAKES])


class Census:
    """Counts the rows that were read. A backend that left some out adds what is asked for here."""

    def __init__(self, ledger: Ledger, options: SweepOptions) -> None:
        self._owners = ledger.owners
        self._options = options
        self._totals = np.zeros((1, len(_COUNTED)), np.int64)
        self._read = self._least_rows = len(ledger)
        for page in ledger.pages:
            self._add(page, _AS_READ)
        self._losses = ledger.count(groups.EVICTED_OR_PURGED)
        self.is_guarded = options.max_evict_fraction < 1 and self._losses > 0

    def __getitem__(self, count: str) -> Integers:
        """Return a count for each owner, by its number."""
        return self._totals[: max(len(self._owners.numbers), 1), _PLACES[count]]

    def owners(self, chosen: Booleans) -> list[Any]:
        everyone = list(self._owners.numbers) or [None]
        return [everyone[number] for number in np.flatnonzero(chosen).tolist()]

    def trips(self, brake: Brake) -> Booleans:
        losses = self[brake.losses]
        share = losses / np.maximum(self[brake.of], 1)
        return (losses > FEW_ROWS) & (share > self._options.max_evict_fraction)

    def braked(self) -> Booleans:
        braked = np.zeros(len(self["rows"]), np.bool_)
        for brake in BRAKES if self._losses > FEW_ROWS else ():
            braked |= self.trips(brake)
        return braked

    def is_small(self) -> bool:
        return max(self["rows"].sum(), self._least_rows) <= FEW_ROWS

    def shortfalls(self) -> dict[Any, int]:
        """Return each owner that trips the brake so far, with how many more rows might free it."""
        fraction = max(self._options.max_evict_fraction, 1e-9)
        missing = [(self[b.losses] / fraction - self[b.of]) * self.trips(b) for b in BRAKES]
        braked = self.braked()
        rows = np.ceil(np.max(missing, axis=0)[braked]).astype(np.int64).tolist()
        return dict(zip(self.owners(braked), rows, strict=True))

    def not_seen_active(self) -> list[Any]:
        """Return the owners that would lose rows, and of which no row so far shows a recent use."""
        return self.owners((self["active"] == 0) & ((self["pausing"] > 0) | self.braked()))

    def count_unread(self, columns: Mapping[str, list[Any]]) -> None:
        """Count rows that the sweep did not read. No row may be given twice."""
        for page in self._classify(columns):
            self._add(page, _AS_UNREAD)

    def look_at_unread(self, columns: Mapping[str, list[Any]]) -> None:
        """Note the owners and the use of rows that the sweep did not read, counted or not."""
        self._least_rows = max(self._least_rows, self._read + len(columns["id"]))
        for page in self._classify(columns):
            self._add(page, _AS_SIGNS_OF_USE)

    def _classify(self, columns: Mapping[str, list[Any]]) -> Iterator[LedgerPage]:
        return classify(read_ids(columns["id"], "id"), columns, self._owners, self._options)

    def _add(self, page: LedgerPage, amounts: Integers) -> None:
        if page.owners is None:
            self._totals += np.array(list(page.counts.values())) @ amounts[list(page.counts)]
            return
        if (owners := len(self._owners.numbers)) > len(self._totals):
            room = max(owners - len(self._totals), len(self._totals) // 2)
            self._totals = np.pad(self._totals, ((0, room), (0, 0)))
        add_by_owner(page.verdicts, page.owners, amounts, self._totals)
