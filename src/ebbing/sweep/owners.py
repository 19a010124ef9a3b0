"""Finds and numbers the owners, and their subjects, that a sweep meets."""

from collections.abc import Collection, Hashable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import Coded, ColumnData, fill_nulls, is_null, to_list
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.groups import read_group
from ebbing.inputs.names import as_coded
from ebbing.inputs.tables import Frame, Records, find_field
from ebbing.inputs.text import fold_text
from ebbing.inputs.unreadable import Unreadable
from ebbing.kernels.interface import Integers

# With no owner named, a row's owner is the first of these fields that it has.
OWNER_NAMES = ("user_id", "tenant_id", "tenant", "owner", "owner_id", "client_id")
# Below this, numbering every integer is quicker than finding out which of them are owners.
_SMALL_INTEGER = 4096


class GuessedOwner(NamedTuple):
    names: list[str]
    column: ColumnData | None


class Owners:
    """Owners are compared as ids are, exactly. Rows with none share the owner None, number 0."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {None: 0}
        self.guessed_from: list[str] = []  # the fields that stood in for an unnamed owner
        self._subjects: dict[Any, int] = {"": -1}

    def number(self, column: ColumnData) -> NDArray[np.int32]:
        """Return each row's owner's number, giving the next ones to owners that are new."""
        if isinstance(column, np.ndarray) and _are_small_integers(column):
            known, owners = self.numbers, range(int(column.max()) + 1)
            numbers = np.array([known.setdefault(n, len(known)) for n in owners], np.int32)
            return numbers.take(column.astype(np.intp, copy=False), mode="clip")
        coded = _as_coded(column)
        places = coded.map_labels(np.arange(len(coded.labels)), len(coded.labels))
        labels = [*coded.labels, None]
        numbers = np.zeros(len(labels), np.int32)
        for place in np.flatnonzero(np.bincount(places)).tolist():
            numbers[place] = self._number(labels[place])
        return numbers.take(places)

    def subject_keys(self, column: ColumnData, owners: NDArray[np.int32] | None) -> Integers:
        """Return a key that the rows about one subject of one owner share, or -1 for no subject."""
        coded = _as_coded(column)
        numbers = coded.map_labels([self._subject_number(label) for label in coded.labels], -1)
        return numbers.astype(np.int64) << 32 | (0 if owners is None else owners)

    def _number(self, owner: Any) -> int:
        # An owner in broken JSON can count as None, since that JSON makes the row unreadable.
        key = None if isinstance(owner, Unreadable) or is_null(owner) else owner
        try:
            return self.numbers.setdefault(key, len(self.numbers))
        except TypeError:
            raise TypeError(f"owner is {shown(owner)}; it must be a name or an id") from None

    def _subject_number(self, subject: Any) -> int:
        try:
            key = read_group(subject, "subject", 0, fold=True)
        except ValueError:  # ranking cannot match such a subject either
            return -1
        return self._subjects.setdefault(key, len(self._subjects))


def owner_fields(columns: Columns, names: Collection[Any]) -> list[str]:
    """Return those of a table's dotted names that stand in for an unnamed owner, in order."""
    if columns.owner is not None:
        return []
    by_folded = {fold_text(name): name for name in names if isinstance(name, str)}
    parents = dict.fromkeys([(), *[path[:-1] for path in columns.paths.values()]])
    wanted = [".".join(map(str, [*parent, name])) for name in OWNER_NAMES for parent in parents]
    # An id that is called `user_id` would make each row an owner of its own.
    free = [name for name in map(fold_text, wanted) if name not in columns.claimed]
    return [by_folded[name] for name in free if name in by_folded]


def guess_owner(table: Records | Frame, columns: Columns, names: Collection[Any]) -> GuessedOwner:
    fields = owner_fields(columns, names)
    found = [column for name in fields if (column := find_field(table, name, name)) is not None]
    return GuessedOwner(fields, reduce(fill_nulls, map(_usable, found)) if found else None)


def _usable(column: ColumnData) -> ColumnData:
    """Nobody named this field, so a value in it that cannot be an owner is no error."""
    if isinstance(column, list) and not all(
        issubclass(t, Hashable) for t in set(map(type, column))
    ):
        return [value if isinstance(value, Hashable) else None for value in column]
    return column


def _are_small_integers(column: NDArray[Any]) -> bool:
    if column.dtype.kind not in "iu" or not len(column):
        return False
    return bool(0 <= np.bitwise_or.reduce(column) < min(_SMALL_INTEGER, len(column)))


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
