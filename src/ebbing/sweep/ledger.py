"""The record of a sweep: every row's verdict, and the values that it was reached from."""

import pickle
import weakref
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from threading import Lock
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.kernels.sweep_fields import ScoreArguments
from ebbing.kernels.verdicts import CODES, Verdict
from ebbing.sweep._codes import count_codes, rows_of_owners
from ebbing.sweep.clocks import OwnerNumbers, Uses, join_spans
from ebbing.sweep.groups import HELD_BIT, Group
from ebbing.sweep.owners import Owners

# Past this many bytes, evidence goes to an anonymous temporary file.
MEMORY_LIMIT = 64 * 2**20
# Once this many more spans of use have come, they are joined.
SPAN_LIMIT = 200_000
# What a Python object in a list or a dict takes, roughly.
_OBJECT_BYTES = 100

Positions = NDArray[np.intp]


class Evidence(NamedTuple):
    """A copy of what a page's rows held when they were classified."""

    details: NDArray[np.uint8]
    arguments: ScoreArguments  # with ages by the calendar
    tombstone_days: Floats
    unreadable: dict[int, Any]  # the value at fault, by row
    rows_as_read: dict[int, dict[str, Any]]  # a backend's own values, for rows that may be changed


class Subjects(NamedTuple):
    keys: Integers  # negative for a row that has no subject
    created: Floats


class UnreadCounts(NamedTuple):
    """Groups of rows that the backend did not read."""

    owners: OwnerNumbers
    rows: Integers
    tombstone_days: Floats  # of the newest tombstone; NaN for a group of live rows


class LedgerPage:
    """The record of one page of rows. Their verdicts, a byte each, stay in memory to be amended."""

    def __init__(
        self,
        verdicts: NDArray[np.uint8],
        owners: NDArray[np.int32] | None,
        ids: NDArray[Any],
        evidence: Evidence,
    ) -> None:
        self.verdicts = verdicts
        self.owners = owners  # each row's number in `Owners`; None if no row has an owner
        self.subjects: Subjects | None = None
        self.counts = count_codes(verdicts)
        self._ids: NDArray[Any] | _Spilled = ids
        self._evidence: Evidence | _Spilled = evidence

    @property
    def ids(self) -> NDArray[Any]:
        ids: NDArray[Any] = self._ids.load() if isinstance(self._ids, _Spilled) else self._ids
        return ids

    @property
    def evidence(self) -> Evidence:
        """Keep what this returns, since it may be read from a file."""
        kept = self._evidence
        evidence: Evidence = kept.load() if isinstance(kept, _Spilled) else kept
        return evidence

    def count(self, group: Group) -> int:
        return sum([count for code, count in self.counts.items() if code in group])

    def rows(self, group: Group) -> Positions:
        masks = [self.verdicts == code for code in self.counts if code in group]
        return reduce(np.logical_or, masks).nonzero()[0] if masks else np.empty(0, np.intp)

    def owners_of(self, rows: Positions) -> OwnerNumbers:
        return np.zeros(len(rows), np.int32) if self.owners is None else self.owners.take(rows)

    def overrule(self, rows: Positions | list[int], new: Verdict | NDArray[np.uint8]) -> None:
        if len(rows):
            counts = Counter(self.counts)
            counts.subtract(count_codes(self.verdicts[rows]))
            self.verdicts[rows] = CODES[new] if isinstance(new, Verdict) else new
            self.counts = counts + Counter(count_codes(self.verdicts[rows]))

    def hold(self, rows: Positions) -> None:
        self.overrule(rows, self.verdicts[rows] | np.uint8(HELD_BIT))

    def size(self) -> int:
        ids, evidence = self.ids, self.evidence
        numbers = evidence.tombstone_days.nbytes * (1 + len(evidence.arguments.given()))
        objects = (
            len(ids) * ids.dtype.hasobject
            + len(evidence.unreadable)
            + 8 * len(evidence.rows_as_read)
        )
        return ids.nbytes + numbers + objects * _OBJECT_BYTES

    def spill(self, file: "_SpillFile") -> None:
        self._ids, self._evidence = file.save(self.ids), file.save(self.evidence)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ids": self.ids, "_evidence": self.evidence}


class Ledger:
    def __init__(self, owners: Owners | None = None) -> None:
        self.owners = owners or Owners()
        self.uses: list[Uses] = []
        self.unread = UnreadCounts(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))
        self.pages: list[LedgerPage] = []
        self._bytes = self._new_spans = 0
        self._file: _SpillFile | None = None

    def append(self, page: LedgerPage) -> None:
        self.pages.append(page)
        self._bytes += page.size()
        if self._bytes > MEMORY_LIMIT:
            self._file = self._file or _SpillFile()
            page.spill(self._file)

    def add_uses(self, uses: Uses, idle_days: float) -> None:
        """Keep few spans even where owners take turns, so that each row is a span of its page."""
        self.uses.append(uses)
        self._new_spans += len(uses.owners)
        if self._new_spans > max(SPAN_LIMIT, len(self.uses[0].owners)):
            self.uses, self._new_spans = [join_spans(self.uses, idle_days)], 0

    def __len__(self) -> int:
        return sum([len(page.verdicts) for page in self.pages])

    def count(self, group: Group) -> int:
        return sum([page.count(group) for page in self.pages])

    def counts(self) -> Counter[int]:
        """Return the number of rows with each code."""
        return sum([Counter(page.counts) for page in self.pages], Counter())

    def find(
        self, group: Group, of_owners: Booleans | None = None
    ) -> Iterator[tuple[LedgerPage, Positions]]:
        """Yield each page that has verdicts in a group, with the rows that have them."""
        for page in self.pages:
            if not group.isdisjoint(page.counts):
                rows = page.rows(group)
                if of_owners is not None:
                    rows = rows_of_owners(rows, page.owners, of_owners)
                yield page, rows

    def choose(
        self, group: Group, of_owners: Booleans, is_chosen: Booleans
    ) -> Iterator[tuple[LedgerPage, Positions]]:
        """As `find`, given a flag for each row that it would yield."""
        start = 0
        for page, rows in self.find(group, of_owners):
            yield page, rows[is_chosen[start : start + len(rows)]]
            start += len(rows)

    def locate(self, id: Any) -> tuple[LedgerPage, int] | None:
        wanted = np.fromiter([id], object)
        for page in self.pages:
            ids = page.ids
            is_plain = not ids.dtype.hasobject and isinstance(id, int | np.integer)
            if len(rows := np.flatnonzero(ids == (id if is_plain else wanted))):
                return page, int(rows[0])
        return None

    def ids(self, group: Group) -> NDArray[Any]:
        found = [page.ids.take(rows) for page, rows in self.find(group)]
        if found:
            return np.concatenate(found)
        return np.empty(0, self.pages[0].ids.dtype if self.pages else np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_file": None}


class _SpillFile:
    def __init__(self) -> None:
        from tempfile import TemporaryFile  # slow to import

        self._file: IO[bytes] = TemporaryFile()  # noqa: SIM115
        self._seeking = Lock()
        weakref.finalize(self, self._file.close)

    def save(self, value: object) -> "_Spilled":
        position = self._file.seek(0, 2)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return _Spilled(self, position)

    def load(self, position: int) -> Any:
        with self._seeking:
            self._file.seek(position)
            return pickle.load(self._file)


class _Spilled(NamedTuple):
    file: _SpillFile
    position: int

    def load(self) -> Any:
        return self.file.load(self.position)
