"""A period, a past date, weights, variety and a budget, on every adapter and its real store."""

import asyncio
import uuid

import numpy as np
import pytest
from langchain_chroma import Chroma
from langchain_community.vectorstores import FAISS
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from langchain_postgres import PGVector
from langchain_qdrant import QdrantVectorStore
from llama_index.core import MockEmbedding, Settings
from llama_index.core.schema import NodeWithScore, TextNode
from qdrant_client import QdrantClient, models

import ebbing
from ebbing import Columns
from ebbing.integrations import qdrant
from ebbing.integrations.langchain import DecayRetriever
from ebbing.integrations.llamaindex import DecayPostprocessor
from ebbing.testing.rows import ago, row
from tests.integrations.stores import places
from tests.integrations.stores.conftest import LANGGRAPH, MEM0
from tests.integrations.stores.places import COSINES, NAMESPACE, QUERY, VECTORS

pytestmark = pytest.mark.one_level

FIELDS = {"weight": "trust", "stability": "strength", "group": "chat", "expires_at": "ends"}
MADE_WITH = {"decay": ebbing.Exponential(60, floor=0.1), "baseline": 0}
STATES = [{"evicted_at": ago(5)}, {"evicted_at": ago(50)}, {"ends": ago(5)}, {}, {}, {}]
ROWS = [
    row(id, created_at=ago(1 + id * 37 % 101), trust=1 - id % 4 / 10, strength=1 + id % 3)
    | {"chat": f"chat {id % 7}", "number": id, **STATES[id % 6]}
    for id in range(90)
]
PAYLOADS = list(map(places.as_payload, ROWS))
TEXTS = [f"memory {each['id']}" for each in ROWS]


def number(item):
    """Find a memory's number in any adapter's item."""
    if isinstance(item, dict):
        return item.get("metadata", item)["number"]
    (fields,) = [
        vars_ for name in ("payload", "value", "metadata") if (vars_ := getattr(item, name, None))
    ]
    return fields["number"]


def cost(item):
    return 2 + number(item) % 3


BUDGET = {"budget": 70, "cost": cost}  # more hits fit than any adapter's default k
SEARCHES = [
    (5, {}),
    (5, {"around": (ago(80), ago(70))}),
    (9, {"as_of": ago(20)}),
    (9, {"max_per_group": 1}),
    (9, {"max_overlap": 0.88}),
    (None, BUDGET),
    (3, BUDGET),
    (None, {"as_of": ago(20), "around": ago(40), "max_per_group": 2, "max_overlap": 0.9} | BUDGET),
]


def rerank_everything(k, **options):
    table = [p | {"similarity": COSINES[id], "v": VECTORS[id]} for id, p in enumerate(PAYLOADS)]
    columns = Columns(**FIELDS, embedding="v")
    return ebbing.rerank(table, k=k, columns=columns, **MADE_WITH, **options)


def check_every_search(hits_for):
    for k, options in SEARCHES:
        expected, hits = rerank_everything(k, **options), hits_for(k, **options)
        assert [number(hit.item) for hit in hits] == [number(hit.item) for hit in expected], options
        assert [hit.adjusted_similarity for hit in hits] == pytest.approx(
            [hit.adjusted_similarity for hit in expected], abs=1e-4
        )
        assert "curve" in hits[0].explain()
    dropped = {(number(each.item), each.reason) for each in hits.dropped}
    every = {(number(each.item), each.reason) for each in expected.dropped}
    # A store's own filter may have left out the memories that are newer than `as_of`.
    older = {each for each in every if ROWS[each[0]]["created_at"] <= options["as_of"]}
    assert older <= dropped <= every


def hits_of(place, k, **options):
    adapter = place.adapter
    if isinstance(place, places.LangGraphPlace):
        return adapter.hits(NAMESPACE, query="query", limit=k, **options)
    if isinstance(place, places.Mem0Place):
        return adapter.hits("query", filters={"user_id": "ada"}, top_k=k, threshold=0, **options)
    return adapter.search(QUERY, k=k, **options)


def accessed(place):
    return {id for id, each in place.everything().items() if each.get("access_count")}


