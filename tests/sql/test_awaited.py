"""The awaited calls, on each asynchronous driver and on a blocking one."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from ebbing import Columns, sql
from ebbing.testing.rows import ago, row, tombstone
from tests.sql.test_accesses import counts
from tests.sql.test_json import JsonPlace, inside

pytestmark = pytest.mark.one_level

DRIVERS = [("sqlite", "aiosqlite"), ("postgresql", "asyncpg"), ("postgresql", "psycopg")]
each_driver = pytest.mark.parametrize(("db", "driver"), DRIVERS, indirect=["db"])


@asynccontextmanager
async def engine_of(url, driver):
    url = sa.make_url(url)
    url = url.set(drivername=f"{url.get_backend_name()}+{driver}")
    engine = create_async_engine(url, poolclass=sa.AsyncAdaptedQueuePool)
    try:
        yield engine
    finally:
        await engine.dispose()


def run(db, driver, calls, name="memories", **options):
    async def main():
        async with engine_of(db.url, driver) as engine, asyncio.timeout(30):
            await calls(sql.Table(engine, name, **options), engine)

    asyncio.run(main())


@each_driver
def test_the_whole_loop(db, driver, monkeypatch):
    monkeypatch.setattr("ebbing.sql.target.PAGE_ROWS", 2)
    rows = [row(1), row(2), tombstone(3), *[row(id, 1) for id in range(4, 9)]]
    db.create([each | {"due_at": ago(1), "pinned": False} for each in rows])
    db.run("CREATE TABLE purged (id INTEGER)")
    evicted = []

    async def on_purge(ids, connection):
        await connection.execute(sa.text("INSERT INTO purged VALUES (:id)"), {"id": ids[0]})

    async def calls(table, _):
        counted = await asyncio.gather(*[table.arecord_access(["2"]) for _ in range(4)])
        assert sorted(map(len, counted)) == [0, 0, 0, 1]
        plan = await table.asweep(
            apply=True,
            match={"pinned": "false"},
            idle_days=None,
            on_purge=on_purge,
            on_evict=lambda decisions, _: evicted.extend(each.id for each in decisions),
        )
        assert (plan.evict.tolist(), plan.purge.tolist(), evicted) == ([1], [3], [1])
        assert [each.id for each in await table.atombstones()] == [1]
        assert (await table.aexplain("1", idle_days=None)).eviction.cause == "cold"
        assert (await table.arestore(["1"])).tolist() == [1]
        assert (await table.aevict([4])).tolist() == [4]
        with pytest.raises(KeyError):
            await table.aexplain(99)

    run(db, driver, calls, columns=Columns(due_at="due_at"))
    assert (db.ids("evicted_at IS NOT NULL"), db.run("SELECT * FROM purged")) == ([4], [(3,)])


@each_driver
def test_fields_in_json_and_ids_with_parts(db, driver):
    JsonPlace(db, "TEXT" if db.is_sqlite else "JSONB").put([row(1), row(2)])

    async def calls(table, _):
        assert len(await table.arecord_access(("a", 2))) == 1
        assert list((await table.asweep(apply=True)).evict) == [("b", 1)]
        assert len(await table.arestore(("b", 1))) == 1

    run(db, driver, calls, "m", columns=inside("doc.meta", id=("half", "id")))


@each_driver
@pytest.mark.parametrize("id", ["id INTEGER PRIMARY KEY", "id INTEGER"])
def test_an_access_joins_a_connection_or_a_session(db, driver, id):
    db.create([row(1), row(2)], id=id)

    async def calls(table, engine):
        async with engine.connect() as connection:
            assert len(await table.arecord_access([1], connection=connection)) == 1
            with pytest.raises(TypeError, match="await arecord_access"):
                table.record_access([1], connection=connection)
        async with AsyncSession(engine) as session, session.begin():
            assert len(await table.arecord_access([2], connection=session)) == 1

    run(db, driver, calls)
    assert counts(db) == [None, 1]


@each_driver
def test_a_failed_or_cancelled_hook_undoes_its_batch_and_frees_the_connection(db, driver):
    db.create([tombstone(1)])

    async def calls(table, engine):
        async def fail(ids, connection):
            raise OSError("no disk")

        async def cancel(ids, connection):
            task.cancel()
            await asyncio.sleep(30)

        with pytest.raises(OSError, match="no disk"):
            await table.asweep(apply=True, on_purge=fail)
        task = asyncio.create_task(table.asweep(apply=True, on_purge=cancel))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (engine.pool.checkedout(), db.ids()) == (0, [1])
        assert (await table.asweep(apply=True)).purge.tolist() == [1]

    run(db, driver, calls)


@pytest.mark.parametrize(("db", "driver"), DRIVERS[1:], indirect=["db"])
@pytest.mark.parametrize("call", ["arecord_access", "aevict"])
def test_the_loop_goes_on_while_a_locked_row_is_waited_for(db, driver, call, monkeypatch):
    db.create([row(1)])
    sleepers, pauses, real_sleep = [], [], asyncio.sleep

    with db.engine.connect() as application:
        application.execute(sa.text("UPDATE memories SET tier = tier"))

        def pause(where):
            where.append(threading.current_thread())
            application.commit()

        monkeypatch.setattr("time.sleep", lambda _: pause(sleepers))
        monkeypatch.setattr("asyncio.sleep", lambda _: pause(pauses) or real_sleep(0))

        async def calls(table, _):
            assert (await getattr(table, call)([1])).tolist() == [1]

        run(db, driver, calls)
    assert sleepers or pauses
    assert threading.current_thread() not in sleepers


def test_a_blocking_engine_serves_awaited_calls_and_hooks(db):
    db.create([tombstone(1), row(2)])
    purged = []

    async def on_purge(ids, _):
        purged.extend(ids)

    async def main(table):
        assert (await table.arecord_access([2])).tolist() == [2]
        await table.asweep(apply=True, on_purge=on_purge)

    with sql.Table(db.url, "memories") as table:
        asyncio.run(main(table))
    assert (purged, db.ids()) == ([1], [2])
