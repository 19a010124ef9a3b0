"""A sweep on PostgreSQL never keeps the application waiting, or costs it a transaction."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from ebbing import sql
from ebbing.sql import writing
from ebbing.testing.rows import row, tombstone

pytestmark = [pytest.mark.one_level, pytest.mark.parametrize("db", ["postgresql"], indirect=True)]


def sweep(database, **options):
    return sql.sweep(
        database, "memories", apply=True, max_evict_fraction=1, idle_days=None, **options
    )


def test_rows_that_an_idle_transaction_holds_are_spared_and_it_then_commits(db):
    db.create([*map(row, range(4000)), tombstone(4000), tombstone(4001)])
    with db.engine.begin() as application:
        application.execute(sa.text("UPDATE memories SET tier = tier WHERE id IN (3999, 4001)"))
        plan = sweep(db.url)
        application.execute(sa.text("UPDATE memories SET salience = 2 WHERE id = 0"))
    assert (len(plan.evict), list(plan.purge), list(plan.spared)) == (3999, [4000], [3999, 4001])
    assert plan.explain(3999).cause == "locked"
    assert db.ids("salience = 2") == [0]
    rerun = sweep(db.url)
    assert (list(rerun.evict), list(rerun.purge)) == ([3999], [4001])


def test_a_lock_that_a_cascade_meets_spares_only_that_row(db):
    db.create([tombstone(id) for id in range(50)])
    db.run(
        "CREATE TABLE files (memory INTEGER REFERENCES memories ON DELETE CASCADE)",
        "INSERT INTO files SELECT id FROM memories",
    )
    with db.engine.begin() as application:
        application.execute(sa.text("SELECT * FROM files WHERE memory = 7 FOR UPDATE"))
        assert list(sweep(db.url).spared) == db.ids() == [7]


def test_a_lock_on_the_whole_table_spares_everything_after_a_few_waits(db, monkeypatch):
    monkeypatch.setattr(writing, "_MOST_WAITS", 3)
    db.create(list(map(row, range(1000))))
    engine, tries = sa.create_engine(db.url, poolclass=sa.NullPool), []
    sa.event.listen(engine, "handle_error", tries.append)
    with db.engine.begin() as application:
        application.execute(sa.text("LOCK memories IN SHARE MODE"))
        plan = sweep(engine)
    assert (len(plan.spared), len(plan.evict), len(tries)) == (1000, 0, 7)


def test_a_hook_that_waits_for_the_application_gives_way(db):
    db.create([tombstone(1)])
    db.run("CREATE TABLE totals AS SELECT 0 AS purged")
    is_purging = threading.Event()

    def count(ids, connection):
        is_purging.set()
        connection.execute(sa.text("UPDATE totals SET purged = purged + 1"))

    with ThreadPoolExecutor(1) as pool, db.engine.begin() as application:
        application.execute(sa.text("UPDATE totals SET purged = 10"))
        sweeping = pool.submit(sweep, db.url, on_purge=count)
        assert is_purging.wait(60)
        application.execute(sa.text("UPDATE memories SET pinned = true"))
    with pytest.raises(sa.exc.OperationalError, match="lock timeout"):
        sweeping.result()
    assert db.ids("pinned") == [1]


def test_slow_triggers_and_slow_hooks_make_the_batches_smaller(db, monkeypatch):
    monkeypatch.setattr(writing, "_STATEMENT_TIMEOUT", "100ms")
    db.create([*map(row, range(100)), *map(tombstone, range(100, 140))])
    db.run(
        "CREATE TABLE log (batch BIGINT)",
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_sleep(0.003); INSERT INTO log VALUES (txid_current());"
        " RETURN new; END'",
        "CREATE TRIGGER slow BEFORE UPDATE ON memories FOR EACH ROW EXECUTE FUNCTION slow()",
    )
    sizes = []

    def slow_hook(ids, _):
        sizes.append(len(ids))
        time.sleep(0.025 * len(ids))

    plan = sweep(db.url, on_purge=slow_hook)
    assert (len(plan.evict), len(plan.purge)) == (100, 40)
    assert max(db.run("SELECT count(*) FROM log GROUP BY batch"))[0] <= 25
    assert max(sizes[1:]) <= 10


def test_triggers_and_hooks_see_the_session_s_own_settings(db):
    db.create([row(1)])
    seen = []
    query = sa.text("SELECT current_setting('TimeZone'), current_setting('statement_timeout')")
    sweep(db.url, on_evict=lambda _, connection: seen.extend(connection.execute(query).one()))
    assert seen == ["Asia/Kolkata", "0"]


def test_restoring_waits_a_while_for_a_lock_and_then_says_so(db, monkeypatch):
    db.create([tombstone(1)])
    with db.engine.connect() as application:
        application.execute(sa.text("UPDATE memories SET tier = tier"))
        with monkeypatch.context() as patch:
            patch.setattr("ebbing.sweep.by_hand._TRIES", 2)
            with pytest.raises(TimeoutError, match="id 1 is locked"):
                sql.restore(db.url, "memories", [1])
        monkeypatch.setattr("time.sleep", lambda _: application.commit())
        assert list(sql.restore(db.url, "memories", [1])) == [1]
