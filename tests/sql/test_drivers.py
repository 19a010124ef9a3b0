"""The same sweep through each driver, each way of naming one, and PgBouncer."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from ebbing import Columns, sql
from ebbing.sql.database import engine_for
from ebbing.testing.rows import ago, row, tombstone
from tests.sql.test_json import JsonPlace, inside

pytestmark = pytest.mark.one_level

on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def url_for(db, scheme):
    url = db.url.replace("postgresql+psycopg", scheme)
    return url.replace("host=", "unix_sock=") + "/.s.PGSQL.5432" if "pg8000" in scheme else url


@on_postgresql
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_each_driver_sweeps_spares_restores_and_records(db, driver):
    url = url_for(db, f"postgresql+{driver}")
    rows = [row(1), row(2), tombstone(3), tombstone(4), *[row(id, 1) for id in range(5, 15)]]
    db.create([each | {"due_at": ago(1 if each["id"] < 5 else -9)} for each in rows])
    db.run(
        "CREATE TABLE notes (memory INTEGER REFERENCES memories)", "INSERT INTO notes VALUES (4)"
    )
    db.run("CREATE INDEX tiers ON memories (tier)")
    with db.engine.begin() as application:
        application.execute(sa.text("UPDATE memories SET tier = tier WHERE id = 2"))
        plan = sql.sweep(
            url,
            "memories",
            apply=True,
            idle_days=None,
            columns=Columns(due_at="due_at", owner="tier"),
        )
    assert (list(plan.evict), list(plan.purge)) == ([1], [3])
    assert [plan.explain(id).cause for id in plan.spared] == ["locked", "needed"]
    assert list(sql.restore(url, "memories", ["1"])) == [1]
    assert len(sql.record_access(url, "memories", [1, 2])) == 2

    JsonPlace(db, "JSONB").put([row(1), row(2)])
    columns = inside("doc.meta", id=("half", "id"))
    assert len(sql.record_access(url, "m", ("a", 2), columns=columns)) == 1
    assert list(sql.sweep(url, "m", apply=True, columns=columns).evict) == [("b", 1)]


@on_postgresql
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_each_driver_gives_binary_ids_as_bytes(db, driver):
    url = url_for(db, f"postgresql+{driver}")
    db.create([row(1), row(2, 1)])
    db.run("ALTER TABLE memories ALTER id TYPE bytea USING int2send(id::smallint)")
    plan = sql.sweep(url, "memories", apply=True)
    assert list(pickle.loads(pickle.dumps(plan)).evict) == [b"\0\1"]
    assert [type(id) for id in sql.record_access(url, "memories", [b"\0\2"])] == [bytes]
    assert [type(id) for id in sql.restore(url, "memories", [b"\0\1"])] == [bytes]


@on_postgresql
@pytest.mark.parametrize("scheme", ["postgresql", "Postgres", "postgresql+asyncpg"])
def test_a_url_that_names_no_usable_driver_gets_psycopg(db, scheme):
    db.create([row(1)])
    url = url_for(db, scheme) + "&ssl=disable" * ("asyncpg" in scheme)
    assert engine_for(url).driver == "psycopg"
    assert list(sql.sweep(url, "memories", apply=True).evict) == [1]


def test_with_no_driver_the_error_names_one(monkeypatch):
    monkeypatch.setattr("ebbing.sql.database.find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r"psycopg\[binary\]"):
        sql.sweep("postgresql:///db", "memories")


@on_postgresql
def test_a_function_refuses_an_asynchronous_engine_with_the_way_out(db):
    engine = create_async_engine(url_for(db, "postgresql+asyncpg"))
    for given in (engine, engine.sync_engine):
        with pytest.raises(TypeError, match="Table of it, and await"):
            sql.sweep(given, "memories")


@pytest.fixture
def pgbouncer(db):
    """The URL of a PgBouncer in transaction mode, with one connection, on a Unix socket."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "pgbouncer was not found; `make test` installs it"
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "ini").write_text(
            f"[databases]\npostgres = host={db.engine.url.query['host']} user=ebbing\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 5432\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
        with subprocess.Popen([program, "-q", f"{folder}/ini"], user=user, env=environment) as pool:
            while not Path(folder, ".s.PGSQL.5432").exists():
                assert pool.poll() is None
                time.sleep(0.01)
            yield f"postgresql+psycopg://ebbing@/postgres?host={folder}"
            pool.kill()


@on_postgresql
def test_sweeps_behind_pgbouncer_in_transaction_mode(db, pgbouncer):
    db.create([], more=", parent INTEGER REFERENCES memories ON DELETE CASCADE")
    own_engine = sa.create_engine(pgbouncer, poolclass=sa.NullPool)
    for night, database in enumerate([pgbouncer, pgbouncer, own_engine, own_engine]):
        db.insert([[row, tombstone][id % 2](20 * night + id) for id in range(20)])
        plan = sql.sweep(database, "memories", apply=True, max_evict_fraction=1, idle_days=None)
        assert (len(plan.evict), len(plan.purge)) == (10, 10)


def test_the_asynchronous_example_keeps_what_it_found_and_forgets_the_rest(pgvector_url):
    example = Path(__file__).parents[2] / "examples" / "async_service.py"
    url = pgvector_url.replace("+psycopg", "")
    lines = subprocess.check_output([sys.executable, example, url], text=True).splitlines()
    assert (lines[0], lines[-1]) == ("found: ['We moved to Porto']", "left: ['We moved to Porto']")
    assert "  evict         1  cold" in lines


@on_postgresql
def test_the_dask_example_scores_and_evicts_as_one_process_would(db):
    example = Path(__file__).parents[2] / "examples" / "dask_cluster.py"
    lines = subprocess.check_output([sys.executable, example, db.url], text=True).splitlines()
    [(rows, users)] = db.run(
        "SELECT count(*), count(DISTINCT user_id) FROM cluster_memories WHERE evicted_at NOTNULL"
    )
    assert lines[1:] == [f"{rows} rows of 8 users were evicted", "same as one process: True"]
    assert users == 8


@on_postgresql
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
@pytest.mark.parametrize("level", ["the driver's autocommit", "AUTOCOMMIT", "SERIALIZABLE"])
def test_an_engine_gets_its_connection_back_as_it_was(db, driver, level):
    db.create([row(1), tombstone(2)])
    options = {"isolation_level": level} if level.isupper() else {}
    engine = sa.create_engine(url_for(db, f"postgresql+{driver}"), pool_size=1, **options)
    if not options:
        sa.event.listen(engine, "connect", lambda raw, _: setattr(raw, "autocommit", True))
    assert list(sql.sweep(engine, "memories", apply=True).purge) == [2]
    with engine.connect() as application:
        isolation = application.scalar(sa.text("SHOW transaction_isolation"))
        application.execute(sa.text("INSERT INTO memories (id) VALUES (3)"))
    engine.dispose()
    expected = ("serializable", [1]) if level == "SERIALIZABLE" else ("read committed", [1, 3])
    assert (isolation, db.ids()) == expected


@on_postgresql
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
@pytest.mark.parametrize("kind", ["letter", "CHAR(4)"])
def test_ids_of_an_enum_or_of_padded_text(db, driver, kind):
    db.run("CREATE TYPE letter AS ENUM ('a', 'b')")
    db.create([row("a"), tombstone("b")], id=f"id {kind} PRIMARY KEY")
    sql.sweep(url_for(db, f"postgresql+{driver}"), "memories", apply=True)
    assert [[id.strip() for id in ids] for ids in db.state()] == [[], ["a"]]


def test_a_number_or_a_uuid_finds_its_text(db):
    id = UUID(int=5)
    db.create([row(str(id), tenant="7")], id="id VARCHAR PRIMARY KEY", more=", tenant TEXT")
    assert list(sql.record_access(db.url, "memories", [id], match={"tenant": 7})) == [str(id)]
