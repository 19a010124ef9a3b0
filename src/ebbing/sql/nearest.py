"""`Nearest`: the queries that find the rows of a pgvector table that are closest to a vector."""

import math
import zlib
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.sql.compiler import SQLCompiler

from ebbing.backend.pgvector import HAS_ITERATIVE_SCANS, deepen_indexes
from ebbing.inputs.errors import listed
from ebbing.inputs.fields import Columns
from ebbing.inputs.vectors import read_query
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.sql.catalog import Catalog, Location
from ebbing.sql.dialects.base import Condition, Expression, Raw
from ebbing.sql.dialects.postgresql import quoted
from ebbing.sql.ids import IdColumns
from ebbing.sql.match import Match
from ebbing.sql.windows import may_be_within

# Each column that holds vectors: its type, its dimensions and its indexes' methods and classes.
_VECTOR_COLUMNS = sa.text("""
    SELECT attname, typname, atttypmod, ARRAY(
        SELECT concat(amname, ' ', opcname) FROM pg_index
        JOIN pg_opclass o ON o.oid = indclass[0] JOIN pg_am m ON m.oid = opcmethod
        WHERE indrelid = attrelid AND indkey[0] = attnum)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = CAST(CAST(:name AS text) AS regclass) AND NOT attisdropped
        AND typname IN ('vector', 'halfvec', 'sparsevec', 'tsvector')
""")
_IS_ITERATIVE = sa.text(f"SELECT 1 FROM pg_extension WHERE {HAS_ITERATIVE_SCANS}")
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


class Query(NamedTuple):
    """All that the text of a query depends on, apart from the shape of `match`."""

    limit: int
    index_depth: int | None  # how deep the index is to look at once. None does without it
    window: Window
    evicted_by: float  # tombstones of up to this instant are left out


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
        self.has_index, self.metric = bool(indexed), (indexed or _METRICS)[0]
        # Whether a scan can be read further and further, and miss no more than a new, deeper one.
        self.can_resume = not indexed or (
            not any(each.startswith("ivfflat") for each in classes)
            and bool(catalog.dialect.fetch(_IS_ITERATIVE))
        )
        self.names = [name for name in catalog.described if name not in found]
        self._selected = [_loadable(catalog, name) for name in self.names]
        # A driver remembers the types that a FETCH gave, so other columns need another name.
        shape = repr([(name, catalog.kind(name)) for name in self.names])
        self.cursor_name = f"ebbing_{zlib.crc32(shape.encode())}"

        is_composite = isinstance(columns.id, tuple)
        parts = columns.id if isinstance(columns.id, tuple) else (columns.id,)
        key = [at.column for part in parts if (at := _locate(catalog, part)) and not at.path]
        if len(key) < len(parts):
            raise ValueError(f"id is {columns.id!r}; name a column, of: {listed(self.names)}")
        self._key = key
        self.id_of: Callable[[Any], Any] = itemgetter(*key)
        if is_composite:
            self.id_of = lambda item: tuple([item[name] for name in key])
        self._statements: dict[object, SQLCompiler] = {}

    def as_text(self, embedding: Any) -> str:
        """Check a query, and spell it as pgvector reads it."""
        with np.errstate(over="ignore"):
            query = read_query(embedding, self._dimensions, "embedding").astype(np.float32)
        if not np.isfinite(query).all() or not query.any():
            raise ValueError("embedding must hold finite numbers, and not only zeros")
        return _format(len(query)) % tuple(query.tolist())

    def declare(self, catalog: Catalog, match: Match, vector: str, query: Query) -> None:
        """Open `cursor_name`, which gives the columns in `names` and then the distance."""
        connection, key = catalog.dialect.connection, (match.shape, query)
        if (compiled := self._statements.get(key)) is None:
            compiled = self._select(catalog, match, query).compile(connection)
            if query.window == ALL_TIME and math.isinf(query.evicted_by):  # others hardly recur
                self._statements[key] = compiled
        values: Any = compiled.construct_params(match.parameters | {"ebbing_query": vector})
        if compiled.positional:
            values = tuple([values[name] for name in compiled.positiontup or ()])
        statement = f"DECLARE {self.cursor_name} NO SCROLL CURSOR FOR {compiled.string}"
        connection.exec_driver_sql(statement, values)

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

    def _select(self, catalog: Catalog, match: Match, query: Query) -> sa.Select[Any]:
        # As a subquery, the text is parsed once and not for each row.
        vector = sa.text(f"(SELECT CAST(CAST(:ebbing_query AS text) AS {self._type}))")
        distance = self._embedding.op(self.metric.operator, return_type=Raw())(vector)
        conditions: list[Any] = [*match.conditions(), self._embedding.is_not(None)]
        if query.window != ALL_TIME:
            conditions += self._within(catalog, "created_at", query.window)
        if query.evicted_by > -math.inf:
            conditions += self._within(catalog, "evicted_at", Window(query.evicted_by, math.inf))
        if query.index_depth is None:  # no index can serve a sum
            distance = distance.op("+", return_type=Raw())(sa.literal_column("0"))
        else:
            deepen = deepen_indexes(query.index_depth, hnsw_order="relaxed_order")
            conditions.append(sa.text(f"({deepen}) IS NOT NULL"))
        label = distance.label("ebbing_distance")
        select = sa.select(*self._selected, label).where(*conditions).order_by(label)
        return select.limit(sa.literal_column(f"{query.limit:d}"))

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
