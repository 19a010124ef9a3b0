"""The stores that the adapters wrap, each filled with the same memories.

python -m benchmarks.integrations.stores [LOCOMO.npz MEMORA.npz]

prints the round trips and the rows that an exact top 10 takes on each.
"""

import os
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, NamedTuple
from unittest import mock

import chromadb
import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from qdrant_client import QdrantClient, models

import ebbing
from benchmarks import data
from ebbing.integrations import chroma, langgraph, qdrant
from tests import postgres

K, PAGE, QUERIES = 10, 5000, 20
ADA = {"user_id": "ada"}
DECAYS = {
    "untyped": ebbing.DecayTable(),
    "fact": data.TABLE.curves["fact"],
    "30-day half-life": ebbing.Exponential(30, floor=0),
}


class Memories(Embeddings):
    """Memories of up to two years old, in use. As an embedder, it looks up their vectors."""

    def __init__(self, rows):
        self.vectors, self.queries = data.real_embeddings(rows, QUERIES)
        self.ids = [str(uuid.UUID(int=row)) for row in range(rows)]
        ages = np.random.default_rng(4).uniform(0, 730, rows)
        times = [(datetime.now(UTC) - timedelta(days)).isoformat() for days in ages]
        self.payloads = [
            {"data": f"memory {row}", "tier": "episodic", "created_at": at, "updated_at": at} | ADA
            for row, at in enumerate(times)
        ]
        for payload in self.payloads[::10]:  # without accesses, the owner's clock would not run
            payload.update(access_count=1, last_accessed_at=payload["created_at"])

    def embed_query(self, text):
        kind, number = text.split()
        return (self.vectors if kind == "memory" else self.queries)[int(number)].tolist()

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))

    def batches(self):
        for at in range(0, len(self.ids), 1000):
            yield (
                self.ids[at : at + 1000],
                self.vectors[at : at + 1000],
                self.payloads[at : at + 1000],
            )


@dataclass
class Filled:
    wrap: Callable[..., Any]  # makes the adapter
    search: Callable[[Any, int], Any]  # is given the adapter and a query's number
    method: Callable[[Any], tuple[Any, str]]  # gives an adapter's store, and its search's name
    rows_in: Callable[[Any], int]  # counts the rows in that method's result
    read: Callable[[], int]  # pages through the bare store, and counts its rows

    def calls(self, adapter, query):
        """Search, and return each call of the store that this took, with the rows that it gave."""
        owner, name = self.method(adapter)
        method, calls = getattr(owner, name), []

        def noted(*arguments, **keywords):
            result = method(*arguments, **keywords)
            calls.append(Call(partial(method, *arguments, **keywords), self.rows_in(result)))
            return result

        with mock.patch.object(owner, name, noted):
            self.search(adapter, query)
        return calls


class Call(NamedTuple):
    again: Callable[[], Any]
    rows: int


def by_offset(page):
    total = 0
    while (size := len(page(limit=PAGE, offset=total))) == PAGE:
        total += size
    return total + size


def read_chroma(collection):
    return by_offset(lambda **page: collection.get(include=["metadatas"], **page)["ids"])


def read_qdrant(client, name):
    points, offset = client.scroll(name, limit=PAGE)
    total = len(points)
    while offset is not None:
        points, offset = client.scroll(name, limit=PAGE, offset=offset)
        total += len(points)
    return total


def on_chroma(memories, resources):
    folder = resources.enter_context(TemporaryDirectory())
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("memories")
    for ids, vectors, payloads in memories.batches():
        collection.add(ids, vectors, payloads, [each["data"] for each in payloads])
    return Filled(
        wrap=partial(chroma.DecayCollection, collection),
        search=lambda adapter, query: adapter.search(memories.queries[query], k=K),
        method=lambda _: (collection, "query"),
        rows_in=lambda result: len(result["ids"][0]),
        read=partial(read_chroma, collection),
    )


def on_qdrant(memories, _):
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=384, distance="Cosine"))
    client.upload_collection("memories", memories.vectors, memories.payloads, memories.ids)
    return Filled(
        wrap=partial(qdrant.DecayCollection, client, "memories"),
        search=lambda adapter, query: adapter.search(memories.queries[query], k=K),
        method=lambda _: (client, "query_points"),
        rows_in=lambda result: len(result.points),
        read=partial(read_qdrant, client, "memories"),
    )


