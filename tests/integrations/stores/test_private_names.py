"""A framework that has renamed a private name is refused when the adapter is made."""

import re
from importlib.metadata import version

import pytest
from langchain_chroma import Chroma
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from mem0 import Memory
from mem0.vector_stores import chroma, pgvector, qdrant

from ebbing.integrations.langchain import DecayRetriever

pytestmark = pytest.mark.one_level


def refusal(package, name):
    return pytest.raises(
        RuntimeError, match=re.escape(f"{name}, which {package} {version(package)}")
    )


@pytest.mark.parametrize(
    ("store", "package", "owner", "name"),
    [
        ("memory", "langgraph-checkpoint", lambda _: InMemoryStore, "_data"),
        ("sqlite", "langgraph-checkpoint-sqlite", lambda _: SqliteStore, "_cursor"),
        ("postgres", "langgraph-checkpoint-postgres", lambda _: PostgresStore, "_cursor"),
        ("mem0_qdrant", "mem0ai", lambda _: Memory, "_process_metadata_filters"),
        ("mem0_qdrant", "mem0ai", lambda place: place.memory.db, "_lock"),
        ("mem0_qdrant", "mem0ai", lambda _: qdrant.Qdrant, "_create_filter"),
        ("mem0_chroma", "mem0ai", lambda _: chroma.ChromaDB, "_generate_where_clause"),
        ("mem0_pgvector", "mem0ai", lambda _: pgvector.PGVector, "_get_cursor"),
        ("mem0_pgvector", "mem0ai", lambda _: pgvector, "_build_filter_conditions"),
    ],
)
def test_a_store_s_adapter_names_the_version(request, monkeypatch, store, package, owner, name):
    place = request.getfixturevalue(f"on_{store}")
    monkeypatch.delattr(owner(place), name)
    with refusal(package, name):
        place.wrap()


def test_a_langchain_retriever_names_the_version(chroma_client, monkeypatch):
    store = Chroma("private_names", client=chroma_client)
    monkeypatch.delattr(Chroma, "_collection")
    with refusal("langchain_chroma", "_collection"):
        DecayRetriever(vectorstore=store)
