"""A framework's table that holds a JSON document for each memory, on SQLite or PostgreSQL.

A row is changed or deleted only if it still has the version that was read.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ebbing.backend import metadata as _metadata
from ebbing.backend.metadata import Edit, Metadata, StoredMemory
from ebbing.inputs.documents import Keys, patch_of, patched

# For one transaction, this has PostgreSQL compare every vector that passes the filter. It can still
# find those rows by a bitmap scan, which pgvector's indexes do not offer. A prepared statement
# would keep the plan that it has, so it is planned again.
NO_VECTOR_INDEX = (
    "SELECT set_config('enable_indexscan', 'off', true), set_config('enable_sort', 'on', true),"
    " set_config('plan_cache_mode', 'force_custom_plan', true)"
)


class Dialect(NamedTuple):
    placeholder: str
    version: str  # differs after any write to the row
    locking: str  # holds the chosen rows until they are written
    encode: Callable[[Metadata, Metadata], Any]  # makes `new_json` from a document and its patch
    new_document: str  # is made from `new_json`
    new_updated_at: str  # is made from `new_time`, which is ISO 8601 text


SQLITE = Dialect(
    placeholder="?",
    version="{table}.updated_at || CAST({table}.{document} AS TEXT)",
    locking="",
    encode=lambda document, patch: json.dumps(
        patched(document, patch), ensure_ascii=False, separators=(",", ":")
    ).encode(),
    new_document="new_json",
    new_updated_at="datetime(new_time)",
)
POSTGRES = Dialect(
    placeholder="%s",
    version="{table}.xmin::text",
    # A row that the application has locked is left alone, and never waited for.
    locking="FOR UPDATE OF {table} SKIP LOCKED",
    # The server merges the patch, so that the other numbers keep their exact digits.
    encode=lambda _, patch: json.dumps(patch),
    new_document="({document} || new_json::jsonb)"
    " - ARRAY(SELECT k FROM jsonb_each(new_json::jsonb) AS pairs (k, v) WHERE v = 'null')",
    new_updated_at="new_time::timestamptz",
)


class _Version(NamedTuple):
    mark: str  # the value of `Dialect.version`
    document: Metadata


class JsonTable(ABC):
    """A `MetadataStore`. `key` gives the SQL type of each column of the primary key."""

    def __init__(
        self, dialect: Dialect, table: str, key: dict[str, str], document: str, *others: str
    ) -> None:
        self._dialect, self._table, self._document = dialect, table, document
        self._key_names, self._key = list(key), ", ".join(key)
        self._key_slots = ", ".join(f"CAST({dialect.placeholder} AS {t})" for t in key.values())
        self._columns = ", ".join([f"coalesce(CAST({document} AS TEXT), 'null')", *key, *others])
        self._version = dialect.version.format(table=table, document=document)
        self._unchanged = (
            f"unchanged AS (SELECT given.* FROM {table} JOIN given USING ({self._key})"
            f" WHERE {self._version} = version {dialect.locking.format(table=table)})"
        )

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        condition, parameters = self._condition(within)
        size, after = _metadata.PAGE_ROWS, "TRUE"
        last_key: Sequence[Any] = ()
        while True:
            page = self._select(
                f"SELECT NULL, {self._columns} FROM {self._table} WHERE {condition} AND {after}"
                f" ORDER BY {self._key} LIMIT {size}",
                [*parameters, *last_key],
            )
            yield page
            if len(page) < size:
                return
            after, last_key = f"({self._key}) > ({self._key_slots})", self._key_of(page[-1].id)

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        given, parameters = self._given([self._key_of(id) for id in ids])
        return self._select(
            f"{given} SELECT {self._version}, {self._columns} FROM {self._table}"
            f" JOIN given USING ({self._key})",
            parameters,
        )

    def write(self, edits: list[Edit]) -> list[Any]:
        rows = []
        assignments = {self._document: self._dialect.new_document.format(document=self._document)}
        for memory, values, _ in edits:
            mark, document = memory.version
            patch, updated_at = self._patch(document, values)
            new_json = self._dialect.encode(document, patch)
            rows.append((*self._key_of(memory.id), mark, new_json, updated_at and str(updated_at)))
            if updated_at:
                assignments["updated_at"] = f"coalesce({self._dialect.new_updated_at}, updated_at)"
        given, parameters = self._given(rows, "version", "new_json", "new_time")
        own_key = ", ".join(f"{self._table}.{name}" for name in self._key_names)
        given_key = ", ".join(f"unchanged.{name}" for name in self._key_names)
        statement = (
            f"{given}, {self._unchanged} UPDATE {self._table}"
            f" SET {', '.join(map(' = '.join, assignments.items()))}"
            f" FROM unchanged WHERE ({own_key}) = ({given_key}) RETURNING {own_key}"
        )
        return [self._id_of(*key) for key in self._execute(statement, parameters)]

    def delete(self, edits: list[Edit]) -> list[Any]:
        rows = [(*self._key_of(edit.memory.id), edit.memory.version.mark) for edit in edits]
        given, parameters = self._given(rows, "version")
        statement = (
            f"{given}, {self._unchanged} DELETE FROM {self._table}"
            f" WHERE ({self._key}) IN (SELECT {self._key} FROM unchanged) RETURNING {self._key}"
        )
        return [self._id_of(*key) for key in self._execute(statement, parameters)]

    @abstractmethod
    def _execute(self, statement: str, parameters: list[Any]) -> list[Sequence[Any]]: ...

    @abstractmethod
    def _condition(self, within: Any) -> tuple[str, list[Any]]:
        """Return a filter as SQL, with its parameters."""

    def _key_of(self, id: Any) -> Sequence[Any]:
        return (id,)

    def _id_of(self, *key: Any) -> Any:
        return str(*key)

    def _metadata_of(self, id: Any, document: Metadata, *others: Any) -> Metadata:
        return document

    def _patch(
        self, document: Metadata, values: Mapping[Keys, Any]
    ) -> tuple[Metadata, datetime | None]:
        """Return a patch for the document, and perhaps a new time for the column `updated_at`."""
        return patch_of(document, values), None

    def _given(self, rows: Sequence[Sequence[Any]], *names: str) -> tuple[str, list[Any]]:
        """Return a WITH clause for a table of keys and other columns, and its parameters."""
        one_row = ", ".join([self._key_slots, *[self._dialect.placeholder] * len(names)])
        values = ", ".join([f"({one_row})"] * len(rows))
        clause = f"WITH given ({', '.join([self._key, *names])}) AS (VALUES {values})"
        return clause, [value for row in rows for value in row]

    def _select(self, statement: str, parameters: list[Any]) -> list[StoredMemory]:
        """Run a statement that selects the version and `_columns`."""
        rows, key_length = self._execute(statement, parameters), len(self._key_names)
        documents = json.loads(f"[{','.join([row[1] for row in rows])}]")  # one call is faster
        memories = []
        for (mark, _, *rest), document in zip(rows, documents, strict=True):
            id = self._id_of(*rest[:key_length])
            metadata = self._metadata_of(id, document or {}, *rest[key_length:])
            memories.append(StoredMemory(id, metadata, mark and _Version(mark, document or {})))
        return memories
