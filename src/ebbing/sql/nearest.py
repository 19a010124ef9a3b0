"""`Nearest`: fetches the rows of a pgvector table that are closest to a query."""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from ebbing.backend.pgvector import deepen_indexes
from ebbing.inputs.errors import listed
from ebbing.inputs.fields import Columns
from ebbing.inputs.vectors import read_query
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.ranking.options import Options
from ebbing.sql.catalog import Catalog, Location
from ebbing.sql.dialects.base import Condition, Expression, Raw
from ebbing.sql.dialects.postgresql import quoted
from ebbing.sql.ids import IdColumns
from ebbing.sql.match import Match
from ebbing.sql.windows import may_be_within

# Each column that holds vectors: its type, its dimensions and the operator classes of its indexes.
_VECTOR_COLUMNS = sa.text("""
    SELECT attname, typname, atttypmod, ARRAY(
        SELECT CAST(opcname AS text) FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0]
        WHERE indrelid = attrelid AND indkey[0] = attnum)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = CAST(CAST(:name AS text) AS regclass) AND NOT attisdropped
        AND typname IN ('vector', 'halfvec', 'sparsevec', 'tsvector')
""")
_DENSE_TYPES = ("vector", "halfvec")


class Metric(NamedTuple):
    operator_class: str  # how the name of an index's operator class ends
    operator: str
    distance: str  # as `rerank` calls it


# The first that has an index is used or, with no index, the first.
_METRICS = (
    Metric("_cosine_ops", "<=>", "cosine"),
    Metric("_ip_ops", "<#>", "negative"),
    Metric("_l2_ops", "<->", "l2"),
)


class Page(NamedTuple):
    """Rows as dicts, closest first."""

    items: list[dict[str, Any]]
    distances: list[float]


