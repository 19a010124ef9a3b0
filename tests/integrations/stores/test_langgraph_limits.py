"""`DecayStore` on stores that give short pages, let items expire, or are interrupted."""

import asyncio
import sqlite3
import threading

import numpy as np
import pytest
from langgraph.store.base import PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore

from ebbing.integrations.langgraph import DecayStore
from ebbing.testing.rows import ago, row, tombstone
from tests.integrations.stores import places
from tests.integrations.stores.places import COSINES, NAMESPACE
from tests.integrations.stores.test_langgraph import EPISODE, keys, on

pytestmark = pytest.mark.one_level

BEST = np.argsort(-COSINES).tolist()


def capped(store, cap):
    """Return a store of an unknown kind, which gives no more than `cap` items for any search."""

    def batch(ops):
        return store.batch(
            [
                op._replace(limit=min(op.limit, cap)) if isinstance(op, SearchOp) else op
                for op in ops
            ]
        )

    opaque = places.Opaque(store)
    opaque.batch = batch
    return opaque


@on("memory", "sqlite", "postgres", "async_sqlite", "async_postgres")
def test_a_deep_search_embeds_its_query_once(graph):
    graph.put([tombstone(id) for id in BEST[:70]] + [row(BEST[70])])
    assert [id for id, _ in graph.search(1)] == [BEST[70]]
    assert graph.embeddings.texts.count("query") == 1


@on("unknown")
def test_an_unknown_store_embeds_once_if_it_shows_its_model_or_has_few_items(graph):
    class Own(places.Opaque):
        def __init__(self, inner):
            self.inner, self.embeddings = inner, inner.embeddings

        def batch(self, ops):
            self.inner.embeddings = self.embeddings
            return self.inner.batch(ops)

    graph.put([tombstone(id) for id in BEST[:5]])
    assert graph.search(1) == []
    graph.put([tombstone(id) for id in BEST[5:70]] + [row(BEST[70])])
    found = DecayStore(Own(graph.store)).search((), query="query", limit=1)
    assert (keys(found), graph.embeddings.texts.count("query")) == ([BEST[70]], 2)


@on("sqlite", "postgres")
@pytest.mark.parametrize("chunks", [[30] * 12, [400] + [1] * 11], ids=["thirty", "one_long"])
def test_items_with_many_vectors_do_not_end_a_search(graph, chunks):
    graph.store.batch(
        [
            PutOp(
                *graph.id(id),
                {"chunks": [f"memory {id}"] * count, "evicted_at": None if rank > 8 else 1.7e9},
                index=["chunks[*]"],
            )
            for rank, (id, count) in enumerate(zip(BEST, chunks, strict=False))
        ]
    )
    hits = graph.wrap(max_fetch=32).adapter.hits(NAMESPACE, query="query", limit=5)
    assert (keys(hit.item for hit in hits), hits.exact) == (BEST[9:12], True)


@pytest.mark.parametrize(
    ("index", "settings"),
    [
        ("ivfflat (embedding vector_cosine_ops) WITH (lists = 100)", ""),
        ("hnsw (embedding vector_cosine_ops)", "-c hnsw.max_scan_tuples=1"),
    ],
    ids=["ivfflat", "hnsw"],
)
def test_an_index_that_gives_up_does_not_end_a_search(on_postgres, opener, index, settings):
    on_postgres.put([row(id, is_far=id in BEST[-3:]) for id in BEST])
    own = on_postgres.connection
    ((original,),) = own.execute("SELECT pg_get_indexdef('store_vectors_embedding_idx'::regclass)")
    own.execute("DROP INDEX store_vectors_embedding_idx")
    own.execute(f"CREATE INDEX store_vectors_embedding_idx ON store_vectors USING {index}")
    try:
        address = f"{own.info.dsn} options='-c enable_sort=off {settings}'"
        store = opener(PostgresStore, address)(on_postgres.store.index_config)
        assert store.search((), query="query", filter={"is_far": True}) == []
        found = DecayStore(store).search((), query="query", filter={"is_far": True})
        assert keys(found) == BEST[-3:]
    finally:
        own.execute(f"DROP INDEX store_vectors_embedding_idx; {original}")


@on("memory")
def test_a_store_that_caps_its_pages_is_searched_and_swept_to_its_end(graph):
    graph.put([row(id) if rank >= 50 else tombstone(id) for rank, id in enumerate(BEST[:60])])
    store = DecayStore(capped(graph.store, 7), record=False)
    assert keys(store.search((), query="query", limit=3)) == BEST[50:53]
    assert keys(store.search((), limit=99)) == BEST[50:60]
    assert store.sweep().counts["read"] == 60


@on("memory")
def test_an_item_that_paging_repeats_is_swept_once(graph):
    graph.put([row(id) for id in range(20)])
    store = capped(graph.store, 7)
    batch = store.batch

    def overlapping(ops):
        return batch(
            [op._replace(offset=op.offset - 1) if getattr(op, "offset", 0) else op for op in ops]
        )

    store.batch = overlapping
    assert DecayStore(store).sweep().counts["read"] == 20


@on("sqlite", "postgres")
def test_getting_a_tombstone_does_not_prolong_its_time_to_live(graph):
    graph.store.ttl_config = {"default_ttl": 60, "refresh_on_read": True}
    store = graph.wrap().adapter
    for id in range(3):
        store.put(*graph.id(id), EPISODE)
    graph.evict([0])
    graph.connection.execute("UPDATE store SET expires_at = '2100-01-01 00:00:00'")
    store.get(*graph.id(0))
    store.get(*graph.id(1))
    store.get(*graph.id(2), refresh_ttl=False)
    refreshed = "SELECT key FROM store WHERE expires_at < '2099-01-01 00:00:00'"
    assert graph.connection.execute(refreshed).fetchall() == [("001",)]


@on("sqlite")
def test_a_purge_that_is_interrupted_leaves_no_vector_behind(graph):
    graph.put([tombstone(1), row(2, 0)])
    graph.connection.execute(
        "CREATE TRIGGER fail BEFORE DELETE ON store_vectors BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    with pytest.raises(sqlite3.IntegrityError, match="full"):
        graph.sweep(apply=True)
    graph.connection.execute("DROP TRIGGER fail")
    assert list(graph.sweep(apply=True).purge) == [1]
    assert graph.connection.execute("SELECT key FROM store_vectors").fetchall() == [("002",)]


def test_awaited_calls_change_an_in_memory_store_only_on_the_loop():
    threads, old = set(), ago(400).isoformat()
    times = dict.fromkeys(("created_at", "updated_at"), ago(900).isoformat())

    class Watched(InMemoryStore):
        def _prepare_ops(self, ops):
            threads.add(threading.current_thread())
            return super()._prepare_ops(ops)

    async def embed(texts):
        return [[1.0, 0.0] for _ in texts]

    async def use(store):
        await store.aput(NAMESPACE, "1", EPISODE)
        assert keys(await store.asearch((), query="query")) == [1]
        await store.aput(NAMESPACE, "2", {"tier": "episodic", "evicted_at": old} | times)
        return await store.asweep(apply=True)

    plan = asyncio.run(use(DecayStore(Watched(index={"dims": 2, "embed": embed}))))
    assert (len(plan.purge), threads) == (1, {threading.current_thread()})


@on("sqlite")
def test_a_store_that_cannot_be_awaited_itself_can_be_through_the_adapter(graph):
    graph.put([row(1)])
    assert keys(asyncio.run(graph.adapter.asearch((), query="query"))) == [1]
