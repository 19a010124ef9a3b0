"""A framework's table that holds a JSON document for each memory, on SQLite or PostgreSQL.

A row is changed or deleted only if it still has the version that was read.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from ebbing.inputs.documents import patched
from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Metadata

# pgvector's HNSW index looks at 40 rows by default, and only then applies the namespace and the
# filter. This has it look at as many as its parameter says, for one transaction, and from
# version 0.8 go on until it has enough.
DEEPEN_HNSW = (
    "SELECT set_config('hnsw.ef_search', greatest(least(%s::int, 1000),"
    " coalesce(nullif(current_setting('hnsw.ef_search', true), ''), '40')::int)::text, true),"
    " (SELECT set_config('hnsw.iterative_scan', 'strict_order', true) FROM pg_extension"
    " WHERE extname = 'vector' AND string_to_array(extversion, '.')::int[] >= '{0,8}')"
)


class JsonRow(NamedTuple):
    key: Sequence[Any]
    document: Metadata
    version: str | None  # None in a page, whose rows are never written
    others: Sequence[Any]  # the values of `JsonTable.others`


class RowPatch(NamedTuple):
    row: JsonRow
    patch: Metadata  # new values for top-level keys; None removes one
    updated_at: datetime | None = None  # a new value for the column of that name


class JsonTable(ABC):
    """`key` gives the SQL type of each column of the primary key, and `document` names the JSON
    column. `others` are more SQL expressions to select.
    """

    PLACEHOLDER: ClassVar[str]
    _VERSION: ClassVar[str]  # an expression that differs after any write to the row
    _LOCKING: ClassVar[str]  # the clause that holds the chosen rows until they are written

    def __init__(
        self,
        execute: Callable[[str, list[Any]], list[Sequence[Any]]],
        name: str,
        *,
        key: dict[str, str],
        document: str,
        others: tuple[str, ...] = (),
    ) -> None:
        self._execute, self._name, self._document, self._others = execute, name, document, others
        self._key_names, self._key = list(key), ", ".join(key)
        self._key_placeholders = [f"CAST({self.PLACEHOLDER} AS {kind})" for kind in key.values()]
        self._version = self._VERSION.format(table=name, document=document)
        # The rows of `given` whose version is still the table's.
        self._unchanged = (
            f"unchanged AS (SELECT given.* FROM {name} JOIN given USING ({self._key})"
            f" WHERE {self._version} = version {self._LOCKING.format(table=name)})"
        )

    def pages(self, condition: str, parameters: list[Any]) -> Iterator[list[JsonRow]]:
        size, after = _metadata.PAGE_ROWS, "TRUE"
        last_key: Sequence[Any] = ()
        while True:
            rows = self._fetch(
                f"{self._select('NULL')} WHERE {condition} AND {after}"
                f" ORDER BY {self._key} LIMIT {size}",
                [*parameters, *last_key],
            )
            yield rows
            if len(rows) < size:
                return
            after, last_key = f"({self._key}) > ({', '.join(self._key_placeholders)})", rows[-1].key

    def read(self, keys: Sequence[Sequence[Any]]) -> list[JsonRow]:
        given, parameters = self._given(keys)
        select = self._select(self._version)
        return self._fetch(f"{given} {select} JOIN given USING ({self._key})", parameters)

    def write(self, patches: list[RowPatch]) -> list[Sequence[Any]]:
        """Return the keys of the rows that were changed."""
        values = [(*each.row.key, each.row.version, *self._encode(each)) for each in patches]
        given, parameters = self._given(values, "version", "new_json", "new_time")
        document, updated_at = self._new_values()
        assignments = f"{self._document} = {document}"
        if any(each.updated_at for each in patches):
            assignments += f", updated_at = coalesce({updated_at}, updated_at)"
        own_key = ", ".join(f"{self._name}.{column}" for column in self._key_names)
        given_key = ", ".join(f"unchanged.{column}" for column in self._key_names)
        return self._execute(
            f"{given}, {self._unchanged} UPDATE {self._name} SET {assignments} FROM unchanged"
            f" WHERE ({own_key}) = ({given_key}) RETURNING {own_key}",
            parameters,
        )

    def delete(self, rows: list[JsonRow]) -> list[Sequence[Any]]:
        """Return the keys of the rows that were deleted."""
        given, parameters = self._given([(*row.key, row.version) for row in rows], "version")
        return self._execute(
            f"{given}, {self._unchanged} DELETE FROM {self._name}"
            f" WHERE ({self._key}) IN (SELECT {self._key} FROM unchanged) RETURNING {self._key}",
            parameters,
        )

    @abstractmethod
    def _encode(self, change: RowPatch) -> tuple[Any, Any]:
        """Return the parameters `new_json` and `new_time`."""

    @abstractmethod
    def _new_values(self) -> tuple[str, str]:
        """Return the expressions that make the document and `updated_at` from those parameters."""

    def _given(self, rows: Sequence[Sequence[Any]], *names: str) -> tuple[str, list[Any]]:
        """Return a WITH clause for a table of keys and other columns, and its parameters."""
        one_row = ", ".join([*self._key_placeholders, *[self.PLACEHOLDER] * len(names)])
        values = ", ".join([f"({one_row})"] * len(rows))
        clause = f"WITH given ({', '.join([self._key, *names])}) AS (VALUES {values})"
        return clause, [value for row in rows for value in row]

    def _select(self, version: str) -> str:
        document = f"coalesce(CAST({self._document} AS TEXT), 'null')"
        return (
            f"SELECT {', '.join([document, version, self._key, *self._others])} FROM {self._name}"
        )

    def _fetch(self, statement: str, parameters: list[Any]) -> list[JsonRow]:
        rows, key_end = self._execute(statement, parameters), 2 + len(self._key_names)
        documents = json.loads(f"[{','.join([row[0] for row in rows])}]")  # one call is faster
        return [
            JsonRow(row[2:key_end], document or {}, row[1], row[key_end:])
            for row, document in zip(rows, documents, strict=True)
        ]


class SqliteJsonTable(JsonTable):
    PLACEHOLDER = "?"
    _VERSION = "{table}.updated_at || CAST({table}.{document} AS TEXT)"
    _LOCKING = ""

    def _encode(self, change: RowPatch) -> tuple[Any, Any]:
        document = patched(change.row.document, change.patch)
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        time = change.updated_at and f"{change.updated_at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        return text.encode(), time

    def _new_values(self) -> tuple[str, str]:
        return "new_json", "new_time"


class PostgresJsonTable(JsonTable):
    """The server merges each patch, so that the other values keep their exact digits."""

    PLACEHOLDER = "%s"
    _VERSION = "{table}.xmin::text"
    # A row that the application has locked is left alone, and never waited for.
    _LOCKING = "FOR UPDATE OF {table} SKIP LOCKED"

    def _encode(self, change: RowPatch) -> tuple[Any, Any]:
        return json.dumps(change.patch), change.updated_at and change.updated_at.isoformat()

    def _new_values(self) -> tuple[str, str]:
        removed = "SELECT k FROM jsonb_each(new_json::jsonb) AS pairs (k, v) WHERE v = 'null'"
        return f"({self._document} || new_json::jsonb) - ARRAY({removed})", "new_time::timestamptz"
