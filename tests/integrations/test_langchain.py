import asyncio
import copy
import uuid

import chromadb
import numpy as np
import pytest
from langchain_chroma import Chroma
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore
from qdrant_client import QdrantClient, models

import ebbing
from ebbing.integrations.langchain import DecayRetriever
from tests.helpers import NOW
from tests.integrations.test_chroma import Hosted

pytestmark = pytest.mark.one_level

EMBEDDING = DeterministicFakeEmbedding(size=64)
TEXTS = [f"memory {row}" for row in range(600)]
AGES = np.random.default_rng(0).uniform(0, 900, 600)
SHARP = ebbing.Exponential(5, floor=0)


class CountingStore(InMemoryVectorStore):
    """The real store. It notes how deep each search went, and can answer in distances."""

    as_distance = False

    def similarity_search_with_score_by_vector(self, embedding, k=4, **kwargs):
        self.depths.append(k)
        found = super().similarity_search_with_score_by_vector(embedding, k, **kwargs)
        return [(document, 1 - score) for document, score in found] if self.as_distance else found


@pytest.fixture
def vectors():
    store = CountingStore(EMBEDDING)
    store.depths = []
    created = (NOW.timestamp() - AGES * 86_400).tolist()
    store.add_texts(
        TEXTS, [{"created_at": at, "tenant": row % 2} for row, at in enumerate(created)]
    )
    return store


def truth(decay, **options):
    found = ebbing.search(
        EMBEDDING.embed_documents(TEXTS), EMBEDDING.embed_query("q"), AGES, decay=decay, **options
    )
    return [TEXTS[row] for row in found.ids]


def texts(documents):
    return [document.page_content for document in documents]


def test_it_fetches_deeper_until_exact_and_keeps_no_state(vectors):
    before = copy.deepcopy(vectors.store)
    retriever = DecayRetriever(vectorstore=vectors, decay=SHARP, now=NOW)
    assert texts(retriever.invoke("q")) == truth(SHARP, k=4)
    assert vectors.depths == [60, 240, 1000]
    assert texts(asyncio.run(retriever.ainvoke("q", k=7))) == truth(SHARP, k=7)
    assert vectors.store == before


def test_it_stops_at_once_when_it_can_and_at_the_cap_when_it_must(vectors):
    assert DecayRetriever(vectorstore=vectors, decay=None).search("q").exact
    assert (
        not DecayRetriever(vectorstore=vectors, decay=SHARP, now=NOW, max_fetch=50)
        .search("q")
        .exact
    )
    assert vectors.depths == [32, 50]


def test_recent_documents_do_not_bypass_the_caller_s_filter(vectors):
    only = {"filter": lambda document: document.metadata["tenant"] == 1}
    options = {"vectorstore": vectors, "decay": SHARP, "now": NOW}
    expected = truth(SHARP, k=4, where=np.arange(600) % 2 == 1)
    assert texts(DecayRetriever(**options, search_kwargs=only).invoke("q")) == expected
    assert texts(asyncio.run(DecayRetriever(**options).ainvoke("q", **only))) == expected
    assert DecayRetriever(**options).invoke("q", filter=lambda _: False) == []
    with pytest.raises(ValueError, match="filter"):
        DecayRetriever(**options, **only)


def test_distances_must_be_declared(vectors):
    options = {"vectorstore": vectors, "decay": SHARP, "now": NOW}
    with pytest.raises(ValueError, match="not distances"):
        DecayRetriever(**options, distance="cosine").invoke("q")
    vectors.as_distance = True
    with pytest.raises(ValueError, match='pass distance="cosine"'):
        DecayRetriever(**options).invoke("q")
    assert texts(DecayRetriever(**options, distance="cosine").invoke("q")) == truth(SHARP, k=4)


def test_a_store_that_filters_after_its_own_cut_is_not_taken_for_exhausted(vectors):
    class LikeFaiss(InMemoryVectorStore):
        def similarity_search_with_score(self, query, k=4, filter=None, fetch_k=20):
            nearest = vectors.similarity_search_with_score(query, fetch_k)
            return [(document, score) for document, score in nearest if filter(document)][:k]

    retriever = DecayRetriever(vectorstore=LikeFaiss(EMBEDDING), decay=SHARP, now=NOW)
    assert texts(retriever.invoke("q", filter=bool)) == truth(SHARP, k=4)
    assert not retriever.search("q", filter=bool, fetch_k=20).exact


def test_metadata_that_cannot_be_read_fails_no_search_and_is_logged_by_id(vectors, caplog):
    (best,) = vectors.similarity_search("q", 1)
    vectors.store[best.id]["metadata"] |= {"created_at": "last spring", "type": "note"}
    assert DecayRetriever(vectorstore=vectors, decay=SHARP, now=NOW).invoke("q")[0].id == best.id
    assert best.id in caplog.text


def test_a_field_may_be_absent_from_the_first_page(vectors):
    for document in vectors.similarity_search("q", 40):
        del vectors.store[document.id]["metadata"]["created_at"]
    retriever = DecayRetriever(vectorstore=vectors, decay=SHARP, now=NOW, missing_age_days=0)
    assert texts(retriever.invoke("q")) == truth(None, k=4)
    with pytest.raises(ValueError, match="no row has: created_at"):
        DecayRetriever(vectorstore=vectors, columns={"created_at": "at"}).invoke("q")


class CountingEmbedding(DeterministicFakeEmbedding):
    queries: list[str] = []  # noqa: RUF012

    def embed_query(self, text):
        self.queries.append(text)
        return super().embed_query(text)


class Delegating(InMemoryVectorStore):
    """Searches through a store of its own, as `PGVectorStore` does."""

    def __init__(self, embedding):
        self.inner = InMemoryVectorStore(embedding)
        self.embedding, self.store = embedding, self.inner.store

    def similarity_search_with_score(self, query, k):
        return self.inner.similarity_search_with_score(query, k)


def on_chroma(model):
    settings = chromadb.Settings(anonymized_telemetry=False)
    space = {"hnsw:space": "cosine"}
    client = chromadb.EphemeralClient(settings)
    return Chroma(uuid.uuid4().hex, model, client=client, collection_metadata=space)


def on_qdrant(model):
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=8, distance="Cosine"))
    return QdrantVectorStore(client, "memories", model)


@pytest.mark.parametrize("make", [InMemoryVectorStore, Delegating, on_chroma, on_qdrant])
def test_a_query_is_embedded_once_for_each_search(make):
    model = CountingEmbedding(size=8)
    store = make(model)
    store.add_texts(TEXTS[:100], [{"created_at": "2001-01-01"}] * 100)
    retriever = DecayRetriever(vectorstore=store, decay=SHARP, baseline=-1)
    model.queries.clear()
    assert len(retriever.invoke("q")) == len(asyncio.run(retriever.ainvoke("q"))) == 4
    assert model.queries == ["q", "q"]
    assert store.embeddings is model


def test_it_keeps_within_chroma_cloud_s_quota():
    store = on_chroma(EMBEDDING)
    store.add_texts(TEXTS[:400], [{"created_at": "2001-01-01"}] * 400)
    store._chroma_collection = hosted = Hosted(store._collection)
    hits = DecayRetriever(vectorstore=store, decay=SHARP, baseline=-1).search("q")
    assert (len(hits), hits.exact, hosted.refusals) == (4, False, 1)
