"""Keeps an in-memory `Index` of each client in step with the file, whoever writes to it."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Cursor
from sys import getsizeof
from typing import Any, NamedTuple

import numpy as np

from ebbing.index.index import Index
from ebbing.inputs._records import transpose
from ebbing.store.records import COMPONENT, column_names

_LOAD_ROWS = 1024
# A client with fewer memories is indexed about as quickly as it is scanned.
MIN_SCANNED_ROWS = 2048
# Loading one memory takes about as long as skipping this many changes by other clients.
_CHANGES_PER_LOADED_ROW = 64
# Roughly what a `Mirror` takes besides its index.
_MIRROR_BYTES = 400
# A memory with either of these times set is left out of the index.
_HIDING_TIMES = ("evicted_at", "completed_at")
_SHOWN = " AND ".join(f"{time} IS NULL" for time in _HIDING_TIMES)
# The plus keeps SQLite from using an index of clients, which does not list rows in file order.
OWN_AND_SHOWN = f"+client = ? AND {_SHOWN}"
LISTED = "id IN (SELECT value FROM json_each(?))"


class Extent(NamedTuple):
    """How much of the file is one client's."""

    client: str
    dim: int  # 0 if it has never written
    rows: int
    last_id: int  # of any client

    @property
    def has_most_rows(self) -> bool:
        """If so, reading the whole table is quicker than looking each of its rows up."""
        return 2 * self.rows > self.last_id


class Snapshot(NamedTuple):
    """A moment in the history of the file, as one client sees it."""

    dim: int
    client_stamp: int  # changes whenever one of the client's memories does
    last_change: int
    last_stamp: int  # random, since a restored backup can reuse the last change's number


@dataclass(slots=True)
class Mirror:
    index: Index
    snapshot: Snapshot
    nbytes: int


class Mirrors:
    """The indexes of the clients that were searched last, up to a budget. One thread at a time.

    A mirror is taken out while it is updated and put back afterwards. So Ctrl-C, or a signal
    handler that searches, never leaves or meets one that is half updated.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._mirrors: OrderedDict[str, Mirror] = OrderedDict()
        self._scanned: set[str] = set()

    def turn_to_scan(self, db: Cursor, client: str) -> Extent | None:
        """Return a large client's extent on its first search, since there may be no second."""
        if client in self._mirrors or client in self._scanned:
            return None
        if (extent := _extent_of(db, client)).rows < MIN_SCANNED_ROWS:
            return None
        self._scanned.add(client)
        return extent

    def take(self, db: Cursor, client: str) -> Mirror | None:
        """Take out a client's mirror as of the transaction, or None if it has never written."""
        old = self.drop(client)
        row = db.execute(
            "SELECT dim, clients.stamp, number, changes.stamp FROM clients, changes"
            " WHERE name = ? AND dim IS NOT NULL AND number = (SELECT max(number) FROM changes)",
            [client],
        ).fetchone()
        if row is None:
            return None
        snapshot = Snapshot(*row)
        if old and old.snapshot.client_stamp == snapshot.client_stamp:
            return Mirror(old.index, snapshot, old.nbytes)
        if old and _can_catch_up(db, old, snapshot):
            index = old.index
            _catch_up(db, client, index, old.snapshot.last_change)
        else:
            del old  # free the old index before loading the new one
            index = _load_all(db, client)
        return Mirror(index, snapshot, index.nbytes + getsizeof(client) + _MIRROR_BYTES)

    def put_back(self, client: str, mirror: Mirror) -> None:
        """Keep a mirror, even if it alone is over the budget, and drop those unused longest."""
        self.drop(client)
        while self._mirrors and self._bytes + mirror.nbytes > self._max_bytes:
            self.drop(next(iter(self._mirrors)))
        self._bytes = mirror.nbytes + (self._bytes if self._mirrors else 0)
        self._mirrors[client] = mirror

    def drop(self, client: str) -> Mirror | None:
        self._scanned.discard(client)
        if mirror := self._mirrors.pop(client, None):
            self._bytes -= mirror.nbytes
        return mirror

    def clear(self) -> None:
        self._mirrors.clear()


def _can_catch_up(db: Cursor, mirror: Mirror, now: Snapshot) -> bool:
    """Whether the file still has every change since, and reading them beats loading afresh."""
    then = mirror.snapshot
    behind = now.last_change - then.last_change
    if then.dim != now.dim or behind > _CHANGES_PER_LOADED_ROW * len(mirror.index):
        return False
    query = "SELECT 1 FROM changes WHERE number = ? AND stamp = ?"
    return db.execute(query, (then.last_change, then.last_stamp)).fetchone() is not None


def _catch_up(db: Cursor, client: str, index: Index, last_change: int) -> None:
    changed = "SELECT memory_id FROM changes WHERE number > ? AND coalesce(client = ?, true)"
    shown = f"SELECT 1 FROM memories WHERE id = memory_id AND {_SHOWN}"
    if gone := db.execute(f"{changed} AND NOT EXISTS ({shown})", (last_change, client)).fetchall():
        index.remove([memory_id for (memory_id,) in gone])
    load(db, client, index, f"id IN ({changed})", (last_change, client))


def _extent_of(db: Cursor, client: str) -> Extent:
    query = """SELECT coalesce((SELECT dim FROM clients WHERE name = :client), 0), count(*),
        (SELECT coalesce(max(id), 0) FROM memories) FROM memories WHERE client = :client"""
    return Extent(client, *db.execute(query, {"client": client}).fetchone())


def _load_all(db: Cursor, client: str) -> Index:
    own, extent = "FROM memories WHERE client = ?", _extent_of(db, client)
    index, count = Index(extent.dim), extent.rows
    if count > _LOAD_ROWS:
        # Subtract the hidden rows, which SQLite has indexed; counting the rest would read them all.
        hidden = " UNION ".join(f"SELECT id {own} AND {at} IS NOT NULL" for at in _HIDING_TIMES)
        index.reserve(count - len(db.execute(hidden, [client] * len(_HIDING_TIMES)).fetchall()))
    if extent.has_most_rows:
        load(db, client, index, "true", [])
    else:  # the subquery makes SQLite read the rows in file order
        load(db, client, index, f"id IN (SELECT id {own})", [client])
    return index


def load(db: Cursor, client: str, index: Index, where: str, values: Sequence[Any]) -> None:
    """Add those of a client's searchable memories that meet a condition."""
    db.execute(
        "SELECT id, embedding, created_at, memory_type, pinned, expires_at FROM memories"
        f" WHERE {where} AND {OWN_AND_SHOWN}",
        (*values, client),
    )
    add_rows(index, db)


def add_rows(index: Index, db: Cursor) -> None:
    """Add the rows of the query that has just been run."""
    names = column_names(db)
    while rows := db.fetchmany(_LOAD_ROWS):
        found = dict(zip(names, transpose(rows, len(names)), strict=True))
        index.add(
            found["id"],
            np.frombuffer(b"".join(found["embedding"]), COMPONENT).reshape(len(rows), index.dim),
            found["created_at"],
            found["memory_type"],
            pinned=found["pinned"] if any(found["pinned"]) else None,
            expires_at=found["expires_at"] if any(found["expires_at"]) else None,
        )
