"""Records that memories were used."""

import logging
from collections.abc import Iterable
from itertools import groupby
from sqlite3 import Cursor, OperationalError
from typing import NamedTuple

from ebbing.inputs.fields import Columns
from ebbing.store import due, records
from ebbing.store._connections import Connections
from ebbing.store.records import KeyOrKeys
from ebbing.sweep.accesses import due_accesses

DEFAULT_ACTOR = "default"
_COLUMNS = Columns()
# Each actor has its own minute between accesses, so the access rule is given this time.
LAST_ACCESS = "(SELECT last_at FROM accesses WHERE memory_id = memories.id AND actor = :actor)"
# A search waits this long to save its accesses, which lets an ordinary write by someone else end.
_SEARCH_WAIT_SECONDS = 0.02

log = logging.getLogger("ebbing.store")


class MemoryRef(NamedTuple):
    """Names one memory. A forgotten key can be written again, and a restored backup reuses ids."""

    id: int
    address: str


def due_an_access(last_access: dict[MemoryRef, float | None], now: float) -> list[MemoryRef]:
    """Apply the access rule of every backend to live memories, given each one's `LAST_ACCESS`."""
    rows = [{"id": memory, "last_accessed_at": seconds} for memory, seconds in last_access.items()]
    return [access.row["id"] for access in due_accesses(rows, now, _COLUMNS)] if rows else []


def record(db: Cursor, memories: Iterable[MemoryRef], actor: str, now: float) -> list[str]:
    """Save the accesses that count, and return the keys of their memories."""
    query = f"""SELECT {LAST_ACCESS} FROM memories
        WHERE id = :id AND address = :address AND evicted_at IS NULL"""
    last_access = {
        memory: seconds
        for memory in memories
        for (seconds,) in db.execute(query, memory._asdict() | {"actor": actor})
    }
    counted = due_an_access(last_access, now)
    values = [{"id": memory.id, "actor": actor, "at": now / 1e6} for memory in counted]
    db.executemany("REPLACE INTO accesses VALUES (:id, :actor, :at)", values)
    db.executemany(
        "UPDATE memories SET access_count = access_count + 1, due_at = NULL,"
        " last_accessed_at = max(coalesce(last_accessed_at, :at), :at), distinct_actors ="
        " (SELECT count(*) FROM accesses WHERE memory_id = :id) WHERE id = :id",
        values,
    )
    due.refresh_due(db)
    return [records.key_of(memory.address) for memory in counted]


def record_keys(db: Cursor, client: str, key: KeyOrKeys, actor: str, now: float) -> list[str]:
    ids = records.column_by_address(db, client, key, "id")
    return record(db, [MemoryRef(id, address) for address, id in ids.items()], actor, now)


class Backlog:
    """The accesses that searches record by default. Saving them never makes a search fail."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._waiting: dict[MemoryRef, float] = {}

    def add(self, memories: list[MemoryRef], now: float) -> None:
        """Save these accesses and the waiting ones, or keep them all if the file is locked."""
        if memories or self._waiting:
            wait = 0 if self._waiting else _SEARCH_WAIT_SECONDS
            for memory in memories:
                self._waiting[memory] = max(now, self._waiting.get(memory, now))
            self.save(wait)

    def close(self, wait: float) -> None:
        self.save(wait)
        self._waiting.clear()

    def save(self, wait: float) -> None:
        if not (saving := self._waiting.copy()):
            return

        def record_all(db: Cursor) -> None:
            for now, memories in groupby(saving, saving.__getitem__):
                record(db, memories, DEFAULT_ACTOR, now)

        try:
            self._connections.write(record_all, wait=wait, durable=False)
        except OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return
            if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                log.warning("%s: accesses were not recorded: %s", self._connections.file, error)
        for memory in saving:
            self._waiting.pop(memory, None)
