"""The payloads in mem0's vector store, reached directly, since mem0's `update` embeds again."""

from collections.abc import Iterator
from typing import Any

from ebbing.integrations._metadata import Change, Entries, Entry, MetadataStore
from ebbing.integrations.qdrant._payloads import QdrantPayloads

WRITABLE_PROVIDERS = ("qdrant", "chroma", "pgvector")


class Mem0Payloads:
    def __init__(self, memory: Any) -> None:
        self.name: str = memory.collection_name
        self.provider: str = memory.config.vector_store.provider
        self._memory = memory

    def pages(self, within: Any) -> Iterator[Entries]:
        payloads, vectors = self._payloads(), self._memory.vector_store
        if not within:
            return payloads.pages(None)
        if self.provider == "qdrant":
            return payloads.pages(vectors._create_filter(within))
        if self.provider == "chroma":
            return payloads.pages(vectors._generate_where_clause(within))
        return payloads.pages(within)

    def read(self, ids: list[Any]) -> list[Entry]:
        return self._payloads().read(ids)

    def write(self, changes: list[Change]) -> list[Any]:
        return self._payloads().write(changes)

    def delete(self, changes: list[Change]) -> list[Any]:
        """Also delete the history and the entities, in which mem0's own `delete` leaves text."""
        memory = self._memory
        ids = self._payloads().delete(changes)
        with memory.db._lock, memory.db.connection as history:
            history.execute("PRAGMA secure_delete = ON")
            history.execute(
                f"DELETE FROM history WHERE memory_id IN ({', '.join('?' * len(ids))})", ids
            )
        _ = memory.entity_store  # mem0 cleans it only once it has been opened
        records = {change.entry.id: change.entry.record for change in changes}
        for id in ids:
            memory._remove_memory_from_entity_store(id, records[id])
        return ids

    def _payloads(self) -> MetadataStore:
        vectors = self._memory.vector_store  # which `reset` replaces
        if self.provider == "qdrant":
            return QdrantPayloads(vectors.client, vectors.collection_name)
        if self.provider == "chroma":
            from ebbing.integrations.chroma._metadata import ChromaMetadata  # needs chromadb

            return ChromaMetadata(vectors.collection)
        if self.provider == "pgvector":
            from ebbing.integrations.mem0._pgvector import PgvectorPayloads  # needs a driver

            return PgvectorPayloads(vectors)
        raise NotImplementedError(
            f"mem0 offers no way to page through {self.provider} or to write metadata alone, so "
            f"only searches work on it. All else needs one of: {', '.join(WRITABLE_PROVIDERS)}"
        )
