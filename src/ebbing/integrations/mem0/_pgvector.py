"""The payloads in mem0's pgvector table. Every write is conditional on the row's version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mem0.vector_stores.pgvector import _build_filter_conditions, sql

from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Change, Entries, Entry, patch_of
from ebbing.integrations._postgres import DEEPEN, merged

# A row that the application has locked is left alone, and never waited for.
_FREE = (
    "WITH free AS (SELECT given.* FROM {table} AS memory"
    " JOIN unnest(%s::uuid[], %s::text[], %s::text[]) AS given (id, version, patch) USING (id)"
    " WHERE memory.xmin::text = version FOR UPDATE OF memory SKIP LOCKED)"
)


@contextmanager
def deep_cursor(vectors: Any, rows: int, commit: bool = False) -> Iterator[Any]:
    """Stand in for the vector store's `_get_cursor`, so that a search can find so many rows."""
    with vectors._get_cursor(commit=commit) as cursor:
        cursor.execute(DEEPEN, [rows])
        yield cursor


class PgvectorPayloads:
    def __init__(self, vectors: Any) -> None:
        self.name: str = vectors.collection_name
        self._vectors = vectors
        vectors._ensure_collection()

    def pages(self, within: Any) -> Iterator[Entries]:
        conditions, parameters = _build_filter_conditions(within)
        after: list[str] = []
        while True:
            scope = " AND ".join(["id > %s::uuid" if after else "TRUE", *conditions])
            rows = self._execute(
                f"SELECT id::text AS text, payload FROM {{table}} WHERE {scope}"
                " ORDER BY id LIMIT %s",
                [*after, *parameters, _metadata.PAGE_ROWS],
            )
            yield Entries([id for id, _ in rows], [payload or {} for _, payload in rows])
            if len(rows) < _metadata.PAGE_ROWS:
                return
            after = [rows[-1][0]]

    def read(self, ids: list[Any]) -> list[Entry]:
        rows = self._execute(
            "SELECT id::text, payload, xmin::text FROM {table} WHERE id = ANY(%s::uuid[])", [ids]
        )
        return [Entry(id, payload or {}, version) for id, payload, version in rows]

    def write(self, changes: list[Change]) -> list[Any]:
        payload = merged("payload", "patch")
        return self._change(f"UPDATE {{table}} AS memory SET payload = {payload} FROM", changes)

    def delete(self, changes: list[Change]) -> list[Any]:
        return self._change("DELETE FROM {table} AS memory USING", changes)

    def _change(self, start: str, changes: list[Change]) -> list[Any]:
        rows = self._execute(
            f"{_FREE} {start} free WHERE memory.id = free.id RETURNING memory.id::text",
            [
                [change.entry.id for change in changes],
                [change.entry.version for change in changes],
                [json.dumps(patch_of(change.entry.record, change.values)) for change in changes],
            ],
        )
        return [id for (id,) in rows]

    def _execute(self, statement: str, parameters: list[Any]) -> list[Any]:
        with self._vectors._get_cursor(commit=True) as cursor:
            cursor.execute(sql.SQL(statement).format(table=self._vectors._col()), parameters)
            return list(cursor.fetchall())
