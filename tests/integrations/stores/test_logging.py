"""`log=` on every adapter and its real store."""

import asyncio

import pytest
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core.schema import NodeWithScore, TextNode

from ebbing.backtest import Log
from ebbing.integrations.langchain import DecayRetriever
from ebbing.integrations.llamaindex import DecayPostprocessor
from tests.integrations.stores import places
from tests.integrations.stores.places import COSINES, NAMESPACE
from tests.integrations.stores.test_to_a_prompt import PAYLOADS, ROWS, TEXTS, hits_of

pytestmark = pytest.mark.one_level


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log.sqlite3", explore=1, seed=0)


def check(log, searches):
    read = log.read()
    assert (read.searches, read.k, read.unmatched) == (searches, 3, 0)
    assert read.hits["shown"].sum() == 3 * searches
    assert read.hits["needed"].sum() == searches
    assert len(set(read.hits["question"])) == 1


def id_of(item):
    if isinstance(item, dict):
        return item["id"]
    return (item.namespace, item.key) if hasattr(item, "namespace") else item.id


def test_an_adapter_takes_a_log_when_it_is_made_or_for_one_search(place, log):
    place.put(ROWS[:20])
    for hits in (hits_of(place.wrap(), 3, log=log), hits_of(place.wrap(log=log), 3)):
        assert hits.explored
        log.needed(hits, id_of(hits[1].item))
    assert hits_of(place, 3, log=None).search_id is None
    check(log, 2)


def test_mem0_s_own_result_carries_the_id(mem0, log):
    mem0.put(ROWS[:20])
    asked = {"filters": {"user_id": "ada"}, "top_k": 3, "threshold": 0}
    assert mem0.wrap().adapter.search("query", **asked).keys() == {"results", "exact"}
    found = mem0.wrap(log=log).adapter.search("query", **asked)
    log.needed(found, found["results"][0]["id"])
    check(log, 1)


def test_langgraph_logs_only_the_first_page_of_a_query(on_memory, log, caplog):
    on_memory.put(ROWS[:20])
    store = on_memory.wrap(log=log).adapter
    awaited = asyncio.run(store.asearch(NAMESPACE, query="query", limit=3))
    for items in (store.search(NAMESPACE, query="query", limit=3), awaited):
        log.needed(items, id_of(items[0]))
    assert store.search(NAMESPACE, query="query", limit=3, offset=3).search_id is None
    assert store.search(NAMESPACE).search_id is None
    check(log, 2)
    assert not caplog.messages


def test_langchain_s_documents_carry_the_id(log):
    store = InMemoryVectorStore.from_texts(TEXTS, places.Lookup(), PAYLOADS)
    retriever = DecayRetriever(vectorstore=store, k=3, log=log)
    for documents in (
        retriever.invoke("query"),
        asyncio.run(retriever.ainvoke("query")),
        DecayRetriever(vectorstore=store, k=3).invoke("query", log=log),
    ):
        log.needed(documents, documents[0].id)
    check(log, 3)


def test_llamaindex_s_nodes_carry_the_id_and_the_log_is_not_serialised(log):
    nodes = [
        NodeWithScore(node=TextNode(text=TEXTS[id], metadata=PAYLOADS[id]), score=COSINES[id])
        for id in range(20)
    ]
    postprocessor = DecayPostprocessor(top_k=3, log=log)
    kept = postprocessor.postprocess_nodes(nodes)
    log.needed(kept, kept[0].node_id)
    check(log, 1)
    assert DecayPostprocessor.from_json(postprocessor.to_json()).log is None
