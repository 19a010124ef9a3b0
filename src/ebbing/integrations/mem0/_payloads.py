"""The payloads in mem0's vector store, reached directly, since mem0's `update` embeds again."""

from collections.abc import Iterator
from typing import Any, Protocol

from ebbing.backend.metadata import Edit, Metadata, MetadataStore, StoredMemory
from ebbing.integrations._private import require_names
from ebbing.integrations.qdrant._payloads import QdrantPayloads

WRITABLE_PROVIDERS = ("qdrant", "chroma", "pgvector")
# The method of each vector store that turns mem0's filters into the store's own.
_FILTER_METHODS = {"qdrant": "_create_filter", "chroma": "_generate_where_clause"}


class _Payloads(MetadataStore, Protocol):
    def vectors(self, ids: list[Any]) -> list[Any]: ...


class Mem0Payloads:
    def __init__(self, memory: Any) -> None:
        self.name: str = memory.collection_name
        self.provider: str = memory.config.vector_store.provider
        self._memory = memory
        self._vectors = None
        if self.provider in WRITABLE_PROVIDERS:
            require_names("mem0ai", memory, "entity_store", "_remove_memory_from_entity_store")
            require_names("mem0ai", memory.db, "connection", "_lock")
            self._payloads()
        if self.provider in _FILTER_METHODS:
            require_names("mem0ai", memory.vector_store, _FILTER_METHODS[self.provider])

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        if within and self.provider in _FILTER_METHODS:
            within = getattr(self._memory.vector_store, _FILTER_METHODS[self.provider])(within)
        return self._payloads().pages(within or None)

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return self._payloads().read(ids)

    def write(self, edits: list[Edit]) -> list[Any]:
        return self._payloads().write(edits)

    def delete(self, edits: list[Edit]) -> list[Any]:
        """Also delete the history and the entities, in which mem0's own `delete` leaves text."""
        memory = self._memory
        _ = memory.entity_store  # mem0 cleans the entities only once their store has been opened
        ids = self._payloads().delete(edits)
        with memory.db._lock, memory.db.connection as history:
            history.execute("PRAGMA secure_delete = ON")
            history.execute(
                f"DELETE FROM history WHERE memory_id IN ({', '.join('?' * len(ids))})", ids
            )
        payloads = {edit.memory.id: edit.memory.metadata for edit in edits}
        for id in ids:
            memory._remove_memory_from_entity_store(id, payloads[id])
        return ids

    def vectors(self, results: list[Metadata]) -> list[Any]:
        """Return the stored vectors or, where mem0 gives no way to them, embed the texts again."""
        if self.provider in WRITABLE_PROVIDERS:
            return self._payloads().vectors([each["id"] for each in results])
        texts = [each["memory"] for each in results]
        return list(self._memory.embedding_model.embed_batch(texts, "add"))

    def _payloads(self) -> _Payloads:
        vectors = self._memory.vector_store
        if self.provider == "qdrant":
            return QdrantPayloads(vectors.client, vectors.collection_name)
        if self.provider == "chroma":
            from ebbing.integrations.chroma._metadata import ChromaMetadata  # needs chromadb

            return ChromaMetadata(vectors.collection)
        if self.provider == "pgvector":
            from ebbing.integrations.mem0._pgvector import PgvectorPayloads  # needs a driver

            if vectors is not self._vectors:  # mem0's `reset` may replace its vector store
                self._pgvector, self._vectors = PgvectorPayloads(vectors), vectors
            return self._pgvector
        raise NotImplementedError(
            f"mem0 offers no way to page through {self.provider} or to write metadata alone, so "
            f"only searches work on it. All else needs one of: {', '.join(WRITABLE_PROVIDERS)}"
        )
