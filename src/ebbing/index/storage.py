"""What an `Index` holds, and how rows come and go.

A change is all or nothing wherever it is interrupted. It is prepared in spare rows, or in a new
`Stored` that means the same as the old, and takes effect in one call to the table of ids.
"""

from functools import partial
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.index import arrays, rounding, sketches
from ebbing.index._directions import DirectionSum
from ebbing.index._ids import IdTable
from ebbing.index._lock import ReadWriteLock
from ebbing.index.arguments import NewRows, if_any_expire, if_any_pinned
from ebbing.inputs.column import Coded, to_floats
from ebbing.inputs.errors import refusal
from ebbing.kernels import threads
from ebbing.kernels.interface import BadRow
from ebbing.kernels.stored import RUN_ROWS, Stored, unknown_summaries
from ebbing.ranking.baseline import MIN_SCORES

# The Index itself, this object and the lock with its parts, as tracemalloc finds them.
_OBJECT_BYTES = 900
# With fewer rows there are so few runs that each spans a long time, even after sorting.
MIN_SORTED_ROWS = 8 * RUN_ROWS


class Storage:
    """A row of `stored` for each id, with no gaps, and then a few spare rows.

    Its methods that change it run under `lock.write`.
    """

    def __init__(self, dim: int, metric: str) -> None:
        self.dim = dim
        self.metric = metric
        self.ids = IdTable()
        self.stored = Stored(
            arrays=arrays.no_rows(dim),
            summaries=unknown_summaries(0),
            cosine=metric == "cosine",
            code_of_type={},
        )
        # None while the rows are too few for a baseline, since it takes the room of two vectors.
        self.directions: DirectionSum | None = None
        self.lock = ReadWriteLock()
        self._added = 0
        self._reserved = 0
        self._changes = 0  # rows and type names that came or went since the last tidying
        self._sorted_size = 0  # when the rows were last put in order of time
        self._displaced = 0  # rows removed or replaced since then
        self._review = sketches.Review()
        self._added_at_axis = 0  # `_added` when the axis was last checked

    def count_bytes(self) -> int:
        stored = self.stored
        names = stored.code_of_type
        return (
            _OBJECT_BYTES
            + self.ids.nbytes
            + (0 if self.directions is None else self.directions.nbytes)
            + arrays.bytes_of(stored.arrays)
            + sum(map(getsizeof, [stored, stored.summaries, names, *names, *names.values()]))
            + (0 if stored.axis is None else getsizeof(stored.axis))
            + sum(array.nbytes for array in stored.basis or ())
        )

    def reserve(self, rows: int) -> None:
        self._resize(max(len(self.ids), rows))
        self._reserved = rows

    def insert(self, new: NewRows) -> None:
        start, stop = len(self.ids), len(self.ids) + len(new.ids)
        try:
            self._resize(max(stop, self._reserved))
            # Searches go on meanwhile: they do not look past the rows that have ids.
            self._stage(new, start, stop)
            self._review_sketches(stop)
            if self.directions is None and stop >= MIN_SCORES:
                self.directions = DirectionSum(self.stored, start)
            self.lock.commit(self.ids.insert, new.ids, self.stored, self.directions)
            self._displaced += stop - len(self.ids)
        finally:
            self._tidy()

    def remove(self, keys: NDArray[Any]) -> int:
        self._changes += len(keys)
        removed = self.lock.commit(self.ids.remove, keys, self.stored, self.directions)
        self._displaced += removed
        self._reserved = 0
        self._tidy()
        return removed

    def _stage(self, new: NewRows, start: int, stop: int) -> None:
        """Write rows to spare space."""
        self._changes += stop - start + len(new.types.names)
        try:
            threads.run(
                partial(kernels.active.store, new.vectors, self.stored, start), new.vectors.size
            )
        except BadRow as bad:
            raise refusal(bad, vectors=new.vectors) from None
        self._round(start, stop)
        sketches.write_sketches(self.stored, start, stop)

        rows, known, spare = self.stored.arrays, self.stored.code_of_type, slice(start, stop)
        codes = [known.setdefault(name, len(known)) if name else -1 for name in new.types.names]
        rows.type_codes[spare] = Coded(to_floats(new.types.codes), codes).map_labels(codes, -1)
        rows.created[spare] = new.created
        rows.importance[spare] = new.importance
        rows.order[spare] = np.arange(self._added, self._added + stop - start)
        self._added += stop - start
        if new.pinned is not None and rows.pinned is None:
            rows = rows._replace(pinned=np.zeros(len(rows.created), np.bool_))
        if new.expires is not None and rows.expires is None:
            rows = rows._replace(expires=np.full(len(rows.created), np.nan))
        if rows.pinned is not None:
            rows.pinned[spare] = False if new.pinned is None else new.pinned
        if rows.expires is not None:
            rows.expires[spare] = np.nan if new.expires is None else new.expires
        if rows is not self.stored.arrays:
            self.stored = self.stored._replace(arrays=rows)

    def _round(self, start: int, stop: int) -> None:
        """Round new rows. Once half of all rows are new, check that the axis still suits them."""
        axis, added = self.stored.axis, self._added + stop - start
        if stop >= rounding.MIN_ROWS and added - self._added_at_axis >= stop // 2:
            axis, self._added_at_axis = rounding.best_axis(self.stored, stop), added
        self.stored = rounding.rounded(self.stored, axis, start, stop)

    def _review_sketches(self, size: int) -> None:
        self.stored, self._review = sketches.reviewed(self.stored, size, self._added, self._review)

    def _tidy(self) -> None:
        """Free the memory that removed rows needed, and keep the rows in order of time."""
        size = len(self.ids)
        if size < MIN_SCORES:
            self.directions = None
        if size < rounding.MIN_ROWS // 2 and self.stored.axis is not None:
            self.stored = rounding.rounded(self.stored, None, 0, size)
        is_loaded = 0 < self._reserved <= size
        if is_loaded:
            self._reserved = 0
        # This passes over every row, but so seldom that the average cost of a change is constant.
        if is_loaded or self._changes > 32 + size // 64:
            self.stored = _without_unused(self.stored, size)
            self._review_sketches(size)
            self._sort_by_time(size)
            self._changes = 0
        self._resize(max(size, self._reserved))

    def _sort_by_time(self, size: int) -> None:
        # Rows added out of order mix only the last runs, but a removal moves a new row into an old
        # run, which a scan then cannot skip. So removals bring on a sort sooner than growth does.
        growth = 4 if self._reserved else 1.5  # more rows are on their way
        is_due = size > growth * self._sorted_size or self._displaced > size // 32
        if is_due and _is_out_of_time_order(self.stored, size):
            by_time = np.argsort(self.stored.arrays.created[:size])
            self.lock.commit(self.ids.reorder, by_time, self.stored)
            self._sorted_size, self._displaced = size, 0

    def _resize(self, rows: int) -> None:
        def resize() -> None:
            resized = arrays.resized(self.stored.arrays, rows, len(self.ids))
            summaries = unknown_summaries(len(resized.created))
            self.stored = self.stored._replace(arrays=resized, summaries=summaries)

        if not arrays.has_right_capacity(self.stored.arrays, rows):
            self.lock.commit(resize)


