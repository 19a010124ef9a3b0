"""`TableSearch`: one search of a pgvector table, which reads a cursor no further than it must."""

import math
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from ebbing.backend.search import AdapterSearch
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords
from ebbing.ranking.rerank import Reranked
from ebbing.sql.catalog import Catalog
from ebbing.sql.match import Match
from ebbing.sql.nearest import Nearest, Query


class _Cursor(NamedTuple):
    query: Query
    rows: list[tuple[float, dict[str, Any]]]  # each that was read so far, after its distance


class TableSearch(AdapterSearch):
    def __init__(
        self,
        k: int | None,
        max_fetch: int,
        keywords: Keywords,
        *,
        nearest: Nearest,
        catalog: Catalog,
        match: Match,
        embedding: Any,
    ) -> None:
        keywords = keywords | {"distance": nearest.metric.distance}
        super().__init__(k, max_fetch, keywords, partial(nearest.vectors, catalog, match))
        self._nearest, self._dialect = nearest, catalog.dialect
        self._declare = partial(nearest.declare, catalog, match, nearest.as_text(embedding))
        self._step = self.depth
        self._cursor: _Cursor | None = None

    def hits(self) -> Reranked:
        with self._dialect.in_one_transaction():
            return self.run(self._fetch, self._fetch)

    def _deeper(self, so_far: Reranked) -> int:
        """A cursor that can go on repeats no work, so small steps cost little."""
        if not self._nearest.can_resume:
            return super()._deeper(so_far)
        return min(self.depth + max(self._step, self.depth // 3), self.limit)

    def _fetch(self, depth: int, window: Window = ALL_TIME) -> Fetched:
        nearest, cursor = self._nearest, self._cursor
        if cursor is None or cursor.query.window != window or not nearest.can_resume:
            cursor = self._open(window, depth if nearest.has_index else None)
        # An index gives up before it finds a rare match.
        if not self._read(cursor, depth) and cursor.query.index_depth is not None:
            self._read(cursor := self._open(window, None), depth)
        # A vector of zeros has no cosine.
        rows = sorted([row for row in cursor.rows if not math.isnan(row[0])], key=itemgetter(0))
        distances, items = [row[0] for row in rows], [row[1] for row in rows]
        rest = Rest.MORE if len(rows) >= depth else Rest.NOTHING
        return Fetched(items, items, distances, rest, id_of=nearest.id_of)

    def _open(self, window: Window, index_depth: int | None) -> _Cursor:
        if self._cursor is not None:
            self._dialect.connection.exec_driver_sql(f"CLOSE {self._nearest.cursor_name}")
        # A tombstone still hides the older memories about its subject.
        has_subjects = self.options.columns.subject is not None
        evicted_by = -math.inf if has_subjects else self.options.evicted_by
        self._cursor = _Cursor(Query(self.limit, index_depth, window, evicted_by), [])
        self._declare(self._cursor.query)
        return self._cursor

    def _read(self, cursor: _Cursor, depth: int) -> bool:
        """Read on until there are `depth` rows, and return whether there were that many."""
        if (wanted := depth - len(cursor.rows)) > 0:
            fetch, names = f"FETCH {wanted:d} FROM {self._nearest.cursor_name}", self._nearest.names
            with self._dialect.connection.exec_driver_sql(fetch) as result:
                rows = result.cursor.fetchall()
            cursor.rows.extend([(row[-1], dict(zip(names, row, strict=False))) for row in rows])
        return len(cursor.rows) >= depth
