"""Searches a client that has no index yet, with the answer that its index would give.

One pass over the file scores every vector and keeps none. Only the most similar memories are then
put in an `Index`, which applies the decay and the filters.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from sqlite3 import Cursor
from typing import Any, NamedTuple

import numpy as np

from ebbing import kernels
from ebbing.index.index import Index
from ebbing.inputs.vectors import read_query
from ebbing.kernels.interface import Floats, Integers, Ranking
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import baseline_of_vectors, read_baseline
from ebbing.ranking.top import read_min_similarity
from ebbing.store.candidates import GROWTH
from ebbing.store.mirror import LISTED, OWN_AND_SHOWN, Extent, load
from ebbing.store.records import COMPONENT
from ebbing.store.schema import CACHE_KB

_PAGE_BYTES = 2**19  # of vectors, which are scored while they are still in the CPU's cache
_FIRST_ROWS = 256
# A search that needs more than this share of the memories may as well build the whole index.
_MOST_SHARE = 1 / 8
# A cosine from the kernel, and so their mean, is within this of what an index works out.
_COSINE_ERROR = 1e-5


class _Scores(NamedTuple):
    ids: Integers
    similarity: Floats
    baseline: float


class Scan:
    """Serves one query, within its transaction.

    Where it cannot be sure of the answer it calls `search_index`, which builds the whole index.
    """

    def __init__(
        self, db: Cursor, extent: Extent, embedding: Any, search_index: Callable[..., Ranking]
    ) -> None:
        self._db, self._extent, self._embedding = db, extent, embedding
        self._search_index = search_index
        self._closest = Index(extent.dim)
        self._next_similarity = math.inf  # the best of the memories that `_closest` lacks
        self._has_given_up = False

    def search(self, *, k: int, decay: Any, baseline: Any = "auto", **filters: Any) -> Ranking:
        """As `Index.search`."""
        options = {"k": k, "decay": decay, "baseline": baseline} | filters
        self._closest.search(self._embedding, **options)  # refuses bad arguments before the pass
        if not self._has_given_up and (scores := self._scores):
            if read_baseline(baseline) is None:
                options["baseline"] = scores.baseline
            while True:
                best = self._closest.search(self._embedding, **options)
                if self._is_settled(best, options):
                    return best
                count = max(GROWTH * len(self._closest), _FIRST_ROWS, 2 * k)
                if count > _MOST_SHARE * len(scores.ids):
                    break
                self._load_closest(scores, count)
        self._has_given_up = True
        return self._search_index(**options)

    def _is_settled(self, best: Ranking, options: dict[str, Any]) -> bool:
        """Whether no memory that is yet to be loaded could enter a result, or tie with it."""
        similarity, k = self._next_similarity, options["k"]
        if not k or similarity < read_min_similarity(options.get("min_similarity")):
            return True
        if len(best.ids) < k:
            return False
        if_new = adjusted_similarity(similarity, 0.0, decay=options["decay"], importance=1.0)
        return best.adjusted_similarity.item(-1) > if_new + _COSINE_ERROR

    def _load_closest(self, scores: _Scores, count: int) -> None:
        """Start afresh, since an index gives a tie to the id that it was given first."""
        order = np.argpartition(-scores.similarity, count)
        ids = str(scores.ids[order[:count]].tolist())
        self._closest = Index(self._extent.dim)
        load(self._db, self._extent.client, self._closest, LISTED, [ids])
        self._next_similarity = scores.similarity.item(order[count])

    @cached_property
    def _scores(self) -> _Scores | None:
        with _small_cache(self._db):
            return self._score_all()

    def _score_all(self) -> _Scores | None:
        """Score every memory, or return None if only an index can tell the baseline."""
        dim, query = self._extent.dim, read_query(self._embedding)
        ids, similarity, totals = [np.empty(0, np.int64)], [np.empty(0)], []
        for listed, joined in _pages(self._db, self._extent):
            ids.append(np.fromstring(listed, np.int64, sep=","))
            if len(joined) != len(ids[-1]) * dim * COMPONENT.itemsize:
                return None  # an old SQLite ends what it has joined at the first zero byte
            vectors = np.frombuffer(joined, COMPONENT).reshape(-1, dim)
            similarity.append(out := np.empty(len(vectors)))
            totals.append(kernels.active.similarities(vectors, query, True, None, out, 0, 1))

        # Vectors that are all the same have no baseline, and these may be.
        lowest = min((each.lowest for each in totals), default=0.0)
        if max((each.highest for each in totals), default=0.0) - lowest <= 2 * _COSINE_ERROR:
            return None
        count = sum(each.vectors for each in totals)
        mean = sum(each.cosine_sum for each in totals) / count
        low, high = (
            baseline_of_vectors(count, mean + error, mean_log_scale=0.0, are_identical=False)
            for error in (-_COSINE_ERROR, _COSINE_ERROR)
        )
        if low != high:  # the mean is so near a step that an index might round it the other way
            return None
        return _Scores(np.concatenate(ids), np.concatenate(similarity), low)


@contextmanager
def _small_cache(db: Cursor) -> Iterator[None]:
    """A pass reads each page once, so filling SQLite's cache would only cost time and memory."""
    try:
        db.execute("PRAGMA cache_size = -512")
        yield
    finally:
        db.execute(f"PRAGMA cache_size = -{CACHE_KB}")


def _pages(db: Cursor, extent: Extent) -> Iterator[tuple[str, bytes]]:
    """Yield ids and vectors, each joined by SQLite, which is far quicker than fetching rows."""
    size = max(_PAGE_BYTES // (extent.dim * COMPONENT.itemsize), 1)
    pages: list[list[Any]]
    if extent.has_most_rows:
        where = "id BETWEEN ? AND ?"
        pages = [[first, first + size - 1] for first in range(0, extent.last_id + 1, size)]
    else:
        own = db.execute("SELECT id FROM memories WHERE client = ?", [extent.client])
        where, ids = LISTED, sorted(id for (id,) in own)
        pages = [[str(ids[first : first + size])] for first in range(0, len(ids), size)]
    query = f"""SELECT group_concat(id), CAST(group_concat(embedding, '') AS BLOB)
        FROM memories WHERE {where} AND {OWN_AND_SHOWN}"""
    for values in pages:
        ((listed, joined),) = db.execute(query, [*values, extent.client])
        if listed:
            yield listed, joined or b""
