"""Finds the vectors of the documents that a LangChain store returned."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore

from ebbing.backend.search import no_vectors
from ebbing.integrations.langchain._stores import known_base


def read_vectors(store: Any, documents: list[Document]) -> list[Any]:
    """Return the stored vectors or, where the store gives no way to them, embed the texts again."""
    base = (
        InMemoryVectorStore
        if isinstance(store, InMemoryVectorStore)
        else known_base(store.__class__)
    )
    if base is not None and (vectors := _READERS[base.__name__](store, documents)) is not None:
        return vectors
    if store.embeddings is None:
        raise no_vectors(f"this {type(store).__name__}")
    return list(store.embeddings.embed_documents([each.page_content for each in documents]))


def _in_memory(store: Any, documents: list[Document]) -> list[Any]:
    return [store.store.get(each.id, {}).get("vector") for each in documents]


def _chroma(store: Any, documents: list[Document]) -> list[Any]:
    from ebbing.integrations.chroma._metadata import ChromaMetadata  # needs chromadb

    return ChromaMetadata(store._collection).vectors([each.id for each in documents])


def _faiss(store: Any, documents: list[Document]) -> list[Any] | None:
    rows = {id: row for row, id in store.index_to_docstore_id.items()}
    # Documents that an old version saved have no id, and some indexes cannot rebuild a vector.
    with suppress(KeyError, RuntimeError):
        return [store.index.reconstruct(rows[each.id]) for each in documents]
    return None


def _pgvector(store: Any, documents: list[Document]) -> list[Any] | None:
    if store.async_mode:  # its connections belong to the event loop, and this runs in a thread
        return None
    table, ids = store.EmbeddingStore, [each.id for each in documents]
    with store.session_maker() as session:
        by_id = dict(session.query(table.id, table.embedding).filter(table.id.in_(ids)).all())
    return list(map(by_id.get, ids))


def _qdrant(store: Any, documents: list[Document]) -> list[Any] | None:
    from ebbing.integrations.qdrant._payloads import QdrantPayloads  # needs qdrant_client

    if store.retrieval_mode == "sparse":
        return None
    ids = [each.metadata["_id"] for each in documents]
    return QdrantPayloads(store.client, store.collection_name).vectors(ids, store.vector_name)


# A reader gives None if this store's vectors cannot be read.
_READERS: dict[str, Callable[[Any, list[Document]], list[Any] | None]] = {
    "Chroma": _chroma,
    "FAISS": _faiss,
    "InMemoryVectorStore": _in_memory,
    "PGVector": _pgvector,
    "QdrantVectorStore": _qdrant,
}
