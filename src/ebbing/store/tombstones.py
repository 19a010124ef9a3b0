"""Evicts and restores by hand, and lists tombstones, with no need of the ``sql`` extra."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Cursor
from typing import Any

from ebbing.inputs.fields import Columns
from ebbing.inputs.times import as_datetime, days_since, read_now
from ebbing.kernels.sweep_fields import FIELDS, Kind
from ebbing.retention.explain import Explanation, explain
from ebbing.store import due, records
from ebbing.store.records import OWN_EXPIRY, KeyOrKeys, StoreTombstone
from ebbing.sweep import by_hand
from ebbing.sweep.backend import Backend, BeforeCommit, Row, RowsByField, Spared, by_field
from ebbing.sweep.census import FEW_ROWS
from ebbing.sweep.decision import REQUESTED
from ebbing.sweep.options import Limits, SweepOptions, read_options
from ebbing.sweep.tombstones import list_tombstones

COLUMNS = Columns(
    id="address", owner="client", distinct_actors="distinct_actors", expires_at="expires_at"
)
SCORED = ("age_days", "access_count", "days_since_access", "salience", "distinct_actors")

_PAGE_ROWS = 10_000
# A sweep purges an expired tombstone whatever its tier or age, so the memory is made to expire.
# It would skip one that seems to have been used since, so the eviction follows any later date.
_MARK_REQUESTED = """
    UPDATE memories SET eviction = ?, due_at = NULL,
        expires_at = min(coalesce(expires_at, evicted_at), evicted_at),
        evicted_at = max(evicted_at, updated_at, coalesce(last_accessed_at, 0))
    WHERE address = ?
"""


class _ClientRows(Backend):
    """One client's rows within a transaction, in which nobody else can change them."""

    name = "memories"
    log = logging.getLogger("ebbing.store")

    def __init__(self, db: Cursor, client: str, options: SweepOptions) -> None:
        self._db, self._client = db, client
        self._fields = [field for field in options.fields if field not in {"subject", "superseded"}]
        names = ", ".join(getattr(COLUMNS, field) for field in self._fields)
        self._select = f"SELECT {names} FROM memories WHERE"

    def pages(self) -> Iterator[RowsByField]:
        """Yield the tombstones, and the rows that set the client's clock."""
        where = "client = ? AND coalesce(evicted_at, last_accessed_at) IS NOT NULL"
        self._db.execute(f"{self._select} {where}", [self._client])
        while rows := self._db.fetchmany(_PAGE_ROWS):
            yield by_field(self._named(rows))

    def rows(self, ids: Sequence[Any]) -> list[Row]:
        query = f"{self._select} address = ?"
        return self._named([row for each in ids for row in self._db.execute(query, [each])])

    def clock(self) -> float:
        return read_now(None)

    def update(
        self, rows: list[Row], values: Mapping[str, float | None], before_commit: BeforeCommit
    ) -> Spared:
        stored = [v / 1e6 if v and FIELDS[field] is Kind.TIME else v for field, v in values.items()]
        changes = ", ".join(f"{field} = ?" for field in values)
        return self._run(
            f"UPDATE memories SET due_at = NULL, {changes}", stored, rows, before_commit
        )

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        return self._run("DELETE FROM memories", [], rows, before_commit)

    def _run(
        self, statement: str, values: list[Any], rows: list[Row], before_commit: BeforeCommit
    ) -> Spared:
        ids = [row["id"] for row in rows]
        self._db.executemany(f"{statement} WHERE address = ?", [(*values, each) for each in ids])
        before_commit(ids)
        return {}

    def _named(self, rows: list[Any]) -> list[Row]:
        return [dict(zip(self._fields, row, strict=True)) for row in rows]


def eviction_record(cause: str, explanation: Explanation, **more: float | None) -> str:
    """Return the JSON that a tombstone keeps about its eviction."""
    values = explanation.to_dict()
    kept = {name: values[name] for name in ("score", "params", *SCORED)}
    return json.dumps({"reason": cause} | kept | more)


def evict(db: Cursor, client: str, key: KeyOrKeys, now: float) -> list[str]:
    """Turn live memories into tombstones, and return their keys. `now` is in seconds."""
    params = due.load_params(db)
    options = read_options(now, params, COLUMNS)
    backend = _ClientRows(db, client, options)
    addresses = list(records.column_by_address(db, client, key, "id"))
    evicted = by_hand.evict(backend, addresses, options).tolist()
    for row in backend.rows(evicted):
        age, since = days_since([row["updated_at"], row["last_accessed_at"]], now=row["evicted_at"])
        score = explain(
            age,
            row["access_count"],
            since,
            row["salience"],
            distinct_actors=row["distinct_actors"],
            params=params,
        )
        record = eviction_record(REQUESTED, score, expires_at=row["expires_at"])
        db.execute(_MARK_REQUESTED, (record, row["id"]))
    due.refresh_due(db)
    return list(map(records.key_of, evicted))


def requested_addresses(db: Cursor) -> frozenset[str]:
    """Return the addresses of the tombstones that `evict` made."""
    query = """SELECT address FROM memories
        WHERE evicted_at IS NOT NULL AND json_extract(eviction, '$.reason') = ?"""
    return frozenset(address for (address,) in db.execute(query, [REQUESTED]))


def restore(db: Cursor, client: str, key: KeyOrKeys, now: float) -> list[str]:
    """Bring tombstones back, and return their keys. `now` is in seconds."""
    by_time: dict[float, list[str]] = {}
    for address, updated_at in records.column_by_address(db, client, key, "updated_at").items():
        by_time.setdefault(max(now, updated_at), []).append(address)  # it never moves back
        db.execute(f"UPDATE memories SET expires_at = {OWN_EXPIRY} WHERE address = ?", [address])
    restored = []
    for at, addresses in by_time.items():
        options = read_options(at, due.load_params(db), COLUMNS)
        restored += by_hand.restore(_ClientRows(db, client, options), addresses, options).tolist()
    due.refresh_due(db)
    return list(map(records.key_of, restored))


def listed(db: Cursor, client: str, now: float, limits: Limits) -> list[StoreTombstone]:
    """List a client's tombstones, with the dates that a sweep of the whole store goes by."""
    is_large = bool(db.execute("SELECT 1 FROM memories LIMIT 1 OFFSET ?", [FEW_ROWS]).fetchall())
    params = due.load_params(db)
    options = read_options(as_datetime(now), params, COLUMNS, is_scoped=is_large, **limits)
    if not (tombstones := list(map(StoreTombstone._make, records.tombstones(db, client)))):
        return []
    worked_out = list_tombstones(_ClientRows(db, client, options), options)
    by_key = {records.key_of(each.id): each for each in worked_out}
    for each in tombstones:
        each.cause = each.eviction["reason"] if each.eviction else by_key[each.key].cause
        each.purge_after = by_key[each.key].purge_after
    return tombstones
