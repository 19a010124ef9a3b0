"""`Table.search` against what a user would write: one fixed fetch, reranked in NumPy."""

import itertools
import time
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
import sqlalchemy as sa

import ebbing.sql
from benchmarks import data
from benchmarks.harness import OURS, Unchecked, race
from tests import postgres

NOW, K, QUERIES, PEER = time.time(), 10, 20, "a fixed fetch and NumPy"
DECAYS = {"untyped": ebbing.DecayTable(), "fact": data.TABLE.curves["fact"]}
DEPTHS = (10, 15, 20, 30, 40, 60, 80, 100, 150, 200, 250, 300, 400, 500, 700, 1000)
FETCH = sa.text(
    "SELECT id, text, created_at, embedding <=> CAST(:query AS vector) AS distance FROM memories"
    " WHERE evicted_at IS NULL ORDER BY distance LIMIT :depth"
)
RECORD = sa.text(
    "UPDATE memories SET access_count = coalesce(access_count, 0) + 1, last_accessed_at = :now"
    " WHERE id = ANY(:ids) AND coalesce(last_accessed_at, 0) <= :now - 60"
)
resources = ExitStack()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with resources:
        yield


@cache
def database(rows):
    """Return the URL of a table with an HNSW index, the rows' ages, and each query's cosines."""
    url = resources.enter_context(postgres.server("maintenance_work_mem=256MB", pgvector=True))
    vectors, queries = data.real_embeddings(rows, QUERIES)
    ages = np.random.default_rng(4).uniform(0, 730, rows)
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(
            "CREATE EXTENSION vector; CREATE TABLE memories (id INTEGER PRIMARY KEY, text TEXT,"
            " created_at FLOAT, embedding VECTOR(384), tier TEXT DEFAULT 'episodic',"
            " access_count INTEGER, last_accessed_at FLOAT, evicted_at FLOAT)"
        )
        copy = "COPY memories (id, text, created_at, embedding) FROM STDIN"
        with connection.connection.cursor().copy(copy) as loading:
            for id, (age, vector) in enumerate(zip(ages.tolist(), vectors, strict=True)):
                loading.write_row((id, f"memory {id}", NOW - age * 86_400, str(vector.tolist())))
        connection.exec_driver_sql(
            "CREATE INDEX ON memories USING hnsw (embedding vector_cosine_ops); ANALYZE"
        )
    return url, ages, queries, queries @ vectors.T


def least_depth(cosines, factors):
    """Return the least depth that holds 99% of the true top 10s."""
    best = np.argsort(-cosines * factors)[:, :K]
    ranks = np.take_along_axis(np.argsort(np.argsort(-cosines)), best, axis=1)
    return next((depth for depth in DEPTHS if (ranks < depth).mean() >= 0.99), DEPTHS[-1])


@race(
    "`Table.search` on pgvector, {rows:,} real, {decay}, {recording}: 20 queries",
    {PEER: 1.5},
    cases=[
        {"rows": 20_000, "decay": decay, "recording": recording}
        for decay in DECAYS
        for recording in ("not recording", "recording")
    ],
    rounds=10,
)
def test_search(rows, decay, recording):
    url, ages, queries, cosines = database(rows)
    days = np.arange(732.0)
    curve = ebbing.adjusted_similarity(np.ones(len(days)), days, decay=DECAYS[decay])
    depth = least_depth(cosines, np.interp(ages, days, curve))
    is_recording = recording == "recording"
    # The peer sets its depth once for each connection.
    deepened = {"options": f"-c hnsw.ef_search={max(depth, 40)}"}
    engine, peers_engine = sa.create_engine(url), sa.create_engine(url, connect_args=deepened)
    resources.callback(engine.dispose)
    resources.callback(peers_engine.dispose)
    table = ebbing.sql.Table(
        engine,
        "memories",
        columns=ebbing.Columns.only(
            *("created_at", "tier", "access_count", "last_accessed_at", "evicted_at", "embedding")
        ),
        decay=DECAYS[decay],
        record=is_recording,
    )
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE memories SET last_accessed_at = NULL WHERE access_count > 0"
        )
    # Each search comes a minute after the last, so that its accesses count.
    minutes = itertools.count(NOW - 86_400, 61)

    def by_hand(query):
        now = next(minutes)
        with peers_engine.begin() as connection:
            found = connection.execute(FETCH, {"query": str(query.tolist()), "depth": depth}).all()
            ids, _, created, distances = zip(*found, strict=True)
            factors = np.interp((now - np.array(created)) / 86_400, days, curve)
            best = np.argsort((np.array(distances) - 1) * factors)[:K]
            if is_recording:
                connection.execute(RECORD, {"now": now, "ids": [ids[at] for at in best]})
        return [found[at] for at in best]

    return {
        OURS: Unchecked(lambda: [table.search(q, k=K, now=next(minutes)) for q in queries]),
        PEER: Unchecked(lambda: list(map(by_hand, queries))),
    }
