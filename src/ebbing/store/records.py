"""What the store returns, how it names a memory, and the queries that list memories."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from itertools import islice
from sqlite3 import Cursor
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import to_list
from ebbing.inputs.containers import column_or_none
from ebbing.inputs.errors import located
from ebbing.inputs.fields import Columns
from ebbing.inputs.times import as_datetime
from ebbing.ranking._hits import Hit
from ebbing.ranking.explaining import Dropped
from ebbing.ranking.rerank import rerank
from ebbing.sweep.decision import REQUESTED

KeyOrKeys = str | list[str]
COMPONENT = np.dtype("<f4")
# The file keeps times as epoch seconds.
DAY = 86_400
NEVER = 253_402_214_400.0  # 9999-12-31
# An eviction by hand overwrites `expires_at`, and keeps the old value aside.
OWN_EXPIRY = f"""CASE json_extract(eviction, '$.reason')
    WHEN '{REQUESTED}' THEN json_extract(eviction, '$.expires_at') ELSE expires_at END"""


class _HitFields(NamedTuple):
    key: str
    text: str
    memory_type: str | None
    similarity: float
    adjusted_similarity: float
    age_days: float


class StoreHit(_HitFields):
    """A result of `Store.search`.

    It is a named tuple of `key`, `text`, `memory_type`, `similarity`, `adjusted_similarity` and
    `age_days`.
    """

    _as_ranked: Callable[["StoreHit"], Hit] | None = None

    def explain(self) -> str:
        """As `Hit.explain`."""
        if self._as_ranked is None:
            return Hit(self.key, self.similarity, self.adjusted_similarity, self.age_days).explain()
        return self._as_ranked(self).explain()

    def __getstate__(self) -> None:
        """A pickle keeps only the fields, as a `Hit`'s does."""


class StoreHits(list[StoreHit]):
    """Hits, best first.

    Attributes
    ----------
    baseline : float
        Only the part of each similarity above this was decayed.
    exact : bool
        As `Reranked.exact`. A store can look at every memory, so only exploring makes it false.
    search_id, explored
        As on `Reranked`.
    """

    baseline: float
    exact = True
    search_id: str | None = None
    explored = False
    _dropped: Iterable[Dropped] = ()

    @property
    def dropped(self) -> list[Dropped]:
        """The `item`, a `Memory`, and the `reason` of each candidate that a limit removed."""
        return list(self._dropped)


class Memory(NamedTuple):
    """A key's current state. `created_at` is when its current version was written."""

    key: str
    text: str
    memory_type: str | None
    tier: str
    version: int
    access_count: int
    distinct_actors: int
    salience: float | None
    pinned: bool
    eviction: dict[str, Any] | None  # a tombstone's reason, score and parameters
    created_at: datetime
    updated_at: datetime
    last_accessed_at: datetime | None
    completed_at: datetime | None
    evicted_at: datetime | None
    expires_at: datetime | None


class StoreTombstone(Memory):
    """A `Memory` that was evicted, and can still be restored.

    Attributes
    ----------
    cause : {"cold", "expired", "too_old", "over_limit", "requested"}
    purge_after : datetime or None
        The earliest time at which a sweep may purge it, or None if no sweep will.
    """

    cause: str
    purge_after: datetime | None


class Version(NamedTuple):
    """One version of a key."""

    version: int
    text: str
    memory_type: str | None
    tier: str
    created_at: datetime
    embedding: NDArray[np.float32]


def read_text(value: Any, name: str, row: int | None = None, *, may_be_empty: bool = False) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{located(name, row, value)}; it must be text")
    if not may_be_empty and (not value or "\0" in value):
        raise ValueError(f"{located(name, row, value)}; it must not be empty or hold a NUL")
    return value


def read_key_or_keys(key: Any) -> KeyOrKeys:
    many = column_or_none(list(key) if isinstance(key, Set) else key, "key")
    if many is None:
        return read_text(key, "key")
    return [read_text(each, "key", row) for row, each in enumerate(to_list(many))]


def prefix_of(client: str) -> str:
    """A memory's address is ``client/key``. Return the part before the key."""
    return quote(read_text(client, "client"), safe="") + "/"


def key_of(address: str) -> str:
    return address.partition("/")[2]


def column_names(db: Cursor) -> list[str]:
    """Return the names of the columns of the last query."""
    return [name for name, *_ in db.description]


