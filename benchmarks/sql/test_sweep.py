import itertools
import json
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
def database(kind, rows, copy=""):
    """A table that is swept regularly: 0.5% of its rows, scattered, have just gone cold.

    The first fifth are pinned, and were accessed at steps of six days. So the clock of an owner
    with 100 rows or more is the calendar, and the formula alone gives the same answer.

    A benchmark that changes the table for good names a copy of its own.
    """
    rng = np.random.default_rng(7)
    count = np.where(rng.random(rows) < 1 / 3, 0, rng.geometric(0.1, rows))
    salience, is_due = rng.uniform(0.75, 2, rows), rng.random(rows) < 0.005 / 0.8
    lifetime = ebbing.days_until_cold(0, count, 0, salience) * 86_400
    touched = np.floor(NOW - lifetime * np.where(is_due, 1.01, rng.uniform(0, 0.99, rows)))
    step = np.arange(rows) * 100 // rows
    pinned = (step < 20).astype(int)
    accessed = np.where(pinned, NOW - step * 6 * 86_400, np.where(count > 0, touched, None))
    due_at = np.where(pinned, NOW + 1e9, touched + lifetime)
    values = zip(
        range(rows),
        *[c.tolist() for c in (touched, count, accessed, salience, due_at, pinned)],
        strict=True,
    )
    if kind == "SQLite":
        engine = sa.create_engine(f"sqlite:///{resources.enter_context(TemporaryDirectory())}/m.db")
    else:
        engine = sa.create_engine(resources.enter_context(postgres.server()))
    resources.callback(engine.dispose)
    names = "id, updated_at, access_count, last_accessed_at, salience, due_at, pinned"
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE memories (id INTEGER PRIMARY KEY, updated_at FLOAT, access_count INTEGER,"
            " last_accessed_at FLOAT, salience FLOAT, due_at FLOAT, evicted_at FLOAT,"
            " pinned INTEGER DEFAULT 0, tier TEXT DEFAULT 'episodic')"
        )
        cursor = connection.connection.cursor()
        if kind == "SQLite":
            cursor.executemany(f"INSERT INTO memories ({names}) VALUES (?{', ?' * 6})", values)
        else:
            with cursor.copy(f"COPY memories ({names}) FROM STDIN") as loading:
                for row in values:
                    loading.write_row(row)
        connection.exec_driver_sql("CREATE INDEX due ON memories (due_at)")
        connection.exec_driver_sql("ANALYZE")
    return engine


@cache
def with_owners(kind, rows, owners):
    """The same table, with a column of tenants that take turns, and an index on it."""
    engine, column = database(kind, rows, copy="owners"), f"one_of_{owners}"
    run(engine, f"ALTER TABLE memories ADD {column} INTEGER")
    run(engine, f"UPDATE memories SET {column} = id - id / {owners} * {owners}")
    run(engine, f"CREATE INDEX by_{column} ON memories ({column})")
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("ANALYZE" if kind == "SQLite" else "VACUUM FULL ANALYZE")
    return engine, column


def run(engine, statement):
    with engine.begin() as connection:
        return connection.exec_driver_sql(statement).rowcount


def cases(**more):
    return [{"rows": 1_000_000, "kind": kind, **more} for kind in ("SQLite", "PostgreSQL")]


@race(
    "`sql.sweep` on {kind}, {rows:,} rows, 0.5% due, {mode}",
    {"one `UPDATE`": None},
    cases=[*cases(mode="preview"), *cases(mode="applied")],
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
    engine, where = database("SQLite", 2000, copy="restores"), f"WHERE id < {count}"

    def evict():
        run(engine, f"UPDATE memories SET evicted_at = {NOW} {where}")

    revive = (
        f"UPDATE memories SET evicted_at = NULL, updated_at = {NOW}, salience = max(salience, 1)"
    )
    return {
        OURS: Fresh(evict, lambda _: len(ebbing.sql.restore(engine, "memories", range(count)))),
        "one `UPDATE`": Fresh(evict, lambda _: run(engine, f"{revive} {where}")),
    }


@race(
    "`Table.record_access` on {kind}, 10 ids of {rows:,} rows",
    {"one `UPDATE`": 1 / 1.5},
    cases=[case | {"rows": 100_000} for case in cases()],
    rounds=30,
)
def test_record_access(rows, kind):
    engine = database(kind, rows, copy="accesses")
    ids, minutes = list(range(0, 1000, 100)), itertools.count(1)
    table = ebbing.sql.Table(engine, "memories")

    def by_hand():
        now = NOW + 60 * next(minutes)
        return run(
            engine,
            f"UPDATE memories SET access_count = access_count + 1, last_accessed_at = {now}"
            f" WHERE id IN {tuple(ids)} AND evicted_at IS NULL"
            f" AND coalesce(last_accessed_at, 0) <= {now - 60}",
        )

    return {
        OURS: lambda: len(table.record_access(ids, now=NOW + 60 * next(minutes))),
        "one `UPDATE`": by_hand,
    }


@race(
    "`sql.sweep` on {kind}, {rows:,} rows with their fields in JSON, preview",
    {"fetching and parsing": None},
    cases=[case | {"rows": 100_000} for case in cases()],
    rounds=3,
)
def test_json(rows, kind):
    engine, fields = database(kind, rows), COLUMNS.split(", ")[1:]
    build = "json_object" if kind == "SQLite" else "jsonb_build_object"
    pairs = ", ".join(f"'{field}', {field}" for field in fields)
    document = "TEXT" if kind == "SQLite" else "JSONB"
    run(engine, f"CREATE TABLE documents (id INTEGER PRIMARY KEY, meta {document})")
    run(engine, f"INSERT INTO documents SELECT id, {build}({pairs}) FROM memories")
    columns = ebbing.Columns(**{field: f"meta.{field}" for field in fields})

    def fetch():
        with engine.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute("SELECT id, CAST(meta AS TEXT) FROM documents")
            while page := cursor.fetchmany(10_000):
                [json.loads(text) for _, text in page]

    return {
        OURS: Unchecked(lambda: ebbing.sql.sweep(engine, "documents", now=NOW, columns=columns)),
        "fetching and parsing": Unchecked(fetch),
    }


@race(
    "`sql.sweep` on {kind}, {rows:,} rows of {owners:,} owners, 0.5% due, preview",
    {"one `UPDATE`": None},
    cases=[case for owners in (20, 300, 10_000) for case in cases(owners=owners)],
    rounds=5,
)
def test_guards(rows, kind, owners):
    engine, owner = with_owners(kind, rows, owners)
    options = {"now": NOW, "columns": ebbing.Columns(due_at="due_at", owner=owner)}

    def preview():
        plan = ebbing.sql.sweep(engine, "memories", **options)
        return len(plan.evict) + len(plan.held)

    # On the table without owners, so that the peer has no more indexes to keep up than before.
    plain = database(kind, rows)
    return {
        OURS: preview,
        "one `UPDATE`": Fresh(
            lambda: run(plain, f"UPDATE memories SET evicted_at = NULL WHERE due_at <= {NOW}"),
            lambda _: run(plain, FORMULA),
        ),
    }