def _is_out_of_time_order(stored: Stored, size: int) -> bool:
    """Return whether many runs mix old rows with new, so that a scan cannot skip them whole."""
    if size < MIN_SORTED_ROWS:
        return False
    runs = stored.arrays.created[: size - size % RUN_ROWS].reshape(-1, RUN_ROWS)
    return bool(np.ptp(runs, axis=1).sum() > np.ptp(runs) * (2 + len(runs) / 16))


def _without_unused(stored: Stored, size: int) -> Stored:
    """Drop the type names, pins and expiry times that none of the first `size` rows has."""
    rows, names = stored.arrays, stored.code_of_type
    if rows.pinned is not None and if_any_pinned(rows.pinned[:size]) is None:
        rows = rows._replace(pinned=None)
    if rows.expires is not None and if_any_expire(rows.expires[:size]) is None:
        rows = rows._replace(expires=None)
    codes, used = used_types(stored, size)
    if len(used) == len(names):
        return stored._replace(arrays=rows)
    capacity = len(rows.created)
    return stored._replace(
        arrays=rows._replace(type_codes=np.pad(codes, (0, capacity - size))),
        summaries=unknown_summaries(capacity),
        code_of_type={name: code for code, name in enumerate(used)},
    )


def used_types(stored: Stored, size: int) -> tuple[NDArray[np.int32], list[str]]:
    """Return the first rows' types as positions in the list of names that they use, or -1."""
    codes, names = stored.arrays.type_codes[:size], list(stored.code_of_type)
    is_used = np.zeros(len(names) + 1, np.bool_)
    is_used[codes] = True
    if is_used[:-1].all():
        return codes, names
    new_codes = np.append(np.cumsum(is_used[:-1]) - 1, -1).astype(np.int32)
    return new_codes[codes], [names[code] for code in np.flatnonzero(is_used[:-1])]
