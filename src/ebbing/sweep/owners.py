"""`Owners`: numbers the tenants that a sweep meets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import Coded, ColumnData, is_null, to_list
from ebbing.inputs.errors import shown
from ebbing.inputs.names import as_coded
from ebbing.inputs.unreadable import Unreadable


class Owners:
    """Owners are compared as ids are, exactly. Rows with none share the owner None."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}

    def number(self, column: ColumnData) -> NDArray[np.int32]:
        """Return each row's owner's number, giving the next ones to owners that are new."""
        coded = _as_coded(column)
        places = coded.map_labels(np.arange(len(coded.labels)), len(coded.labels))
        labels = [*coded.labels, None]
        numbers = np.zeros(len(labels), np.int32)
        for place in np.flatnonzero(np.bincount(places)).tolist():
            numbers[place] = self._number(labels[place])
        return numbers.take(places)

    def _number(self, owner: Any) -> int:
        # An owner in broken JSON can count as None, since that JSON makes the row unreadable.
        key = None if isinstance(owner, Unreadable) or is_null(owner) else owner
        try:
            return self.numbers.setdefault(key, len(self.numbers))
        except TypeError:
            raise TypeError(f"owner is {shown(owner)}; it must be a name or an id") from None


def _as_coded(column: ColumnData) -> Coded:
    if not isinstance(column, np.ndarray):
        return as_coded(column if isinstance(column, Coded) else to_list(column))
    if (
        column.dtype.kind in "iu"
        and len(column)
        and 0 <= column.min() <= column.max() < len(column)
    ):
        return Coded(column, list(range(int(column.max()) + 1)))
    labels, codes = np.unique(column, return_inverse=True)
    return Coded(codes, to_list(labels))
