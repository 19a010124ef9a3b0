"""`DecayStore` as LangGraph and LangMem use it."""

import asyncio
import json
from typing import TypedDict

import numpy as np
import psycopg
import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langmem import create_manage_memory_tool, create_search_memory_tool

import ebbing
from ebbing import Columns
from ebbing.integrations.langgraph import DecayStore
from ebbing.testing.rows import ago, row, tombstone
from tests.integrations.stores import places
from tests.integrations.stores.places import COSINES, NAMESPACE

pytestmark = pytest.mark.one_level

EPISODE = {"text": "memory 1", "tier": "episodic"}
AWAITABLE = ["memory", "postgres", "async_sqlite", "async_postgres", "unknown"]


def keys(items):
    return [int(item.key) for item in items]


def on(*names):
    return pytest.mark.parametrize("graph", names, indirect=True)


@pytest.fixture
def run(loop):
    return lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(30)


@pytest.mark.parametrize(
    ("graph", "is_async"),
    [("sqlite", False), ("postgres", False), *[(name, True) for name in AWAITABLE]],
    indirect=["graph"],
)
def test_a_graph_and_langmem_s_tools_use_it_unchanged(graph, run, is_async):
    class State(TypedDict):
        found: list

    manage, search = create_manage_memory_tool(NAMESPACE), create_search_memory_tool(NAMESPACE)

    def node(state: State, *, store: BaseStore):
        manage.invoke({"content": "likes tea"})
        return {"found": json.loads(search.invoke({"query": "query"}))}

    async def async_node(state: State, *, store: BaseStore):
        await manage.ainvoke({"content": "likes tea"})
        return {"found": json.loads(await search.ainvoke({"query": "query"}))}

    graph.put([row(1), tombstone(2)])
    builder = StateGraph(State).add_node("recall", async_node if is_async else node)
    compiled = builder.add_edge(START, "recall").compile(store=graph.adapter)
    state = run(compiled.ainvoke({"found": []})) if is_async else compiled.invoke({"found": []})
    assert [each["value"] for each in state["found"]] == [{"content": "likes tea"}, EPISODE]
    assert state["found"][0]["score"] == pytest.approx(1, abs=1e-4)
    assert graph.adapter.explain(graph.id(1)).explanation.access_count == 1
    everything = Columns(tier=None)
    assert len(graph.adapter.sweep(now=ago(-999), columns=everything).evict) == 2


def test_get_hides_a_tombstone_and_counts_as_a_use(graph):
    graph.put([row(1), tombstone(2)])
    store = graph.adapter
    assert store.get(*graph.id(1)).value["text"] == "memory 1"
    assert store.get(*graph.id(2)) is store.get(*graph.id(3)) is None
    assert (graph.get(1, "access_count"), graph.state()) == (1, ([1], [2]))


def test_put_revives_a_tombstone_and_keeps_the_accesses(graph):
    graph.put([row(1), row(2, access_count=5), row(3, access_count=5)])
    graph.sweep(apply=True)
    graph.restore([2, 3])
    graph.record_access([2])
    for id, fields in {1: {}, 2: {}, 3: {"access_count": 0}}.items():
        graph.adapter.put(*graph.id(id), EPISODE | fields)
    assert graph.state() == ([1, 2, 3], [])
    assert [graph.get(id, "access_count") for id in (1, 2, 3)] == [None, 6, 0]
    graph.adapter.delete(*graph.id(2))
    assert graph.adapter.list_namespaces() == [NAMESPACE]
    assert graph.state() == ([1, 3], [])


@pytest.mark.parametrize(
    "between", [{"pinned": True}, {"tier": "semantic"}, {"tier": None}], ids=str
)
def test_accesses_survive_a_put_that_takes_a_memory_out_of_the_sweep(graph, between):
    graph.put([row(1, access_count=5, last_accessed_at=ago(2))])
    graph.adapter.put(*graph.id(1), EPISODE | between)
    graph.wrap(record=False).adapter.put(*graph.id(1), EPISODE)
    assert graph.get(1, "access_count") == 5
    assert ebbing.days_since(graph.get(1, "last_accessed_at"), now=ago(0)) == 2