def test_each_option_changes_the_answer():
    for k, options in SEARCHES[1:6]:
        plain, changed = rerank_everything(k or 20), rerank_everything(k, **options)
        assert [number(hit.item) for hit in changed] != [number(hit.item) for hit in plain]
    assert len(rerank_everything(None, **BUDGET)) > 20


def test_a_store_gives_what_reranking_everything_gives(place):
    place.put(ROWS)
    place.wrap(columns=Columns(**FIELDS), **MADE_WITH)
    embeds_again = isinstance(place, places.NotedPlace)
    if embeds_again:
        with pytest.raises(ValueError, match=r"no index_config.*Columns\(embedding="):
            place.search(3, max_overlap=0.9)
        place.adapter.store.index_config = place.store.index_config
    place.embeddings.texts.clear()

    assert len(place.search(9, as_of=ago(20))) == 9
    assert accessed(place) == set()
    options = {"max_overlap": 0.9, "budget": 12, "cost": cost}
    returned = [id for id, _ in place.search(None, **options)]
    assert returned == [number(hit.item) for hit in rerank_everything(None, **options)]
    assert accessed(place) == set(returned)

    check_every_search(lambda k, **options: hits_of(place, k, **options))
    assert embeds_again or set(place.embeddings.texts) <= {"query"}


@pytest.mark.parametrize("place", [LANGGRAPH[0], MEM0[0], "chroma", "qdrant"], indirect=True)
def test_a_named_embedding_wins_and_k_keeps_its_default(place):
    place.put(ROWS)
    assert len(place.search(None)) == (20 if isinstance(place, places.Mem0Place) else 10)
    place.wrap(columns=Columns(embedding=lambda _: [1, 0]), max_overlap=0.999)
    assert len(place.search(5)) == 1
    for name in ("around", "as_of"):
        with pytest.raises(TypeError, match=f"made with no {name}"):
            place.wrap(**{name: ago(1)})


class OnlySearches(VectorStore):
    """A store that gives neither its vectors nor its documents' ids."""

    from_texts = similarity_search = None

    def __init__(self, inner):
        self.inner = inner

    @property
    def embeddings(self):
        return self.inner.embeddings

    def similarity_search_with_score(self, query, k):
        found = self.inner.similarity_search_with_score(query, k)
        return [(each.model_copy(update={"id": None}), score) for each, score in found]


@pytest.mark.parametrize(
    "kind", [InMemoryVectorStore, FAISS, Chroma, QdrantVectorStore, PGVector, OnlySearches]
)
def test_langchain_gives_what_reranking_everything_gives(request, chroma_client, kind):
    settings = {
        Chroma: {"client": chroma_client, "collection_name": uuid.uuid4().hex},
        QdrantVectorStore: {"location": ":memory:"},
    }.get(kind, {})
    if kind is PGVector:
        address, _ = request.getfixturevalue("postgres_server")
        settings = {"connection": address.replace("postgresql:", "postgresql+psycopg:")}
    model, inner = places.Lookup(), InMemoryVectorStore if kind is OnlySearches else kind
    store = inner.from_texts(TEXTS, model, PAYLOADS, **settings)
    model.texts.clear()
    retriever = DecayRetriever(
        vectorstore=OnlySearches(store) if kind is OnlySearches else store,
        columns=Columns(**FIELDS),
        **MADE_WITH,
    )
    check_every_search(lambda k, **options: retriever.search("query", k=k, **options))
    assert kind is OnlySearches or set(model.texts) == {"query"}
    assert len(retriever.invoke("query")) == 4
    if kind is not PGVector:  # which is either blocking or asynchronous
        options = SEARCHES[-1][1]
        documents = asyncio.run(retriever.ainvoke("query", **options))
        assert documents == retriever.invoke("query", **options)


class NodeLookup(MockEmbedding):
    def _get_text_embedding(self, text):
        return VECTORS[int(text.rpartition("memory ")[2])].tolist()


