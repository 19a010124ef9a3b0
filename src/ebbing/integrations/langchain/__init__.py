"""A LangChain retriever that applies decay around any vector store."""

from operator import attrgetter
from typing import Annotated, Any

from ebbing.extras import needs

with needs("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import VectorStore
    from pydantic import AfterValidator, ConfigDict, Field

from ebbing.integrations._rerank_fields import RerankFields
from ebbing.integrations.langchain._stores import (
    check_store,
    distance_of,
    is_fused,
    search_arguments,
)
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import aretrieve, retrieve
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
    k, max_fetch : int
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
    k: int = Field(4, ge=0)
    max_fetch: int = Field(1000, ge=1)
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def search(self, query: str, **kwargs: Any) -> Reranked:
        """Return hits whose items are the documents, with their scores and the `exact` flag."""
        k, options, given = self._split(kwargs)
        store = self.vectorstore

        def fetch(depth: int) -> Fetched:
            arguments = search_arguments(store, given, depth, max(self.max_fetch, depth))
            return _fetched(store.similarity_search_with_score(query, **arguments), depth, options)

        return retrieve(fetch, k=k, max_fetch=self.max_fetch, **options)

    async def asearch(self, query: str, **kwargs: Any) -> Reranked:
        """As `search`, without blocking."""
        k, options, given = self._split(kwargs)
        store = self.vectorstore

        async def fetch(depth: int) -> Fetched:
            arguments = search_arguments(store, given, depth, max(self.max_fetch, depth))
            scored = await store.asimilarity_search_with_score(query, **arguments)
            return _fetched(scored, depth, options)

        return await aretrieve(fetch, k=k, max_fetch=self.max_fetch, **options)

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return [hit.item for hit in self.search(query, **kwargs)]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return [hit.item for hit in await self.asearch(query, **kwargs)]

    def _split(self, kwargs: dict[str, Any]) -> tuple[int, Keywords, dict[str, Any]]:
        """Return one call's k, its options for ranking, and its keywords for the store."""
        given = self.search_kwargs | kwargs
        options: Any = self._keywords()
        options["distance"] = distance_of(self.vectorstore, self.distance)
        if self.normalize is None and is_fused(self.vectorstore):
            options["normalize"] = "rank"
        options |= {name: given.pop(name) for name in given.keys() & _OPTIONS_OF_A_SEARCH}
        return given.pop("k", self.k), options, given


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
