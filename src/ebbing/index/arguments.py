"""Reads the arguments of an `Index`. That can run the caller's code, so no lock is held yet."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import ColumnData, shared_length, to_floats, value_at
from ebbing.inputs.containers import column_or_none, unwrap_scalar
from ebbing.inputs.errors import bad_value, located
from ebbing.inputs.flags import FLAG_WORDS, read_flags
from ebbing.inputs.ids import read_index_ids, refuse_duplicates
from ebbing.inputs.names import TypeCodes, normalize_name, read_names
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.times import read_instants, read_now, read_unit, time_error
from ebbing.inputs.vectors import read_matrix, read_query
from ebbing.inputs.window import read_window
from ebbing.inputs.zones import read_zone
from ebbing.kernels.interface import UNREADABLE, Booleans, Floats, Names, Policy
from ebbing.ranking.baseline import Baseline, read_baseline, uses_baseline
from ebbing.ranking.policy import Decay, policy_of
from ebbing.ranking.top import read_k, read_min_similarity


@dataclass(slots=True, kw_only=True)
class NewRows:
    """Checked rows to add. A column of one value stands for them all."""

    ids: NDArray[Any]
    vectors: NDArray[Any]
    created: Floats
    types: Names
    importance: Floats
    pinned: Booleans | None  # None if no row is
    expires: Floats | None  # None if no row does


def read_new_rows(
    dim: int,
    *,
    ids: Any,
    vectors: Any,
    created_at: Any,
    memory_type: Any,
    importance: Any,
    pinned: Any,
    expires_at: Any,
    unit: str,
    tz: tzinfo | str,
) -> NewRows:
    id_column = column_or_none(ids, "ids")
    if id_column is None:
        matrix = read_query(vectors, dim, "vectors")[np.newaxis]
    else:
        matrix = read_matrix(vectors, "vectors", dim)
    keys = read_index_ids([ids] if id_column is None else id_column)
    refuse_duplicates(keys, "ids")
    time_column = column_or_none(created_at, "created_at")
    types = read_names(memory_type, "memory_type")
    weights = read_numbers(importance, "importance")
    pin_column = column_or_none(pinned, "pinned")
    expiry_column = column_or_none(expires_at, "expires_at")
    shared_length(
        ids=keys,
        vectors=matrix,
        created_at=time_column,
        memory_type=types.codes,
        importance=weights,
        pinned=pin_column,
        expires_at=expiry_column,
    )
    return NewRows(
        ids=keys,
        vectors=matrix,
        created=read_instants(
            created_at if time_column is None else time_column, "created_at", unit, tz
        ),
        types=types,
        importance=_checked_importance(to_floats(weights)),
        pinned=None if pinned is None else _read_pins(pinned, pin_column),
        expires=None if expires_at is None else _read_expiry(expires_at, expiry_column, unit, tz),
    )


def if_any_pinned(pinned: Booleans) -> Booleans | None:
    return pinned if pinned.any() else None


def if_any_expire(expires: Floats) -> Floats | None:
    return None if np.isnan(expires).all() else expires


def _read_pins(value: Any, many: ColumnData | None) -> Booleans | None:
    column = [unwrap_scalar(value)] if many is None else many
    flags, unreadable = read_flags(column)
    if unreadable is not None:
        row = int(np.argmax(flags == UNREADABLE))
        place = located("pinned", None if many is None else row, value_at(column, row))
        raise ValueError(f"{place}; it must be {FLAG_WORDS}")
    return if_any_pinned(flags == 1)


def _read_expiry(value: Any, many: ColumnData | None, unit: str, tz: tzinfo | str) -> Floats | None:
    column, unit = [unwrap_scalar(value)] if many is None else many, read_unit(unit)
    instants = read_expiry_instants(column, unit, read_zone(tz))
    if (is_bad := instants == UNREADABLE).any():
        row = int(np.argmax(is_bad))
        raise time_error("expires_at", None if many is None else row, value_at(column, row), unit)
    return if_any_expire(instants)


def _checked_importance(values: Floats) -> Floats:
    if (is_bad := (values < 0) | (values > 1)).any():
        row = int(np.argmax(is_bad))
        raise bad_value("importance", row, values[row])
    return values


class SearchOptions:
    """All that a search asks for besides its queries, checked."""

    __slots__ = (
        "baseline", "ids", "k", "min_similarity", "now", "policy", "since", "types", "until",
        "workers",
    )  # fmt: skip

    def __init__(
        self,
        k: int,
        now: Any,
        decay: Decay,
        baseline: Baseline,
        ids: Any,
        memory_types: Any,
        since: Any,
        until: Any,
        min_similarity: float | None,
        workers: int,
    ) -> None:
        self.ids = None if ids is None else read_index_ids(ids)
        self.types = None if memory_types is None else _read_wanted_types(memory_types)
        self.policy: Policy = policy_of(decay)
        given = read_baseline(baseline)
        self.baseline = given if uses_baseline(self.policy) else 0.0  # None is yet to be estimated
        self.k = read_k(k)
        self.min_similarity = read_min_similarity(min_similarity)
        self.now = read_now(now)
        window = read_window(since, until, None, UTC)
        self.since, self.until = window.since, window.until
        self.workers = workers


def _read_wanted_types(memory_types: Any) -> set[str]:
    """Return the names to keep, with the empty name for untyped rows."""
    values = list(memory_types) if isinstance(memory_types, Set) else memory_types
    if type(values) in {list, tuple} and all(type(name) is str for name in values):
        return set(map(normalize_name, values))
    types = TypeCodes(values)
    return {types.names[code] if code >= 0 else "" for code in set(types.codes.tolist())}
