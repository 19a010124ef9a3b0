"""A LangChain retriever that applies decay around any vector store."""

import logging
from collections.abc import Generator
from datetime import datetime, timedelta
from inspect import signature
from typing import Any

from ebbing.extras import needs

with needs("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import VectorStore
    from pydantic import ConfigDict, Field

from ebbing.inputs.fields import Columns
from ebbing.inputs.parameters import read_count
from ebbing.inputs.tables import AbsentFields
from ebbing.inputs.times import as_datetime, read_now
from ebbing.integrations._shared import ColumnsField, DecayField, Scored
from ebbing.ranking.rerank import Reranked, rerank
from ebbing.ranking.table import DecayTable

__all__ = ["DecayRetriever"]

log = logging.getLogger("ebbing.integrations")

_GROWTH = 4
_FIRST_FETCH = 32

Page = list[tuple[Document, float]]


class DecayRetriever(BaseRetriever):
    """Returns the k documents with the highest adjusted similarity. It keeps no state.

    It fetches deeper, four times as many each time, until no unfetched document could be among
    them or it has `max_fetch`. Keywords of ``invoke``, such as ``filter``, reach the store.

    Parameters
    ----------
    vectorstore : VectorStore
    k, max_fetch : int
    search_kwargs : dict
        Passed to every search of the store.
    columns : Columns
        Where the fields are in a document's metadata.
    decay, distance, min_similarity, missing_age_days, now
        As in `rerank`. Chroma, FAISS and pgvector return distances, and so need `distance`.
    """

    model_config = ConfigDict(extra="forbid")

    vectorstore: VectorStore
    k: int = Field(4, ge=0)
    max_fetch: int = Field(1000, ge=1)
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    decay: DecayField = DecayTable()
    columns: ColumnsField = Columns()
    distance: str | None = None
    min_similarity: float | None = None
    missing_age_days: float | timedelta | None = None
    now: Any = None

    def search(self, query: str, **kwargs: Any) -> Reranked:
        """Return hits whose items are the documents, with their scores and the `exact` flag."""
        steps = self._deepen(self.search_kwargs | kwargs)
        step = next(steps)
        while isinstance(step, dict):
            step = steps.send(self.vectorstore.similarity_search_with_score(query, **step))
        return step

    async def asearch(self, query: str, **kwargs: Any) -> Reranked:
        """As `search`, without blocking."""
        steps = self._deepen(self.search_kwargs | kwargs)
        step = next(steps)
        while isinstance(step, dict):
            step = steps.send(await self.vectorstore.asimilarity_search_with_score(query, **step))
        return step

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return [hit.item for hit in self.search(query, **kwargs)]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return [hit.item for hit in await self.asearch(query, **kwargs)]

    def _deepen(self, kwargs: dict[str, Any]) -> Generator[dict[str, Any] | Reranked, Page, None]:
        """Yield the arguments of each search, to be sent its results, and then the answer."""
        k = read_count(kwargs.pop("k", self.k), "k")
        now = as_datetime(read_now(self.now, self.columns.unit, self.columns.tz))
        limit = max(self.max_fetch, k)
        if (
            "filter" in kwargs
            and "fetch_k" in signature(self.vectorstore.similarity_search_with_score).parameters
        ):
            kwargs.setdefault("fetch_k", limit)  # FAISS filters only this many, by default 20
        depth = min(max(_GROWTH * k, _FIRST_FETCH), limit)
        while True:
            scored = yield kwargs | {"k": depth}
            self._check_direction(scored)
            # A short page is the last, but proves nothing: some stores filter after they cut.
            is_last = depth == limit or len(scored) < depth
            try:
                hits = self._rerank(scored, k, now)
            except AbsentFields:
                if is_last:
                    raise
            else:
                if hits.exact or is_last:
                    break
            depth = min(depth * _GROWTH, limit)
        if not hits.exact and len(scored) == limit:
            log.info("the best %d may lie beyond the %d documents fetched; see max_fetch", k, limit)
        yield hits

    def _rerank(self, scored: Page, k: int, now: datetime) -> Reranked:
        return rerank(
            Scored(
                [document for document, _ in scored], [score for _, score in scored], self.columns
            ),
            k=k,
            now=now,
            decay=self.decay,
            columns=self.columns,
            distance=self.distance,
            min_similarity=self.min_similarity,
            missing_age_days=self.missing_age_days,
        )

    def _check_direction(self, scored: Page) -> None:
        """A store returns its best first, which shows whether its scores are distances."""
        if scored and scored[0][1] < scored[-1][1] and self.distance is None:
            raise ValueError(
                "this store's scores rise from best to worst, so they are distances; "
                'pass distance="cosine", "l2" or "squared_l2"'
            )
        if scored and scored[0][1] > scored[-1][1] and self.distance is not None:
            raise ValueError(
                "this store's scores fall from best to worst, so they are not distances"
            )
