"""Reads memories as they were at some time, `at`, in seconds. Infinity is how they are today."""

import math
from datetime import UTC, datetime
from sqlite3 import Cursor

import numpy as np
from numpy.typing import NDArray

from ebbing.index.index import Index
from ebbing.store import records
from ebbing.store.mirror import add_rows
from ebbing.store.records import COMPONENT, OWN_EXPIRY, Memory

NOT_YET_EVICTED = "coalesce(evicted_at > :at, true)"
# Joins each memory that was rewritten after `at` to its version of that time, as `old`. The test of
# eviction names `old` so that SQLite makes it last: it is the only one that reads a memory's row.
REWRITTEN = """memories CROSS JOIN ancestors AS old ON old.memory_id = id AND old.version = (
        SELECT max(version) FROM ancestors WHERE memory_id = id AND created_at <= :at
    ) WHERE memories.created_at > :at AND coalesce(evicted_at > :at, old.version > 0)"""
# Each query gives the columns that `add_rows` takes. An old version's expiry is not kept.
_GONE_SINCE = [
    f"""SELECT id, old.embedding, old.created_at, old.memory_type, pinned, NULL AS expires_at
    FROM {REWRITTEN} AND client = :client""",
    f"""SELECT id, embedding, created_at, memory_type, pinned, {OWN_EXPIRY} AS expires_at
    FROM memories WHERE id IN (
        SELECT id FROM memories WHERE client = :client AND evicted_at > :at
        UNION SELECT id FROM memories WHERE client = :client AND completed_at > :at
    ) AND created_at <= :at AND {NOT_YET_EVICTED} AND coalesce(completed_at > :at, true)""",
]


def index_of_gone(db: Cursor, client: str, dim: int, at: float) -> Index:
    """Index the versions that a search could find then, but that today's index lacks."""
    index = Index(dim)
    for query in _GONE_SINCE:
        add_rows(index, db.execute(query, {"client": client, "at": at}))
    return index


def memories(db: Cursor, ids: list[int], at: float) -> list[Memory]:
    """Return each memory with its version of that time. It must have had one."""
    found = dict(zip(ids, records.with_ids(db, ids), strict=True))
    if at < math.inf:
        query = f"""SELECT id, old.version, old.text, old.memory_type, old.tier, old.created_at
            FROM {REWRITTEN} AND id IN (SELECT value FROM json_each(:ids))"""
        rows = db.execute(query, {"ids": str(ids), "at": at})
        for id, version, text, memory_type, tier, seconds in rows:
            # A rating, a completion and an expiry belong to the current version.
            found[id] = found[id]._replace(
                version=version,
                text=text,
                memory_type=memory_type or None,
                tier=tier,
                created_at=datetime.fromtimestamp(seconds, UTC),
                salience=None,
                completed_at=None,
                expires_at=None,
            )
    return list(found.values())


def embedding(db: Cursor, id: int, version: int) -> NDArray[np.float32]:
    query = """SELECT embedding FROM memories WHERE id = :id AND version = :version
        UNION ALL SELECT embedding FROM ancestors WHERE memory_id = :id AND version = :version"""
    ((blob,),) = db.execute(query, {"id": id, "version": version})
    return np.frombuffer(blob, COMPONENT)
