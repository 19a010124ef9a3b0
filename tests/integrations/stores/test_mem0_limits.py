"""`DecayMemory` awaited, on stores with limits, and when a purge is interrupted."""

import asyncio
import hashlib
import json
import uuid
from functools import partial

import numpy as np
import pytest
from chromadb import Collection
from mem0 import AsyncMemory
from mem0.memory import main
from psycopg_pool import ConnectionPool

from ebbing.integrations.mem0 import DecayMemory
from ebbing.testing.rows import row, tombstone
from tests.integrations.stores.places import COSINES, VECTORS
from tests.integrations.stores.test_mem0 import ADA, OLD, add, texts

pytestmark = pytest.mark.one_level

BEST = np.argsort(-COSINES).tolist()


def ids(found):
    return [id for id, _ in found]


def as_async(memory):
    """Return an `AsyncMemory` on the same stores."""
    twin = AsyncMemory.__new__(AsyncMemory)
    vars(twin).update(vars(memory))
    return twin


def link(place, **entities):
    """Store an entity of Ada's under each name, with links to the memories of these numbers."""
    payloads = [
        {"data": name, "linked_memory_ids": list(map(place.id, numbers))} | ADA
        for name, numbers in entities.items()
    ]
    entity_ids = [str(uuid.uuid4()) for _ in payloads]
    place.memory.entity_store.insert(VECTORS[: len(payloads)].tolist(), payloads, entity_ids)


def links(place):
    rows = place.memory.entity_store.list(ADA)[0]
    return {
        each.payload["data"]: list(map(place.number, each.payload["linked_memory_ids"]))
        for each in rows
    }


def put_with_history(place, rows):
    place.put(rows)
    for each in rows:
        place.memory.db.add_history(place.id(each["id"]), None, f"memory {each['id']}", "ADD")


def history(place):
    return [
        text for (text,) in place.memory.db.connection.execute("SELECT new_memory FROM history")
    ]


@pytest.mark.parametrize(("is_async", "prefix"), [(True, ""), (True, "a"), (False, "a")])
def test_every_call_can_be_awaited_and_none_bypasses_the_adapter(mem0, is_async, prefix):
    mem0.put([tombstone(1, hash=hashlib.md5(b"memory 1").hexdigest()), tombstone(2), row(3)])
    mem0.model.responses = [json.dumps({"memory": [{"text": "memory 1"}]})]

    async def use(memory):
        def call(name, *arguments, **keywords):
            return getattr(memory, prefix + name)(*arguments, **keywords)

        assert texts(await call("search", "query", filters=ADA)) == ["memory 3"]
        assert texts(await call("get_all", filters=ADA)) == ["memory 3"]
        assert await call("get", mem0.id(2)) is None
        assert texts(await call("add", "Once more", user_id="ada")) == ["memory 1"]
        await call("update", mem0.id(2), "memory 22")
        assert (await call("get", mem0.id(2)))["memory"] == "memory 22"
        assert len(await call("history", mem0.id(2))) == 1
        await call("delete", mem0.id(2))
        assert len(await memory.ahits("query", filters=ADA)) == 2
        assert list((await memory.asweep(apply=True)).purge) == [mem0.id(1)]
        assert (await memory.aexplain(mem0.id(3))).explanation.access_count == 1
        await call("delete_all", user_id="ada")

    asyncio.run(use(DecayMemory(as_async(mem0.memory) if is_async else mem0.memory)))
    assert mem0.everything() == {}


def test_a_with_block_gives_the_adapter_and_closes_the_memory(on_mem0_qdrant):
    async def use(twin):
        async with DecayMemory(twin) as memory:
            with pytest.raises(TypeError, match="await the method whose name starts with a"):
                memory.hits("query", filters=ADA)

    twin = as_async(on_mem0_qdrant.memory)
    with DecayMemory(on_mem0_qdrant.memory) as memory:
        assert isinstance(memory, DecayMemory)
        with pytest.raises(TypeError, match="not yet wrapped"):
            DecayMemory(memory)
    asyncio.run(use(twin))
    assert on_mem0_qdrant.memory.db is twin.db is None


def test_a_result_says_whether_it_is_exact_and_its_depth_prints_no_notice(mem0, monkeypatch):
    notices = []
    monkeypatch.setattr(main, "display_scale_threshold_notice", lambda *each: notices.append(each))
    mem0.put([tombstone(id) for id in BEST[:70]] + [row(BEST[70])])
    found = mem0.adapter.search("query", filters=ADA, top_k=1)
    assert (texts(found), found["exact"]) == ([f"memory {BEST[70]}"], True)
    assert len(texts(mem0.adapter.get_all(filters=ADA))) == 1
    found = mem0.wrap(max_fetch=50).adapter.search("query", filters=ADA, top_k=1)
    assert (found, notices) == ({"results": [], "exact": False}, [])


def test_a_search_goes_deep_though_a_tracer_has_wrapped_mem0_s_own(on_mem0_qdrant):
    place = on_mem0_qdrant.wrap()
    place.put([tombstone(id) for id in BEST[:70]] + [row(BEST[70])])
    place.memory.search = partial(place.memory.search)
    assert ids(place.search(1)) == [BEST[70]]


