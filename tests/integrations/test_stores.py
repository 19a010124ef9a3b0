"""Each row of the manual's table, declared as it is written there, against the real store."""

import asyncio
import json
import re
import sqlite3
import uuid
from pathlib import Path

import apsw
import asyncpg
import chromadb
import faiss
import lancedb
import numpy as np
import psycopg
import pytest
import sqlite_vec
from langchain_chroma import Chroma
from langchain_community.vectorstores import FAISS
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_elasticsearch import ElasticsearchStore
from langchain_postgres import PGEngine, PGVector, PGVectorStore
from langchain_qdrant import QdrantVectorStore
from llama_index.core import MockEmbedding, QueryBundle, StorageContext, VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_index.vector_stores.lancedb import LanceDBVectorStore
from qdrant_client import QdrantClient, models

from ebbing import Columns, aretrieve, retrieve
from ebbing.integrations.langchain import DecayRetriever
from ebbing.integrations.llamaindex import DecayPostprocessor
from tests import postgres
from tests.helpers import NOW, ago

pytestmark = pytest.mark.one_level

PAGE = (Path(__file__).parents[2] / "docs/retrieving.md").read_text(encoding="utf-8")
TABLE = {
    store: {} if declared == "nothing" else eval(f"dict({declared.strip('`')})")
    for store, declared in re.findall(r"(?m)^\| (.*) \| .* \| (.*) \| ran \|$", PAGE)
}

ROWS, DIM, K = 300, 16, 5
rng = np.random.default_rng(0)
VECTORS = rng.normal(0.6, 1, (ROWS + 1, DIM)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
VECTORS, QUERY = VECTORS[:ROWS], VECTORS[ROWS]
COSINES = VECTORS.astype(float) @ QUERY
AGES = rng.uniform(0, 3000, ROWS)
IDS = [str(row) for row in range(ROWS)]
METADATA = [{"created_at": ago(days).isoformat(), "memory_type": "fact"} for days in AGES]


def check(scores, similarities=COSINES, baseline=0):
    """The scores tell the rows apart, so equal scores mean the same rows."""
    lost = np.maximum(similarities - baseline, 0) * np.minimum(0.5, AGES / 365)
    everything = similarities - lost
    assert scores == pytest.approx(np.sort(everything)[::-1][:K], abs=1e-5)


def check_hits(hits, similarities=COSINES):
    check([hit.adjusted_similarity for hit in hits], similarities, hits.baseline)
    assert hits.exact


def search(store, fetch, columns=Columns(), similarities=COSINES):
    check_hits(retrieve(fetch, k=K, now=NOW, columns=columns, **TABLE[store]), similarities)


def inside(parent, similarity):
    return Columns(
        similarity=similarity,
        created_at=f"{parent}.created_at",
        memory_type=f"{parent}.memory_type",
    )


def test_every_row_marked_as_run_is_named_here():
    source = Path(__file__).read_text(encoding="utf-8")
    assert len(TABLE) > 15
    assert [store for store in TABLE if f'"{store}"' not in source] == []


def test_one_shallow_fetch_would_miss_some_of_the_best():
    best = np.argsort(-COSINES * np.maximum(0.5, 1 - AGES / 365))[:K]
    assert not set(best) <= set(np.argsort(-COSINES)[:32])


@pytest.fixture(scope="module")
def chroma():
    return chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))


@pytest.fixture(scope="module")
def pgvector():
    """The URL of a server whose table `memories` holds the rows."""
    with postgres.server("fsync=off", pgvector=True) as url:
        with psycopg.connect(url.replace("+psycopg", "")) as db:
            db.execute("CREATE EXTENSION vector")
            db.execute(f"CREATE TABLE memories (embedding vector({DIM}), metadata jsonb)")
            db.cursor().executemany(
                "INSERT INTO memories VALUES (%s, %s)",
                zip(map(str, VECTORS.tolist()), map(json.dumps, METADATA), strict=True),
            )
        yield url


