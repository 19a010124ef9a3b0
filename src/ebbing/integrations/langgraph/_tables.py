"""LangGraph's `store` table on SQLite and PostgreSQL, written on the store's own connection.

Every write is conditional on the version that was read.
"""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any, NamedTuple, TypeAlias, TypeVar

from langgraph.store.base import Result, SearchOp, validate_op_namespace
from langgraph.store.base.batch import AsyncBatchedBaseStore

from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Change, Entries, Entry, Record, patch_of, patched
from ebbing.integrations._postgres import DEEPEN, merged
from ebbing.integrations.langgraph._items import Id, Items, read_prefix, record_of, split_patch

T = TypeVar("T")


Row: TypeAlias = Sequence[Any]


class _Version(NamedTuple):
    mark: str  # differs after any write to the row
    value: Record


class _TableItems(Items):
    store: Any
    _MARK: str  # for a parameter
    _COLUMNS: str  # prefix, key, the value as JSON text, created_at and updated_at
    _VERSION: str
    _IS_BETWEEN: str  # compares the prefix with two parameters, byte by byte

    def pages(self, within: Any) -> Iterator[Entries]:
        mark, size = self._MARK, _metadata.PAGE_ROWS
        scope, bounds = "TRUE", []
        if prefix := ".".join(read_prefix(within)):
            scope = f"(prefix = {mark} OR {self._IS_BETWEEN})"
            bounds = [prefix, f"{prefix}.", f"{prefix}/"]  # a slash is the byte after a dot
        last: list[str] = []
        while True:
            after = f"(prefix, key) > ({mark}, {mark})" if last else "TRUE"
            rows = self._execute(
                f"SELECT {self._COLUMNS} FROM store WHERE {scope} AND {after}"
                f" ORDER BY prefix, key LIMIT {size}",
                [*bounds, *last],
            )
            yield _entries(rows, _values(rows))
            if len(rows) < size:
                return
            last = list(rows[-1][:2])

    def read(self, ids: list[Id]) -> list[Entry]:
        given, parameters = self._given(["prefix", "key"], [_address(id) for id in ids])
        found = self._execute(
            f"{given} SELECT {self._VERSION} AS version, {self._COLUMNS}"
            " FROM given JOIN store USING (prefix, key)",
            parameters,
        )
        rows = [row[1:] for row in found]
        values = _values(rows)
        versions = map(_Version, [row[0] for row in found], values)
        return list(map(Entry, *_entries(rows, values), versions))

    def _given(self, names: list[str], rows: Sequence[Row]) -> tuple[str, list[Any]]:
        """Return a WITH clause that makes some rows a table, and its parameters."""
        marks = ", ".join([f"({', '.join([self._MARK] * len(names))})"] * len(rows))
        clause = f"WITH given ({', '.join(names)}) AS (VALUES {marks})"
        return clause, [value for row in rows for value in row]

    def _changed_ids(self, statement: str, parameters: list[Any]) -> list[Id]:
        rows = self._execute(f"{statement} RETURNING store.prefix, store.key", parameters)
        return [(tuple(prefix.split(".")), key) for prefix, key in rows]

    def _execute(self, statement: str, parameters: list[Any]) -> list[Row]:
        async def execute() -> list[Row]:
            async with self._cursor() as cursor:
                await self._plain(cursor).execute(statement, parameters)
                return list(await cursor.fetchall())

        if self._is_async:
            return self._on_its_loop(execute)
        with self._cursor() as cursor:
            return list(self._plain(cursor).execute(statement, parameters).fetchall())

    @property
    def _is_async(self) -> bool:
        return isinstance(self.store, AsyncBatchedBaseStore)

    def _on_its_loop(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with suppress(RuntimeError):  # no loop runs in this thread
            if asyncio.get_running_loop() is self.store.loop:
                raise asyncio.InvalidStateError(
                    f"this would block the event loop of the {self.name}; await the method "
                    "whose name starts with a, such as asearch or asweep"
                )
        return asyncio.run_coroutine_threadsafe(call(), self.store.loop).result()

    def _cursor(self) -> Any:
        """Return a context, asynchronous if the store is, that locks it and gives a cursor."""
        return self.store._cursor()

    def _plain(self, cursor: Any) -> Any:
        """Make a cursor give its rows as sequences."""
        return cursor


class SqliteItems(_TableItems):
    _MARK = "?"
    _IS_BETWEEN = "prefix >= ? AND prefix < ?"
    _VERSION = "store.updated_at || CAST(store.value AS TEXT)"
    _COLUMNS = "prefix, key, CAST(value AS TEXT), created_at || 'Z', updated_at || 'Z'"

    def distance(self) -> str | None:
        metric = (self.store.index_config or {}).get("distance_type", "cosine")
        if metric in {"l2", "inner_product"}:
            raise ValueError(
                f"{self.name} gives no similarity under distance_type={metric!r}; use 'cosine'"
            )
        return None

    def write(self, changes: list[Change]) -> list[Id]:
        rows = []
        for change in changes:
            version, value = change.entry.version
            patch, updated_at = split_patch(value, patch_of(value, change.values))
            text = json.dumps(patched(value, patch), ensure_ascii=False, separators=(",", ":"))
            moment = updated_at and f"{updated_at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
            rows.append((*_address(change.entry.id), version, text.encode(), moment))
        given, parameters = self._given(["prefix", "key", "version", "new", "moment"], rows)
        return self._changed_ids(
            f"{given} UPDATE store SET value = new, updated_at = coalesce(moment, updated_at)"
            " FROM given WHERE (store.prefix, store.key) = (given.prefix, given.key)"
            f" AND {self._VERSION} = version",
            parameters,
        )

    def delete(self, changes: list[Change]) -> list[Id]:
        given, parameters = self._given(["prefix", "key", "version"], _versions(changes))
        ids = self._changed_ids(
            f"{given} DELETE FROM store WHERE (prefix, key) IN (SELECT prefix, key FROM given"
            f" JOIN store USING (prefix, key) WHERE {self._VERSION} = version)",
            parameters,
        )
        # The store leaves foreign keys off, so its vectors do not go with their items.
        if self._execute("SELECT 1 FROM sqlite_master WHERE name = 'store_vectors'", []):
            self._execute(
                f"{given} DELETE FROM store_vectors WHERE (prefix, key) IN (SELECT prefix, key"
                " FROM given LEFT JOIN store USING (prefix, key) WHERE store.value IS NULL)",
                parameters,
            )
        return ids


class PostgresItems(_TableItems):
    _MARK = "%s"
    _IS_BETWEEN = "prefix ~>=~ %s AND prefix ~<~ %s"
    _VERSION = "store.xmin::text"
    _COLUMNS = "prefix, key, value::text, created_at, updated_at"
    # A row that the application has locked is left alone, and never waited for.
    _FREE = (
        "free AS (SELECT given.* FROM store JOIN given USING (prefix, key)"
        f" WHERE {_VERSION} = version FOR UPDATE OF store SKIP LOCKED)"
    )
    _IS_FREE = "(store.prefix, store.key) = (free.prefix, free.key)"

    def distance(self) -> str | None:
        return "l2" if (self.store.index_config or {}).get("distance_type") == "l2" else None

    def search(self, op: SearchOp) -> Result:
        if self._is_async:
            return self._on_its_loop(lambda: self.asearch(op))
        validate_op_namespace(op)
        results: list[Result] = [None]
        with self._cursor() as cursor, cursor.connection.transaction():
            cursor.execute(DEEPEN, [2 * op.limit])
            self.store._batch_search_ops([(0, op)], results, cursor)
        return results[0]

    async def asearch(self, op: SearchOp) -> Result:
        if not self._is_async:
            return await asyncio.to_thread(self.search, op)
        validate_op_namespace(op)
        results: list[Result] = [None]
        async with self._cursor() as cursor, cursor.connection.transaction():
            await cursor.execute(DEEPEN, [2 * op.limit])
            await self.store._batch_search_ops([(0, op)], results, cursor)
        return results[0]

    def write(self, changes: list[Change]) -> list[Id]:
        rows = []
        for change in changes:
            version, value = change.entry.version
            patch, updated_at = split_patch(value, patch_of(value, change.values))
            moment = updated_at and updated_at.isoformat()
            rows.append((*_address(change.entry.id), version, json.dumps(patch), moment))
        given, parameters = self._given(["prefix", "key", "version", "patch", "moment"], rows)
        return self._changed_ids(
            f"{given}, {self._FREE} UPDATE store SET value = {merged('value', 'patch')},"
            " updated_at = coalesce(moment::timestamptz, updated_at)"
            f" FROM free WHERE {self._IS_FREE}",
            parameters,
        )

    def delete(self, changes: list[Change]) -> list[Id]:
        given, parameters = self._given(["prefix", "key", "version"], _versions(changes))
        return self._changed_ids(
            f"{given}, {self._FREE} DELETE FROM store USING free WHERE {self._IS_FREE}", parameters
        )

    def _cursor(self) -> Any:
        return self.store._cursor(pipeline=self.store.pipe is not None)

    def _plain(self, cursor: Any) -> Any:
        from psycopg.rows import tuple_row  # only this store's package brings it

        cursor.row_factory = tuple_row
        return cursor


def _address(id: Id) -> tuple[str, str]:
    namespace, key = id
    return ".".join(namespace), key


def _versions(changes: list[Change]) -> list[Row]:
    return [(*_address(change.entry.id), change.entry.version.mark) for change in changes]


def _values(rows: list[Row]) -> list[Record]:
    values: list[Record] = json.loads(f"[{','.join([row[2] for row in rows])}]")
    return values


def _entries(rows: list[Row], values: list[Record]) -> Entries:
    namespaces = {prefix: tuple(prefix.split(".")) for prefix in {row[0] for row in rows}}
    return Entries(
        [(namespaces[row[0]], row[1]) for row in rows],
        [
            record_of(namespaces[prefix], value, created_at, updated_at)
            for (prefix, _, _, created_at, updated_at), value in zip(rows, values, strict=True)
        ],
    )
