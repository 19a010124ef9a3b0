"""A LangChain retriever that applies decay around any vector store."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Annotated, Any

from ebbing.extras import needs

with needs("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import VectorStore
    from pydantic import AfterValidator, ConfigDict, Field

from ebbing.backend.awaiting import in_thread, wait
from ebbing.backend.search import AdapterSearch, k_or_default, with_search_id
from ebbing.integrations._rerank_fields import RerankFields
from ebbing.integrations.langchain._embedding import embedding_once
from ebbing.integrations.langchain._stores import (
    check_store,
    distance_of,
    is_fused,
    search_arguments,
    within_quota,
)
from ebbing.integrations.langchain._vectors import read_vectors
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.scores import reversed_scores

__all__ = ["DecayRetriever"]

_OPTIONS_OF_A_SEARCH = Keywords.__optional_keys__ - {"columns", "distance"}


class DecayRetriever(BaseRetriever, RerankFields):
    """Returns the k documents with the highest adjusted similarity. It keeps no state.

    It fetches deeper, as `retrieve` does. ``invoke`` takes ``k`` and the options of `rerank`,
    except `columns` and `distance`. Its other keywords, such as ``filter``, reach the store.

    Parameters
    ----------
    vectorstore : VectorStore
    k : int, optional
        It is 4 unless there is a `budget`.
    max_fetch : int
    search_kwargs : dict
        Passed to every search of the store.
    columns : Columns
        Where the fields are in a document's metadata.
    distance : str, optional
        As in `rerank`. It is read from Chroma, FAISS, PGVector and Qdrant, which need none.
    **options
        The other keywords of `rerank`, such as `decay` and `baseline`.
    """

    model_config = ConfigDict(extra="forbid")

    vectorstore: Annotated[VectorStore, AfterValidator(check_store)]
    k: int | None = Field(None, ge=0)
    max_fetch: int = Field(1000, ge=1)
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def search(self, query: str, **kwargs: Any) -> Reranked:
        """Return hits whose items are the documents, with their scores, `exact` and `dropped`."""
        method = embedding_once(self.vectorstore).similarity_search_with_score
        return self._search(method, query, kwargs)

    async def asearch(self, query: str, **kwargs: Any) -> Reranked:
        """As `search`, without blocking."""
        method = embedding_once(self.vectorstore).asimilarity_search_with_score
        return await in_thread(partial(self._search, method, query, kwargs))

    def _search(self, method: Callable[..., Any], query: str, kwargs: dict[str, Any]) -> Reranked:
        search, given = self._start(kwargs)

        def find(depth: int) -> Any:
            arguments = search_arguments(self.vectorstore, given, depth, search.limit)
            return wait(method, query, **arguments)

        def fetch(depth: int) -> Fetched:
            return _fetched(within_quota(self.vectorstore, find, depth), depth, search.keywords)

        return search.run(fetch)

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        hits = self.search(query, **kwargs)
        return with_search_id([hit.item for hit in hits], hits, kwargs.get("log", self.log))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        hits = await self.asearch(query, **kwargs)
        return with_search_id([hit.item for hit in hits], hits, kwargs.get("log", self.log))

    def _start(self, kwargs: dict[str, Any]) -> tuple[AdapterSearch, dict[str, Any]]:
        """Return one call's search, and its keywords for the store."""
        given = self.search_kwargs | kwargs
        options: Any = self._keywords()
        options["distance"] = distance_of(self.vectorstore, self.distance)
        if self.normalize is None and is_fused(self.vectorstore):
            options["normalize"] = "rank"
        options |= {name: given.pop(name) for name in given.keys() & _OPTIONS_OF_A_SEARCH}
        k = k_or_default(given.pop("k", self.k), 4, options)
        read = partial(read_vectors, self.vectorstore)
        return AdapterSearch(k, self.max_fetch, options, read), given


def _fetched(scored: list[tuple[Document, float]], depth: int, options: Keywords) -> Fetched:
    documents = [document for document, _ in scored]
    scores = [score for _, score in scored]
    if scores and scores[0] is not None and scores[-1] is not None:
        # These stores return their best first, so two scores show which way is better.
        distance = options["distance"]
        if scores[0] < scores[-1] if distance is None else scores[0] > scores[-1]:
            raise reversed_scores(distance)
    # Fewer hits than were asked for may not be all: some stores filter after taking their best.
    rest = Rest.MORE if len(scored) >= depth else Rest.OUT_OF_REACH
    metadatas = [document.metadata for document in documents]
    return Fetched(documents, metadatas, scores, rest, id_of=attrgetter("id"))