def id_of(db: Cursor, client: str, key: str) -> Any:
    return column_by_address(db, client, read_text(key, "key"), "id").popitem()[1]


def memory(db: Cursor, client: str, key: str) -> Memory:
    return next(_memories(db, "id = ?", [id_of(db, client, key)]))


def column_by_address(db: Cursor, client: str, key: KeyOrKeys, column: str) -> dict[str, Any]:
    """Read a column for some keys. One unknown key is an error, but in a list it is passed over."""
    prefix, query = prefix_of(client), f"SELECT address, {column} FROM memories WHERE address = ?"
    keys = [key] if isinstance(key, str) else key
    found = dict(row for each in keys for row in db.execute(query, [prefix + each]))
    if isinstance(key, str) and not found:
        raise KeyError(f"client {client!r} has no memory {key!r}")
    return found


def with_ids(db: Cursor, ids: list[int]) -> list[Memory]:
    """Return the memories in the order of their ids."""
    query = f"""SELECT {_SELECTED} FROM json_each(?) AS wanted
        CROSS JOIN memories ON memories.id = wanted.value ORDER BY wanted.rowid"""
    return list(map(_as_memory, db.execute(query, [str(ids)])))


def newest(db: Cursor, client: str, memory_type: str, now: float, k: int) -> list[Memory]:
    """List the newest `k` live memories of a type."""
    where = "client = ? AND memory_type = ? AND evicted_at IS NULL"
    found = _memories(db, f"{where} ORDER BY created_at DESC, id DESC", [client, memory_type])
    return _first_current(found, now, k)


def tombstones(db: Cursor, client: str) -> list[Memory]:
    where = "client = ? AND evicted_at IS NOT NULL ORDER BY evicted_at DESC, id DESC"
    return list(_memories(db, where, [client]))


def every_version(columns: str) -> str:
    """Return a query for some columns of each version of the memory `:id`, oldest first."""
    earlier = f"SELECT {columns} FROM ancestors WHERE memory_id = :id"
    return f"{earlier} UNION ALL SELECT {columns} FROM memories WHERE id = :id ORDER BY version"


def versions(db: Cursor, client: str, key: str) -> list[Version]:
    rows = db.execute(every_version(", ".join(Version._fields)), {"id": id_of(db, client, key)})
    return [
        Version(
            version=version,
            text=text,
            memory_type=memory_type or None,
            tier=tier,
            created_at=datetime.fromtimestamp(seconds, UTC),
            embedding=np.frombuffer(blob, COMPONENT),
        )
        for version, text, memory_type, tier, seconds, blob in rows
    ]


_SOURCES = {"key": "address", "expires_at": OWN_EXPIRY}
_SELECTED = ", ".join(_SOURCES.get(name, name) for name in Memory._fields)
_TIMES = [name for name in Memory._fields if name.endswith("_at")]
# With equal similarities and no decay, `rerank` only drops memories, and keeps the others' order.
_EQUALLY_SIMILAR = Columns(similarity=lambda _: 1.0, expires_at="expires_at")


def _first_current(memories: Iterator[Memory], now: float, k: int) -> list[Memory]:
    """Return the first `k` memories that ranking would not drop, reading few more than that."""
    current: list[Memory] = []
    size = k
    while len(current) < k and (some := list(islice(memories, min(size, sys.maxsize)))):
        hits = rerank(some, decay=None, now=as_datetime(now), columns=_EQUALLY_SIMILAR)
        current += [hit.item for hit in hits]
        size *= 2
    return current[:k]


def _memories(db: Cursor, where: str, values: Sequence[Any]) -> Iterator[Memory]:
    return map(_as_memory, db.execute(f"SELECT {_SELECTED} FROM memories WHERE {where}", values))


def _as_memory(row: Sequence[Any]) -> Memory:
    fields = dict(zip(Memory._fields, row, strict=True))
    for name in _TIMES:
        fields[name] = fields[name] and datetime.fromtimestamp(fields[name], UTC)
    eviction = fields["evicted_at"] and fields["eviction"]
    fields["eviction"] = json.loads(eviction) if eviction else None
    fields["key"], fields["pinned"] = key_of(fields["key"]), bool(fields["pinned"])
    fields["memory_type"] = fields["memory_type"] or None
    return Memory._make(fields.values())
