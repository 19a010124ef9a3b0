"""Drops hits, best first, whose group is full, that repeat a better hit or that do not fit."""

import json
import math
from typing import Any

import numpy as np

from ebbing.inputs.column import is_null, to_list
from ebbing.inputs.fields import Columns
from ebbing.inputs.parameters import read_number
from ebbing.inputs.tables import Frame, Records, find_fields
from ebbing.kernels.hit_fields import Standing
from ebbing.kernels.interface import UNREADABLE, Floats
from ebbing.ranking._groups import number_groups
from ebbing.ranking.fetched import Fetched, refuse_value
from ebbing.ranking.options import AMOUNT, Limits

# NumPy stores a float several times as fast as a member of an enum.
_GROUP_FULL = float(Standing.GROUP_FULL)
_OVERLAP = float(Standing.OVERLAP)
_OVER_BUDGET = float(Standing.OVER_BUDGET)


class Limiter:
    """Is offered rows, best first. It writes into `standing` why it turned a row away."""

    def __init__(
        self, table: Records | Frame, limits: Limits, columns: Columns, standing: Floats
    ) -> None:
        self._limits = limits
        self._standing = standing
        self._groups = None if limits.max_per_group is None else _groups(table, columns, standing)
        self._group_sizes: dict[float, int] = {}
        self._budget = math.inf if limits.budget is None else limits.budget
        self._spent = 0.0
        self._variety = None
        if limits.cost is not None or limits.max_overlap is not None:
            records = Records(table.rows(range(len(table)))) if isinstance(table, Frame) else table
            self._items = records.items
            if limits.max_overlap is not None:
                self._variety = _Variety(records, columns, limits.max_overlap)

    @property
    def is_spent(self) -> bool:
        return self._spent >= self._budget

    def first_admitted(self, rows: list[int], k: int | None) -> list[int]:
        """Return the positions in `rows` of the first k that pass, or of all that do."""
        admitted: list[int] = []
        for position, row in enumerate(rows):
            if len(admitted) == k:
                break
            if self.admit(row):
                admitted.append(position)
        return admitted

    def admit(self, row: int) -> bool:
        """Keep a row if every limit allows it. A row that is turned away uses up nothing."""
        limits, spent = self._limits, self._spent
        if spent >= self._budget:
            return self._turn_away(row, _OVER_BUDGET)
        group = None if self._groups is None else self._groups[row]
        if group is not None and self._group_sizes.get(group) == limits.max_per_group:
            return self._turn_away(row, _GROUP_FULL)
        if limits.cost is not None:
            cost = limits.cost(self._items[row])
            if type(cost) is not int or cost < 0:  # to read a plain count would double the time
                cost = read_number(cost, "the cost of a hit", AMOUNT)
            spent += cost
            if spent > self._budget:
                return self._turn_away(row, _OVER_BUDGET)
        if self._variety is not None and not self._variety.admit(row):
            return self._turn_away(row, _OVERLAP)
        self._spent = spent
        if group is not None and math.isfinite(group):
            self._group_sizes[group] = self._group_sizes.get(group, 0) + 1
        return True

    def _turn_away(self, row: int, reason: float) -> bool:
        self._standing[row] = reason
        return False


def _groups(table: Records | Frame, columns: Columns, standing: Floats) -> list[float] | None:
    """Number the groups. A row that is in none has a number that is not finite."""
    found = find_fields(table, columns, ("group", "owner"))
    if "group" not in found:
        return None
    values = to_list(found["group"])
    numbers = number_groups(values, to_list(found["owner"]) if "owner" in found else None)
    groups: list[float] = numbers.tolist()
    if UNREADABLE in groups:
        for row in np.flatnonzero((numbers == UNREADABLE) & (standing > 0)).tolist():
            refuse_value(table, "group", row, values[row], "text, a number or an id")
    return groups


class _Variety:
    """Holds the directions of the hits that were kept. A vector is read only when it is offered."""

    def __init__(self, table: Records, columns: Columns, max_overlap: float) -> None:
        self._table = table
        self._embeddings = _embeddings(table, columns)
        self._max_overlap = max_overlap
        self._directions: Floats | None = None  # the first `_count` rows are in use
        self._count = 0

    def admit(self, row: int) -> bool:
        """Keep a row unless it repeats one that was kept. A row with no vector repeats none."""
        if (direction := self._direction(row)) is None:
            return True
        kept, count = self._directions, self._count
        if kept is None:
            kept = np.empty((16, len(direction)))
        elif min(max(kept[:count].dot(direction).tolist()), 1.0) > self._max_overlap:
            return False
        elif count == len(kept):
            kept = np.concatenate([kept, np.empty_like(kept)])
        kept[count] = direction
        self._directions, self._count = kept, count + 1
        return True

    def _direction(self, row: int) -> Floats | None:
        value = self._embeddings[row]
        vector = _as_vector(value)
        if vector is None and _is_blank(value):
            return None
        if vector is None or not math.isfinite(length := math.sqrt(np.vdot(vector, vector))):
            wanted = "a vector of finite numbers"
            if isinstance(value, bytes | memoryview):
                wanted += (
                    "; for bytes, give Columns(embedding=...) a function that calls frombuffer"
                )
        elif self._directions is not None and len(vector) != self._directions.shape[1]:
            wanted = f"of {self._directions.shape[1]} dimensions, as the better hits' vectors are"
        else:
            return vector * (1 / length) if length else vector
        refuse_value(self._table, "embedding", row, value, wanted)
        return None


def _embeddings(table: Records, columns: Columns) -> list[Any]:
    if isinstance(table, Fetched) and table.embeddings is not None:
        return table.embeddings
    if columns.embedding is None:
        raise ValueError("max_overlap needs each hit's vector; pass Columns(embedding=...)")
    values = to_list(find_fields(table, columns, ("embedding",), ("embedding",))["embedding"])
    if values and all(map(_is_blank, values)):
        raise ValueError("max_overlap needs vectors, but no hit has one; have the store send them")
    return values


def _is_blank(value: Any) -> bool:
    """Stores say in several ways that a memory has no vector yet."""
    if isinstance(value, str):
        return value.strip() in {"", "null", "[]"}
    return len(value) == 0 if isinstance(value, list | tuple) else is_null(value)


def _as_vector(value: Any) -> Floats | None:
    """Read a list, an array, or JSON text such as pgvector and SQLite give."""
    if isinstance(value, bytes | bytearray | memoryview):  # they do not say what type they hold
        return None
    try:
        vector = np.asarray(json.loads(value) if isinstance(value, str) else value, np.float64)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    return vector if vector.ndim == 1 and len(vector) else None
