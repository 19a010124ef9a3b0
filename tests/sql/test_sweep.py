import logging
import time
import uuid
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import sqlalchemy as sa

import ebbing
from ebbing import Columns, sql
from ebbing.sql import target
from ebbing.sweep import apply, ledger
from ebbing.testing.rows import START, ago, row, tombstone

pytestmark = pytest.mark.one_level

DUE = Columns(due_at="due_at", expires_at="expires_at")
MIXED = [
    row(1),
    row(2, 1),
    row(3, 10_000, pinned=True),
    row(4, tier="semantic"),
    tombstone(5),
    row(6, evicted_at=ago(3)),
    tombstone(7, pinned=True),
    row(8, salience=0.1, access_count=1, last_accessed_at=ago(50)),
    row(9, updated_at=None),
]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(target, "PAGE_ROWS", 7)
    monkeypatch.setattr(apply, "BATCH_ROWS", 5)
    monkeypatch.setattr(ledger, "MEMORY_LIMIT", 2000)


def test_a_preview_changes_nothing_and_chooses_what_the_real_run_does(db, caplog):
    db.create(MIXED)
    before = db.run("SELECT * FROM memories ORDER BY id")
    preview = sql.sweep(db.url, "memories")
    assert db.run("SELECT * FROM memories ORDER BY id") == before
    with caplog.at_level(logging.INFO, "ebbing"):
        applied = sql.sweep(db.url, "memories", apply=True)
    for plan in (preview, applied):
        assert (plan.evict.tolist(), plan.purge.tolist(), plan.skipped.tolist()) == (
            [1, 8],
            [5],
            [9],
        )
    assert (preview.applied, applied.applied) == (False, True)
    assert db.state() == ([2, 3, 4, 9], [1, 6, 7, 8])
    assert "applied in" in caplog.text
    assert "'evict': 2" in caplog.text
    assert sql.sweep(db.engine, "memories", apply=True).counts["evict"] == 0


