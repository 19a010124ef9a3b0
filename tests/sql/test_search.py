"""`Table.search` on a real pgvector, against `rerank` of every row."""

import asyncio
import json
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

import ebbing
from ebbing import Columns, sql
from ebbing.testing.rows import START, ago, row
from tests.sql.tables import Database
from tests.sql.test_awaited import engine_of
from tests.sql.test_drivers import url_for
from tests.sql.test_table import statements_of

pytestmark = pytest.mark.one_level

COLUMNS = Columns(embedding="embedding")
_rng = np.random.default_rng(0)
VECTORS = _rng.normal(size=(1500, 8)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
QUERY = VECTORS[7]
ROWS = [
    row(id, created_at=ago(days), tenant=id % 100, embedding=str(VECTORS[id].tolist()))
    | {"evicted_at": ago(2) if id % 9 == 0 else None}
    for id, days in enumerate(_rng.uniform(0, 700, len(VECTORS)))
]


@pytest.fixture
def db(pgvector_url):
    db = Database(pgvector_url)
    db.run("CREATE EXTENSION IF NOT EXISTS vector", "DROP TABLE IF EXISTS memories")
    yield db
    db.run("DROP TABLE IF EXISTS memories")
    db.engine.dispose()


def fill(db, rows=ROWS, *, created="TIMESTAMPTZ", kind="VECTOR(8)"):
    db.create(rows, more=f", created_at {created}, tenant INTEGER, embedding {kind}, meta JSONB")


def expected(rows=ROWS, columns=COLUMNS, k=10, **options):
    hits = [
        each | {"similarity": float(VECTORS[each["id"]] @ QUERY), "embedding": VECTORS[each["id"]]}
        for each in rows
    ]
    hits.sort(key=lambda hit: -hit["similarity"])
    return ids(ebbing.rerank(hits, k=k, now=START, baseline=0, columns=columns, **options))


def ids(hits):
    return [hit.item["id"] for hit in hits]


def table_of(engine, columns=COLUMNS, **options):
    return sql.Table(engine, "memories", columns=columns, baseline=0, **options)


def test_every_option_gives_what_reranking_all_rows_gives(db):
    fill(db)
    for fields, options in [
        ({}, {}),
        ({}, {"decay": ebbing.Exponential(200, floor=0.3), "min_similarity": 0.7}),
        ({}, {"since": ago(30), "until": ago(10)}),
        ({}, {"around": ago(300)}),
        ({}, {"as_of": ago(5)}),
        ({}, {"max_overlap": 0.8}),
        ({}, {"k": None, "budget": 200, "cost": lambda item: item["tenant"]}),
        ({"group": "tenant"}, {"max_per_group": 1}),
        ({"subject": "tenant"}, {}),
    ]:
        columns = Columns(embedding="embedding", **fields)
        hits = table_of(db.engine, columns, max_fetch=2000).search(QUERY, now=START, **options)
        assert (ids(hits), hits.exact) == (expected(columns=columns, **options), True), options


@pytest.mark.parametrize(
    "index",
    [
        "hnsw (embedding vector_cosine_ops) WITH (m = 8, ef_construction = 32)",
        "ivfflat (embedding vector_ip_ops) WITH (lists = 12)",
        "ivfflat (embedding vector_l2_ops) WITH (lists = 12)",
    ],
)
def test_an_index_is_used_and_never_cuts_a_search_short_under_autocommit(db, index):
    fill(db)
    db.run(f"CREATE INDEX nearest ON memories USING {index}")
    settings = "-c enable_seqscan=off -c hnsw.max_scan_tuples=100 -c ivfflat.max_probes=1"
    engine = sa.create_engine(
        db.url, isolation_level="AUTOCOMMIT", connect_args={"options": settings}, pool_size=1
    )
    table = table_of(engine, record=False)
    assert ids(table.search(QUERY, k=50, now=START)) == expected(k=50)
    for tenant in (3, 4):
        hits = table.search(QUERY, now=START, match={"tenant": tenant})
        assert ids(hits) == expected(ROWS[tenant::100])
    with engine.connect() as connection:
        assert connection.scalar(sa.text("SHOW hnsw.ef_search")) == "40"
        connection.execute(sa.text("SELECT pg_stat_force_next_flush()"))
        assert connection.scalar(sa.text("SELECT pg_stat_get_numscans('nearest'::regclass)"))
    engine.dispose()


@pytest.mark.parametrize(
    ("kind", "spell", "odd"),
    [
        ("TIMESTAMPTZ", str, datetime(1970, 1, 1, tzinfo=UTC)),
        ("TIMESTAMP", lambda time: time.replace(tzinfo=None).isoformat(), "-infinity"),
        ("FLOAT", datetime.timestamp, 0),
        ("TEXT", datetime.isoformat, "2020-02-30T00:00:00Z"),
        ("JSON", datetime.isoformat, "long ago"),
        ("JSON", datetime.timestamp, 5),
    ],
)
def test_a_window_reaches_the_query_and_keeps_rows_that_are_dated_otherwise(db, kind, spell, odd):
    rows = [each | {"created_at": spell(each["created_at"])} for each in ROWS[:600]]
    for each, value in zip(rows[1:3], [odd, None], strict=True):  # their updated_at counts
        each.update(created_at=value, updated_at=ago(15))
    columns = COLUMNS
    if kind == "JSON":
        columns = Columns(embedding="embedding", created_at="meta.at")
        rows = [each | {"meta": json.dumps({"at": each["created_at"]})} for each in rows]
    fill(db, rows, created="TEXT" if kind == "JSON" else kind)
    inside = [each for each in ROWS[3:600] if ago(30) <= each["created_at"] <= ago(10)]
    wanted = {1, 2, *[each["id"] for each in inside if not each["evicted_at"]]}
    table = table_of(db.engine, columns, max_fetch=50)
    hits = table.search(QUERY, k=40, since=ago(30), until=ago(10))
    assert (set(ids(hits)), hits.exact) == (wanted, True)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000", "async psycopg", "asyncpg"])
def test_each_driver_searches_and_records(db, driver):
    fill(db, [each | {"expires_at": "infinity", "meta": '{"a": 1}'} for each in ROWS[:200]])
    db.insert([row(900), row(901, embedding=str([0] * 8))])
    options = {"now": START, "since": ago(100), "max_overlap": 0.9, "match": {"meta.a": 1}}

    async def search():
        async with engine_of(db.url, driver.split()[-1]) as engine:
            return await table_of(engine).asearch(QUERY, **options)

    if "async" in driver:
        hits = asyncio.run(search())
    else:
        with table_of(url_for(db, f"postgresql+{driver}")) as table:
            assert len(table.search(QUERY, k=500, as_of=START)) == 177
            hits = table.search(QUERY.tolist(), **options)
    assert ids(hits) == expected(ROWS[:200], since=ago(100), max_overlap=0.9)
    assert db.ids("access_count = 1") == sorted(ids(hits))
    assert hits[0].item["meta"] == {"a": 1}
    assert "embedding" not in hits[0].item


def test_a_deeper_fetch_repeats_no_work(db):
    fill(db)
    db.run("CREATE INDEX ON memories USING hnsw (embedding vector_cosine_ops) WITH (m = 8)")
    table, decay = table_of(db.engine, record=False), ebbing.Exponential(30, floor=0)
    sent = statements_of(db.engine)
    assert ids(table.search(QUERY, now=START, decay=decay)) == expected(decay=decay)
    verbs = [text.split()[0] for text in sent]
    assert verbs.count("DECLARE") == 1 < verbs.count("FETCH")


def test_half_precision(db):
    fill(db, ROWS[:20], kind="HALFVEC(8)")
    assert ids(table_of(db.engine).search(QUERY, k=1, decay=None, max_overlap=0.9)) == [7]


def test_bad_input_names_its_cause(db, tmp_path):
    fill(db, ROWS[:5])
    table = table_of(db.engine)
    for query, cause in [([1, 2], "must have 8"), ([0] * 8, "zeros"), ([1e99] * 8, "finite")]:
        with pytest.raises(ValueError, match=cause):
            table.search(query)
    with pytest.raises(TypeError, match="filter rows with match"):
        table.search(QUERY, where={})
    with pytest.raises(ValueError, match=r"Columns\(embedding=.*has: '?embedding"):
        table_of(db.engine, Columns()).search(QUERY)
    other = Database(f"sqlite:///{tmp_path / 'memories.db'}")
    other.create([])
    with pytest.raises(ValueError, match="needs PostgreSQL"):
        table_of(other.engine).search(QUERY)
