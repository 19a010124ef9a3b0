"""The payloads in mem0's pgvector table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mem0.vector_stores import pgvector

from ebbing.backend.pgvector import deepen_indexes
from ebbing.integrations._json_table import POSTGRES, JsonTable
from ebbing.integrations._private import Overlay, require_names


def deepened(vectors: Any, rows: int) -> Overlay:
    """Return mem0's vector store, with an HNSW index that looks at this many rows."""

    @contextmanager
    def deep_cursor(commit: bool = False) -> Iterator[Any]:
        with vectors._get_cursor(commit=commit) as cursor:
            cursor.execute(deepen_indexes(rows))
            yield cursor

    return Overlay(vectors, _get_cursor=deep_cursor)


class PgvectorPayloads(JsonTable):
    def __init__(self, vectors: Any) -> None:
        require_names("mem0ai", vectors, "_get_cursor")
        require_names("mem0ai", pgvector, "_build_filter_conditions")
        self.name: str = vectors.collection_name
        self._vectors = vectors
        self._has_table = False
        quoted = '"' + self.name.replace('"', '""').replace("%", "%%") + '"'
        super().__init__(POSTGRES, quoted, {"id": "uuid"}, "payload")

    def vectors(self, ids: list[Any]) -> list[Any]:
        given, parameters = self._given([(id,) for id in ids])
        select = f"{given} SELECT id::text, vector::text FROM {self._table} JOIN given USING (id)"
        by_id = {row[0]: row[1] for row in self._execute(select, parameters)}
        return list(map(by_id.get, ids))

    def _condition(self, within: Any) -> tuple[str, list[Any]]:
        conditions, parameters = pgvector._build_filter_conditions(within)
        return " AND ".join(["TRUE", *conditions]), parameters

    def _execute(self, statement: str, parameters: list[Any]) -> list[Sequence[Any]]:
        if not self._has_table:
            self._vectors.list(top_k=0)  # mem0 creates its table when it is first used
            self._has_table = True
        with self._vectors._get_cursor(commit=True) as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())
