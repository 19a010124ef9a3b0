"""Decayed search, accesses and sweeps for a Chroma collection."""

from functools import partial
from typing import Any, ClassVar, Unpack

from ebbing.extras import needs

with needs("chroma"):
    from chromadb.api.types import normalize_insert_record_set, validate_insert_record_set

from ebbing.backend.adapter import Adapter
from ebbing.backend.base import AdapterOptions
from ebbing.backend.metadata import WRITE_ROWS, StoredMemory
from ebbing.backend.search import k_or_default
from ebbing.backend.upserting import upsert_edits
from ebbing.inputs.hints import Time
from ebbing.inputs.times import read_now
from ebbing.inputs.vectors import read_query
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations.chroma._matches import Matches, Source
from ebbing.integrations.chroma._metadata import flat_values
from ebbing.integrations.chroma._search import ChromaSearch
from ebbing.ranking.rerank import Reranked

__all__ = ["DecayCollection"]


class DecayCollection(Adapter):
    """Wraps a blocking or an asynchronous collection, whose metadata holds the fields.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _RESERVED_KEYWORDS: ClassVar = {
        "n_results": "pass k for the number of hits",
        "include": "each hit has its document and its metadata",
    }

    def __init__(self, collection: Any, **options: Unpack[AdapterOptions]) -> None:
        self._source = Source(collection)
        super().__init__(self._source.metadata, **options)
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
        if getattr(embedding, "ndim", 1) == 2:  # embedding models return a matrix of one row
            embedding = read_query(embedding, embedding.shape[1], "embedding")
        matches = Matches(self._source, embedding, given)
        hits = ChromaSearch(matches, k_or_default(k, 10, options), self._max_fetch, options).hits()
        read = [StoredMemory(hit.item["id"], hit.item["metadata"] or {}) for hit in hits]
        self._record_as_read(self._metadata_store, read, options)
        return hits

    async def asearch(self, embedding: Any, **keywords: Any) -> Reranked:
        """As `search`, without blocking."""
        return await self._awaited(partial(self.search, embedding, **keywords))

    def upsert(
        self,
        ids: Any,
        embeddings: Any = None,
        metadatas: Any = None,
        documents: Any = None,
        images: Any = None,
        uris: Any = None,
        *,
        now: Time | None = None,
    ) -> None:
        """Add or edit memories as ``collection.upsert`` does, and set their times.

        An edit keeps the memory's accesses and `created_at`, and brings a tombstone back.
        """
        columns = self._columns
        instant = read_now(now, columns.unit, columns.zone)
        given: Any = normalize_insert_record_set(
            self._read_ids(ids), embeddings, metadatas, documents, images, uris
        )
        if given["metadatas"] is not None:  # Chroma refuses an empty one, but times will fill it
            given["metadatas"] = [each or None for each in given["metadatas"]]
        validate_insert_record_set(given)  # all of it, before the first batch is written
        given["metadatas"] = given["metadatas"] or [None] * len(given["ids"])

        for at in range(0, len(given["ids"]), WRITE_ROWS):
            batch = {name: rows and rows[at : at + WRITE_ROWS] for name, rows in given.items()}
            own = [each or {} for each in batch["metadatas"]]
            edits = upsert_edits(
                self._metadata_store,
                list(map(StoredMemory, batch["ids"], own)),
                columns,
                instant,
                is_merged=True,
                time_example=0.0,  # Chroma can filter only on numbers
            )
            batch["metadatas"] = [
                metadata | flat_values(edit) or None
                for metadata, edit in zip(own, edits, strict=True)
            ]
            self._source.collection.upsert(**batch)

    async def aupsert(self, ids: Any, *arguments: Any, **keywords: Any) -> None:
        """As `upsert`, without blocking."""
        await self._awaited(partial(self.upsert, ids, *arguments, **keywords))
