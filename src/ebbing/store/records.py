"""What the store returns, and how it names a memory."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.errors import located

COMPONENT = np.dtype("<f4")


class StoreHit(NamedTuple):
    """A result of `Store.search`."""

    key: str
    text: str
    memory_type: str
    similarity: float
    adjusted_similarity: float
    age_days: float


class Memory(NamedTuple):
    """A key's current state. `created_at` is when its current version was written."""

    key: str
    text: str
    memory_type: str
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


class Version(NamedTuple):
    """One version of a key."""

    version: int
    text: str
    memory_type: str
    tier: str
    created_at: datetime
    embedding: NDArray[np.float32]


def read_text(value: Any, name: str, row: int | None = None, *, may_be_empty: bool = False) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{located(name, row, value)}; it must be text")
    if not may_be_empty and (not value or "\0" in value):
        raise ValueError(f"{located(name, row, value)}; it must not be empty or hold a NUL")
    return value


def prefix_of(client: str) -> str:
    """Return how the addresses of a client's memories start; the rest is the key."""
    return quote(read_text(client, "client"), safe="") + "/"


def address_of(client: str, key: str) -> str:
    return prefix_of(client) + read_text(key, "key")


def key_of(address: str) -> str:
    return address.partition("/")[2]


def memories(db: sqlite3.Connection, where: str, values: Sequence[Any]) -> list[Memory]:
    columns = ", ".join(["address", *Memory._fields[1:]])
    found = []
    for row in db.execute(f"SELECT {columns} FROM memories WHERE {where}", values):
        memory = Memory(key_of(row[0]), *row[1:10], *map(_moment, row[10:]))
        eviction = json.loads(row[9]) if memory.evicted_at and row[9] else None
        found.append(memory._replace(pinned=bool(memory.pinned), eviction=eviction))
    return found


def versions(db: sqlite3.Connection, address: str) -> list[Version]:
    columns = ", ".join(Version._fields)
    rows = db.execute(
        f"SELECT {columns} FROM ancestors"
        " WHERE memory_id = (SELECT id FROM memories WHERE address = :at)"
        f" UNION ALL SELECT {columns} FROM memories WHERE address = :at ORDER BY version",
        {"at": address},
    )
    return [
        Version(
            version,
            text,
            memory_type,
            tier,
            datetime.fromtimestamp(at, UTC),
            np.frombuffer(blob, COMPONENT),
        )
        for version, text, memory_type, tier, at, blob in rows
    ]


def _moment(seconds: float | None) -> Any:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
