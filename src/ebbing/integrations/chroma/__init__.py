"""Decayed search, accesses and sweeps for a Chroma collection."""

from operator import itemgetter
from typing import Any, Unpack

from ebbing.extras import needs

with needs("chroma"):
    from chromadb import Collection

from ebbing.backend.adapter import Adapter, refuse_async
from ebbing.backend.base import AdapterOptions
from ebbing.backend.search import AdapterSearch, k_or_default
from ebbing.inputs.hints import Time
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations.chroma._metadata import ChromaMetadata
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.rerank import Reranked

__all__ = ["DecayCollection"]

_INCLUDE: Any = ("documents", "metadatas", "distances")


class DecayCollection(Adapter):
    """Wraps a collection, whose metadata holds the fields. Keep writing to the collection itself.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _id_of = itemgetter("id")
    _metadata_of = itemgetter("metadata")

    def __init__(self, collection: Collection, **options: Unpack[AdapterOptions]) -> None:
        refuse_async(collection.query, "collection", "chromadb.Collection")
        super().__init__(ChromaMetadata(collection), **options)
        self.collection = collection
        self._distance = chroma_distance(collection)

    def search(
        self, embedding: Any, *, k: int | None = None, now: Time | None = None, **keywords: Any
    ) -> Reranked:
        """Return the k best hits. Each item is a dict with `id`, `document` and `metadata`.

        k is 10 unless there is a `budget`. The other keywords are `rerank`'s, such as `since`, or
        reach ``collection.query``, such as ``where`` and ``where_document``.
        """
        options, given = self._split_keywords(keywords)
        options |= {"now": now, "distance": self._distance}

        def fetch(depth: int) -> Fetched:
            found: Any = self.collection.query(
                query_embeddings=[embedding], n_results=depth, include=list(_INCLUDE), **given
            )
            ids, documents, metadatas, distances = (found[name][0] for name in ("ids", *_INCLUDE))
            deleted = self._deleted(ids, metadatas)
            rows = [row for row, id in enumerate(ids) if id not in deleted]
            items = [
                {"id": ids[r], "document": documents[r], "metadata": metadatas[r]} for r in rows
            ]
            return self._fetched(items, [distances[row] for row in rows], len(ids) >= depth)

        def read_vectors(items: list[Any]) -> list[Any]:
            return ChromaMetadata(self.collection).vectors([item["id"] for item in items])

        k = k_or_default(k, 10, options)
        hits = AdapterSearch(k, self._max_fetch, options, read_vectors).run(fetch)
        self._record_hits(hits, options)
        return hits

    def _deleted(self, ids: list[str], metadatas: list[Any]) -> set[str]:
        """Chroma finds a row that is being deleted without its metadata, so look for it again."""
        bare = [id for id, metadata in zip(ids, metadatas, strict=True) if not metadata]
        return set(bare) - {each.id for each in self._metadata_store.read(bare)} if bare else set()
