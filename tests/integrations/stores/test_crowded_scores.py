"""On every store, a year-old answer survives among fresh noise that scores as it does with e5."""

import uuid
from inspect import signature

import numpy as np
import pytest
from langchain_chroma import Chroma
from langchain_community.vectorstores import FAISS
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore, SparseEmbeddings, SparseVector
from llama_index.core import MockEmbedding, QueryBundle, StorageContext, VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore
from qdrant_client import QdrantClient, models

from ebbing.integrations import qdrant
from ebbing.integrations._rerank_fields import RerankFields
from ebbing.integrations.langchain import DecayRetriever
from ebbing.integrations.llamaindex import DecayPostprocessor
from ebbing.ranking.options import Keywords, Options
from ebbing.testing.rows import ago, row
from tests.integrations.stores import places

pytestmark = pytest.mark.one_level

ANSWER, ROWS = 0, 80
rng = np.random.default_rng(0)
COSINES = np.array([0.87, *rng.normal(0.77, 0.012, ROWS - 1)])
ACROSS = rng.normal(size=(ROWS, places.DIM - 1))
ACROSS *= (np.sqrt(1 - COSINES**2) / np.linalg.norm(ACROSS, axis=1))[:, np.newaxis]
VECTORS = np.column_stack([COSINES, ACROSS]).astype(np.float32)
QUERY = np.eye(places.DIM, dtype=np.float32)[0]
TEXTS = [f"memory {id}" for id in range(ROWS)]
# The `fact` curve halves the part of the answer's 0.87 that is above a baseline of 0.75.
AT_THREE_QUARTERS = pytest.approx(0.81, abs=1e-4)

any_size = pytest.mark.parametrize("size", [12, ROWS])


@pytest.fixture(autouse=True)
def crowded_vectors(monkeypatch):
    monkeypatch.setattr(places, "VECTORS", VECTORS)
    monkeypatch.setattr(places, "QUERY", QUERY)


def memories(size):
    return [
        row(id, tier=None, memory_type="fact", created_at=ago(400 if id == ANSWER else 0))
        for id in range(size)
    ]


def payloads(size):
    return list(map(places.as_payload, memories(size)))


@any_size
def test_an_adapter_is_made_with_a_baseline(place, size):
    place.put(memories(size))
    assert place.search(5)[0][0] == ANSWER
    assert ANSWER not in dict(place.wrap(baseline=0).search(5))
    assert place.wrap(baseline=0.75).search(5)[0] == (ANSWER, AT_THREE_QUARTERS)


@pytest.mark.parametrize("place", ["mem0_qdrant", "mem0_chroma", "chroma", "qdrant"], indirect=True)
def test_a_search_s_baseline_replaces_the_adapter_s(place):
    place.wrap(baseline=0).put(memories(12))
    assert place.search(5, baseline="auto")[0][0] == ANSWER
    assert place.search(5, baseline=0.75)[0] == (ANSWER, AT_THREE_QUARTERS)
    assert ANSWER not in dict(place.search(5))


@any_size
def test_hits_report_their_baseline_under_l2(on_chroma, size):
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=places.DIM, distance="Euclid"))
    for place in (on_chroma.wrap(), places.QdrantPlace(client).wrap()):
        place.put(memories(size))
        hits = place.adapter.search(QUERY, k=5)
        assert 0.72 < hits.baseline < 0.77
        assert hits[0].adjusted_similarity == pytest.approx((0.87 + hits.baseline) / 2, abs=1e-4)
        assert place.adapter.search(QUERY, baseline=0.5).baseline == 0.5


@any_size
def test_mem0_s_keyword_boosts_do_not_hide_the_crowding(on_mem0_pgvector, size):
    """The answer and a quarter of the others are old and have the query's word."""
    place = on_mem0_pgvector.wrap()
    with_word = {"text_lemmatized": "query " * 50, "created_at": ago(400)}
    place.put([each | (with_word if each["id"] % 4 == 0 else {}) for each in memories(size)])
    found = place.memory.search("query", filters={"user_id": "ada"}, explain=True)["results"]
    details = found[0]["score_details"]
    assert details["max_possible_score"] == 2
    assert place.search(5)[0][0] == ANSWER
    assert ANSWER not in dict(place.search(5, baseline=0))
    expected = (0.81 + details["bm25_score"] / 2) / 2
    assert place.search(5, baseline=0.75)[0] == (ANSWER, pytest.approx(expected, abs=1e-4))


