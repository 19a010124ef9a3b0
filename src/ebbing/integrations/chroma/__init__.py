"""Decayed search, accesses and sweeps for a Chroma collection."""

from typing import Any, Unpack

from ebbing.extras import needs

with needs("chroma"):
    from chromadb import Collection

from ebbing.inputs.hints import Time
from ebbing.integrations._adapter import Adapter, AdapterOptions, refuse_async
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations.chroma._metadata import ChromaMetadata
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import Fetched, Rest, retrieve

__all__ = ["DecayCollection"]


class DecayCollection(Adapter):
    """Wraps a collection, whose metadata holds the fields. Keep writing to the collection itself.

    Parameters
    ----------
    collection : chromadb.Collection
    decay, columns, min_similarity, missing_age_days, max_fetch
        As in `retrieve`. The id and the similarity are always the store's own.
    params : DecayParams, or a mapping of tiers to them
        As in `plan_sweep`.
    record : bool
        Whether a search records an access to the hits that can be swept. By default it does.
    """

    def __init__(self, collection: Collection, **options: Unpack[AdapterOptions]) -> None:
        refuse_async(collection.query, "collection", "chromadb.Collection")
        super().__init__(ChromaMetadata(collection), **options)
        self.collection = collection
        self._distance = chroma_distance(collection)

    def search(
        self, embedding: Any, *, k: int = 10, now: Time | None = None, **keywords: Any
    ) -> Reranked:
        """Return the k best hits. Each item is a dict with `id`, `document` and `metadata`.

        The other keywords are `rerank`'s, such as `since`, or reach ``collection.query``, such as
        ``where`` and ``where_document``.
        """
        options, given = self._split(keywords)
        options |= {"now": now, "distance": self._distance}

        def fetch(depth: int) -> Fetched:
            found: Any = self.collection.query(
                query_embeddings=[embedding],
                n_results=depth,
                include=["documents", "metadatas", "distances"],
                **given,
            )
            records = found["metadatas"][0]
            items = [
                {"id": id, "document": document, "metadata": metadata}
                for id, document, metadata in zip(
                    found["ids"][0], found["documents"][0], records, strict=True
                )
            ]
            rest = Rest.NOTHING if len(items) < depth else Rest.MORE
            return Fetched(items, records, found["distances"][0], rest)

        hits = retrieve(fetch, k=k, max_fetch=self._max_fetch, **options)
        due = self._due([hit.item["metadata"] for hit in hits], now)
        self._record_hits([hits[row].item["id"] for row in due], now)
        return hits
