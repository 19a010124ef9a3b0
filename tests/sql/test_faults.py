"""No pinned, touched or unreadable row is lost, and a rerun reaches the same end state."""

import random
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from ebbing import sql
from ebbing.sweep import apply
from ebbing.testing.rows import START, ago, row, tombstone

pytestmark = pytest.mark.one_level

KINDS = [
    row,
    tombstone,
    lambda id: row(id, 1),
    lambda id: row(id, pinned=True),
    lambda id: row(id, salience=-1),
]
ROWS = [KINDS[id % 5](id) for id in range(1500)]
END_STATE = [id for id in range(1500) if id % 5 > 1], list(range(0, 1500, 5))
RELEASED = {"max_evict_fraction": 1, "idle_days": None}


def sweep(database, **options):
    return sql.sweep(database, "memories", apply=True, **RELEASED | options)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(apply, "BATCH_ROWS", 20)


KILLED = """
import os, signal, sys, sqlalchemy as sa, ebbing.sql
ebbing.sweep.apply.BATCH_ROWS = 20
engine, steps = sa.create_engine(sys.argv[1]), iter(range(int(sys.argv[2])))
def step(*_):
    if next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
for event in ("before_cursor_execute", "after_cursor_execute", "commit"):
    sa.event.listen(engine, event, step)
def forget_files(ids, connection):
    connection.execute(sa.text("DELETE FROM files WHERE id = :id"), [{"id": id} for id in ids])
released = {"max_evict_fraction": 1, "idle_days": None}
ebbing.sql.sweep(engine, "memories", apply=True, **released, on_purge=forget_files)
"""


def test_kill_9_at_random_points_and_run_again(db):
    db.create(ROWS)
    db.run("CREATE TABLE files AS SELECT id FROM memories")
    rng, states = random.Random(0), set()
    for _ in range(40):
        code = subprocess.run(
            [sys.executable, "-c", KILLED, db.url, str(rng.randrange(20, 70))], check=False
        ).returncode
        assert code in {0, -9}
        assert set(END_STATE[0]) <= set(db.state()[0])
        assert [id for (id,) in db.run("SELECT id FROM files ORDER BY id")] == db.ids()
        states.add(tuple(map(len, db.state())))
        if code == 0:
            break
    assert len(states) > 3
    assert db.state() == END_STATE


def test_two_sweepers_share_the_work_and_do_none_twice(db, small_batches):
    db.create(ROWS)
    both_have_read, purged = threading.Barrier(2), []

    def one_sweeper(_):
        engine = db.before_the_first_write(both_have_read.wait)
        return sweep(engine, on_purge=lambda ids, _: purged.extend(ids))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(one_sweeper, range(2))
    assert sorted([*first.evict, *second.evict]) == END_STATE[1]
    assert sorted([*first.purge, *second.purge]) == sorted(purged) == list(range(1, 1500, 5))
    assert db.state() == END_STATE


def test_a_writer_that_reads_pins_and_rates_during_the_sweep_loses_nothing(db, small_batches):
    db.create(ROWS)
    changes = ["pinned = true", "salience = 100", f"last_accessed_at = '{START}'"]
    started, kept = threading.Event(), []

    def writer():
        started.wait()
        for id in reversed(END_STATE[1][::2]):
            change = f"UPDATE memories SET {changes[id % 3]} WHERE id = {id} AND evicted_at IS NULL"
            kept.extend(id for (id,) in db.run(f"{change} RETURNING id"))

    def let_the_writer_begin():
        started.set()
        while not kept and not writing_rows.done():
            time.sleep(0.001)

    with ThreadPoolExecutor(1) as pool:
        writing_rows = pool.submit(writer)
        plan = sweep(db.before_the_first_write(let_the_writer_begin))
        writing_rows.result()
    assert plan.spared.tolist() == sorted(kept) != []
    assert db.state()[0] == sorted(END_STATE[0] + kept)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_locked_database_is_an_error_and_a_rerun_finishes(db):
    db.create(ROWS)
    engine = sa.create_engine(db.url, connect_args={"timeout": 0.05}, poolclass=sa.NullPool)
    with db.engine.begin() as holder:
        holder.execute(sa.text("UPDATE memories SET tier = tier WHERE id = 5"))
        with pytest.raises(sa.exc.OperationalError, match="lock"):
            sweep(engine)
    sweep(engine)
    assert db.state() == END_STATE


def test_a_dropped_connection_is_an_error_and_a_rerun_finishes(db, small_batches):
    db.create(ROWS)
    calls = []

    def drop(ids, connection):
        calls.append(ids)
        if len(calls) == 3:
            driver = connection.connection.dbapi_connection
            if db.is_sqlite:
                driver.close()
            else:
                db.run(f"SELECT pg_terminate_backend({driver.info.backend_pid}, 5000)")

    with pytest.raises((sa.exc.DBAPIError, sqlite3.Error)):
        sweep(db.url, on_purge=drop)
    assert len(db.ids()) == len(ROWS) - 40
    sweep(db.url)
    assert db.state() == END_STATE


CASCADE = ", parent INTEGER REFERENCES memories ON DELETE CASCADE"


