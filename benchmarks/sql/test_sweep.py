"""The sweep and the other writes of `Table`, each against one statement written by hand."""

import asyncio
import itertools
import json
import time
from contextlib import ExitStack
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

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
UPDATE = "one `UPDATE`"
ROWS_PER_OWNER = 1000
resources = ExitStack()
_databases = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with resources:
        yield


@cache
def server():
    return sa.make_url(resources.enter_context(postgres.server()))


def new_url(kind):
    if kind == "SQLite":
        return f"sqlite:///{resources.enter_context(TemporaryDirectory())}/m.db"
    name = f"race_{next(_databases)}"
    admin = sa.create_engine(server(), poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    run(admin, f"CREATE DATABASE {name}")
    return server().set(database=name)


@cache
def database(kind, rows, copy=""):
    """A table that is swept regularly: 0.5% of its rows, scattered, have just gone cold.

    The owners take turns. The first fifth of the rows are pinned, and were accessed at steps of six
    days. So every owner's clock is the calendar, and the formula alone gives the same answer.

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
    owner = np.arange(rows) % (rows // ROWS_PER_OWNER)
    columns = owner, touched, count, accessed, salience, due_at, pinned
    values = zip(range(rows), *[column.tolist() for column in columns], strict=True)
    engine = sa.create_engine(new_url(kind))
    resources.callback(engine.dispose)
    if kind == "SQLite":  # Ebbing gives itself this cache, so the peers get it too
        sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA cache_size = -32768"))
    names = "id, user_id, updated_at, access_count, last_accessed_at, salience, due_at, pinned"
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE memories (id INTEGER PRIMARY KEY, user_id INTEGER, updated_at FLOAT,"
            " access_count INTEGER, last_accessed_at FLOAT, salience FLOAT, due_at FLOAT,"
            " evicted_at FLOAT, pinned INTEGER DEFAULT 0, tier TEXT DEFAULT 'episodic')"
        )
        cursor = connection.connection.cursor()
        if kind == "SQLite":
            cursor.executemany(f"INSERT INTO memories ({names}) VALUES (?{', ?' * 7})", values)
        else:
            with cursor.copy(f"COPY memories ({names}) FROM STDIN") as loading:
                for row in values:
                    loading.write_row(row)
        connection.exec_driver_sql("CREATE INDEX due ON memories (due_at)")
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("ANALYZE" if kind == "SQLite" else "VACUUM ANALYZE")
    return engine


def run(engine, statement):
    with engine.begin() as connection:
        return connection.exec_driver_sql(statement).rowcount


def cases(rows, **more):
    return [{"rows": rows, "kind": kind, **more} for kind in ("SQLite", "PostgreSQL")]


@race(
    "`Table.sweep` on {kind}, {rows:,} rows, "
    + f"{ROWS_PER_OWNER:,}"
    + " to an owner, 0.5% evicted, {aid}",
    {UPDATE: None},
    cases=[
        *cases(10_000, aid="no `due_at`"),
        *cases(1_000_000, aid="no `due_at`"),
        *cases(1_000_000, aid="indexed `due_at`"),
    ],
    rounds=3,
)
def test_sweep(rows, kind, aid):
    """The peer has no clocks, brakes or purges, and does not say which rows it evicted."""
    engine, has_due_at = database(kind, rows), aid == "indexed `due_at`"
    columns = ebbing.Columns(due_at="due_at") if has_due_at else ebbing.Columns()
    table = ebbing.sql.Table(engine, "memories", columns=columns)
    statement = f"{FORMULA} AND due_at <= {NOW}" if has_due_at else FORMULA

    def reset():
        run(engine, f"UPDATE memories SET evicted_at = NULL WHERE due_at <= {NOW}")

    def some(evicted):
        assert evicted > 0, "a sweep that evicts nothing is no race"
        return evicted

    return {
        OURS: Fresh(reset, lambda _: len(table.sweep(apply=True, now=NOW).evict)),
        UPDATE: Fresh(reset, lambda _: run(engine, statement)),
        "answer": some,
    }


@race(
    "`Table.{call}` on {kind}, {rows:,} rows",
    {"only fetching": None},
    cases=[
        *cases(100_000, call="sweep()", peers={"only fetching": 1 / 1.5}),
        *cases(100_000, call="sweep(max_live_per_owner=990, max_age_days=365)"),
        *cases(100_000, call="explain(7)"),
    ],
    rounds=3,
)
def test_previews(rows, kind, call):
    engine = database(kind, rows)
    table = ebbing.sql.Table(engine, "memories")
    calls = {
        "sweep()": lambda: table.sweep(now=NOW),
        "sweep(max_live_per_owner=990, max_age_days=365)": lambda: table.sweep(
            now=NOW, max_live_per_owner=990, max_age_days=365
        ),
        "explain(7)": lambda: table.explain(7, now=NOW),
    }

    def fetch():
        with engine.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute(f"SELECT user_id, {COLUMNS} FROM memories")
            while cursor.fetchmany(10_000):
                pass

    return {OURS: Unchecked(calls[call]), "only fetching": Unchecked(fetch)}


@race(
    "`Table.{call}` on {kind}, {count:,} ids",
    {UPDATE: None},
    cases=[
        {"kind": kind, "call": call, "count": count}
        for kind in ("SQLite", "PostgreSQL")
        for call, count in [("evict", 1), ("restore", 1), ("restore", 1000)]
    ],
    rounds=10,
)
def test_by_hand(kind, call, count):
    engine, where = database(kind, 2000, copy="by hand"), f"WHERE id < {count}"
    ours = getattr(ebbing.sql.Table(engine, "memories"), call)
    evict = f"UPDATE memories SET evicted_at = {NOW} {where}"
    restore = (
        f"UPDATE memories SET evicted_at = NULL, updated_at = {NOW},"
        f" salience = CASE WHEN salience < 1 THEN 1 ELSE salience END {where}"
    )
    undo, do = (restore, evict) if call == "evict" else (evict, restore)
    return {
        OURS: Fresh(lambda: run(engine, undo), lambda _: len(ours(range(count)))),
        UPDATE: Fresh(lambda: run(engine, undo), lambda _: run(engine, do)),
    }


@race(
    "`Table.tombstones` on {kind}, 100 among one owner's 1,000 rows",
    {"one `SELECT`, with no causes": None},
    cases=[{"kind": "SQLite"}, {"kind": "PostgreSQL"}],
)
def test_tombstones(kind):
    engine = database(kind, ROWS_PER_OWNER, copy="tombstones")
    run(engine, f"UPDATE memories SET evicted_at = {NOW} WHERE id >= {ROWS_PER_OWNER - 100}")
    table = ebbing.sql.Table(engine, "memories")
    query = "SELECT id, evicted_at FROM memories WHERE evicted_at IS NOT NULL ORDER BY 2 DESC"

    def by_hand():
        with engine.connect() as connection:
            return connection.exec_driver_sql(query).all()

    return {OURS: table.tombstones, "one `SELECT`, with no causes": by_hand, "answer": len}


ACCESSED = list(range(0, 1000, 100))
_minutes = itertools.count(NOW + 60, 60)


def record_by_hand(connection):
    now = next(_minutes)
    return connection.exec_driver_sql(
        f"UPDATE memories SET access_count = access_count + 1, last_accessed_at = {now}"
        f" WHERE id IN {tuple(ACCESSED)} AND evicted_at IS NULL"
        f" AND coalesce(last_accessed_at, 0) <= {now - 60}"
    ).rowcount


@race(
    "`Table.record_access` on {kind}, 10 ids of {rows:,} rows",
    {UPDATE: 1 / 1.5},
    cases=cases(100_000),
    rounds=100,
)
def test_record_access(rows, kind):
    engine = database(kind, rows, copy="accesses")
    table = ebbing.sql.Table(engine, "memories")

    def by_hand():
        with engine.begin() as connection:
            return record_by_hand(connection)

    return {OURS: lambda: len(table.record_access(ACCESSED, now=next(_minutes))), UPDATE: by_hand}


@race(
    "`Table.arecord_access` on PostgreSQL, 10 ids of {rows:,} rows",
    {UPDATE: None},
    cases=[{"rows": 100_000}],
    rounds=100,
)
def test_awaited_record_access(rows):
    loop = resources.enter_context(asyncio.Runner()).get_loop()
    engine = create_async_engine(database("PostgreSQL", rows, copy="accesses").url)
    resources.callback(lambda: loop.run_until_complete(engine.dispose()))
    table = ebbing.sql.Table(engine, "memories")

    async def ours():
        return len(await table.arecord_access(ACCESSED, now=next(_minutes)))

    async def by_hand():
        async with engine.begin() as connection:
            return await connection.run_sync(record_by_hand)

    return {
        OURS: lambda: loop.run_until_complete(ours()),
        UPDATE: lambda: loop.run_until_complete(by_hand()),
    }


@race(
    "`sql.sweep` on {kind}, {rows:,} rows with their fields in JSON, preview",
    {"fetching and parsing": None},
    cases=cases(100_000),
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