def test_putting_back_an_older_copy_of_a_value_loses_no_access(graph):
    graph.put([row(1, access_count=5, last_accessed_at=ago(2))])
    copy = dict(graph.wrap(record=False).adapter.get(*graph.id(1)).value)
    graph.record_access([1], now=ago(1))
    graph.adapter.put(*graph.id(1), copy | {"pinned": True})
    assert (graph.get(1, "access_count"), graph.get(1, "pinned")) == (6, True)
    assert ebbing.days_since(graph.get(1, "last_accessed_at"), now=ago(0)) == 1


@pytest.mark.parametrize("created_at", [None, "last spring"])
def test_the_item_s_own_time_stands_in_for_an_unreadable_one(graph, created_at):
    graph.put([row(1, memory_type="fact")])
    graph.overwrite(1, {"created_at": created_at, "pinned": "msg-17", "evicted_at": "no"})
    graph.backdate({1: (ago(365 / 4), ago(0))})
    assert graph.search(1) == [(1, pytest.approx(0.75 * COSINES[1], abs=1e-4))]
    assert keys(graph.adapter.search(NAMESPACE)) == keys([graph.adapter.get(*graph.id(1))]) == [1]


def test_a_restored_value_is_as_it_was_and_the_namespace_can_give_the_tier(graph):
    graph.put([row(1, tier=None)])
    graph.wrap(columns=Columns(tier=lambda m: "episodic" if "ada" in m["namespace"] else None))
    assert graph.restore(graph.sweep(apply=True).evict) == [1]
    graph.adapter.put(*graph.id(2), {"text": "memory 2"})
    item = graph.wrap(record=False).adapter.get(*graph.id(1))
    assert (item.value, ebbing.days_since(item.updated_at) < 0.01) == ({"text": "memory 1"}, True)


def test_offsets_and_filters_apply_after_hiding_and_decay(graph):
    graph.put(
        [
            row(id, created_at=ago(1), odd=id % 2 == 1, evicted_at=ago(1) if id < 30 else None)
            | {"updated_at": ago(id + 1)}
            for id in range(40)
        ]
    )
    store, odd = graph.wrap(record=False).adapter, {"odd": True}
    best = sorted(range(31, 40, 2), key=lambda id: -COSINES[id])
    assert keys(store.search((), query="query", filter=odd, offset=2, limit=2)) == best[2:4]
    listed = store.search(NAMESPACE, filter=odd, offset=1, limit=3)
    assert [(int(item.key), item.score) for item in listed] == [(33, None), (35, None), (37, None)]
    assert store.search(NAMESPACE, limit=0) == store.search(("other",), query="query") == []


def test_porto_replaces_lisbon_in_a_search_with_no_query(graph):
    graph.put([row(1, 1, about="home"), row(2, 2), tombstone(3, created_at=ago(200), about="home")])
    store = graph.wrap(columns=Columns(subject="about")).adapter
    assert keys(store.search(NAMESPACE, limit=1)) == [2]


def test_a_batch_keeps_its_order_and_reads_before_it_writes(graph):
    graph.put([row(1, tier=None)])
    results = graph.adapter.batch(
        iter([PutOp(*graph.id(1), None), GetOp(*graph.id(1)), ListNamespacesOp(), SearchOp(())])
    )
    assert (results[0], results[1].key, results[2], keys(results[3])) == (
        None,
        "001",
        [NAMESPACE],
        [1],
    )
    assert graph.state() == ([], [])


