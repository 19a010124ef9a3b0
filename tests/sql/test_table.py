"""`Table`: one reading of the schema, accesses in one statement, and the caller's transaction."""

import itertools
import logging
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from ebbing import Columns, sql
from ebbing.testing.rows import START, ago, row, tombstone
from tests.sql.test_accesses import counts
from tests.sql.test_drivers import on_postgresql, url_for
from tests.sql.test_sweep import TIME_FORMS

pytestmark = pytest.mark.one_level


def statements_of(engine):
    sent = []
    sa.event.listen(engine, "before_cursor_execute", lambda _, __, text, *___: sent.append(text))
    return sent


def test_the_schema_is_read_once_and_an_access_is_one_statement(db):
    db.create([row(1, tenant=7), row(2, tenant=8), row(3, tenant=8)], more=", tenant INTEGER")
    table = sql.Table(db.engine, "memories")
    assert table.record_access([1, 2], match={"tenant": 7}).tolist() == [1]
    sent = statements_of(db.engine)
    assert table.record_access([2, 3], match={"tenant": 8}).tolist() == [2, 3]
    assert len(sent) == 1
    assert table.evict([1]).tolist() == table.restore([1]).tolist() == [1]
    assert not [text for text in sent if "pg_catalog" in text or "PRAGMA" in text]


def test_a_column_that_an_error_asked_for_is_then_found(db):
    db.create([row(1)])
    db.run("ALTER TABLE memories DROP COLUMN evicted_at")
    with sql.Table(db.url, "memories") as table:
        with pytest.raises(ValueError, match="ADD COLUMN evicted_at"):
            table.sweep(apply=True)
        db.run("ALTER TABLE memories ADD COLUMN evicted_at TIMESTAMP")
        assert table.sweep(apply=True).evict.tolist() == [1]


@pytest.mark.parametrize("form", sorted(TIME_FORMS.keys() - {"dates"}))
def test_one_statement_and_the_general_path_keep_the_same_rule(db, form):
    """Without a unique index on the id, every row takes the general path."""
    time, spell, options = TIME_FORMS[form]
    zero = spell(datetime(1970, 1, 1, tzinfo=UTC))
    lasts = [None, zero, *[START - timedelta(0, s) for s in (9e5, 61, 60, 59, 0, -90)]]
    if db.is_sqlite:
        lasts += ["", "soon", 5, 1e17, "2020-02-30 00:00:00+00:00", str(ago(3).date())]
    amounts = [None, 0, 3, -1, *(["4", 1.5, "many"] if db.is_sqlite else [])]
    cases = itertools.product(lasts, amounts, [None, zero, ago(1)], [ago(9), ago(-1)])
    names = ("last_accessed_at", "access_count", "evicted_at", "updated_at")
    rows = [row(0, last_accessed_at=ago(5))]
    rows += [row(id, **dict(zip(names, case, strict=True))) for id, case in enumerate(cases, 1)]
    results = []
    for id in ("id INTEGER PRIMARY KEY", "id INTEGER"):
        db.run("DROP TABLE IF EXISTS memories")
        db.create(rows, time=time, spell=spell, id=id)
        table = sql.Table(db.engine, "memories", columns=Columns(**options))
        counted = sorted(table.record_access(range(len(rows)), now=START))
        stored = db.run("SELECT access_count, last_accessed_at FROM memories ORDER BY id")
        results.append((counted, stored))
    assert results[0] == results[1]
    assert 10 < len(counted) < len(rows) / 2


@on_postgresql
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
@pytest.mark.parametrize(
    ("kind", "ids"), [("TEXT", ['a"b', "c\\,}", "NULL", "%s"]), ("UUID", [UUID(int=1)])]
)
def test_each_driver_counts_ids_of_any_spelling(db, driver, kind, ids):
    db.create([row(id) for id in ids], id=f"id {kind} PRIMARY KEY")
    with sql.Table(url_for(db, f"postgresql+{driver}"), "memories") as table:
        assert set(map(str, table.record_access(ids))) == set(map(str, ids))
    assert counts(db) == [1] * len(ids)


@pytest.mark.parametrize("id", ["id INTEGER PRIMARY KEY", "id INTEGER"])
@pytest.mark.parametrize("opened", [sa.Engine.connect, Session])
@pytest.mark.parametrize(("end", "expected"), [("commit", [1, 1]), ("rollback", [None])])
def test_an_access_stands_or_falls_with_the_caller_s_transaction(db, id, opened, end, expected):
    db.create([row(1)], id=id)
    table = sql.Table(db.engine, "memories")
    with opened(db.engine) as own:
        assert table.record_access([1], connection=own).tolist() == [1]
        own.execute(sa.text("INSERT INTO memories (id) VALUES (2)"))
        assert table.record_access([1, 2], connection=own).tolist() == [2]
        if not db.is_sqlite:
            settings = "SELECT current_setting('lock_timeout'), current_setting('TimeZone')"
            assert own.execute(sa.text(settings)).one() == ("0", "Asia/Kolkata")
        getattr(own, end)()
    assert counts(db) == expected


@pytest.mark.parametrize("id", ["id INTEGER PRIMARY KEY", "id INTEGER"])
def test_under_autocommit_only_a_transaction_opened_by_hand_is_left_open(db, id):
    db.create([row(1), row(2)], id=id)
    table = sql.Table(db.engine, "memories")
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as own:
        assert table.record_access([1], connection=own).tolist() == [1]
        own.exec_driver_sql("BEGIN")
        assert table.record_access([2], connection=own).tolist() == [2]
        own.exec_driver_sql("ROLLBACK")
        assert counts(db) == [1, None]


def test_a_driver_s_own_connection_is_refused(db):
    db.create([row(1)])
    with db.engine.connect() as own, pytest.raises(TypeError, match="of SQLAlchemy"):
        sql.Table(db.engine, "memories").record_access([1], connection=own.connection)


@on_postgresql
def test_a_write_that_row_security_ignores_is_never_reported_as_done(db, caplog):
    db.create([row(1), row(2), tombstone(3), *[row(id, 1) for id in range(4, 9)]])
    db.run(
        "ALTER TABLE memories ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY reading ON memories FOR SELECT USING (true)",
        "CREATE POLICY writing ON memories FOR UPDATE USING (id IN (2, 4))",
        "CREATE ROLE reader LOGIN",
        "GRANT USAGE ON SCHEMA public TO reader",
        "GRANT ALL ON memories TO reader",
    )
    with sql.Table(db.url.replace("ebbing@", "reader@"), "memories") as table:
        plan = table.sweep(apply=True, idle_days=None)
        assert (plan.evict.tolist(), plan.purge.tolist()) == ([2], [])
        assert [plan.explain(id).cause for id in plan.spared] == ["unwritable"] * 2
        with caplog.at_level(logging.WARNING):
            assert table.record_access([4, 5]).tolist() == [4]
        assert "row security" in caplog.text
        for call, id in [(table.evict, 1), (table.restore, 3)]:
            with pytest.raises(PermissionError, match="row security"):
                call([id])
    assert db.ids("evicted_at IS NOT NULL") == [2, 3]
