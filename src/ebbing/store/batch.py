"""Reads and checks what is to be written, before any lock is taken."""

import math
from datetime import UTC
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import (
    Coded,
    ColumnData,
    shared_length,
    take_rows,
    to_floats,
    to_list,
    value_at,
)
from ebbing.inputs.containers import as_column, column_or_none, unwrap_scalar
from ebbing.inputs.names import read_names
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.times import read_instants, read_now, time_error
from ebbing.inputs.vectors import read_matrix
from ebbing.kernels.interface import UNREADABLE, YEAR_1971, YEAR_10000, Floats
from ebbing.store.records import COMPONENT, NEVER, prefix_of, read_text


class Batch(NamedTuple):
    addresses: list[str]
    texts: list[str]
    vectors: NDArray[np.float32]
    memory_types: list[str]  # empty where none was given
    tiers: list[str]
    seconds: Floats
    is_dated: bool  # whether the caller gave `now`
    expiries: list[float | None]


def read_batch(
    client: str,
    keys: Any,
    texts: Any,
    embeddings: Any,
    *,
    memory_type: Any,
    tier: Any,
    now: Any,
    expires_at: Any,
) -> Batch:
    prefix = prefix_of(client)
    keys, texts = to_list(as_column(keys, "keys")), to_list(as_column(texts, "texts"))
    if not (set(map(type, keys + texts)) <= {str} and all(keys) and "\0" not in "".join(keys)):
        for row, (key, text) in enumerate(zip(keys, texts, strict=False)):
            read_text(key, "keys", row)
            read_text(text, "texts", row, may_be_empty=True)
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(read_matrix(embeddings, "embeddings"), COMPONENT)
    if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
        row = int(np.argmin(is_finite))
        raise ValueError(f"embeddings[{row}] holds a NaN, or is too large for float32")
    expiry_column = column_or_none(expires_at, "expires_at")
    times = column_or_none(now, "now")
    shared_length(keys=keys, texts=texts, embeddings=vectors, now=times, expires_at=expiry_column)
    seconds, expiries = read_seconds(now), _read_expiries(expires_at, expiry_column)
    batch = Batch(
        addresses=[prefix + key for key in keys],
        texts=texts,
        vectors=vectors,
        memory_types=_names(memory_type, "memory_type", keys),
        tiers=_read_tiers(tier, keys),
        seconds=seconds if len(seconds) == len(keys) else seconds.repeat(len(keys)),
        is_dated=now is not None,
        expiries=expiries * len(keys) if expiry_column is None else expiries,
    )
    # Each backfill renumbers the versions after it, so a key's history is best written in order.
    return _oldest_first(batch) if len(seconds) > 1 and len(set(keys)) < len(keys) else batch


def _oldest_first(batch: Batch) -> Batch:
    order = np.argsort(batch.seconds, kind="stable")
    names = [name for name in Batch._fields if name != "is_dated"]
    columns: dict[str, Any] = {name: take_rows(getattr(batch, name), order) for name in names}
    return batch._replace(**columns)


def read_seconds(now: Any) -> Floats:
    """Read one time or a column of them, or the clock, as the store keeps times."""
    if now is None:
        return np.array([read_now(None) / 1e6])
    instants = read_instants(now, "now")
    if not ((instants >= YEAR_1971) & (instants < YEAR_10000)).all():
        raise ValueError("now must lie in the years 1971 to 9999")
    return instants / 1e6


def _read_expiries(value: Any, many: ColumnData | None) -> list[float | None]:
    if value is None:
        return [None]
    column = [unwrap_scalar(value)] if many is None else many
    instants = read_expiry_instants(column, "s", UTC)
    if (is_bad := instants == UNREADABLE).any():
        row = int(np.argmax(is_bad))
        raise time_error("expires_at", None if many is None else row, value_at(column, row), None)
    if (instants < YEAR_1971).any():
        raise ValueError("expires_at must lie in the years 1971 to 9999")
    return [None if math.isnan(at) else min(at / 1e6, NEVER) for at in instants.tolist()]


def _names(values: Any, name: str, keys: list[str]) -> list[str]:
    codes, names = read_names(values, name)
    if codes is None or isinstance(codes, float):
        return [names[0] if names else ""] * len(keys)
    shared_length(keys=keys, **{name: codes})
    found = to_list(Coded(to_floats(codes, len(keys)), list(names)))
    return [each or "" for each in found]


def _read_tiers(values: Any, keys: list[str]) -> list[str]:
    tiers = _names(values, "tier", keys)
    if not all(tiers):
        raise ValueError(f"tier is missing for the key {keys[tiers.index('')]!r}")
    return tiers