TOKYO = ZoneInfo("Asia/Tokyo")
TIME_FORMS = {
    "zoned": ("TIMESTAMPTZ", str, {}),
    "as CURRENT_TIMESTAMP writes": ("TIMESTAMP", lambda t: f"{t:%Y-%m-%d %H:%M:%S}", {}),
    "local": ("TIMESTAMP", lambda t: f"{t.astimezone(TOKYO):%Y-%m-%d %H:%M:%S.%f}", {"tz": TOKYO}),
    "as JavaScript writes": ("TEXT", lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000Z", {"tz": TOKYO}),
    "integer milliseconds": ("BIGINT", lambda t: int(t.timestamp()) * 1000, {"unit": "ms"}),
    "float seconds": ("DOUBLE PRECISION", lambda t: t.timestamp() + 0.25, {}),
    "seconds as text": ("TEXT", lambda t: str(int(t.timestamp())), {}),
    "dates": ("DATE", lambda t: t.date().isoformat(), {}),
}


@pytest.mark.parametrize("form", TIME_FORMS)
def test_times_are_read_and_written_in_the_column_s_own_form(db, form, host_zone):
    time, spell, options = TIME_FORMS[form]
    db.create([row(1, due_at=ago(2)), row(2, due_at=ago(-2)), row(3, 2)], time=time, spell=spell)
    columns = Columns(due_at="due_at", **options)
    assert sql.sweep(db.url, "memories", apply=True, columns=columns).evict.tolist() == [1]
    [(old, stamp)] = db.run("SELECT updated_at, evicted_at FROM memories WHERE id = 1")
    assert sql.restore(db.url, "memories", [1], columns=columns).tolist() == [1]
    [(updated,)] = db.run("SELECT updated_at FROM memories WHERE id = 1")
    for written in (stamp, updated):
        assert type(written) is type(old)
        assert not isinstance(old, str) or (len(written), written[10:11].isdigit()) == (
            len(old),
            old[10:11].isdigit(),
        )
        a_week_on = ebbing.days_since(written, now=ago(-7), **options)
        assert a_week_on == pytest.approx(7, abs=1 if form == "dates" else 0.02)


def test_postgresql_s_infinity_and_sqlite_s_junk_stop_nothing(db):
    odd = {"expires_at": "infinity"}, {"last_accessed_at": "-infinity"}
    db.create([row(1, 1, **odd[0]), row(2, **odd[1]), row(3, **odd[0])])
    plan = sql.sweep(db.url, "memories", apply=True, columns=DUE)
    assert (plan.evict.tolist(), plan.skipped.tolist()) == ([3], [2])


def test_a_zero_can_mean_live(db):
    db.run("CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at BIGINT, evicted_at BIGINT NOT NULL)")
    db.run(f"INSERT INTO t VALUES (1, {int(ago(99).timestamp())}, 0)")
    columns = Columns(
        **dict.fromkeys(["access_count", "last_accessed_at", "salience", "pinned", "tier"])
    )
    assert sql.sweep(db.url, "t", apply=True, columns=columns).evict.tolist() == [1]
    assert sql.restore(db.url, "t", 1, columns=columns).tolist() == [1]
    assert db.run("SELECT evicted_at FROM t") == [(0,)]


def test_names_and_values_stay_names_and_values(db):
    name, pin, owner = 'Me"m; DROP TABLE other; --.x', "is :pinned? %s", "select"
    table = sa.Table(
        name,
        sa.MetaData(),
        sa.Column("Id", sa.Text, primary_key=True),
        *[sa.Column(each, sa.DateTime) for each in ("updated_at", "evicted_at")],
        sa.Column(pin, sa.Boolean, key="pin"),
        sa.Column(owner, sa.Text),
    )
    table.create(db.engine)
    key, tenant = "'); DELETE FROM other; --", "x' OR '1'='1"
    with db.engine.begin() as connection:
        rows = [(key, False, tenant), ("pinned", True, tenant), ("other", False, "x")]
        connection.execute(
            table.insert(),
            [{"Id": i, "pin": p, owner: o, "updated_at": ago(99)} for i, p, o in rows],
        )
    columns = Columns(
        pinned=pin, **dict.fromkeys(["access_count", "last_accessed_at", "salience", "tier"])
    )
    options = {"match": {owner: tenant}, "columns": columns}
    assert sql.sweep(db.url, name, apply=True, idle_days=None, **options).evict.tolist() == [key]
    assert sql.restore(db.url, table, [key, "other"], **options).tolist() == [key]


def test_uuid_ids_and_a_named_schema(db):
    if db.is_sqlite:
        ids, kind, name = [b"\x01", b"\x02\x00"], "BLOB", "main.memories"
    else:
        ids, kind, name = sorted([uuid.uuid4(), uuid.uuid4()]), "UUID", "public.memories"
    db.create([row(ids[0]), tombstone(ids[1])], id=f"id {kind} PRIMARY KEY")
    plan = sql.sweep(db.url, name, apply=True)
    assert [*plan.evict, *plan.purge] == ids
    assert plan.explain(ids[0]).reason == "cold"


def test_two_tenants_with_the_same_ids(db):
    rows = [row(1, tenant=7), tombstone(2, tenant=7), row(1, tenant=8), tombstone(2, tenant=8)]
    rows += [row(id, tenant=8) for id in range(3, 30)]
    db.create(rows, id="id INTEGER", more=", tenant INTEGER, PRIMARY KEY (tenant, id)")
    with pytest.raises(ValueError, match="more than one row has id.*match="):
        sql.sweep(db.url, "memories", apply=True, max_evict_fraction=1)
    with pytest.raises(ValueError, match="more than one row"):
        sql.restore(db.url, "memories", [2])
    other = db.run("SELECT * FROM memories WHERE tenant = 8 ORDER BY id")
    plan = sql.sweep(db.url, "memories", apply=True, idle_days=None, match={"tenant": np.int64(7)})
    assert (plan.evict.tolist(), plan.purge.tolist()) == ([1], [2])
    assert sql.restore(db.url, "memories", [1, 2], match={"tenant": 7}).tolist() == [1]
    assert db.run("SELECT * FROM memories WHERE tenant = 8 ORDER BY id") == other


@pytest.mark.parametrize(
    ("later", "tier", "braked"), [(30, "episodic", False), (29, "episodic", True), (99, "x", False)]
)
def test_rows_that_are_not_due_still_count_for_the_brake(db, small_batches, later, tier, braked):
    db.create(
        [row(id, due_at=ago(1)) for id in range(30)]
        + [row(100 + n, 1, due_at=ago(-9), tier=tier) for n in range(later)]
    )
    plan = sql.sweep(db.url, "memories", columns=DUE, idle_days=None)
    assert (plan.braked, plan.counts["read"]) == (braked, 30)


@pytest.mark.parametrize("isolation", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_hooks_run_inside_the_transaction(db, isolation):
    db.create([row(1), tombstone(2), tombstone(3)])
    engine, seen = sa.create_engine(db.url, poolclass=sa.NullPool, **isolation), []

    def fail(*_):
        raise OSError("the vector store is down")

    with pytest.raises(OSError, match="is down"):
        sql.sweep(engine, "memories", apply=True, on_evict=fail)
    assert db.state() == ([1], [2, 3])
    with pytest.raises(OSError, match="is down"):
        sql.sweep(
            engine, "memories", apply=True, on_purge=fail, on_evict=lambda d, _: seen.extend(d)
        )
    assert db.state() == ([], [1, 2, 3])
    assert [(each.id, each.reason, round(each.score, 3)) for each in seen] == [(1, "cold", 0.135)]

    def look(ids, connection):
        seen[:] = ids, connection.scalar(sa.text("SELECT count(*) FROM memories")), len(db.ids())

    sql.sweep(engine, "memories", apply=True, on_purge=look)
    assert seen == [[2, 3], 1, 3]


def test_explain_takes_an_id_as_a_shell_gives_it(db):
    db.create([row(2, 10)])
    assert "cold in 24.7 days" in str(sql.explain(db.url, "memories", "2", now=START))


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("memory", {}, "The tables are: memories"),
        ("memories", {"columns": Columns(pinned="is_pinned")}, "no row has: pinned"),
        ("memories", {"columns": Columns(pinned=len)}, "a column's name"),
        ("memories", {"columns": Columns(evicted_at=None)}, "needs an evicted_at"),
        ("memories", {"columns": Columns(evicted_at="updated_at")}, "of its own"),
        ("memories", {"match": {"tenant": 1}}, "match names 'tenant'"),
        ("memories", {"match": {"id": [1]}}, "one value"),
        ("memories", {"apply": "false"}, "True or False"),
        ("memories", {"on_purge": "x"}, "functions"),
    ],
)
def test_mistakes_are_refused_before_anything_changes(db, table, options, words):
    db.create([row(1)])
    with pytest.raises((ValueError, TypeError), match=words):
        sql.sweep(db.url, table, **{"apply": True} | options)
    assert db.state() == ([1], [])


