"""What an option or an awaited call adds to an adapter's search, and what `upsert` adds."""

import asyncio
from contextlib import ExitStack
from datetime import timedelta
from functools import lru_cache
from types import SimpleNamespace

import pytest
from qdrant_client import models

from benchmarks.harness import OURS, Unchecked, race
from benchmarks.integrations.stores import START, STORES, Memories

PLAIN, OWN = "a plain search", "the store's own `upsert`"
ROWS, QUERIES = 2000, range(3)
OPTIONS = {
    "`since` a month ago": {"since": START - timedelta(30)},
    "`around`": {"around": (START - timedelta(120), START - timedelta(90))},
    "`max_overlap`": {"max_overlap": 0.9},
    "`await`": {},
}
_resources = ExitStack()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with _resources:
        yield


@lru_cache(1)
def filled_store(store):
    _resources.close()
    return STORES[store](Memories(ROWS), _resources)


@race(
    "{store}, " + f"{ROWS:,} real: {len(QUERIES)} searches" + " with {option}",
    {PLAIN: None},
    cases=[
        {"store": store, "option": option}
        for store in ("Qdrant in process", "mem0 on Chroma", "LangGraph on PostgreSQL", "Chroma")
        for option in OPTIONS
    ],
    rounds=3,
)
def test_search(store, option):
    filled = filled_store(store)
    adapter = filled.wrap(record=False)

    def searches(**options):
        return [filled.search(adapter, query, **options) for query in QUERIES]

    async def awaited():
        twin = SimpleNamespace(search=adapter.asearch)
        return [await filled.search(twin, query) for query in QUERIES]

    def ours():
        return asyncio.run(awaited()) if option == "`await`" else searches(**OPTIONS[option])

    return {OURS: Unchecked(ours), PLAIN: Unchecked(searches)}


@race(
    "{store}, " + f"{ROWS:,} real: `upsert` of 10 stored memories",
    {OWN: None},
    cases=[{"store": "Chroma"}, {"store": "Qdrant in process"}],
    rounds=5,
)
def test_upsert(store):
    adapter, memories = filled_store(store).wrap(), Memories(ROWS)
    ids, vectors = memories.ids[:10], memories.vectors[:10]
    payloads = [{"data": "edited", "tier": "episodic"}] * 10
    if store == "Chroma":
        return {
            OURS: Unchecked(lambda: adapter.upsert(ids, vectors, payloads)),
            OWN: Unchecked(lambda: adapter.collection.upsert(ids, vectors, payloads)),
        }
    batch = models.Batch(ids=ids, vectors=vectors.tolist(), payloads=payloads)
    return {
        OURS: Unchecked(lambda: adapter.upsert(batch)),
        OWN: Unchecked(lambda: adapter.client.upsert(adapter.name, batch)),
    }