def test_the_owner_is_the_namespace_and_a_sweep_can_keep_to_one(graph):
    old = {"tier": "episodic", "created_at": ago(99).isoformat(), "updated_at": ago(99).isoformat()}
    for user in ("al", "al%", "alice"):
        graph.store.batch([PutOp(("users", user), f"{n}'", old) for n in range(4)])
    graph.store.put(("users", "alice"), "new", {"tier": "episodic"})
    assert graph.adapter.sweep(within=["users"]).counts["read"] == 13
    with pytest.raises(TypeError, match="must be a namespace"):
        graph.adapter.sweep(within="users")
    graph.adapter.record_access((("users", "alice"), "new"))
    assert graph.adapter.sweep().idle_owners == 2
    plan = graph.adapter.sweep(apply=True, within=("users", "al"), idle_days=None)
    assert sorted(plan.evict) == [(("users", "al"), f"{n}'") for n in range(4)]
    first, second, *others = plan.evict
    assert plan.explain(first).cause == "cold"
    assert list(graph.adapter.restore(first)) == [first]
    assert list(graph.adapter.restore(json.loads(json.dumps([second])))) == [second]
    assert sorted(graph.adapter.restore(plan.evict)) == sorted(others)
    found = graph.adapter.search(("users", "al"))
    assert (len(found), len(graph.adapter.search((), limit=99))) == (4, 13)
    assert len(graph.adapter.record_access(found, now=ago(-1))) == 4


@pytest.mark.parametrize("id", ["key", ("users", "key"), (("a.b",), "key"), [None]])
def test_an_id_that_is_not_a_namespace_and_a_key_is_refused(id):
    with pytest.raises(TypeError, match="must be an item, or a pair"):
        DecayStore(InMemoryStore()).restore(id)


@on("memory", "unknown")
def test_items_with_no_embedding_come_last(graph):
    graph.put([row(1)])
    graph.store.put(NAMESPACE, "2", {"text": "memory 2"}, index=False)
    assert [(id, score is None) for id, score in graph.search(5)] == [(1, False), (2, True)]
    plain = DecayStore(InMemoryStore())
    plain.put(NAMESPACE, "3", {"text": "no index"})
    assert keys(plain.search(NAMESPACE, query="query")) == [3]


@on("sqlite", "postgres")
def test_only_what_is_returned_has_its_time_to_live_refreshed(graph):
    store = graph.store
    store.ttl_config = {"default_ttl": 60, "refresh_on_read": True}
    adapter = graph.wrap().adapter
    best = np.argsort(-COSINES[:3]).tolist()
    for id in best:
        adapter.put(*graph.id(id), EPISODE | {"text": f"memory {id}"})
    graph.connection.execute("UPDATE store SET expires_at = '2100-01-01 00:00:00'")
    adapter.record_access([graph.id(best[2])])
    graph.search(1)
    graph.search(2, refresh_ttl=False)
    found = graph.connection.execute(
        "SELECT key, expires_at < '2099-01-01 00:00:00' FROM store WHERE ttl_minutes = 60"
    )
    assert {int(key): is_refreshed for key, is_refreshed in found} == dict(
        zip(best, [1, 0, 0], strict=True)
    )


@on("sqlite", "postgres")
def test_a_purge_takes_the_vector_too_and_the_store_s_filters_see_what_is_written(graph):
    graph.put([tombstone(1), row(2, colour="größe ☃")])
    graph.record_access([2])
    graph.sweep(apply=True)
    assert graph.connection.execute("SELECT key FROM store_vectors").fetchall() == [("002",)]
    assert keys(graph.store.search((), filter={"access_count": 1, "colour": "größe ☃"})) == [2]


@on("sqlite")
def test_sqlite_s_times_are_in_utc_and_its_other_metrics_are_refused(graph):
    graph.put([row(1, 3, created_at=ago(365 / 4), memory_type="fact")])
    graph.wrap(columns=Columns(tz="Pacific/Kiritimati"), record=False)
    assert graph.explain(1, now=ago(0)).explanation.age_days == 3
    assert graph.search(1)[0][1] == pytest.approx(0.75 * COSINES[1], abs=1e-4)
    graph.store.index_config["distance_type"] = "l2"
    with pytest.raises(ValueError, match="use 'cosine'"):
        graph.search(1)


@pytest.mark.parametrize("kind", [PostgresStore, AsyncPostgresStore])
def test_pgvector_s_index_does_not_stop_a_search_at_forty_rows(on_postgres, opener, kind):
    order = np.argsort(-COSINES).tolist()
    on_postgres.put([tombstone(id) if rank < 100 else row(id) for rank, id in enumerate(order)])
    address = f"{on_postgres.connection.info.dsn} options='-c enable_sort=off'"
    store = opener(kind, address)(on_postgres.store.index_config)
    assert keys(DecayStore(store).search((), query="query", limit=5)) == order[100:105]
    assert len(store.search((), query="query", limit=99)) <= 40
    on_postgres.change(order[-1], colour="red")
    found = DecayStore(store).search((), query="query", filter={"colour": "red"}, limit=1)
    assert keys(found) == order[-1:]


