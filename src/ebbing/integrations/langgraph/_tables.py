"""LangGraph's `store` table on SQLite and PostgreSQL, reached on the store's own connection."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, ClassVar

import numpy as np
from langgraph.store.base import BaseStore, Item
from langgraph.store.base.batch import AsyncBatchedBaseStore

from ebbing.backend.metadata import Edit, Metadata
from ebbing.integrations._json_table import DEEPEN_HNSW, POSTGRES, SQLITE, Dialect, JsonTable
from ebbing.integrations._private import Overlay, require_names
from ebbing.integrations.langgraph._items import (
    Id,
    Items,
    id_of,
    item_patch,
    metadata_of,
    read_prefix,
)


class _TableItems(Items, JsonTable):
    store: Any
    _PACKAGE: ClassVar[str]
    _DIALECT: ClassVar[Dialect]
    _TIMES: ClassVar[tuple[str, str]]  # selects created_at and updated_at, with their zone
    _VECTOR: ClassVar[str]  # selects an embedding, as float32 bytes or as JSON text
    _IS_WITHIN: ClassVar[str]  # the prefix equals one parameter, or lies between two, byte by byte

    def __init__(self, store: BaseStore) -> None:
        require_names(self._PACKAGE, store, "_cursor")
        Items.__init__(self, store)
        key = {"prefix": "TEXT", "key": "TEXT"}
        JsonTable.__init__(self, self._DIALECT, "store", key, "value", *self._TIMES)
        self._is_async = isinstance(store, AsyncBatchedBaseStore)

    def _condition(self, within: Any) -> tuple[str, list[Any]]:
        prefix = ".".join(read_prefix(within))
        bounds = [prefix, f"{prefix}.", f"{prefix}/"]  # a slash is the byte after a dot
        return (self._IS_WITHIN, bounds) if prefix else ("TRUE", [])

    def _key_of(self, id: Id) -> Sequence[str]:
        namespace, key = id
        return ".".join(namespace), key

    def _id_of(self, *key: str) -> Id:
        return tuple(key[0].split(".")), key[1]

    def _metadata_of(self, id: Id, document: Metadata, *others: Any) -> Metadata:
        return metadata_of(id[0], document, *others)

    _patch = staticmethod(item_patch)

    def _field_vectors(self, items: list[Item], index: Any) -> Iterable[tuple[Id, Any]]:
        given, parameters = self._given([self._key_of(id_of(item)) for item in items])
        for prefix, key, stored in self._execute(
            f"{given} SELECT prefix, key, {self._VECTOR} FROM store_vectors"
            " JOIN given USING (prefix, key) WHERE embedding IS NOT NULL",
            parameters,
        ):
            is_text = isinstance(stored, str)
            vector = json.loads(stored) if is_text else np.frombuffer(stored, np.float32)
            yield self._id_of(prefix, key), vector

    def _execute(self, statement: str, parameters: list[Any]) -> list[Sequence[Any]]:
        async def execute() -> list[Sequence[Any]]:
            async with self._cursor() as cursor:
                await self._with_tuples(cursor).execute(statement, parameters)
                return list(await cursor.fetchall())

        if not self._is_async:
            with self._cursor() as cursor:
                return list(self._with_tuples(cursor).execute(statement, parameters).fetchall())
        with suppress(RuntimeError):  # no loop runs in this thread
            if asyncio.get_running_loop() is self.store.loop:
                raise asyncio.InvalidStateError(
                    f"this would block the event loop of the {self.name}; await the method "
                    "whose name starts with a, such as asearch or asweep"
                )
        return asyncio.run_coroutine_threadsafe(execute(), self.store.loop).result()

    def _cursor(self) -> Any:
        """Return a context, asynchronous if the store is, that locks it and gives a cursor."""
        return self.store._cursor()

    def _with_tuples(self, cursor: Any) -> Any:
        """Make a cursor give its rows as tuples."""
        return cursor


class SqliteItems(_TableItems):
    _PACKAGE = "langgraph-checkpoint-sqlite"
    _DIALECT = SQLITE
    _VECTOR = "embedding"
    _TIMES = ("replace(created_at, ' ', 'T') || 'Z'", "replace(updated_at, ' ', 'T') || 'Z'")
    _IS_WITHIN = "(prefix = ? OR prefix >= ? AND prefix < ?)"

    def distance(self) -> str | None:
        metric = (self.store.index_config or {}).get("distance_type", "cosine")
        if metric in {"l2", "inner_product"}:
            raise ValueError(
                f"{self.name} gives no similarity under distance_type={metric!r}; use 'cosine'"
            )
        return None

    def delete(self, edits: list[Edit]) -> list[Id]:
        ids = super().delete(edits)
        # The store leaves foreign keys off, so deleting an item does not delete its vectors.
        if ids and self._execute("SELECT 1 FROM sqlite_master WHERE name = 'store_vectors'", []):
            given, parameters = self._given([self._key_of(id) for id in ids])
            self._execute(
                f"{given} DELETE FROM store_vectors WHERE (prefix, key) IN (SELECT prefix, key"
                " FROM given LEFT JOIN store USING (prefix, key) WHERE store.value IS NULL)",
                parameters,
            )
        return ids


class PostgresItems(_TableItems):
    _PACKAGE = "langgraph-checkpoint-postgres"
    _DIALECT = POSTGRES
    _VECTOR = "embedding::text"
    _TIMES = ("created_at", "updated_at")
    _IS_WITHIN = "(prefix = %s OR prefix ~>=~ %s AND prefix ~<~ %s)"

    def distance(self) -> str | None:
        return "l2" if (self.store.index_config or {}).get("distance_type") == "l2" else None

    def deepened(self, rows: int) -> Any:
        @contextmanager
        def deep_cursor(**_: Any) -> Iterator[Any]:
            with self._cursor() as cursor, cursor.connection.transaction():
                cursor.execute(DEEPEN_HNSW, [2 * rows])
                yield cursor

        @asynccontextmanager
        async def async_deep_cursor(**_: Any) -> AsyncIterator[Any]:
            async with self._cursor() as cursor, cursor.connection.transaction():
                await cursor.execute(DEEPEN_HNSW, [2 * rows])
                yield cursor

        return Overlay(self.store, _cursor=async_deep_cursor if self._is_async else deep_cursor)

    def _cursor(self) -> Any:
        return self.store._cursor(pipeline=self.store.pipe is not None)

    def _with_tuples(self, cursor: Any) -> Any:
        from psycopg.rows import tuple_row  # installed only with this store's package

        cursor.row_factory = tuple_row
        return cursor
