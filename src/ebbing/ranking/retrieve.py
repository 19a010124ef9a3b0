"""Fetches from any store, deeper each time, until the decayed top k is exact."""

from collections.abc import Awaitable, Callable
from inspect import iscoroutine
from typing import Unpack

from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.hints import Table
from ebbing.inputs.parameters import read_count
from ebbing.inputs.tables import Frame, Records, as_table
from ebbing.ranking.baseline import SAMPLE_SCORES
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.fusion import Fused
from ebbing.ranking.options import DEFAULT_COLUMNS, Keywords, Options
from ebbing.ranking.rerank import Reranked, is_scored_by_store, rank_table
from ebbing.ranking.top import read_k

# On real embeddings, gentle curves settle within six hits for each one wanted, and the `fact`
# curve within four times that.
_FIRST_PER_K = 6
_LEAST_FIRST = 32
_USUAL_K = 10  # sizes the first fetch when there is only a budget
_GROWTH = 4
# A fetch that would come this near the limit goes all the way, to save a round trip.
_NEAR_LIMIT = 0.6
# By default pgvector's HNSW index stops at this many rows, however many there are.
_HNSW_ROWS = 40


def retrieve(
    fetch: Callable[[int], Table],
    *,
    k: int | None = None,
    max_fetch: int = 1000,
    **options: Unpack[Keywords],
) -> Reranked:
    """Return the k best hits of any store, by adjusted similarity.

    Parameters
    ----------
    fetch : callable
        ``fetch(n)`` returns the store's n best hits, best first, as any table that `rerank`
        takes. It returns fewer only if the store has no more. It is called with a larger n until
        the result is exact.
    k : int
        It may be left out if there is a `budget`.
    max_fetch : int
        The largest n, unless k is larger. If that is not enough, `exact` is false.
    **options
        Those of `rerank`. An automatic baseline is the one that it would find on all the hits.
    """
    search = Search(k, max_fetch, options)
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
    k: int | None = None,
    max_fetch: int = 1000,
    **options: Unpack[Keywords],
) -> Reranked:
    """As `retrieve`, awaiting each ``fetch(n)``."""
    search = Search(k, max_fetch, options)
    while True:
        if (result := search.settle(await fetch(search.depth))) is not None:
            return result


def first_depth(k: int) -> int:
    return max(_FIRST_PER_K * k, _LEAST_FIRST)


class Search:
    """One call's progress: `depth` is how many hits to fetch next."""

    def __init__(self, k: int | None, max_fetch: int, keywords: Keywords) -> None:
        if k is None and keywords.get("budget") is None:
            raise TypeError("say how much to return: pass k, or budget with cost")
        self.k = None if k is None else read_k(k)
        self.limit = max(read_count(max_fetch, "max_fetch", least=1), self.k or 0)
        self.keywords = keywords
        self.options = Options(**keywords)
        wanted = _USUAL_K if self.k is None else self.k
        sample = SAMPLE_SCORES if self.options.baseline is None else 0
        self.depth = min(max(first_depth(wanted), sample), self.limit)
        self.found = 0  # how many hits the best result so far has
        self._page_length: int | None = None  # of the last page whose rest was unknown

    def settle(self, hits: Table) -> Reranked | None:
        """Return the answer, or None to have more fetched."""
        table = as_table(hits)
        if isinstance(table, Fused) and self.options.columns is DEFAULT_COLUMNS:
            self.options = Options(**self.keywords | {"columns": table.columns})
        rest = self._rest_after(table)
        is_last = rest is not Rest.MORE or self.depth == self.limit
        has_baseline = self.options.baseline is not None or len(table) >= SAMPLE_SCORES

        def is_final(result: Reranked) -> bool:
            # Fused scores change with the depth, so no deeper fetch would make them exact.
            is_full_fusion = isinstance(table, Fused) and len(result) == self.k
            return (result.exact and has_baseline) or is_last or is_full_fusion

        is_whole = rest is Rest.NOTHING
        try:
            result = rank_table(table, self.k, self.options, is_whole=is_whole, is_final=is_final)
        except AbsentFields:  # a deeper hit may have the field that these lack
            if is_last:
                raise
            self.depth = self.limit
            return None
        if result.explored or is_final(result):
            if not result.exact and is_last and rest is Rest.MORE:
                from logging import getLogger  # slow to import

                getLogger("ebbing.ranking").info(
                    "the best %d may lie beyond max_fetch, %d hits",
                    self.k or len(result),
                    self.limit,
                )
            return result
        self.found = len(result)
        if has_baseline and not isinstance(table, Fused):  # a deeper fusion has another scale
            self.options.baseline = result.baseline
        # These may lie at any depth: a replacement, a row that a function scores highly, and one
        # that is small enough for what is left of a budget.
        needs_all = self.options.columns.subject is not None
        needs_all |= not is_scored_by_store(table, self.options)
        if self.options.limits is not None and len(result) != self.k:
            needs_all |= any(each.reason == "over_budget" for each in result.dropped)
        self.depth = self.limit if needs_all else self._deeper(result)
        return None

    def _deeper(self, so_far: Reranked) -> int:
        depth = _GROWTH * self.depth
        return self.limit if depth > _NEAR_LIMIT * self.limit else depth

    def _rest_after(self, table: Records | Frame) -> Rest:
        if isinstance(table, Fetched) and table.rest is not None:
            if table.rest is not Rest.UNKNOWN:
                return table.rest
            before, self._page_length = self._page_length, len(table)
            return Rest.NOTHING if len(table) == before else Rest.MORE
        lengths = table.list_lengths if isinstance(table, Fused) else [len(table)]
        if max(lengths, default=0) >= self.depth:
            return Rest.MORE
        return Rest.OUT_OF_REACH if _HNSW_ROWS in lengths else Rest.NOTHING
