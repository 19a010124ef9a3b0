"""Finds near misses: names that were probably meant for a field, as `is_pinned` for `pinned`.

They word errors and guard sweeps. A search or an access never depends on them.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sized
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import ColumnData, to_floats, to_objects
from ebbing.inputs.fields import Columns
from ebbing.inputs.flags import read_flags
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.text import fold_text
from ebbing.inputs.times import instants_of
from ebbing.inputs.unreadable import UnderNearMiss
from ebbing.kernels.sweep_fields import FIELDS, Kind

# If a sweep missed the value of one of these, it could evict a row that it should keep.
PROTECTING_FIELDS = frozenset(
    {"pinned", "superseded", "last_accessed_at", "access_count", "updated_at", "salience"}
)
_FLAGS = frozenset({"pinned", "superseded"})
_NUMBERS = frozenset({"access_count", "distinct_actors", "salience"})
# Words that people add to a field's name or leave out, with no change of meaning.
_FILLERS = frozenset(
    {"is", "has", "was", "flag", "memory", "mem", "last"}
    | {"at", "on", "by", "date", "time", "timestamp", "ts", "utc"}
)
# `supersedes` is one letter from `superseded`, but marks the new version and not the old one.
_OPPOSITE_STEM = "supersede"
# In a shorter name, a changed letter usually makes another word, as `ping` from `pinn`.
_SHORTEST_WITH_CHANGED_LETTER = 5

Found = TypeVar("Found", dict[str, ColumnData], dict[str, list[Any]])


def near_misses(name: str, names: Iterable[Any]) -> list[str]:
    """Return those of `names` that may have been meant for `name`, the likeliest first.

    `is_pinned`, `Pin` and `pined` are near misses for `pinned`; `Type` and `memory_type` are for
    `type`, but `file_type` is not. Of a dotted path, the last step is compared.
    """
    others = [other for other in names if isinstance(other, str)]
    parent, stem = _parent(name), _stem(name)
    # One slip leaves the start or the end of a stem intact, and that is far cheaper to test.
    start, end = stem[:2], stem[-2:]
    alike = [other for other in others if start in (folded := other.casefold()) or end in folded]
    near = [other for other in alike if _is_one_slip(stem, _stem(other))]
    if parent in others:  # The path leads into a dict on purpose, past what lies outside it.
        near = [other for other in near if "." in other and not _is_above(other, parent)]
    return sorted(near, key=lambda other: (_stem(other) != stem, _parent(other) != parent))


def near_miss(name: str, names: Iterable[Any]) -> str | None:
    return next(iter(near_misses(name, names)), None)


def unclaimed(names: Iterable[Any], columns: Columns) -> list[str]:
    """Return the names from which no field of `columns` is read."""
    return [
        name for name in names if isinstance(name, str) and fold_text(name) not in columns.claimed
    ]


def near_misses_by_field(
    columns: Columns, fields: Iterable[str], names: Iterable[Any]
) -> dict[str, list[str]]:
    """Return the near misses that lie beside each protecting field, for the fields that have any.

    `names` are those of columns or keys, with dots between the steps of a nested one.
    """
    spare = unclaimed(names, columns)
    by_field = {}
    for field in fields:
        place = getattr(columns, field) if field in PROTECTING_FIELDS else None
        if isinstance(place, str) and (near := near_misses(place, spare)):
            dotted = [".".join(map(str, path)) for path in columns.paths_to(field)]
            parents = {fold_text(_parent(name)) for name in dotted}
            if beside := sorted(name for name in near if fold_text(_parent(name)) in parents):
                by_field[field] = beside
    return by_field


def mark_near_misses(
    found: Found,
    by_field: Mapping[str, Collection[str]],
    values_by_name: Mapping[str, ColumnData],
    columns: Columns,
) -> None:
    """Make a field unreadable in each row that leaves it unset and sets a near miss for it.

    `by_field` comes from `near_misses_by_field`, and `values_by_name` has a column for each near
    miss. A sweep then skips those rows, and gives the reason.
    """
    for field, names in by_field.items():
        for name in names:
            is_marked = could_be(field, values_by_name[name], columns)
            if field in found:
                is_marked &= _is_unset(field, found[field], columns)
            if is_marked.any():
                others = to_objects(values_by_name[name])
                own = list(to_objects(found[field])) if field in found else [None] * len(others)
                for row in np.flatnonzero(is_marked).tolist():
                    own[row] = UnderNearMiss(name, others[row])
                found[field] = own


def could_be(field: str, column: ColumnData, columns: Columns) -> NDArray[np.bool_]:
    """Tell which rows of a near miss hold a value that would have set the field.

    `"access": "private"` is no time of access. Any value but false may be a pin, as a name under
    `pinned_by` is.
    """
    if field in _FLAGS:
        return ~_is_unset(field, column, columns)
    if FIELDS.get(field) is Kind.TIME:
        return np.isfinite(instants_of(column, columns.unit, columns.zone))
    if field in _NUMBERS:
        numbers = to_floats(read_number_field(column))
        return np.isfinite(numbers) & (numbers > 0)
    return np.array([value is not None for value in to_objects(column)], np.bool_)


def _is_unset(field: str, column: ColumnData, columns: Columns) -> NDArray[np.bool_]:
    """Tell which rows hold a null, false or 0, as a table does by default."""
    if FIELDS[field] is Kind.TIME:
        return np.isnan(instants_of(column, columns.unit, columns.zone))
    if isinstance(column, list):  # An empty list, as under `pinned_by`, says nothing.
        column = [None if _is_empty(value) else value for value in column]
    values = read_flags(column)[0] if field in _FLAGS else to_floats(read_number_field(column))
    is_unset: NDArray[np.bool_] = np.isnan(values) | (values == 0)
    return is_unset


def _is_empty(value: Any) -> bool:
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) == 0


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _is_above(path: str, parent: str) -> bool:
    return parent.startswith(f"{_parent(path)}.")


@lru_cache(4096)
def _stem(path: str) -> str:
    """Return the last step of a path, without its fillers, separators, capitals and ending."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.rpartition(".")[2])
    words = re.findall(r"[^\W_]+", spaced.casefold())
    stem = "".join([word for word in words if word not in _FILLERS] or words)
    return re.sub(r"(?<=...)(ed|s)$", "", stem)


def _is_one_slip(stem: str, other: str) -> bool:
    """Whether two stems differ by no more than one letter that is added, changed or moved.

    A different start makes a different word, as in `unpinned`, `success_count` and `valence`.
    """
    if stem == other:
        return True
    if stem[:1] != other[:1] or abs(len(stem) - len(other)) > 1 or other == _OPPOSITE_STEM:
        return False
    if len(stem) == len(other) < _SHORTEST_WITH_CHANGED_LETTER:
        return False
    return not _less_one_letter(stem).isdisjoint(_less_one_letter(other))


def _less_one_letter(word: str) -> set[str]:
    """Return the word itself, and each word that it becomes when a letter is dropped."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