def test_llamaindex_gives_what_reranking_everything_gives(monkeypatch):
    nodes = [
        NodeWithScore(node=TextNode(text=TEXTS[id], metadata=PAYLOADS[id]), score=COSINES[id])
        for id in range(len(ROWS))
    ]
    for each in nodes[::2]:
        each.node.embedding = VECTORS[number(each)].tolist()
    made_with, model = MADE_WITH | {"columns": Columns(**FIELDS)}, NodeLookup(places.DIM)
    check_every_search(
        lambda k, **options: DecayPostprocessor(top_k=k, embed_model=model, **made_with).hits(
            nodes, **options
        )
    )
    assert nodes[1].node.embedding is None

    varied = DecayPostprocessor(max_overlap=0.88, **made_with)
    monkeypatch.setattr(Settings, "_embed_model", None)
    with pytest.raises(ValueError, match="pass embed_model="):
        varied.postprocess_nodes(nodes)
    Settings.embed_model = model
    assert list(map(number, asyncio.run(varied.apostprocess_nodes(nodes)))) == [
        number(hit.item) for hit in rerank_everything(None, max_overlap=0.88)
    ]


def test_qdrant_compares_the_vector_that_the_query_uses_and_returns_none():
    client, settings = QdrantClient(":memory:"), models.VectorParams(size=8, distance="Cosine")
    client.create_collection("c", {"same": settings, "own": settings})
    client.upload_collection("c", {"same": np.ones((9, 8)), "own": VECTORS[:9]}, PAYLOADS[3:4] * 9)
    collection = qdrant.DecayCollection(client, "c", max_overlap=0.999)
    for using, count in {"same": 1, "own": 9}.items():
        prefetch = models.Prefetch(query=QUERY.tolist(), using=using)
        fused = collection.search(models.FusionQuery(fusion="rrf"), prefetch=[prefetch])
        for hits in (collection.search(QUERY, using=using), fused):
            assert [hit.item.vector for hit in hits] == [None] * count


def test_mem0_s_own_expiry_and_a_named_one_both_count_at_a_past_date(mem0):
    def expiring(id, own, named):
        return row(id, expiration_date=f"{ago(own):%Y-%m-%d}", ends=named and ago(named))

    mem0.put([expiring(1, 5, None), expiring(2, 50, 5), expiring(3, 5, 50), expiring(4, 5, 5)])
    for columns, then in [(Columns(), {1, 3, 4}), (Columns(expires_at="ends"), {1, 4})]:
        assert mem0.wrap(columns=columns).search(9) == []
        assert dict(mem0.search(9, as_of=ago(20))).keys() == then


def test_mem0_embeds_again_on_a_store_whose_vectors_it_hides(tmp_path):
    place = places.Mem0Place(
        "faiss", path=str(tmp_path), embedding_model_dims=places.DIM, distance_strategy="cosine"
    ).wrap()
    place.put([row(1), row(2, data="memory 1"), row(3)])
    assert len(place.search(9, max_overlap=0.999)) == 2


@pytest.mark.parametrize("graph", ["memory", "sqlite"], indirect=True)
def test_a_langgraph_search_with_no_query_takes_the_options(graph):
    graph.put(ROWS[:12])
    store = graph.wrap(columns=Columns(**FIELDS), record=False).adapter

    def listed(**options):
        return list(map(number, store.search(NAMESPACE, **options)))

    assert set(listed()) == {3, 4, 5, 9, 10, 11}
    assert set(listed(as_of=ago(20))) == {2, 4, 5, 6, 8, 9, 10}
    assert listed(around=ROWS[10]["created_at"], limit=1) == [10]
    assert listed(budget=2, cost=lambda _: 1) == listed(limit=2)
    assert listed(max_overlap=0) == listed(limit=1)


def test_langgraph_items_with_no_embedding_get_what_is_left_of_a_budget(on_memory):
    on_memory.put([row(1)])
    for key in "23":
        on_memory.store.put(NAMESPACE, key, {"text": "unindexed"}, index=False)
    found = on_memory.wrap().search(None, budget=2, cost=lambda _: 1, max_overlap=0.9)
    assert [(id, score is None) for id, score in found] == [(1, False), (2, True)]


def test_a_past_date_refreshes_no_time_to_live(on_sqlite):
    on_sqlite.store.ttl_config = {"default_ttl": 60}
    on_sqlite.wrap().adapter.put(NAMESPACE, "1", {"text": "memory 1"})
    on_sqlite.connection.execute("UPDATE store SET expires_at = '2100-01-01 00:00:00'")
    assert len(on_sqlite.search(1, as_of=ago(-1))) == 1
    assert on_sqlite.connection.execute("SELECT expires_at > '2099-12' FROM store").fetchone() == (
        1,
    )
