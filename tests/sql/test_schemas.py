"""Tables, engines and sessions as applications really have them."""

import enum
import sqlite3
import uuid

import pytest
import sqlalchemy as sa

import ebbing
from ebbing import Columns, sql
from ebbing.testing.rows import START, ago, row, tombstone

pytestmark = pytest.mark.one_level

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
FEW = dict.fromkeys(["access_count", "last_accessed_at", "salience", "pinned", "tier"])
DUE = Columns(due_at="due_at", expires_at="expires_at")


def test_a_view_is_refused(db):
    db.create([tombstone(1)])
    db.run("CREATE VIEW v AS SELECT * FROM memories")
    for view in ("v", "main.v" if db.is_sqlite else "public.v", sa.Table("v", sa.MetaData())):
        with pytest.raises(ValueError, match="no table 'v'"):
            sql.sweep(db.url, view, apply=True)


def test_a_partial_unique_index_does_not_vouch_for_the_ids(db):
    db.create([row(1, pinned=True), tombstone(1)], id="id INTEGER")
    db.run("CREATE UNIQUE INDEX live ON memories (id) WHERE(evicted_at IS NULL)")
    with pytest.raises(ValueError, match="more than one row"):
        sql.sweep(db.url, "memories", apply=True)


@on_postgresql
def test_a_schema_translate_map_is_honoured(db):
    db.create([row(1)])
    db.run(
        "DROP SCHEMA IF EXISTS a CASCADE",
        "CREATE SCHEMA a",
        "CREATE TABLE a.memories AS SELECT * FROM memories",
    )
    engine = db.engine.execution_options(schema_translate_map={None: "a"})
    assert sql.sweep(engine, sa.Table("memories", sa.MetaData()), apply=True).evict.tolist() == [1]
    assert db.state() == ([1], [])


@pytest.mark.parametrize("pool", [sa.SingletonThreadPool, sa.StaticPool])
def test_a_transaction_on_an_in_memory_engine_is_left_alone(pool):
    engine = sa.create_engine("sqlite://", poolclass=pool)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at, evicted_at)"
        )
        connection.exec_driver_sql("INSERT INTO t VALUES (1, '2001-01-01', NULL)")
        with pytest.raises(ValueError, match="commit it first"):
            sql.sweep(engine, "t", columns=Columns(**FEW))
    assert sql.sweep(engine, "t", apply=True, columns=Columns(**FEW)).evict.tolist() == [1]
    engine.dispose()


def test_declared_types_apply_to_ids_and_to_match(db):
    plan, key = enum.Enum("Plan", "FREE PAID"), uuid.uuid4()
    table = sa.Table(
        "t",
        sa.MetaData(),
        sa.Column("id", sa.Uuid, primary_key=True),
        sa.Column("plan", sa.Enum(plan)),
        *[sa.Column(name, sa.DateTime) for name in ("updated_at", "evicted_at")],
    )
    table.create(db.engine)
    with db.engine.begin() as connection:
        connection.execute(table.insert().values(id=key, plan=plan.PAID, updated_at=ago(99)))
    options = {"match": {"plan": plan.PAID}, "columns": Columns(**FEW)}
    assert len(sql.sweep(db.engine, table, apply=True, idle_days=None, **options).evict) == 1
    assert len(sql.restore(db.engine, table, [key], **options)) == 1


def test_text_from_a_command_line_matches_numbers_and_flags(db):
    kind = "" if db.is_sqlite else "INTEGER"
    db.create(
        [row(1, tenant=7, pinned=False), row(2, tenant=70, pinned=False)],
        id=f"id {kind}",
        more=f", tenant {kind}",
    )
    match = {"tenant": "7", "pinned": "false"}
    assert sql.sweep(
        db.url, "memories", apply=True, idle_days=None, match=match
    ).evict.tolist() == [1]
    assert sql.restore(db.url, "memories", ["1"]).tolist() == [1]


