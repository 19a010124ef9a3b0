"""Writes memories, and changes their pins, ratings and completion."""

import json
from itertools import groupby, islice, repeat
from sqlite3 import Cursor
from typing import Any, Literal

import numpy as np

from ebbing.retention.feedback import salience_after_feedback
from ebbing.store import clients, due, records
from ebbing.store.backfill import backfill, is_repeated_by, kept_type
from ebbing.store.batch import Batch
from ebbing.sweep.options import DECAYING_TIER

WriteKind = Literal["new", "rewrite", "backfill"]

_REPEATS = is_repeated_by("excluded.")
_LAST_WRITTEN = "max(created_at, coalesce(repeated_at, 0))"
# A changed or revived memory loses a bad rating, and keeps its accesses and its pin.
_UPSERT = f"""
    INSERT {{into}} ON CONFLICT (address) DO UPDATE SET
        version = version + (NOT {_REPEATS}),
        created_at = CASE WHEN {_REPEATS} THEN created_at ELSE excluded.created_at END,
        repeated_at = CASE WHEN {_REPEATS} THEN excluded.created_at END,
        completed_at = CASE WHEN {_REPEATS} THEN completed_at END,
        updated_at = max(updated_at, excluded.updated_at),
        salience = CASE
            WHEN salience > {{default_salience!r}} OR evicted_at IS NULL AND {_REPEATS}
            THEN salience
        END,
        memory_type = {kept_type("excluded.memory_type")}, tier = excluded.tier,
        text = excluded.text, embedding = excluded.embedding, expires_at = excluded.expires_at,
        evicted_at = NULL, due_at = NULL
"""


def write(db: Cursor, client: str, batch: Batch) -> None:
    clients.require_dim(db, client, batch.vectors.shape[1])
    params = due.load_params(db)
    if DECAYING_TIER in batch.tiers:
        can_go_cold = np.array([tier == DECAYING_TIER for tier in batch.tiers])
        due_at = due.due_dates(can_go_cold, batch.seconds, params=params).tolist()
    else:
        due_at = repeat(records.NEVER)
    seconds = batch.seconds.tolist()
    columns: dict[str, Any] = {
        "address": batch.addresses,
        "client": repeat(client),
        "memory_type": batch.memory_types,
        "tier": batch.tiers,
        "text": batch.texts,
        "embedding": batch.vectors,
        "created_at": seconds,
        "updated_at": seconds,
        "expires_at": batch.expiries,
        "due_at": due_at,
    }
    rows = zip(*columns.values(), strict=False)
    into = f"INTO memories ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    # OR FAIL spares SQLite the work of making each row undoable. Any error undoes the whole batch.
    insert = f"INSERT OR FAIL {into}"
    upsert = _UPSERT.format(into=into, default_salience=params.salience_default)
    kinds = _kinds(db, batch, seconds)
    for kind, run in groupby(kinds):
        some = islice(rows, len(list(run)))
        if kind == "backfill":
            for row in some:
                backfill(db, dict(zip(columns, row, strict=True)))
        else:
            db.executemany(insert if kind == "new" else upsert, some)
    if "new" in kinds:  # the trigger for inserts leaves the random stamp to the writer
        stamp = "INSERT INTO changes (memory_id, client, stamp) VALUES (0, ?, random())"
        db.execute(stamp, [client])
    due.refresh_due(db)


def _kinds(db: Cursor, batch: Batch, seconds: list[float]) -> list[WriteKind]:
    query = f"SELECT address, {_LAST_WRITTEN} FROM json_each(?) JOIN memories ON address = value"
    latest = dict(db.execute(query, [json.dumps(batch.addresses, ensure_ascii=False)]))
    kinds: list[WriteKind] = []
    for address, at in zip(batch.addresses, seconds, strict=True):
        # A write with no date always becomes current, even if the clock has been set back.
        if batch.is_dated and at < latest.get(address, at):
            kinds.append("backfill")
        else:
            kinds.append("rewrite" if address in latest else "new")
            latest[address] = at
    return kinds


def rate(db: Cursor, client: str, key: str, feedback: str) -> float:
    old = records.memory(db, client, key).salience
    salience = salience_after_feedback(old, feedback, params=due.load_params(db))
    set_column(db, client, key, "salience", salience)
    return salience


def complete(db: Cursor, client: str, key: str, now: float) -> None:
    memory = records.memory(db, client, key)
    if memory.memory_type != "commitment":
        kind = f"a {memory.memory_type}" if memory.memory_type else "untyped"
        raise ValueError(f"{key!r} is {kind}; only a commitment can be completed")
    if memory.completed_at is None:
        set_column(db, client, key, "completed_at", now)


def set_column(db: Cursor, client: str, key: str, column: str, value: Any) -> None:
    statement = f"UPDATE memories SET {column} = ?, due_at = NULL WHERE id = ?"
    db.execute(statement, (value, records.id_of(db, client, key)))
    due.refresh_due(db)