@pytest.mark.parametrize(
    ("store", "space"),
    [
        ("Chroma, default space `l2`", None),
        ("Chroma, space `cosine` or `ip`", "cosine"),
        ("Chroma, space `cosine` or `ip`", "ip"),
    ],
)
def test_chroma(chroma, store, space):
    collection = chroma.create_collection(
        uuid.uuid4().hex, configuration=space and {"hnsw": {"space": space}}
    )
    collection.add(IDS, VECTORS, METADATA)

    def fetch(n):
        found = collection.query([QUERY], n_results=n)
        return {name: found[name][0] for name in ("ids", "distances", "metadatas")}

    search(store, fetch, inside("metadatas", "distances"))
    with pytest.raises(ValueError, match="so they are distances"):
        retrieve(fetch, k=K, columns=inside("metadatas", "distances"))


@pytest.mark.parametrize(
    ("store", "kind"),
    [("faiss, `IndexFlatL2`", faiss.IndexFlatL2), ("faiss, `IndexFlatIP`", faiss.IndexFlatIP)],
)
def test_faiss(store, kind):
    index = kind(DIM)
    index.add(VECTORS)

    def fetch(n):
        (scores,), (rows,) = index.search(QUERY[np.newaxis], n)
        pairs = zip(scores, rows, strict=True)
        return [METADATA[row] | {"similarity": score} for score, row in pairs if row >= 0]

    search(store, fetch)


@pytest.mark.parametrize(
    ("store", "metric"), [("LanceDB, default", None), ("LanceDB, `cosine`", "cosine")]
)
def test_lancedb(tmp_path, store, metric):
    rows = [each | {"vector": vector} for each, vector in zip(METADATA, VECTORS, strict=True)]
    query = lancedb.connect(tmp_path).create_table("memories", rows).search(QUERY)
    query = query.distance_type(metric) if metric else query
    search(store, lambda n: query.limit(n).to_arrow(), Columns(similarity="_distance"))


@pytest.mark.parametrize("store", ["pgvector, `<=>`", "pgvector, `<->`", "pgvector, `<#>`"])
def test_pgvector_through_asyncpg_which_hands_over_json_text(pgvector, store):
    operator = store.split("`")[1]
    select = f"SELECT metadata, embedding {operator} $1 AS d FROM memories ORDER BY d LIMIT $2"

    async def main():
        db = await asyncpg.connect(pgvector.replace("+psycopg", ""))
        try:
            return await aretrieve(
                lambda n: db.fetch(select, str(QUERY.tolist()), n),
                k=K,
                now=NOW,
                columns=inside("metadata", "d"),
                **TABLE[store],
            )
        finally:
            await db.close()

    check_hits(asyncio.run(main()))


def test_pgvector_s_hnsw_is_exact_only_once_told_to_go_past_forty_rows(pgvector):
    select = "SELECT metadata, embedding <=> %s AS d FROM memories ORDER BY d LIMIT %s"
    with psycopg.connect(pgvector.replace("+psycopg", "")) as db:
        db.execute("CREATE INDEX ON memories USING hnsw (embedding vector_cosine_ops)")
        db.execute("SET enable_seqscan = off")

        def fetch(n):
            return db.execute(select, (str(QUERY.tolist()), n)).fetchall()

        options = {"k": K, "now": NOW, "columns": inside("0", 1), "distance": "cosine"}
        assert not retrieve(fetch, **options).exact
        db.execute("SET hnsw.iterative_scan = strict_order")
        check_hits(retrieve(fetch, **options))
        db.rollback()