@on("postgres", "async_postgres")
def test_a_locked_row_is_never_waited_for(graph, postgres_database):
    graph.put([row(1), row(2), tombstone(3)])
    with psycopg.connect(postgres_database[0]) as application:
        application.execute("SELECT * FROM store WHERE key <> '001' FOR UPDATE")
        assert graph.record_access([2]) == []
        plan = graph.sweep(apply=True)
    assert (list(plan.evict), list(plan.spared)) == ([1], [2, 3])


@pytest.mark.parametrize("kind", [PostgresStore, AsyncPostgresStore])
@pytest.mark.parametrize(
    ("metric", "settings"), [("l2", {"pipeline": True}), ("inner_product", {})], ids=str
)
def test_postgresql_s_metrics_and_pipelines(on_postgres, opener, kind, metric, settings):
    on_postgres.put([row(id, created_at=ago(0)) for id in range(20)])
    address = on_postgres.connection.info.dsn
    index = on_postgres.store.index_config | {"distance_type": metric}
    store = DecayStore(opener(kind, address, **settings)(index), decay=None)
    found = store.search(NAMESPACE, query="query", limit=3)
    assert [item.score for item in found] == pytest.approx(np.sort(COSINES[:20])[:-4:-1], abs=1e-5)
    assert on_postgres.get(int(found[0].key), "access_count") == 1


@on(*AWAITABLE)
def test_the_whole_loop_can_be_awaited_by_many_tasks(graph, run):
    graph.put([row(id) for id in range(8)])
    store, best = graph.adapter, int(np.argmax(COSINES[:8]))

    async def use():
        await asyncio.gather(*[store.asearch((), query="query", limit=1) for _ in range(40)])
        plan = await store.asweep(apply=True)
        assert len(await store.atombstones()) == len(plan.evict)
        restored = await store.arestore(plan.evict[:2])
        counted = await store.arecord_access(restored)
        assert list(await store.aevict(restored[:1])) == list(restored[:1])
        return len(plan.evict), len(counted), await store.aexplain(graph.id(best))

    evicted, counted, decision = run(use())
    assert (evicted, counted, decision.explanation.access_count) == (7, 2, 1)


@on("async_sqlite", "async_postgres")
def test_a_blocking_call_on_an_async_store_s_loop_is_refused(graph, run):
    async def block():
        graph.adapter.sweep()

    with pytest.raises(asyncio.InvalidStateError, match="asweep"):
        run(block())


@on("unknown")
def test_an_unknown_store_s_items_are_never_rewritten(graph):
    graph.put([row(1), row(2)])
    before = [graph.store.get(*graph.id(id)) for id in (1, 2)]
    graph.record_access([1])
    graph.sweep(apply=True)
    assert all(graph.store.get(item.namespace, item.key) is item for item in before)
    assert keys(graph.adapter.search(())) == [1]
    assert graph.adapter.list_namespaces(limit=1) == [NAMESPACE]
    graph.store.put(*graph.id(2), EPISODE)  # behind the adapter's back
    assert graph.explain(2).cause == "recent"


def test_it_offers_the_store_s_own_attributes_and_checks_its_arguments():
    index = {"dims": places.DIM, "embed": places.Lookup()}
    store = DecayStore(InMemoryStore(index=index))
    assert isinstance(store, BaseStore)
    assert store.index_config["dims"] == places.DIM
    store.put(NAMESPACE, "1", {"created_at": "2020-01-01", "memory_type": "fact"})
    assert store.search(NAMESPACE, query="query")[0].score == pytest.approx(0.5)
    for wrong, options in [(store, {}), ({}, {}), (store.store, {"decay": "fast"})]:
        with pytest.raises(TypeError):
            DecayStore(wrong, **options)