def test_a_cascade_never_takes_a_row_that_is_not_itself_purged(db, small_batches):
    rows = [
        *[tombstone(1), tombstone(2, parent=1), row(3, 1, parent=2)],
        *[tombstone(4), tombstone(5, parent=4, pinned=True)],
        *[tombstone(6), row(7, evicted_at=ago(1), parent=6)],
        tombstone(8, parent=8),
        *[tombstone(id, parent=id - 1 if id > 100 else None) for id in range(100, 160)],
        *[tombstone(id, parent=id + 1 if id < 259 else None) for id in range(259, 199, -1)],
    ]
    db.create(rows, more=CASCADE)
    purged = []
    plan = sweep(db.url, on_purge=lambda ids, _: purged.extend(ids))
    assert db.ids() == [1, 2, 3, 4, 5, 6, 7]
    assert (plan.spared.tolist(), plan.reasons[1]) == ([1, 2, 4, 6], "other rows depend on it")
    assert sorted(purged) == plan.purge.tolist() == [8, *range(100, 160), *range(200, 260)]


def test_a_purge_that_must_watch_for_cascades_takes_a_match(db):
    db.create([tombstone(1), tombstone(2, parent=1), tombstone(3, tier="other")], more=CASCADE)
    assert sweep(db.url, match={"tier": "episodic"}).purge.tolist() == [1, 2]


def test_a_cascade_through_another_table_is_seen_too(db):
    db.create([tombstone(1), tombstone(2), row(3, 1)])
    db.run(
        "CREATE TABLE threads (id INTEGER PRIMARY KEY,"
        " first INTEGER REFERENCES memories (id) ON DELETE CASCADE)",
        "ALTER TABLE memories ADD thread INTEGER REFERENCES threads (id) ON DELETE CASCADE",
        "INSERT INTO threads VALUES (10, 1), (20, 2)",
        "UPDATE memories SET thread = 10 WHERE id = 3",
    )
    assert sweep(db.url).spared.tolist() == [1]
    assert (db.ids(), db.run("SELECT id FROM threads")) == ([1, 3], [(10,)])


def test_a_child_added_while_the_purge_waits_is_not_taken(db):
    db.create([tombstone(1)], more=CASCADE)
    with ThreadPoolExecutor(1) as pool, closing(db.engine.connect()) as writer:
        writer.execute(
            sa.text(f"INSERT INTO memories (id, parent, updated_at) VALUES (2, 1, '{START}')")
        )
        is_writing = threading.Event()
        sweeping = pool.submit(sweep, db.before_the_first_write(is_writing.set))
        is_writing.wait(30)
        time.sleep(0.2)
        writer.commit()
        assert sweeping.result().spared.tolist() == [1]
    assert db.ids() == [1, 2]


def test_a_key_that_forbids_a_deletion_spares_only_that_row(db):
    db.create([tombstone(id) for id in range(9)])
    db.run(
        "CREATE TABLE notes (memory INTEGER REFERENCES memories (id))",
        "INSERT INTO notes VALUES (4)",
    )
    assert sweep(db.url).spared.tolist() == db.ids() == [4]


def test_a_deferred_key_spares_its_row_before_the_hook_hears_of_it(db):
    db.create([tombstone(1), tombstone(2)])
    db.run(
        "CREATE TABLE notes (memory INTEGER REFERENCES memories DEFERRABLE INITIALLY DEFERRED)",
        "INSERT INTO notes VALUES (1)",
    )
    purged = []
    assert sweep(db.url, on_purge=lambda ids, _: purged.extend(ids)).spared.tolist() == [1]
    assert (purged, db.ids()) == ([2], [1])


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_cascade_is_followed_by_the_key_s_own_collation(db):
    rows = [tombstone("Notes"), row("pinned", parent="notes", pinned=True)]
    db.create(
        rows, id="id TEXT COLLATE NOCASE PRIMARY KEY", more=CASCADE.replace("INTEGER", "TEXT")
    )
    assert sweep(db.url).spared.tolist() == ["Notes"]


PARTITIONS = (
    "CREATE TABLE m (LIKE memories) PARTITION BY RANGE (id)",
    "CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (split)",
    "CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (split) TO (99)",
    "INSERT INTO m SELECT * FROM memories",
)


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("statements", "keyed", "swept"),
    [
        ([each.replace("split", "2") for each in PARTITIONS], "m", "m1"),
        ([each.replace("split", "2") for each in PARTITIONS], "m", "m"),
        ([each.replace("split", "9") for each in PARTITIONS], "m1", "m"),
        (
            [
                "CREATE TABLE m (LIKE memories)",
                "CREATE TABLE m1 () INHERITS (m)",
                "INSERT INTO m1 SELECT * FROM memories",
            ],
            "m1",
            "m",
        ),
    ],
)
def test_a_cascade_is_seen_across_partitions_and_heirs(db, statements, keyed, swept):
    db.create([tombstone(0), tombstone(1), row(2, parent=1, pinned=True)], more=", parent INTEGER")
    db.run(*statements, f"ALTER TABLE {keyed} ADD PRIMARY KEY (id)")
    db.run(f"ALTER TABLE {keyed} ADD FOREIGN KEY (parent) REFERENCES {keyed} ON DELETE CASCADE")
    assert sql.sweep(db.url, swept, apply=True).spared.tolist() == [1]
    assert db.run("SELECT id FROM m ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_row_security_cannot_hide_a_cascade(db):
    db.create([tombstone(1), row(2, parent=1, pinned=True)], more=CASCADE)
    db.run(
        "ALTER TABLE memories ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON memories USING (id = 1)",
        "CREATE ROLE app LOGIN",
        "GRANT USAGE ON SCHEMA public TO app",
        "GRANT ALL ON memories TO app",
    )
    with pytest.raises(sa.exc.DBAPIError, match="row-level security"):
        sweep(db.url.replace("ebbing@", "app@"))
    assert db.ids() == [1, 2]