def test_a_mistyped_path_makes_no_database(tmp_path):
    with pytest.raises(FileNotFoundError, match="no SQLite database"):
        sql.sweep(f"sqlite:///{tmp_path}/typo.db", "memories")
    assert not list(tmp_path.iterdir())


def test_evict_takes_any_tier_within_the_match_and_restore_undoes_it(db):
    db.create([row(1, 1, tier="semantic"), row(2, 1), tombstone(3, tier="semantic")])
    evicted = sql.evict(db.url, "memories", [1, 2, 3, 4], match={"tier": "semantic"})
    assert (evicted.tolist(), db.state()) == ([1], ([2], [1, 3]))
    assert sql.restore(db.url, "memories", [1]).tolist() == [1]


def test_tombstones_of_a_table_that_no_sweep_could_read(db):
    db.run("CREATE TABLE t (id INTEGER PRIMARY KEY, evicted_at BIGINT)")
    db.run(f"INSERT INTO t VALUES (1, NULL), (2, {int(ago(3).timestamp())})")
    assert sql.tombstones(db.url, "t") == [(2, ago(3), "other", None)]


@pytest.mark.parametrize("source", ["updated_at", "created_at"])
def test_restore_beside_a_generated_expiry(db, source):
    expiry = f"ends BIGINT GENERATED ALWAYS AS ({source} + 90 * 86400) STORED"
    rows = [tombstone(1, created_at=ago(100))]
    more = f", created_at BIGINT, {expiry}"
    db.create(rows, time="BIGINT", spell=lambda t: int(t.timestamp()), more=more)
    columns = Columns(expires_at="ends")
    if source == "updated_at":
        assert sql.restore(db.url, "memories", 1, columns=columns).tolist() == [1]
        assert db.state() == ([1], [])
    else:
        with pytest.raises(ValueError, match="generated column.*max_age_days"):
            sql.restore(db.url, "memories", 1, columns=columns)
        assert db.state() == ([], [1])


def test_subjects_a_greatest_age_and_an_endless_wait_reach_rows_that_are_not_due(db):
    lisbon = row(1, 80, subject="home", access_count=500, last_accessed_at=ago(1), due_at=ago(-9))
    old_fact = row(3, 95, tier="semantic", due_at=ago(-9))
    db.create([lisbon, row(2, 60, subject="Home"), old_fact, tombstone(4)], more=", subject TEXT")
    options = {
        "columns": Columns(subject="subject", due_at="due_at"),
        "params": ebbing.DecayParams(hard_delete_after_days=float("inf")),
        "max_age_days": 90,
    }
    plan = sql.sweep(db.url, "memories", apply=True, **options)
    assert (plan.explain(2).cause, db.state()) == ("newest", ([1, 2], [3, 4]))
    listed = sql.tombstones(db.url, "memories", **options)
    assert [(t.cause, t.purge_after) for t in listed] == [("too_old", None), ("cold", None)]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_long_read_is_no_reason_to_rest_before_the_first_write(db, monkeypatch):
    db.create([row(1), row(2, 1)])
    pauses = []
    monkeypatch.setattr("ebbing.sql.dialects.sqlite._WORK_SECONDS", 0.1)
    monkeypatch.setattr("ebbing.sql.dialects.sqlite.Sqlite.pause", pauses.append)

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def read_slowly(connection, cursor, statement, *_):
        time.sleep(0.11 * ("ORDER BY" in statement))

    assert list(sql.sweep(db.engine, "memories", apply=True).evict) == [1]
    assert not pauses