@pytest.mark.parametrize("default", ["", "DEFAULT '0001-01-01 00:00:00'"])
def test_restoring_writes_a_zero_time_where_null_is_forbidden(db, default):
    db.run(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at TIMESTAMP, "
        f"evicted_at TIMESTAMP NOT NULL {default})"
    )
    db.run("INSERT INTO t VALUES (1, '2001-01-01 00:00:00', '2002-01-01 00:00:00')")
    sql.restore(db.url, "t", 1, columns=Columns(**FEW))
    assert (
        str(db.run("SELECT evicted_at FROM t")[0][0])
        == f"{'0001' if default else 1970}-01-01 00:00:00"
    )


@on_postgresql
@pytest.mark.parametrize("base", ["TIMESTAMP", "TIMESTAMPTZ", "BIGINT"])
def test_domains_and_json_flags(db, base):
    db.run(
        f"CREATE DOMAIN moment AS {base}",
        "CREATE DOMAIN weight AS REAL",
        "CREATE TABLE t (id INT PRIMARY KEY, updated_at TIMESTAMPTZ, evicted_at moment,"
        " salience weight, pinned JSONB)",
        "INSERT INTO t VALUES (1, '2001-01-01', NULL, 0.7, 'false'),"
        " (2, '2001-01-01', NULL, 1, 'true')",
    )
    columns = Columns(access_count=None, last_accessed_at=None, tier=None, tz="Asia/Tokyo")
    assert sql.sweep(db.url, "t", apply=True, columns=columns).evict.tolist() == [1]
    [(stamp,)] = db.run("SELECT evicted_at FROM t WHERE id = 1")
    assert ebbing.days_since(stamp, now=ago(-1), tz="Asia/Tokyo") == pytest.approx(1, abs=0.02)


@on_postgresql
def test_a_session_s_settings_change_nothing(db):
    ends = {"last_accessed_at": "0001-01-01 00:00Z", "expires_at": "9999-12-31 23:59:59Z"}
    db.create([row(1, **ends)])
    db.run(
        "ALTER TABLE memories ALTER salience TYPE FLOAT8",
        "UPDATE memories SET salience = 0.1::float8 + 0.2",
    )
    options = "-c DateStyle=SQL,DMY -c TimeZone=America/New_York -c extra_float_digits=0"
    engine = sa.create_engine(db.url, connect_args={"options": options}, poolclass=sa.NullPool)
    assert sql.sweep(engine, "memories", apply=True, columns=DUE).evict.tolist() == [1]


@on_sqlite
def test_sqlite3_s_converters_do_not_get_between(db):
    db.create([row(1, updated_at="2001-01-01 10:00:00.123")])
    engine = sa.create_engine(
        db.url, connect_args={"detect_types": sqlite3.PARSE_DECLTYPES}, poolclass=sa.NullPool
    )
    assert sql.sweep(engine, "memories", apply=True).evict.tolist() == [1]


@on_sqlite
def test_mixed_spellings_do_not_hide_due_or_expired_rows(db):
    an_hour_ago = f"{ago(-8 / 24):%Y-%m-%dT%H:%M}+09:00"
    later = str(int(ago(-9).timestamp()))
    rows = [
        row(1, due_at="1700000000"),
        row(2, due_at="2001-01-01"),
        row(3, due_at=later, expires_at=an_hour_ago),
    ]
    db.create(rows, time="TEXT")
    assert sql.sweep(db.url, "memories", now=START, columns=DUE).evict.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("indexed", "skipped"), [([], [1]), (["due_at"], []), (["due_at", "evicted_at"], [1])]
)
def test_a_tombstone_that_is_not_due_is_read_unless_that_would_add_a_scan(db, indexed, skipped):
    db.create([row(1, 1, evicted_at=ago(3), due_at=ago(-30)), tombstone(2)])
    for column in indexed:
        db.run(f"CREATE INDEX by_{column} ON memories ({column})")
    plan = sql.sweep(db.url, "memories", columns=DUE)
    assert (list(plan.skipped), list(plan.purge)) == (skipped, [2])
