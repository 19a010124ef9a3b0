"""The payloads in mem0's vector store, reached directly, since mem0's `update` embeds again."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from ebbing.backend.metadata import Edit, Metadata, StoredMemory
from ebbing.inputs.errors import shown
from ebbing.integrations._private import require_names
from ebbing.integrations.mem0._providers import Payloads, Provider, QdrantProvider
from ebbing.integrations.mem0._purges import OWNER_KEYS, Purges


class Mem0Payloads:
    def __init__(self, memory: Any) -> None:
        self.name: str = memory.collection_name
        self.kind: str = memory.config.vector_store.provider
        self._memory = memory
        self._provider = _provider_of(self.kind, memory.vector_store)
        self.is_writable = self._provider.payloads is not None
        self.purges = Purges(memory, self.read, self._entities)
        if self.is_writable:
            filtering = ("_has_advanced_operators", "_process_metadata_filters")
            require_names("mem0ai", memory, "entity_store", *filtering)
            require_names("mem0ai", memory.db, "connection", "_lock")

    @property
    def provider(self) -> Provider:
        if self._provider.store is not self._memory.vector_store:  # as after mem0's `reset`
            self._provider = _provider_of(self.kind, self._memory.vector_store)
        return self._provider

    def stored_id(self, id: Any) -> str | None:
        """Return an id as the store spells it, or None if the store could hold no such id."""
        try:
            return str(UUID(str(id).strip())) if self.provider.has_uuids else str(id)
        except ValueError:
            return None

    def normalize_ids(self, ids: list[Any]) -> list[str]:
        return [self.stored_id(id) or str(id) for id in ids]

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        return self._pages(self.provider, self._as_in_a_search(within) if within else None)

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        payloads = self._payloads(self.provider)
        return payloads.read(ids) if (ids := list(filter(self.stored_id, ids))) else []

    def write(self, edits: list[Edit]) -> list[Any]:
        return self._payloads(self.provider).write(edits)

    def delete(self, edits: list[Edit]) -> list[Any]:
        """The caller must then run `purges.finish`."""
        self.purges.begin([edit.memory for edit in edits])
        return self._payloads(self.provider).delete(edits)

    def vectors(self, results: list[Metadata]) -> list[Any]:
        """Return the stored vectors or, where mem0 gives no way to them, embed the texts again."""
        if self.is_writable:
            return self._payloads(self.provider).vectors([each["id"] for each in results])
        texts = [each["memory"] for each in results]
        return list(self._memory.embedding_model.embed_batch(texts, "add"))

    def _as_in_a_search(self, filters: Any) -> Any:
        """Rewrite filters as mem0's search does before they reach the vector store."""
        if not isinstance(filters, Mapping):
            raise TypeError(
                f'within is {shown(filters)}; it must be filters such as {{"user_id": "ada"}}'
            )
        filters = {
            key: value.strip() if key in OWNER_KEYS and isinstance(value, str) else value
            for key, value in filters.items()
        }
        if self.is_writable and self._memory._has_advanced_operators(filters):
            return self._memory._process_metadata_filters(filters)
        return filters

    def _entities(self, filters: Any) -> Iterator[list[StoredMemory]]:
        return self._pages(_provider_of(self.kind, self._memory.entity_store), filters)

    def _pages(self, provider: Provider, filters: Any) -> Iterator[list[StoredMemory]]:
        return self._payloads(provider).pages(provider.own_filter(filters) if filters else None)

    def _payloads(self, provider: Provider) -> Payloads:
        if provider.payloads is None:
            raise NotImplementedError(
                f"mem0 offers no way to page through {self.kind} or to write metadata alone, so "
                "only searches work on it. All else needs one of: qdrant, chroma, pgvector"
            )
        return provider.payloads


def _provider_of(kind: str, store: Any) -> Provider:
    if kind == "chroma":
        from ebbing.integrations.mem0._chroma import ChromaProvider  # needs chromadb

        return ChromaProvider(store)
    if kind == "pgvector":
        from ebbing.integrations.mem0._pgvector import PgvectorProvider  # needs a driver

        return PgvectorProvider(store)
    return QdrantProvider(store) if kind == "qdrant" else Provider(store)