@pytest.mark.parametrize(
    ("store", "metric"),
    [
        ("Qdrant, `Cosine` or `Dot`", "Cosine"),
        ("Qdrant, `Cosine` or `Dot`", "Dot"),
        ("Qdrant, `Euclid`", "Euclid"),
    ],
)
def test_qdrant(store, metric):
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=DIM, distance=metric))
    client.upload_collection("memories", VECTORS, METADATA)

    def fetch(n):
        return client.query_points("memories", QUERY, limit=n).points

    search(store, fetch, inside("payload", "score"))
    wrong = None if TABLE[store] else "cosine"
    with pytest.raises(ValueError, match="from the first hit to the last"):
        retrieve(fetch, k=K, columns=inside("payload", "score"), distance=wrong)


@pytest.mark.parametrize(
    ("store", "metric"),
    [("sqlite-vec, default", ""), ("sqlite-vec, `cosine`", "distance_metric=cosine")],
)
def test_sqlite_vec(store, metric):
    db = apsw.Connection(":memory:")  # not every Python's sqlite3 can load extensions
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.execute(f"CREATE VIRTUAL TABLE memories USING vec0(v float[{DIM}] {metric}, +metadata text)")
    db.executemany(
        "INSERT INTO memories (v, metadata) VALUES (?, ?)",
        zip(map(bytes, VECTORS), map(json.dumps, METADATA), strict=True),
    )
    select = "SELECT metadata, distance FROM memories WHERE v MATCH ? AND k = ? ORDER BY distance"
    search(store, lambda n: db.execute(select, (bytes(QUERY), n)), inside("0", 1))


def test_fts5():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    db.execute("CREATE VIRTUAL TABLE memories USING fts5(text, metadata UNINDEXED)")
    texts = ["office " * (row % 3 == 0) * (1 + row % 7) + "word " * row for row in range(ROWS)]
    db.executemany(
        "INSERT INTO memories VALUES (?, ?)", zip(texts, map(json.dumps, METADATA), strict=True)
    )
    select = "SELECT rowid, metadata, rank FROM memories('office') ORDER BY rank LIMIT ?"
    bm25 = np.zeros(ROWS)
    for row in db.execute(select, (ROWS,)):
        bm25[row["rowid"] - 1] = -row["rank"]
    search(
        "SQLite FTS5, `rank`",
        lambda n: db.execute(select, (n,)).fetchall(),
        inside("metadata", "rank"),
        bm25 / bm25.max(),
    )
    db.close()


class Lookup(Embeddings):
    """A document's text is its row number. Qdrant embeds one other, to learn the size."""

    def embed_documents(self, texts):
        return [VECTORS[int(text) if text in IDS else 0].tolist() for text in texts]

    def embed_query(self, text):
        return QUERY.tolist()


