"""mem0's table on PostgreSQL with pgvector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mem0.vector_stores import pgvector

from ebbing.backend.pgvector import deepen_indexes
from ebbing.inputs.window import ALL_TIME
from ebbing.integrations._json_table import NO_VECTOR_INDEX, POSTGRES, JsonTable
from ebbing.integrations._json_window import postgres_seconds, within_sql
from ebbing.integrations._private import Overlay, require_names
from ebbing.integrations.mem0._providers import Found, Provider, Scope
from ebbing.ranking.fetched import Rest


class PgvectorProvider(Provider):
    takes_window = has_uuids = True

    def __init__(self, store: Any) -> None:
        require_names("mem0ai", store, "_get_cursor", "_col")
        require_names("mem0ai", pgvector, "_build_filter_conditions", "sql")
        super().__init__(store)
        self.payloads = PgvectorPayloads(store)

    def search(self, scope: Scope, top_k: int, **keywords: Any) -> Found:
        """An index may give up before it has enough rows, so a short page is fetched without it."""
        rows = self._set_up(deepen_indexes(top_k), scope).search(top_k=top_k, **keywords)
        if len(rows) < scope.needed:
            rows = self._set_up(NO_VECTOR_INDEX, scope).search(top_k=top_k, **keywords)
        return Found(rows, Rest.NOTHING)

    def _set_up(self, setting: str, scope: Scope) -> Overlay:
        """Return mem0's store, which now searches under a setting and within the window."""

        @contextmanager
        def get_cursor(commit: bool = False) -> Iterator[Any]:
            with self.store._get_cursor(commit=commit) as cursor, _transaction(cursor):
                cursor.execute(setting)
                yield cursor

        if scope.window == ALL_TIME:
            return Overlay(self.store, _get_cursor=get_cursor)
        # mem0's filters cannot compare times, so the table's name gives way to a subquery.
        condition = within_sql(postgres_seconds, scope.window, scope.columns, "payload", {})
        template = pgvector.sql.SQL("(SELECT * FROM {} WHERE {}) AS within_window")
        table = template.format(self.store._col(), pgvector.sql.SQL(condition))
        return Overlay(self.store, _get_cursor=get_cursor, _col=lambda: table)


@contextmanager
def _transaction(cursor: Any) -> Iterator[None]:
    """Open a transaction unless the driver does, in a way that suits psycopg 2 and 3."""
    if not cursor.connection.autocommit:
        yield
        return
    cursor.execute("BEGIN")
    try:
        yield
    finally:
        cursor.execute("COMMIT")  # after an error, this rolls back


class PgvectorPayloads(JsonTable):
    def __init__(self, vectors: Any) -> None:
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
