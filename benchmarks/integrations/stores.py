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
# Searches are dated from here on, so that each can be a minute later and still in the past.
START = datetime.now(UTC) - timedelta(days=30)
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
        times = [(START - timedelta(days)).timestamp() for days in ages]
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
    search: Callable[..., Any]  # is given the adapter, a query's number and any options
    fetch: Callable[[int, int], "Page"]  # the bare store's best hits, by query and depth
    record: Callable[[list[Any], float], Any]  # writes an access to some of a page's items
    method: Callable[[Any], tuple[Any, str]]  # gives an adapter's store, and its search's name
    rows_in: Callable[[Any], int]  # counts the rows in that method's result
    read: Callable[[], int]  # pages through the bare store, and counts its rows

    def rows_of_each_trip(self, adapter, query):
        owner, name = self.method(adapter)
        method, rows = getattr(owner, name), []

        def noted(*arguments, **keywords):
            result = method(*arguments, **keywords)
            rows.append(self.rows_in(result))
            return result

        with mock.patch.object(owner, name, noted):
            self.search(adapter, query)
        return rows


class Page(NamedTuple):
    items: list[Any]
    similarity: Any
    created_at: list[float]


def accessed(metadata, now):
    return {"access_count": metadata.get("access_count", 0) + 1, "last_accessed_at": now}


def record_in_chroma(collection, items, now):
    ids, metadatas = zip(*items, strict=True)
    collection.update(list(ids), metadatas=[accessed(each, now) for each in metadatas])


def record_in_qdrant(client, name, items, now):
    edits = [models.SetPayload(payload=accessed(each, now), points=[id]) for id, each in items]
    client.batch_update_points(name, [models.SetPayloadOperation(set_payload=e) for e in edits])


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

    def fetch(query, depth):
        found = collection.query([memories.queries[query]], n_results=depth)
        ids, metadatas, distances = (found[name][0] for name in ("ids", "metadatas", "distances"))
        times = [each["created_at"] for each in metadatas]
        return Page(list(zip(ids, metadatas, strict=True)), 1 - np.array(distances) / 2, times)

    def query_as_on_a_server(adapter):
        adapter._source.is_embedded = False  # only there is a call a round trip
        return collection, "query"

    return Filled(
        wrap=partial(chroma.DecayCollection, collection),
        search=lambda adapter, n, now=START, **options: adapter.search(
            memories.queries[n], k=K, now=now, **options
        ),
        fetch=fetch,
        record=partial(record_in_chroma, collection),
        method=query_as_on_a_server,
        rows_in=lambda result: len(result["ids"][0]),
        read=partial(read_chroma, collection),
    )


def on_qdrant(memories, _):
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=384, distance="Cosine"))
    client.upload_collection("memories", memories.vectors, memories.payloads, memories.ids)

    def fetch(query, depth):
        points = client.query_points("memories", memories.queries[query], limit=depth).points
        times = [point.payload["created_at"] for point in points]
        return Page([(p.id, p.payload) for p in points], [p.score for p in points], times)

    return Filled(
        wrap=partial(qdrant.DecayCollection, client, "memories"),
        search=lambda adapter, n, now=START, **options: adapter.search(
            memories.queries[n], k=K, now=now, **options
        ),
        fetch=fetch,
        record=partial(record_in_qdrant, client, "memories"),
        method=lambda _: (client, "query_points"),
        rows_in=lambda result: len(result.points),
        read=partial(read_qdrant, client, "memories"),
    )


def with_times_as_text(payload):
    """mem0 keeps its own times so."""
    text = datetime.fromtimestamp(payload["created_at"], UTC).isoformat()
    return payload | {"created_at": text, "updated_at": text}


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
        store.insert(vectors.tolist(), list(map(with_times_as_text, payloads)), ids)

    def fetch(query, depth):
        found = memory.search(f"query {query}", filters=ADA, top_k=depth, threshold=0)["results"]
        scores = np.array([each["score"] for each in found])
        if provider == "chroma":  # mem0 gives 1 / (1 + distance)
            scores = 1 - (1 / scores - 1) / 2
        times = [datetime.fromisoformat(each["created_at"]).timestamp() for each in found]
        return Page([(each["id"], each["metadata"]) for each in found], scores, times)

    return Filled(
        wrap=partial(mem0.DecayMemory, memory),
        search=lambda adapter, n, now=START, **options: adapter.search(
            f"query {n}", filters=ADA, top_k=K, now=now, **options
        ),
        fetch=fetch,
        record=(
            partial(record_in_chroma, store.collection)
            if provider == "chroma"
            else partial(record_in_qdrant, store.client, store.collection_name)
        ),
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

    def fetch(query, depth):
        items = store.search((), query=f"query {query}", limit=depth, refresh_ttl=False)
        return Page(items, [i.score for i in items], [i.value["created_at"] for i in items])

    def record(items, now):
        store.batch(
            [PutOp(i.namespace, i.key, i.value | accessed(i.value, now), False) for i in items]
        )

    return Filled(
        wrap=partial(langgraph.DecayStore, store),
        search=lambda adapter, n, now=START, **options: adapter.search(
            (), query=f"query {n}", refresh_ttl=False, now=now, **options
        ),
        fetch=fetch,
        record=record,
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
    store.conn.execute("SET hnsw.iterative_scan = strict_order")  # else a bare search stops at 40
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
                trips = [t for n in range(QUERIES) for t in filled.rows_of_each_trip(adapter, n)]
                cells.append(f"{len(trips) / QUERIES:.1f} trips, {sum(trips) / QUERIES:.0f} rows")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    data.locomo_path, data.memora_path = sys.argv[1:] or (None, None)
    print_round_trips()
