"""Finds near misses: names that were probably meant for a field, as `is_pinned` for `pinned`.

They word errors and guard sweeps. A search or an access never depends on them.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sized
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ebbing.inputs.column import ColumnData, to_floats, to_objects
from ebbing.inputs.fields import Columns
from ebbing.inputs.flags import read_flags
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.text import fold_text
from ebbing.inputs.times import instants_of
from ebbing.inputs.unreadable import UnderNearMiss, Unreadable
from ebbing.kernels.interface import Floats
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


def near_misses(name: str, names: Collection[Any]) -> list[str]:
    """Return those of `names` that may have been meant for `name`, the likeliest first.

    `is_pinned`, `Pin` and `pined` are near misses for `pinned`; `Type` and `memory_type` are for
    `type`, but `file_type` is not. Of a dotted path, the last step is compared.
    """
    parent, stem = _parent(name), _stem(name)
    near = [other for other in _spelled_like([name], names) if _is_one_slip(stem, _stem(other))]
    if parent in names:  # The path leads into a dict on purpose, past what lies outside it.
        near = [n for n in near if "." in n and not parent.startswith(f"{_parent(n)}.")]
    return sorted(near, key=lambda other: (_stem(other) != stem, _parent(other) != parent))


def near_miss(name: str, names: Collection[Any]) -> str | None:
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
    places = {field: getattr(columns, field) for field in fields if field in PROTECTING_FIELDS}
    places = {field: place for field, place in places.items() if isinstance(place, str)}
    spare = unclaimed(_spelled_like(places.values(), names), columns) if places else []
    by_field = {}
    for field, place in places.items():
        parents = {fold_text(_parent(".".join(map(str, path)))) for path in columns.paths_to(field)}
        near = near_misses(place, spare)
        if beside := sorted(name for name in near if fold_text(_parent(name)) in parents):
            by_field[field] = beside
    return by_field


def mark_near_misses(
    found: Found,
    by_field: Mapping[str, Collection[str]],
    values_by_name: Mapping[str, ColumnData],
    columns: Columns,
) -> None:
    """Make a field unreadable in each row where a near miss would protect more than it does.

    `by_field` comes from `near_misses_by_field`, and `values_by_name` has a column for each near
    miss. A sweep then skips those rows, and gives the reason.
    """
    for field, names in by_field.items():
        for name in names:
            theirs = _weights(field, values_by_name[name], columns)
            if np.isnan(theirs).all():
                continue
            own = found.get(field, [None] * len(theirs))
            # A comparison with NaN is false, so any weight outweighs a field that is not set.
            is_outweighed = ~np.isnan(theirs) & ~(_weights(field, own, columns) >= theirs)
            if is_outweighed.any():
                values, others = list(to_objects(own)), to_objects(values_by_name[name])
                for row in np.flatnonzero(is_outweighed).tolist():
                    if not isinstance(values[row], Unreadable):
                        values[row] = UnderNearMiss(values[row], name, others[row])
                found[field] = values


def could_be(field: str, column: ColumnData, columns: Columns) -> bool:
    """Whether some row of a near miss holds a value that would have set the field."""
    return not np.isnan(_weights(field, column, columns)).all()


def _weights(field: str, column: ColumnData, columns: Columns) -> Floats:
    """Read values as a field's, giving a higher number to a later time or a larger count.

    It is NaN where a value would not set the field: `"access": "private"` is no time of access.
    Any value but false may be a pin, as a name under `pinned_by` is.
    """
    if field in _FLAGS:
        if isinstance(column, list):  # An empty list, as under `pinned_by`, says nothing.
            column = [None if _is_empty(value) else value for value in column]
        flags, _ = read_flags(column)
        return np.where(np.isnan(flags) | (flags == 0), np.nan, 1.0)
    if FIELDS.get(field) is Kind.TIME:
        instants = instants_of(column, columns.unit, columns.zone)
        return np.where(np.isfinite(instants), instants, np.nan)
    if field in _NUMBERS:
        numbers = to_floats(read_number_field(column))
        return np.where(np.isfinite(numbers) & (numbers > 0), numbers, np.nan)
    return np.array([np.nan if value is None else 1.0 for value in to_objects(column)])


def _is_empty(value: Any) -> bool:
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) == 0


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _spelled_like(places: Iterable[str], names: Iterable[Any]) -> list[str]:
    """Cheaply rule out most names, since a table may have a different key in every row.

    After any fillers, a near miss starts as its field does, and has at most one stray character.
    """
    stems = [_stem(place) for place in places]
    start = "|".join([re.escape(stem[:1]) for stem in stems])
    letters = "".join([*stems, *_FILLERS])
    usual = rf"[{letters}\W_]*+"
    last_step = rf"(?=(?:[\W_]|{'|'.join(_FILLERS)})*(?:{start})){usual}.?{usual}"
    matches = re.compile(rf"(?:.*\.)?+{last_step}", re.IGNORECASE | re.DOTALL).fullmatch
    return [name for name in names if isinstance(name, str) and matches(name)]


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