class Nearest:
    """It is built once for a table, and holds no connection."""

    def __init__(self, catalog: Catalog, columns: Columns) -> None:
        if catalog.dialect.connection.dialect.name != "postgresql":
            raise ValueError(
                "search needs PostgreSQL with pgvector; on SQLite, use ebbing.retrieve"
            )
        query = _VECTOR_COLUMNS.bindparams(name=quoted(catalog.table_name))
        found = {name: rest for name, *rest in catalog.dialect.fetch(query)}
        dense = [name for name, (kind, _, _) in found.items() if kind in _DENSE_TYPES]
        at = _locate(catalog, columns.embedding)
        if at is None or at.column not in dense:
            raise ValueError(
                f"embedding is {columns.embedding!r}; search needs Columns(embedding=...) to name "
                f"a column of the type vector or halfvec. The table has: {listed(dense) or 'none'}"
            )
        self._columns, self._embedding = columns, catalog.table.c[at.column]
        self._type, dimensions, classes = found[at.column]
        self._dimensions = dimensions if dimensions > 0 else None
        indexed = [m for m in _METRICS if any(c.endswith(m.operator_class) for c in classes)]
        self._has_index, self.metric = bool(indexed), (indexed or _METRICS)[0]
        self._names = [name for name in catalog.described if name not in found]
        self._selected = [_loadable(catalog, name) for name in self._names]

        is_composite = isinstance(columns.id, tuple)
        parts = columns.id if isinstance(columns.id, tuple) else (columns.id,)
        key = [at.column for part in parts if (at := _locate(catalog, part)) and not at.path]
        if len(key) < len(parts):
            raise ValueError(f"id is {columns.id!r}; name a column, of: {listed(self._names)}")
        self._key = key
        self.id_of: Callable[[Any], Any] = itemgetter(*key)
        if is_composite:
            self.id_of = lambda item: tuple([item[name] for name in key])
        self._statements: dict[object, sa.Select[Any]] = {}

    def as_text(self, embedding: Any) -> str:
        """Check a query, and spell it as pgvector reads it."""
        with np.errstate(over="ignore"):
            query = read_query(embedding, self._dimensions, "embedding").astype(np.float32)
        if not np.isfinite(query).all() or not query.any():
            raise ValueError("embedding must hold finite numbers, and not only zeros")
        return _format(len(query)) % tuple(query.tolist())

    def fetch(
        self,
        catalog: Catalog,
        match: Match,
        query: str,
        options: Options,
        depth: int,
        window: Window,
    ) -> Page:
        """Return `depth` rows, or fewer only if there are no more."""
        # A tombstone still hides the older memories about its subject.
        evicted_by = options.evicted_by if self._columns.subject is None else -math.inf
        limits: list[Condition] = []
        if window != ALL_TIME:
            limits += self._within(catalog, "created_at", window)
        if math.isfinite(evicted_by):
            limits += self._within(catalog, "evicted_at", Window(evicted_by, math.inf))
        parameters = match.parameters | {"ebbing_query": query}

        def rows_by(*, is_indexed: bool) -> list[Any]:
            key = (match.shape, depth, is_indexed, evicted_by == math.inf)
            if (statement := self._statements.get(key)) is None:
                statement = self._statements[key] = self._select(catalog, match, *key[1:])
            statement = statement.where(*limits) if limits else statement
            with catalog.dialect.connection.execute(statement, parameters) as result:
                return list(result.cursor.fetchall())

        rows = rows_by(is_indexed=self._has_index)
        if len(rows) < depth and self._has_index:  # an index gives up before a rare match is found
            rows = rows_by(is_indexed=False)
        # A vector of zeros has no cosine.
        rows = sorted([row for row in rows if not math.isnan(row[-1])], key=itemgetter(-1))
        names = self._names
        return Page([dict(zip(names, row, strict=False)) for row in rows], [r[-1] for r in rows])

    def vectors(self, catalog: Catalog, match: Match, items: list[Any]) -> list[Any]:
        """Return each row's embedding, or None if it has gone."""
        ids = IdColumns(catalog, self._key, is_composite=isinstance(self._columns.id, tuple))
        wanted = list(map(self.id_of, items))
        query = sa.select(*ids.columns, sa.cast(self._embedding, sa.ARRAY(sa.REAL)))
        rows = catalog.dialect.connection.execute(
            query.where(*match.conditions(), ids.among(wanted))
        )
        found = {self.id_of(dict(zip(self._key, row, strict=False))): row[-1] for row in rows}
        return [found.get(id) for id in wanted]

    def _select(
        self, catalog: Catalog, match: Match, depth: int, is_indexed: bool, hides_tombstones: bool
    ) -> sa.Select[Any]:
        # As a subquery, the text is parsed once and not for each row.
        query = sa.text(f"(SELECT CAST(CAST(:ebbing_query AS text) AS {self._type}))")
        distance = self._embedding.op(self.metric.operator, return_type=Raw())(query)
        conditions: list[Any] = [*match.conditions(), self._embedding.is_not(None)]
        if hides_tombstones:
            conditions += self._within(catalog, "evicted_at", Window(math.inf, math.inf))
        if is_indexed:
            conditions.append(sa.text(f"({deepen_indexes(depth)}) IS NOT NULL"))
        else:  # no index can serve a sum
            distance = distance.op("+", return_type=Raw())(sa.literal_column("0"))
        label = distance.label("ebbing_distance")
        select = sa.select(*self._selected, label).where(*conditions).order_by(label)
        return select.limit(sa.literal_column(f"{depth:d}"))

    def _within(self, catalog: Catalog, field: str, window: Window) -> list[Condition]:
        at = _locate(catalog, getattr(self._columns, field))
        # Text may hold what is not JSON, on which the server would fail the whole search.
        if at is None or (at.path and not isinstance(catalog.kind(at.column), JSONB)):
            return []
        return [may_be_within(catalog, at, window, self._columns)]


def _locate(catalog: Catalog, place: Any) -> Location | None:
    return catalog.locate(place) if isinstance(place, str) else None


def _loadable(catalog: Catalog, name: str) -> Expression:
    """Drivers cannot load 'infinity', so it becomes a day in 9999, and '-infinity' a null."""
    column = catalog.table.c[name]
    if not isinstance(catalog.kind(name), sa.DateTime | sa.Date):
        return column
    first, last = (sa.literal_column(f"'{day}'", Raw()) for day in ("0001-01-03", "9999-12-30"))
    return sa.case((column > last, last), (column > first, column))


@lru_cache(16)
def _format(dimensions: int) -> str:
    """Nine digits give back any float32."""
    return "[" + ",".join(["%.9g"] * dimensions) + "]"