@any_size
@pytest.mark.parametrize("kind", [InMemoryVectorStore, FAISS, Chroma, QdrantVectorStore])
def test_langchain(chroma_client, kind, size):
    settings = {
        Chroma: {"client": chroma_client, "collection_name": uuid.uuid4().hex},
        QdrantVectorStore: {"location": ":memory:", "distance": models.Distance.EUCLID},
    }
    store = kind.from_texts(TEXTS[:size], places.Lookup(), payloads(size), **settings.get(kind, {}))
    default, plain = (DecayRetriever(vectorstore=store, **each) for each in ({}, {"baseline": 0}))
    hits = default.search("q")
    assert hits[0].item.page_content == TEXTS[ANSWER]
    assert 0.72 < hits.baseline < 0.77
    for documents in (plain.invoke("q"), default.invoke("q", baseline=0)):
        assert TEXTS[ANSWER] not in [each.page_content for each in documents]
    assert plain.search("q", baseline=0.75)[0].adjusted_similarity == AT_THREE_QUARTERS


@any_size
@pytest.mark.parametrize("score", ["cosine", "exp(-distance)"])
def test_llamaindex(chroma_client, score, size):
    store = None
    if score != "cosine":
        store = ChromaVectorStore(chroma_client.create_collection(uuid.uuid4().hex))
    index = VectorStoreIndex(
        [
            TextNode(text=TEXTS[id], embedding=VECTORS[id].tolist(), metadata=metadata)
            for id, metadata in enumerate(payloads(size))
        ],
        storage_context=StorageContext.from_defaults(vector_store=store),
        embed_model=MockEmbedding(places.DIM),
    )
    query = QueryBundle("q", embedding=QUERY.tolist())
    nodes = index.as_retriever(similarity_top_k=20).retrieve(query)
    assert DecayPostprocessor().postprocess_nodes(nodes)[0].text == TEXTS[ANSWER]
    plain = DecayPostprocessor.from_json(DecayPostprocessor(baseline=0).to_json())
    assert plain.postprocess_nodes(nodes)[-1].text == TEXTS[ANSWER]


@pytest.mark.parametrize(
    "fusion",
    [
        models.FusionQuery(fusion="rrf"),
        models.FusionQuery(fusion="dbsf"),
        models.RrfQuery(rrf=models.Rrf(k=60)),
    ],
    ids=str,
)
class TestQdrantFusion:
    """Both rankings have the answer first. Its 1/3 is halved, and so ties with the fourth's 1/6."""

    def check(self, hits):
        (answer,) = [hit for hit in hits if hit.age_days > 365]
        assert (answer.similarity, answer.adjusted_similarity) == (1 / 3, 1 / 6)

    def test_the_collection(self, fusion):
        client = QdrantClient(":memory:")
        vectors = models.VectorParams(size=places.DIM, distance="Cosine")
        client.create_collection("c", {"title": vectors, "body": vectors})
        client.upload_collection("c", {"title": VECTORS, "body": VECTORS}, payloads(ROWS))
        prefetch = [
            models.Prefetch(query=QUERY.tolist(), using=name, limit=ROWS)
            for name in ("title", "body")
        ]
        collection = qdrant.DecayCollection(client, "c")
        self.check(collection.search(fusion, k=5, prefetch=prefetch))
        as_given = collection.search(fusion, prefetch=prefetch, normalize=None)
        assert [hit.similarity for hit in as_given] == [hit.item.score for hit in as_given]

    def test_langchain_s_hybrid_mode(self, fusion):
        class Words(SparseEmbeddings):
            def embed_query(self, text):
                return SparseVector(indices=[0], values=[places.Lookup().embed_query(text)[0]])

            def embed_documents(self, texts):
                return list(map(self.embed_query, texts))

        store = QdrantVectorStore.from_texts(
            TEXTS,
            places.Lookup(),
            payloads(ROWS),
            location=":memory:",
            retrieval_mode="hybrid",
            sparse_embedding=Words(),
        )
        self.check(DecayRetriever(vectorstore=store, k=5).search("q", hybrid_fusion=fusion))


@pytest.mark.parametrize("baseline", ["mean", True, float("nan")])
def test_a_bad_baseline_is_refused_when_an_adapter_is_made(on_qdrant, baseline):
    for make in (on_qdrant.wrap, DecayPostprocessor):
        with pytest.raises((TypeError, ValueError), match="baseline"):
            make(baseline=baseline)


@pytest.mark.parametrize("name", ["distance", "now", "since", "until", "base_line"])
def test_an_adapter_is_not_made_with_a_metric_a_time_or_an_unknown_option(on_qdrant, name):
    with pytest.raises(TypeError, match=f"no {name}:|{name}.*no such option"):
        on_qdrant.wrap(**{name: None})


def test_the_pydantic_adapters_have_every_option_with_its_default():
    parameters = signature(Options).parameters
    assert vars(RerankFields()) == {
        name: parameters[name].default for name in Keywords.__optional_keys__
    }
