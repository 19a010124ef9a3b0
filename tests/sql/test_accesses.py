from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from ebbing import Columns, days_since, sql
from ebbing.testing.rows import START, ago, row, tombstone
from tests.sql.test_json import JsonPlace
from tests.sql.test_sweep import TIME_FORMS
from tests.sweep.accesses import AccessBehaviour
from tests.sweep.places import SqlPlace

pytestmark = pytest.mark.one_level


class TestColumns(AccessBehaviour):
    @pytest.fixture
    def place(self, db):
        return SqlPlace(db)


class TestJson(AccessBehaviour):
    @pytest.fixture
    def place(self, db):
        return JsonPlace(db, "TEXT" if db.is_sqlite else "JSONB")


def counts(db):
    return [count for (count,) in db.run("SELECT access_count FROM memories ORDER BY id")]


@pytest.mark.parametrize("form", sorted(TIME_FORMS.keys() - {"dates"}))
def test_an_access_counts_once_a_minute_in_the_column_s_own_form(db, form):
    time, spell, options = TIME_FORMS[form]
    db.create([row(1), row(2)], time=time, spell=spell)
    before = db.run("SELECT updated_at FROM memories WHERE id = 1")
    counted = [
        len(
            sql.record_access(
                db.engine,
                "memories",
                1,
                now=START + timedelta(seconds=s),
                columns=Columns(**options),
            )
        )
        for s in (0, 59, 60, -3600)
    ]
    assert (counted, counts(db)) == ([1, 0, 1, 0], [2, None])
    [(updated, accessed)] = db.run("SELECT updated_at, last_accessed_at FROM memories WHERE id = 1")
    assert ([(updated,)], type(accessed)) == (before, type(updated))
    assert days_since(accessed, now=ago(-1), **options) * 1440 == pytest.approx(1439)


def test_one_write_counts_each_live_row_of_the_match_once(db):
    rows = [row(1, access_count=4, last_accessed_at=ago(2)), row(2, last_accessed_at=ago(1))]
    rows += [tombstone(3), row(4), row(5, tier="other"), row(6, access_count=-1)]
    db.create(rows)
    writes = []

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        writes.extend([statement] * statement.startswith(("UPDATE", "WITH")))

    ids = [1, 1, "2", 3, 4, 5, 6, 99]
    assert len(sql.record_access(db.engine, "memories", ids, match={"tier": "episodic"})) == 3
    assert (counts(db), len(writes)) == ([5, 2, None, 1, None, -1], 1)
    assert len(sql.record_access(db.engine, "memories", [])) == 0


def test_many_callers_at_once_count_one_access(db):
    db.create(list(map(row, range(50))))

    def call(shift):
        return len(
            sql.record_access(db.url, "memories", [(id + 7 * shift) % 50 for id in range(50)])
        )

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(call, range(16))) == 50
    assert counts(db) == [1] * 50


@pytest.mark.parametrize("change", ["evicted_at", "last_accessed_at"])
def test_a_write_that_comes_first_wins(db, change):
    db.create([row(1), row(2)])
    engine = db.before_the_first_write(
        lambda: db.run(f"UPDATE memories SET {change} = '{START}' WHERE id = 1")
    )
    counted = sql.record_access(engine, "memories", [1, 2], now=START)
    assert (len(counted), counts(db)) == (1, [None, 1])


@pytest.mark.parametrize("kind", ["JSON", "JSONB", "TEXT"])
@pytest.mark.parametrize(
    "spell", [lambda time: time.isoformat(), lambda time: time.timestamp() + 0.5]
)
def test_in_json(db, kind, spell):
    place = JsonPlace(db, kind)
    old = spell(ago(9))
    place.put(
        [row(1, updated_at=old), row(2, access_count="7", last_accessed_at=old), tombstone(3)]
    )
    assert [len(place.record_access([1, 2, 3], now=ago(days))) for days in (2, 2, 1)] == [2, 0, 2]
    assert [place.get(id, "access_count") for id in (1, 2, 3)] == [2, 9, None]
    assert days_since(place.get(1, "last_accessed_at"), now=START) == 1
    assert type(place.get(1, "last_accessed_at")) is type(place.get(1, "updated_at")) is type(old)
    assert place.state() == ([1, 2], [3])


@pytest.mark.parametrize("digits", [".123400", ".123456789", "000e-3"])
def test_a_time_in_json_counts_however_its_number_is_spelled(db, digits):
    document = f'{{"used": {int(ago(9).timestamp())}{digits}}}'
    db.create([row(1, doc=document), row(2, doc=document)], more=", doc JSON")
    columns = Columns(last_accessed_at="doc.used")
    assert list(sql.record_access(db.url, "memories", [1], columns=columns)) == [1]

    def access():
        sql.record_access(db.url, "memories", [2], columns=columns)

    engine = db.before_the_first_write(access)
    assert list(sql.record_access(engine, "memories", [1, 2], columns=columns)) == []
    assert db.run("SELECT access_count FROM memories") == [(2,), (2,)]


def test_an_id_that_two_rows_share_is_refused(db):
    db.create([row(1), row(1)], id="id INTEGER")
    with pytest.raises(ValueError, match="more than one row has the id 1"):
        sql.record_access(db.url, "memories", [1])
    assert counts(db) == [None, None]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_row_that_is_locked_for_a_moment_is_counted(db, monkeypatch):
    db.create([row(1)])
    with db.engine.connect() as application:
        application.execute(sa.text("UPDATE memories SET access_count = 4"))
        monkeypatch.setattr("time.sleep", lambda _: application.commit())
        assert list(sql.record_access(db.url, "memories", [1])) == [1]
    assert counts(db) == [5]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_row_that_stays_locked_is_passed_over(db):
    db.create([row(1), row(2), row(3)])
    with ThreadPoolExecutor() as pool, db.engine.begin() as application:
        application.execute(sa.text("UPDATE memories SET tier = tier WHERE id = 2"))
        counted = pool.submit(sql.record_access, db.url, "memories", [1, 2, 3]).result(30)
    assert sorted(counted) == db.ids("access_count = 1") == [1, 3]
