import time
from contextlib import ExitStack
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import sqlalchemy as sa

import ebbing.sql
from benchmarks.harness import OURS, Fresh, Unchecked, race
from tests import postgres

NOW = int(time.time())
COLUMNS = "id, updated_at, access_count, last_accessed_at, salience, pinned, tier, evicted_at"
FORMULA = f"""
    UPDATE memories SET evicted_at = {NOW}
    WHERE evicted_at IS NULL AND pinned = 0 AND tier = 'episodic'
    AND updated_at <= {NOW} - 7 * 86400 AND coalesce(last_accessed_at, 0) <= {NOW} - 7 * 86400
    AND coalesce(salience, 1) * exp(-0.02 * ({NOW} - updated_at) / 86400)
        + coalesce(0.6 * ln(1 + access_count) * exp(-0.04 * ({NOW} - last_accessed_at) / 86400), 0)
        < 0.5
"""
resources = ExitStack()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with resources:
        yield


@cache
def database(kind, rows):
    """A table that is swept regularly: 0.5% of its rows, scattered, have just gone cold."""
    rng = np.random.default_rng(7)
    count = np.where(rng.random(rows) < 1 / 3, 0, rng.geometric(0.1, rows))
    salience, is_due = rng.uniform(0.75, 2, rows), rng.random(rows) < 0.005
    lifetime = ebbing.days_until_cold(0, count, 0, salience) * 86_400
    touched = np.floor(NOW - lifetime * np.where(is_due, 1.01, rng.uniform(0, 0.99, rows)))
    accessed = np.where(count > 0, touched, None)
    values = zip(
        range(rows),
        *[c.tolist() for c in (touched, count, accessed, salience, touched + lifetime)],
        strict=True,
    )
    if kind == "SQLite":
        engine = sa.create_engine(f"sqlite:///{resources.enter_context(TemporaryDirectory())}/m.db")
    else:
        engine = sa.create_engine(resources.enter_context(postgres.server()))
    resources.callback(engine.dispose)
    names = "id, updated_at, access_count, last_accessed_at, salience, due_at"
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE memories (id INTEGER PRIMARY KEY, updated_at FLOAT, access_count INTEGER,"
            " last_accessed_at FLOAT, salience FLOAT, due_at FLOAT, evicted_at FLOAT,"
            " pinned INTEGER DEFAULT 0, tier TEXT DEFAULT 'episodic')"
        )
        cursor = connection.connection.cursor()
        if kind == "SQLite":
            cursor.executemany(f"INSERT INTO memories ({names}) VALUES (?, ?, ?, ?, ?, ?)", values)
        else:
            with cursor.copy(f"COPY memories ({names}) FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        connection.exec_driver_sql("CREATE INDEX due ON memories (due_at)")
        connection.exec_driver_sql("ANALYZE")
    return engine


def run(engine, statement):
    with engine.begin() as connection:
        return connection.exec_driver_sql(statement).rowcount


def cases(**more):
    return [{"rows": 1_000_000, "kind": kind, **more} for kind in ("SQLite", "PostgreSQL")]


@race(
    "`sql.sweep` on {kind}, {rows:,} rows, 0.5% due, {mode}",
    {},
    cases=[
        *cases(mode="preview", peers={"one `UPDATE`": 10}),
        *cases(mode="applied", peers={"one `UPDATE`": 2.5}),
    ],
    rounds=5,
)
def test_with_due_at(rows, kind, mode):
    engine = database(kind, rows)
    options = {"now": NOW, "columns": ebbing.Columns(due_at="due_at"), "apply": mode == "applied"}

    def reset():
        run(engine, f"UPDATE memories SET evicted_at = NULL WHERE due_at <= {NOW}")

    return {
        OURS: Fresh(reset, lambda _: len(ebbing.sql.sweep(engine, "memories", **options).evict)),
        "one `UPDATE`": Fresh(reset, lambda _: run(engine, FORMULA)),
    }


@race(
    "`sql.sweep` on {kind}, {rows:,} rows, no `due_at`, preview",
    {"only fetching": 1 / 1.5},
    cases=[*cases(), {"rows": 100, "kind": "SQLite", "peers": {"only fetching": None}}],
    rounds=3,
)
def test_full_scan(rows, kind):
    engine = database(kind, rows)

    def fetch():
        with engine.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute(f"SELECT {COLUMNS} FROM memories")
            while cursor.fetchmany(10_000):
                pass

    return {
        OURS: Unchecked(lambda: ebbing.sql.sweep(engine, "memories", now=NOW)),
        "only fetching": Unchecked(fetch),
    }


@race(
    "`sql.restore` on SQLite, {count:,} ids",
    {"one `UPDATE`": None},
    cases=[{"count": 1}, {"count": 1000}],
    rounds=5,
)
def test_restore(count):
    engine, where = database("SQLite", 2000), f"WHERE id < {count}"

    def evict():
        run(engine, f"UPDATE memories SET evicted_at = {NOW} {where}")

    revive = (
        f"UPDATE memories SET evicted_at = NULL, updated_at = {NOW}, salience = max(salience, 1)"
    )
    return {
        OURS: Fresh(evict, lambda _: len(ebbing.sql.restore(engine, "memories", range(count)))),
        "one `UPDATE`": Fresh(evict, lambda _: run(engine, f"{revive} {where}")),
    }
