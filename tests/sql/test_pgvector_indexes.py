import numpy as np
import psycopg
import pytest

from ebbing.backend.pgvector import deepen_indexes

pytestmark = pytest.mark.one_level


@pytest.fixture
def connection(pgvector_url):
    with psycopg.connect(pgvector_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        yield connection


@pytest.mark.parametrize("index", ["hnsw (v vector_l2_ops)", "ivfflat (v vector_l2_ops)"])
def test_a_filtered_page_is_filled_under_autocommit(connection, index):
    connection.execute("CREATE TEMPORARY TABLE points (id INTEGER, v VECTOR(4))")
    vectors = np.random.default_rng(0).normal(size=(1000, 4)).tolist()
    connection.cursor().executemany(
        "INSERT INTO points VALUES (%s, %s)", list(enumerate(map(str, vectors)))
    )
    connection.execute(f"CREATE INDEX ON points USING {index}; SET enable_seqscan = off")
    search = "SELECT id FROM points WHERE mod(id, 10) = 0 {} ORDER BY v <-> '[0,0,0,0]' LIMIT 60"
    deepened = search.format(f"AND ({deepen_indexes(60)}) IS NOT NULL")
    assert len(connection.execute(deepened).fetchall()) == 60
    assert len(connection.execute(search.format("")).fetchall()) < 20


@pytest.mark.parametrize(
    ("version", "scan"),
    [("0.7.4", "off"), ("0.8.0.google-3", "strict_order"), ("0.10.0", "strict_order")],
)
def test_any_version_is_read_and_a_higher_setting_is_kept(connection, version, scan):
    with connection.transaction(force_rollback=True):
        connection.execute("SELECT '[1]'::vector; SET hnsw.ef_search = 200")
        connection.execute(
            "UPDATE pg_extension SET extversion = %s WHERE extname = 'vector'", [version]
        )
        connection.execute(deepen_indexes(60))
        assert connection.execute("SHOW hnsw.iterative_scan").fetchone() == (scan,)
        assert connection.execute("SHOW hnsw.ef_search").fetchone() == ("200",)