class TestLangChain:
    def check(self, vectorstore, store, wrong=None):
        retriever = DecayRetriever(vectorstore=vectorstore, k=K, now=NOW, **TABLE[store])
        check_hits(retriever.search("q"))
        if wrong:
            with pytest.raises(ValueError, match="it is read from the store"):
                DecayRetriever(vectorstore=vectorstore, distance=wrong).invoke("q")

    def check_read_from_the_store(self, vectorstore, wrong):
        self.check(vectorstore, "LangChain's Chroma, FAISS, PGVector or Qdrant", wrong)

    @pytest.mark.parametrize("space", [None, "cosine", "ip"])
    def test_chroma(self, chroma, space):
        store = Chroma(
            uuid.uuid4().hex,
            Lookup(),
            client=chroma,
            collection_metadata=space and {"hnsw:space": space},
        )
        store.add_texts(IDS, METADATA)
        self.check_read_from_the_store(store, "l2")

    @pytest.mark.parametrize("strategy", ["EUCLIDEAN_DISTANCE", "COSINE", "MAX_INNER_PRODUCT"])
    def test_faiss(self, strategy):
        store = FAISS.from_texts(IDS, Lookup(), METADATA, distance_strategy=strategy)
        self.check_read_from_the_store(store, "cosine")
        retriever = DecayRetriever(vectorstore=store, k=K, now=NOW)
        check_hits(asyncio.run(retriever.asearch("q", filter={"memory_type": "fact"})))

    @pytest.mark.parametrize("strategy", ["cosine", "l2", "inner"])
    def test_pgvector(self, pgvector, strategy):
        store = PGVector(
            Lookup(), connection=pgvector, collection_name=strategy, distance_strategy=strategy
        )
        store.add_texts(IDS, METADATA)
        self.check_read_from_the_store(store, "squared_l2")

    @pytest.mark.parametrize("metric", ["Cosine", "Dot", "Euclid"])
    def test_qdrant(self, metric):
        store = QdrantVectorStore.from_texts(
            IDS, Lookup(), METADATA, location=":memory:", distance=models.Distance(metric)
        )
        self.check_read_from_the_store(store, "cosine")

    def test_in_memory(self):
        store = InMemoryVectorStore.from_texts(IDS, Lookup(), METADATA)
        self.check(store, "LangChain's in-memory store")

    def test_pgvectorstore(self, pgvector):
        engine = PGEngine.from_connection_string(pgvector)
        engine.init_vectorstore_table("documents", DIM)
        store = PGVectorStore.create_sync(engine, Lookup(), "documents")
        store.add_texts(IDS, METADATA)
        self.check(store, "LangChain's `PGVectorStore`, default")
        asyncio.run(engine.close())

    def test_elasticsearch_is_given_as_many_candidates_as_hits(self):
        class Server:
            """Stands in for the client's connection, with the server's rule about k."""

            _headers = {}  # noqa: RUF012

            def options(self, **_):
                return self

            def search(self, *, knn, size, **_):
                assert knn["num_candidates"] >= knn["k"]
                assert knn["boost"] == 1
                hits = [
                    {
                        "_id": IDS[row],
                        "_score": (1 + COSINES[row]) / 2,
                        "_source": {"text": IDS[row], "metadata": METADATA[row]},
                    }
                    for row in np.argsort(-COSINES)[:size]
                ]
                return {"hits": {"hits": hits}}

        store = ElasticsearchStore("memories", embedding=Lookup(), client=Server())
        hits = DecayRetriever(vectorstore=store, k=K, now=NOW).search(
            "q", custom_query=lambda body, _: {"knn": body["knn"] | {"boost": 1}}
        )
        check_hits(hits, (1 + COSINES) / 2)


class TestLlamaIndex:
    def scores(self, vector_store, **declared):
        nodes = [
            TextNode(text=text, embedding=vector, metadata=metadata)
            for text, vector, metadata in zip(IDS, VECTORS.tolist(), METADATA, strict=True)
        ]
        index = VectorStoreIndex(
            nodes,
            storage_context=StorageContext.from_defaults(vector_store=vector_store),
            embed_model=MockEmbedding(DIM),
        )
        retriever = index.as_retriever(similarity_top_k=ROWS)
        found = retriever.retrieve(QueryBundle("q", embedding=QUERY.tolist()))
        best = DecayPostprocessor(top_k=K, now=NOW, **declared).postprocess_nodes(found)
        return [each.score for each in best]

    def test_default(self):
        check(self.scores(None, **TABLE["LlamaIndex's default store"]))

    def test_faiss(self):
        declared = TABLE["LlamaIndex over faiss, `IndexFlatL2`"]
        check(self.scores(FaissVectorStore(faiss.IndexFlatL2(DIM)), **declared))
        with pytest.raises(ValueError, match="so they are distances"):
            self.scores(FaissVectorStore(faiss.IndexFlatL2(DIM)))

    def test_chroma_and_lancedb(self, chroma, tmp_path):
        declared = TABLE["LlamaIndex over Chroma or LanceDB"]
        for store in (
            ChromaVectorStore(chroma.create_collection(uuid.uuid4().hex)),
            LanceDBVectorStore(str(tmp_path)),
        ):
            check(self.scores(store, **declared), np.exp(2 * COSINES - 2))