@pytest.mark.parametrize("settings", ["", "-c hnsw.max_scan_tuples=1"])
def test_an_autocommit_pool_and_an_index_that_gives_up_end_no_search(
    on_mem0_pgvector, postgres_server, settings
):
    place = on_mem0_pgvector.wrap()
    place.put([tombstone(id) for id in BEST[:100]] + [row(id) for id in BEST[100:390]])
    place.put([row(id, user_id="bob") for id in BEST[390:]])
    settings += " -c enable_sort=off -c plan_cache_mode=force_generic_plan"
    options = {"autocommit": True, "prepare_threshold": 0, "options": settings}
    place.memory.vector_store.connection_pool.close()
    pool = ConnectionPool(postgres_server[0], kwargs=options, min_size=1, open=True)
    place.memory.vector_store.connection_pool = pool
    assert ids(place.search(3)) == BEST[100:103]
    assert len(texts(place.adapter.search("query", filters={"user_id": "bob"}))) == 10
    assert len(texts(place.memory.search("query", filters=ADA, top_k=45))) == 40


def test_it_works_within_chroma_cloud_s_quota(on_mem0_chroma, monkeypatch):
    def limit(name, keyword):
        def limited(*arguments, **keywords):
            if (asked := keywords.get(keyword) or 0) > 300:
                raise RuntimeError(f"Quota exceeded: current usage of {asked} exceeds limit of 300")
            return method(*arguments, **keywords)

        method = getattr(Collection, name)
        monkeypatch.setattr(Collection, name, limited)

    place = on_mem0_chroma.wrap()
    place.put([tombstone(id) for id in BEST[:320]] + [row(id, 1) for id in BEST[320:]])
    limit("query", "n_results")
    limit("get", "limit")
    assert place.adapter.search("query", filters=ADA) == {"results": [], "exact": False}
    assert len(texts(place.adapter.get_all(filters=ADA, top_k=99))) == 80
    place.model.responses = [json.dumps({"memory": [{"text": f"memory {BEST[0]}"}]})]
    assert len(texts(place.adapter.add("Something new", user_id="ada"))) == 1
    assert place.sweep(apply=True, idle_days=None, max_evict_fraction=1).counts["purge"] == 320
    assert len(texts(place.adapter.search("query", filters=ADA))) == 20


def test_within_reads_filters_as_mem0_s_search_does(mem0):
    colours = ["red", "green", "blue"]
    mem0.put([row(id, colour=colours[id % 3], size=id) for id in range(9)])
    for filters, expected in [
        ({"AND": [{"colour": "red"}, {"size": {"gte": 3}}]}, [3, 6]),
        ({"OR": [{"colour": "red"}, {"size": {"lt": 2}}]}, [0, 1, 3, 6]),
        ({"NOT": [{"colour": "red"}, {"colour": "blue"}], "user_id": " ada "}, [1, 4, 7]),
    ]:
        theirs = mem0.memory.search("query", filters=ADA | filters)["results"]
        assert sorted(mem0.number(each["id"]) for each in theirs) == expected
        assert list(mem0.sweep(within=filters, idle_days=None).evict) == expected
    with pytest.raises(TypeError, match="must be filters"):
        mem0.sweep(within="ada")


def test_an_id_that_is_no_uuid_is_unknown(mem0):
    id = add(mem0.memory, 1, metadata=OLD)
    memory = mem0.adapter
    assert (memory.get("nope"), len(memory.record_access(["nope"]))) == (None, 0)
    assert list(memory.evict(["nope", uuid.UUID(id)])) == [id]
    with pytest.raises(KeyError):
        memory.explain("nope")
    with pytest.raises(ValueError, match="nope"):
        memory.update("nope", "memory 2")


def test_a_rerun_finishes_a_purge_whose_process_died(mem0, monkeypatch):
    put_with_history(mem0, [tombstone(1), tombstone(2), row(3, 0)])
    link(mem0, Porto=[1, 3], Lisbon=[1, 2])
    with monkeypatch.context() as dead:
        dead.setattr(mem0.adapter._payloads.purges, "finish", lambda: None)
        mem0.sweep(apply=True)
    mem0.wrap().sweep()
    assert (mem0.state(), len(history(mem0))) == (([3], []), 3)
    with monkeypatch.context() as broken:
        broken.setattr(mem0.memory.entity_store, "delete", lambda vector_id: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            mem0.sweep(apply=True)
    mem0.sweep(apply=True)
    assert (history(mem0), links(mem0)) == (["memory 3"], {"Porto": [3]})
    assert mem0.memory.db.connection.execute("SELECT * FROM ebbing_purges").fetchall() == []


def test_a_memory_that_is_spared_at_the_last_moment_keeps_its_history(on_mem0_pgvector):
    place = on_mem0_pgvector.wrap()
    put_with_history(place, [tombstone(1), tombstone(2)])
    link(place, Porto=[1, 2])
    place.before_write(lambda: place.change(2, pinned=True))
    assert list(place.sweep(apply=True).purge) == [1]
    assert (history(place), links(place)) == (["memory 2"], {"Porto": [2]})


def test_many_purges_embed_nothing_and_write_each_entity_once(on_mem0_pgvector, monkeypatch):
    place, updates = on_mem0_pgvector.wrap(), []
    place.put([tombstone(id) for id in range(300)] + [row(300, 0)])
    link(place, Porto=range(301), Lisbon=[300])
    update = place.memory.entity_store.update
    monkeypatch.setattr(
        place.memory.entity_store, "update", lambda **given: updates.append(update(**given))
    )
    assert place.sweep(apply=True, idle_days=None, max_evict_fraction=1).counts["purge"] == 300
    assert (place.embeddings.texts, len(updates)) == ([], 1)
    assert links(place) == {"Porto": [300], "Lisbon": [300]}
