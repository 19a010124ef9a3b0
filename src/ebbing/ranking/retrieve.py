"""Fetches from any store, deeper each time, until the decayed top k is exact."""

from collections.abc import Awaitable, Callable
from inspect import iscoroutine
from typing import Unpack

from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.hints import Table
from ebbing.inputs.parameters import read_count
from ebbing.inputs.tables import as_table
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked, is_scored_by_store, rank_table
from ebbing.ranking.top import read_k

# On real embeddings, gentle curves settle within six hits for each one wanted, and the `fact`
# curve within four times that.
_FIRST_PER_K = 6
_LEAST_FIRST = 32
_GROWTH = 4
# A fetch that would come this near the limit goes all the way, to save a round trip.
_NEAR_LIMIT = 0.6
# By default pgvector's HNSW index stops at this many rows, however many there are.
_HNSW_ROWS = 40


def retrieve(
    fetch: Callable[[int], Table], *, k: int, max_fetch: int = 1000, **options: Unpack[Keywords]
) -> Reranked:
    """Return the k best hits of any store, by adjusted similarity.

    Parameters
    ----------
    fetch : callable
        ``fetch(n)`` returns the store's n best hits, best first, as any table that `rerank`
        takes. It returns fewer only if the store has no more. It is called with a larger n until
        the result is exact.
    k : int
    max_fetch : int
        The largest n, unless k is larger. If that is not enough, `exact` is false.
    **options
        Those of `rerank`. An automatic baseline is estimated once, from the first fetch.
    """
    search = _Search(k, max_fetch, Options(**options))
    while True:
        hits = fetch(search.depth)
        if iscoroutine(hits):
            hits.close()
            raise TypeError("fetch is asynchronous; use await ebbing.aretrieve(fetch, ...)")
        if (result := search.settle(hits)) is not None:
            return result


async def aretrieve(
    fetch: Callable[[int], Awaitable[Table]],
    *,
    k: int,
    max_fetch: int = 1000,
    **options: Unpack[Keywords],
) -> Reranked:
    """As `retrieve`, awaiting each ``fetch(n)``."""
    search = _Search(k, max_fetch, Options(**options))
    while True:
        if (result := search.settle(await fetch(search.depth))) is not None:
            return result


class _Search:
    """One call's progress: `depth` is how many hits to fetch next."""

    def __init__(self, k: int, max_fetch: int, options: Options) -> None:
        self.k = read_k(k)
        self.limit = max(read_count(max_fetch, "max_fetch", least=1), self.k)
        self.options = options
        self.depth = min(max(_FIRST_PER_K * self.k, _LEAST_FIRST), self.limit)

    def settle(self, hits: Table) -> Reranked | None:
        """Return the answer, or None to have more fetched."""
        table = as_table(hits)
        rest = (table.rest if isinstance(table, Fetched) else None) or self._rest_after(len(table))
        is_last = rest is not Rest.MORE or self.depth == self.limit
        try:
            result = rank_table(table, self.k, self.options, is_whole=rest is Rest.NOTHING)
        except AbsentFields:  # a deeper hit may have the field that these lack
            if is_last:
                raise
            self.depth = self.limit
            return None
        if result.exact or is_last:
            if not result.exact and rest is Rest.MORE:
                from logging import getLogger  # slow to import

                getLogger("ebbing.ranking").info(
                    "the best %d may lie beyond max_fetch, %d hits", self.k, self.limit
                )
            return result
        self.depth *= _GROWTH
        self.options.baseline = result.baseline
        # A replacement, or a row that a function scores highly, may lie at any depth.
        needs_all = self.options.columns.subject is not None
        needs_all |= not is_scored_by_store(table, self.options)
        if needs_all or self.depth > _NEAR_LIMIT * self.limit:
            self.depth = self.limit
        return None

    def _rest_after(self, rows: int) -> Rest:
        if rows >= self.depth:
            return Rest.MORE
        return Rest.OUT_OF_REACH if rows == _HNSW_ROWS else Rest.NOTHING