def on_mem0(provider, memories, resources):
    # mem0 reads these when it is imported.
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=f"{gettempdir()}/ebbing-mem0")
    from mem0 import Memory

    from ebbing.integrations import mem0

    settings = {
        "qdrant": {"path": ":memory:", "embedding_model_dims": 384},
        "chroma": {"path": resources.enter_context(TemporaryDirectory())},
    }
    model = FakeListChatModel(responses=[""])
    memory = Memory.from_config(
        {
            "vector_store": {"provider": provider, "config": settings[provider]},
            "embedder": {"provider": "langchain", "config": {"model": memories}},
            "llm": {"provider": "langchain", "config": {"model": model}},
            "history_db_path": ":memory:",
        }
    )
    store = memory.vector_store
    for ids, vectors, payloads in memories.batches():
        store.insert(vectors.tolist(), payloads, ids)
    return Filled(
        wrap=partial(mem0.DecayMemory, memory),
        search=lambda adapter, query: adapter.search(f"query {query}", filters=ADA, top_k=K),
        method=lambda adapter: (adapter, "_search_deep"),
        rows_in=lambda result: len(result[0]),
        read=lambda: (
            read_chroma(store.collection)
            if provider == "chroma"
            else read_qdrant(store.client, store.collection_name)
        ),
    )


def on_langgraph(store, memories):
    for ids, _, payloads in memories.batches():
        store.batch(list(map(partial(PutOp, ("memories",)), ids, payloads)))
    return Filled(
        wrap=partial(langgraph.DecayStore, store),
        search=lambda adapter, n: adapter.search((), query=f"query {n}", refresh_ttl=False),
        method=lambda adapter: (adapter._items, "search"),
        rows_in=len,
        read=lambda: by_offset(partial(store.search, (), refresh_ttl=False)),
    )


def index_of(memories):
    return {"dims": 384, "embed": memories, "fields": ["data"]}


def in_memory(memories, _):
    return on_langgraph(InMemoryStore(index=index_of(memories)), memories)


def on_sqlite(memories, resources):
    """Without vectors, since not every Python can load sqlite-vec."""
    path = f"{resources.enter_context(TemporaryDirectory())}/store.db"
    return on_langgraph(resources.enter_context(SqliteStore.from_conn_string(path)), memories)


def on_postgres(memories, resources):
    url = resources.enter_context(postgres.server("fsync=off", pgvector=True))
    opened = PostgresStore.from_conn_string(url.replace("+psycopg", ""), index=index_of(memories))
    store = resources.enter_context(opened)
    store.setup()
    store.conn.execute("DROP INDEX store_vectors_embedding_idx")  # it is quicker to build last
    filled = on_langgraph(store, memories)
    store.conn.execute("CREATE INDEX ON store_vectors USING hnsw (embedding vector_cosine_ops)")
    store.conn.execute("VACUUM ANALYZE")
    return filled


WITHOUT_VECTORS = "LangGraph on SQLite"
STORES = {
    "Chroma": on_chroma,
    "Qdrant in process": on_qdrant,
    "mem0 on Chroma": partial(on_mem0, "chroma"),
    "mem0 on Qdrant in process": partial(on_mem0, "qdrant"),
    "LangGraph in memory": in_memory,
    "LangGraph on PostgreSQL": on_postgres,
    WITHOUT_VECTORS: on_sqlite,
}


def print_round_trips(rows=20_000):
    memories = Memories(rows)
    print(f"| store | {' | '.join(DECAYS)} |\n|---|{'---|' * len(DECAYS)}")
    for name, fill in STORES.items():
        if name == WITHOUT_VECTORS:
            continue
        with ExitStack() as resources:
            filled, cells = fill(memories, resources), []
            for decay in DECAYS.values():
                adapter = filled.wrap(decay=decay, record=False)
                calls = [call for n in range(QUERIES) for call in filled.calls(adapter, n)]
                rows = sum(call.rows for call in calls)
                cells.append(f"{len(calls) / QUERIES:.1f} trips, {rows / QUERIES:.0f} rows")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    data.locomo_path, data.memora_path = sys.argv[1:] or (None, None)
    print_round_trips()
