"""Decayed search, accesses and sweeps for a Chroma collection."""

from operator import itemgetter
from typing import Any, Unpack

from ebbing.extras import needs

with needs("chroma"):
    from chromadb import Collection

from ebbing.inputs.hints import Time
from ebbing.integrations._adapter import Adapter, AdapterOptions, refuse_async
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations.chroma._metadata import ChromaMetadata
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import retrieve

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
        options, given = self._split_keywords(keywords)
        options |= {"now": now, "distance": self._distance}

        def fetch(depth: int) -> Fetched:
            found: Any = self.collection.query(
                query_embeddings=[embedding],
                n_results=depth,
                include=["documents", "metadatas", "distances"],
                **given,
            )
            columns = (found[name][0] for name in ("ids", "documents", "metadatas", "distances"))
            deleted = self._deleted(found["ids"][0], found["metadatas"][0])
            items, distances = [], []
            for id, document, metadata, distance in zip(*columns, strict=True):
                if id not in deleted:
                    items.append({"id": id, "document": document, "metadata": metadata})
                    distances.append(distance)
            rest = Rest.NOTHING if len(found["ids"][0]) < depth else Rest.MORE
            metadatas = [item["metadata"] for item in items]
            return Fetched(items, metadatas, distances, rest, id_of=itemgetter("id"))

        hits = retrieve(fetch, k=k, max_fetch=self._max_fetch, **options)
        ids, metadatas = ([hit.item[name] for hit in hits] for name in ("id", "metadata"))
        self._record_hits(self._due_ids(ids, metadatas, now), now)
        return hits

    def _deleted(self, ids: list[str], metadatas: list[Any]) -> set[str]:
        """Chroma finds a row that is being deleted without its metadata, so look for it again."""
        bare = [id for id, metadata in zip(ids, metadatas, strict=True) if not metadata]
        return set(bare) - {each.id for each in self._metadata.read(bare)} if bare else set()
