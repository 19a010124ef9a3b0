"""LangGraph's `store` table on SQLite and PostgreSQL, reached on the store's own connection."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, ClassVar

import numpy as np
from langgraph.store.base import BaseStore, Item, SearchItem, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore

from ebbing.backend.metadata import Edit, Metadata
from ebbing.backend.pgvector import deepen_indexes
from ebbing.inputs.window import ALL_TIME
from ebbing.integrations._json_table import NO_VECTOR_INDEX, POSTGRES, SQLITE, Dialect, JsonTable
from ebbing.integrations._json_window import postgres_seconds, sqlite_seconds, within_sql
from ebbing.integrations._private import require_names
from ebbing.integrations.langgraph._items import (
    GROWTH,
    Id,
    Items,
    Scope,
    id_of,
    item_patch,
    metadata_of,
    probe_after,
    read_prefix,
)

# A filter of the store's can only compare a key as text, so this operator is added to it.
_IN_WINDOW = "$ebbing_window"


class _TableItems(Items, JsonTable):
    store: Any
    _PACKAGE: ClassVar[str]
    _DIALECT: ClassVar[Dialect]
    _TIMES: ClassVar[tuple[str, str]]  # selects created_at and updated_at, with their zone
    _VECTOR: ClassVar[str]  # selects an embedding, as float32 bytes or as JSON text
    _IS_WITHIN: ClassVar[str]  # the prefix equals one parameter, or lies between two, byte by byte

    def __init__(self, store: BaseStore) -> None:
        require_names(self._PACKAGE, store, "_cursor", "_get_filter_condition")
        Items.__init__(self, store)
        key = {"prefix": "TEXT", "key": "TEXT"}
        JsonTable.__init__(self, self._DIALECT, "store", key, "value", *self._TIMES)
        self._is_async = isinstance(store, AsyncBatchedBaseStore)

    def search(self, op: SearchOp, scope: Scope) -> list[SearchItem]:
        """A page can be short, since the store limits vectors, and since an index may give up."""
        found, limit = self._page(op, scope), op.limit
        if len(found) == op.limit or not (op.query and self.store.index_config):
            return found
        while len(found) < op.limit and self._page(probe_after(op, len(found)), scope):
            before, limit = len(found), GROWTH * limit
            found = self._page(op._replace(limit=limit), scope)
            if len(found) <= before:
                enough = op._replace(limit=op.limit * self._most_vectors(op.namespace_prefix))
                return self._page(enough, scope, may_use_index=False)[: op.limit]
        return found[: op.limit]

    def _page(self, op: SearchOp, scope: Scope, may_use_index: bool = True) -> list[SearchItem]:
        def filter_condition(key: str, operator: str, value: Any) -> Any:
            if operator == _IN_WINDOW:
                return self._within_sql(op, scope), []
            return self.store._get_filter_condition(key, operator, value)

        if scope.window != ALL_TIME:
            op = op._replace(filter={**(op.filter or {}), "ebbing_window": {_IN_WINDOW: None}})
        (found,) = self.batch(
            [op],
            embeddings=scope.embedder,
            _get_filter_condition=filter_condition,
            _cursor=self._search_cursor(op.limit, may_use_index) if op.query else None,
        )
        return list(found)

    @abstractmethod
    def _within_sql(self, op: SearchOp, scope: Scope) -> str:
        """Return the window as a condition that fits into the store's statement for a search."""

    def _search_cursor(self, limit: int, may_use_index: bool) -> Any:
        """Return what replaces the store's `_cursor` in a search for `limit` items, if anything."""
        return None

    def _most_vectors(self, prefix: tuple[str, ...]) -> int:
        """Return the largest number of vectors that an item has."""
        condition, parameters = self._condition(prefix)
        ((most,),) = self._execute(
            "SELECT max(vectors) FROM (SELECT count(*) AS vectors FROM store_vectors"
            f" WHERE {condition} GROUP BY prefix, key) AS items",
            parameters,
        )
        return int(most or 1)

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
        # The store leaves foreign keys off, so deleting an item would not delete its vectors.
        # With a trigger, one statement does both, and so cannot be interrupted between them.
        if self._execute("SELECT 1 FROM sqlite_master WHERE name = 'store_vectors'", []):
            self._execute(
                "CREATE TEMP TRIGGER IF NOT EXISTS ebbing_delete_vectors AFTER DELETE ON main.store"
                " BEGIN DELETE FROM store_vectors WHERE prefix = old.prefix AND key = old.key; END",
                [],
            )
        return super().delete(edits)

    def _within_sql(self, op: SearchOp, scope: Scope) -> str:
        table = "s" if op.query and self.store.index_config else "store"
        return within_sql(
            sqlite_seconds, scope.window, scope.columns, f"{table}.value", _own_times(table)
        )


class PostgresItems(_TableItems):
    _PACKAGE = "langgraph-checkpoint-postgres"
    _DIALECT = POSTGRES
    _VECTOR = "embedding::text"
    _TIMES = ("created_at", "updated_at")
    _IS_WITHIN = "(prefix = %s OR prefix ~>=~ %s AND prefix ~<~ %s)"

    def distance(self) -> str | None:
        return "l2" if (self.store.index_config or {}).get("distance_type") == "l2" else None

    def _within_sql(self, op: SearchOp, scope: Scope) -> str:
        return within_sql(
            postgres_seconds, scope.window, scope.columns, "store.value", _own_times("store")
        )

    def _search_cursor(self, limit: int, may_use_index: bool) -> Any:
        # The store reads at least two vectors for each item that it is asked for.
        setting = deepen_indexes(2 * limit) if may_use_index else NO_VECTOR_INDEX

        @contextmanager
        def search_cursor(**_: Any) -> Iterator[Any]:
            with self._cursor() as cursor, cursor.connection.transaction():
                cursor.execute(setting)
                yield cursor

        @asynccontextmanager
        async def async_search_cursor(**_: Any) -> AsyncIterator[Any]:
            async with self._cursor() as cursor, cursor.connection.transaction():
                await cursor.execute(setting)
                yield cursor

        return async_search_cursor if self._is_async else search_cursor

    def _cursor(self) -> Any:
        return self.store._cursor(pipeline=self.store.pipe is not None)

    def _with_tuples(self, cursor: Any) -> Any:
        from psycopg.rows import tuple_row  # installed only with this store's package

        cursor.row_factory = tuple_row
        return cursor


def _own_times(table: str) -> dict[str, str]:
    return {name: f"{table}.{name}" for name in ("created_at", "updated_at")}
