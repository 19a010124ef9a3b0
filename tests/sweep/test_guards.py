"""Under default settings, no mistake and no absence empties a table or a tenant."""

import contextlib
import json
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbing import Columns, DecayParams, SweepBraked, plan_sweep, sql
from ebbing.sql import backend
from tests.helpers import NOW, memory, rngs
from tests.helpers import ago as before_now
from tests.sql.tables import START, ago, row
from tests.sweep.places import DictPlace, SqlPlace

pytestmark = pytest.mark.one_level

OWNED = Columns(owner="tenant")


class Calendar:
    """The time, for this process and for the database."""

    def __init__(self, patch):
        self.now = START
        patch.setattr("time.time_ns", lambda: int(self.now.timestamp()) * 10**9)
        patch.setattr(backend.SqlBackend, "clock", lambda _: self.now.timestamp() * 1e6)

    def nights(self, count):
        for night in range(count):
            self.now += timedelta(1)
            yield night


@pytest.fixture
def calendar(monkeypatch):
    return Calendar(monkeypatch)


@pytest.fixture
def place(db):
    return SqlPlace(db)


def cron(place, **options):
    try:
        return place.sweep(apply=True, **options)
    except SweepBraked as braked:
        return braked.plan


def size(place):
    return sum(map(len, place.state()))


def plan(rows, **options):
    return plan_sweep(rows, now=NOW, **options)


def some(count, days_old=100, **fields):
    return [memory(None, days_old, **{"tenant": None, "expires_at": None} | fields)] * count


def numbered(*lists):
    return [each | {"id": id} for id, each in enumerate(r for rows in lists for r in rows)]


def test_no_hint_proposes_a_column_for_evicted_at_and_writing_one_deletes_nothing(db, calendar):
    db.create([row(id, 40 + id % 9) for id in range(500)], more=", created_at TIMESTAMPTZ")
    db.run("ALTER TABLE memories RENAME evicted_at TO indexed_at")
    db.run("UPDATE memories SET indexed_at = updated_at, created_at = updated_at")
    with pytest.raises(ValueError, match="ALTER TABLE .memories. ADD COLUMN evicted_at") as caught:
        sql.sweep(db.url, "memories")
    assert "='indexed_at'" not in str(caught.value)
    for columns, limits in [
        (Columns(evicted_at="indexed_at"), {"max_evict_fraction": 1}),
        (Columns(evicted_at="indexed_at", created_at=None), {}),
    ]:
        for _ in calendar.nights(35):
            with contextlib.suppress(SweepBraked):
                sql.sweep(db.engine, "memories", apply=True, columns=columns, **limits)
        assert len(db.ids()) == 500


def test_the_application_s_own_archive_is_not_purged(place):
    place.put(
        [row(id, tier="semantic", evicted_at=ago(60) if id % 10 else None) for id in range(999)]
    )
    for fraction in (0.5, 1):
        assert len(cron(place, max_evict_fraction=fraction).skipped) == 899
    assert size(place) == 999


@pytest.mark.parametrize("kind", ["BOOLEAN", "SMALLINT", "CHAR(1)", "TIME", "INTEGER"])
def test_a_flag_is_refused_as_evicted_at_before_any_write(db, kind):
    db.create([row(1), row(2)], more=f", deleted {kind}")
    if kind == "INTEGER":
        db.run("UPDATE memories SET deleted = id - 1")
    before = db.run("SELECT * FROM memories ORDER BY id")
    with pytest.raises(ValueError, match="'deleted'.*(cannot hold a time|holds flags)"):
        sql.sweep(db.url, "memories", apply=True, columns=Columns(evicted_at="deleted"))
    assert db.run("SELECT * FROM memories ORDER BY id") == before


def test_a_missed_settings_file_trips_the_brake_on_purges(place):
    days = [day for day in range(365) for _ in range(10)]
    place.put(
        [
            row(id, day, evicted_at=ago(day - 65) if day >= 65 else None, salience=9)
            for id, day in enumerate(days)
        ]
    )
    assert not cron(place, params=DecayParams(hard_delete_after_days=365)).braked
    braked = cron(place)
    assert braked.holds == [(None, "purges", 2700, 3650, "short_wait")]
    assert (braked.braked, size(place)) == (True, 3650)
    assert "hard_delete_after_days is shorter" in str(braked)


def test_forgetting_pauses_while_the_only_owner_is_away(place, calendar):
    for night in calendar.nights(40):
        place.put([row(5 * night + n, updated_at=calendar.now) for n in range(5)])
        cron(place)
    for _ in calendar.nights(13):
        cron(place)
    paused = place.state()
    assert tuple(map(len, paused)) == (110, 90)
    for night in calendar.nights(60):
        swept = cron(place)
        assert place.state() == paused
        if night == 0:
            assert (swept.braked, swept.holds[0].guard, len(swept.held)) == (False, "idle", 5)
            assert "Paused: no live row was updated or accessed within idle_days=14" in str(swept)


@pytest.mark.parametrize("due_at", [None, "due_at"])
def test_one_tenant_of_twenty_is_away_for_three_months(place, calendar, due_at):
    def written(id, tenant, at):
        return row(id, tenant=f"t{tenant}", updated_at=at, due_at=at + timedelta(34))

    place.db.run("CREATE INDEX tenants ON memories (tenant)")
    place.put([written(id, 0, ago(id % 30)) for id in range(500)])
    for night in calendar.nights(90):
        place.put([written(1000 + 20 * night + n, n, calendar.now) for n in range(1, 20)])
        swept = cron(place, columns=Columns(owner="tenant", due_at=due_at))
        assert not swept.braked
    assert place.db.ids("tenant = 't0'") == list(range(500))
    assert [hold.owner for hold in swept.holds] == ["t0"]
    assert (len(swept.evict), len(swept.purge)) == (19, 19)


@pytest.mark.parametrize("days", [15, 365])
def test_a_restored_backup_or_a_clock_that_jumps_deletes_no_tombstone(place, calendar, days):
    place.put([row(id, 60, evicted_at=ago(20)) for id in range(8)])
    place.put([row(id, 0, tier="semantic") for id in range(8, 30)])
    calendar.now += timedelta(days)
    for _ in calendar.nights(60):
        assert len(cron(place).held) == 8
    assert size(place) == 30


def test_a_pin_counts_in_json_text_as_in_a_dict():
    pins = [{"pinned": True}, json.dumps({"pinned": True}), "{}", '{"pinned": tr']
    rows = [memory(id, meta=pin) for id, pin in enumerate(pins)]
    planned = plan(rows, columns=Columns(pinned="meta.pinned"))
    assert (list(planned.evict), list(planned.skipped)) == ([2], [3])


@pytest.mark.parametrize("kind", ["DATE", "TEXT"])
@pytest.mark.parametrize("due_at", [None, "due_at"])
def test_a_bare_date_lasts_to_the_end_of_its_day(db, kind, due_at):
    db.create([row(1, tier="semantic", due_at=ago(-999))], more=f", until {kind}")
    db.run("UPDATE memories SET until = '2026-12-01'")
    columns = Columns(expires_at="until", due_at=due_at, tz="Asia/Tokyo")
    evicted = [
        len(sql.sweep(db.engine, "memories", now=now, columns=columns).evict)
        for now in ("2026-12-01 09:00", "2026-12-01 23:59:59", "2026-12-02 00:00")
    ]
    assert evicted == [0, 0, 1]


def test_a_row_is_current_until_the_time_at_which_it_is_superseded(db):
    rows = [row(1, replaced=ago(-1000)), row(2, replaced=ago(1))]
    db.create(rows, more=", replaced TIMESTAMPTZ")
    swept = sql.sweep(db.url, "memories", columns=Columns(superseded="replaced"))
    assert [swept.explain(id).cause for id in (1, 2)] == ["cold", "superseded"]


@pytest.mark.parametrize("due_at", [None, "due_at"])
def test_expiries_count_against_all_live_rows_and_go_on_while_idle(place, calendar, due_at):
    later = {"tier": "semantic", "due_at": ago(-999)}
    place.put([row(id, expires_at=ago(1) if id < 12 else None, **later) for id in range(1012)])
    columns = Columns(expires_at="expires_at", due_at=due_at)
    assert sorted(cron(place, columns=columns).evict) == list(range(12))
    for _ in calendar.nights(31):
        cron(place, columns=columns)
    assert place.state() == (list(range(12, 1012)), [])


def test_an_edited_tombstone_is_skipped_at_once(place):
    place.put([row(1, evicted_at=ago(3))])
    assert place.sweep().explain(1).cause == "waiting"
    place.change(1, updated_at=START)
    assert list(place.sweep().skipped) == [1]


def test_after_forty_days_without_cron_the_advice_is_about_the_backlog(place, calendar):
    for night in calendar.nights(83):
        place.put([row(5 * night + n, updated_at=calendar.now) for n in range(5)])
        if not 40 <= night < 80:
            swept = cron(place)
    assert [(hold.guard, hold.likely_cause) for hold in swept.holds] == [("cold", "backlog")]
    assert "clock" not in str(swept)
    assert len(cron(place, max_evict_fraction=1).evict) == 215
    assert not cron(place).holds


EXPIRED = {"expires_at": before_now(1), "tier": "semantic"}
PURGEABLE = {"evicted_at": before_now(40)}
ACTIVE = some(1, 0, pinned=True)


@pytest.mark.parametrize(
    ("rows", "holds"),
    [
        ([some(10)], []),
        ([some(1), some(10, 14, tier="semantic")], [("idle", 1, 11, "silence")]),
        ([some(1), some(10, 13.99, tier="semantic")], []),
        ([some(1), some(10, 20, last_accessed_at=NOW)], []),
        ([some(1), some(10, 0, evicted_at=NOW)], [("idle", 1, 11, "silence")]),
        ([some(1), some(10, -2)], [("idle", 1, 11, "silence")]),
        ([some(1), some(10, -0.5)], []),
        ([some(11)], [("cold", 11, 11, "silence")]),
        ([some(11), ACTIVE], [("cold", 11, 11, "backlog")]),
        ([some(11), ACTIVE, some(1, evicted_at=NOW)], [("cold", 11, 11, "sudden")]),
        ([some(11, **EXPIRED), ACTIVE * 10], [("evictions", 11, 21, "expiries")]),
        ([some(11, **EXPIRED), ACTIVE * 11], []),
        ([some(8, **EXPIRED), some(8), ACTIVE], [("evictions", 16, 17, "backlog")]),
        ([some(11, **PURGEABLE), ACTIVE * 10], [("purges", 11, 21, "short_wait")]),
        ([some(11, **PURGEABLE), ACTIVE * 11], []),
        ([some(10, **PURGEABLE), ACTIVE], []),
    ],
)
def test_where_each_guard_begins(rows, holds):
    columns = Columns(expires_at="expires_at")
    assert plan(numbered(*rows), columns=columns).holds == [(None, *hold) for hold in holds]
    released = plan(numbered(*rows), columns=columns, max_evict_fraction=1)
    assert (released.holds, len(released.held)) == ([], 0)


def test_max_live_is_held_too_and_named_as_the_cause():
    assert len(plan(numbered(some(20, 20)), max_live=19).held) == 1
    assert plan(numbered(some(20, 8)), max_live=1).holds[0].likely_cause == "max_live"


@pytest.mark.parametrize(
    "owners", [["a", "b", "c"], [7, 2**40, None], [0, 1, 2], [0.5, 1.5, np.nan]]
)
@pytest.mark.parametrize("form", ["records", "arrays"])
def test_only_when_every_owner_trips_is_the_sweep_braked(owners, form):
    def swept(*lists):
        rows = numbered(*lists)
        arrays = {name: np.array([each[name] for each in rows]) for name in rows[0]}
        return plan(rows if form == "records" else arrays, columns=OWNED)

    a, b, c = owners
    both = some(11, tenant=a), some(12, tenant=c)
    assert swept(*both).braked
    mixed = swept(*both, some(1, tenant=b), some(1, 0, tenant=b))
    assert (mixed.braked, list(mixed.evict), len(mixed.held)) == (False, [23], 23)
    assert [hold.owner for hold in mixed.holds] == [c if c == c else None, a]
    assert f"Braked for the owner {a!r}: this would evict 11 of the 11 rows" in str(mixed)


def test_the_summary_stays_short_and_safe_with_many_owners():
    rows = numbered(*[some(1, tenant=f"\x1b[2J\u202e{n}") for n in range(500)])
    text = str(plan(rows, columns=OWNED))
    assert "0 braked and 490 paused" in text
    assert (len(text.splitlines()), text.replace("\n", "").isprintable()) == (14, True)


@pytest.mark.parametrize("due_at", [None, "due_at"])
@pytest.mark.parametrize(
    ("fields", "says_so"),
    [
        ({}, True),
        ({"access_count": 0}, True),
        ({"access_count": 1, "tier": "semantic"}, True),
        ({"access_count": 1}, False),
        ({"last_accessed_at": START}, False),
    ],
)
def test_the_summary_says_when_the_score_is_only_an_expiry(place, fields, says_so, due_at):
    place.put([row(1), row(2, 1, due_at=ago(-30), **fields)])
    assert ("only an expiry by age" in str(place.sweep(columns=Columns(due_at=due_at)))) is says_so


@pytest.mark.parametrize("is_indexed", [False, True])
def test_reading_only_what_is_due_reaches_the_same_holds(place, monkeypatch, is_indexed):
    monkeypatch.setattr("ebbing.sql.target.PAGE_ROWS", 40)
    if is_indexed:
        place.db.run("CREATE INDEX tenants ON memories (tenant)")
    rng, guards = np.random.default_rng(1), set()
    kinds = [
        {"days_old": 100},
        {"days_old": 20},
        {"days_old": 14.5, "tier": "semantic"},
        {"days_old": 1},
        {"days_old": 99, "last_accessed_at": ago(2), "tier": "semantic"},
        {"evicted_at": ago(40)},
        {"days_old": 20, "expires_at": ago(1)},
    ]
    for _ in range(25):
        rows = []
        for tenant in rng.choice([None, "a", "b", "c"], rng.integers(1, 4), replace=False):
            for kind, count in zip(
                kinds, rng.choice([0, 0, 1, 4, 12, 30], len(kinds)), strict=True
            ):
                is_due = kind.get("days_old", 100) == 100
                rows += [row(0, **kind, tenant=tenant, due_at=ago(1 if is_due else -9))] * count
        empty = dict.fromkeys(["access_count", "last_accessed_at", "salience", "pinned"])
        empty |= {"evicted_at": None, "expires_at": None}
        rows = [empty | rows[at] | {"id": id} for id, at in enumerate(rng.permutation(len(rows)))]
        place.db.run("DELETE FROM memories")
        place.put(rows)
        for owner in (None, "tenant"):
            columns = Columns(owner=owner, due_at="due_at", expires_at="expires_at")
            expected = plan_sweep(rows, now=START, columns=columns)
            found = place.sweep(now=START, columns=columns)
            assert (found.braked, sorted(found.held)) == (expected.braked, sorted(expected.held))
            assert {(h.owner, h.guard, h.likely_cause) for h in found.holds} == {
                (h.owner, h.guard, h.likely_cause) for h in expected.holds
            }
            guards |= {hold.guard for hold in found.holds}
    assert guards == {"cold", "evictions", "purges", "idle"}


EVENTS = st.sampled_from(["write", "read", "import", "nights", "idle spell", "clock jump"])


@settings(max_examples=settings().max_examples // 2)
@given(rngs, st.lists(EVENTS, min_size=5, max_size=25))
def test_no_owner_loses_a_row_to_coldness_after_idle_days_of_silence(rng, events):
    place, uses = DictPlace(), {owner: [] for owner in "abc"}
    place.put([row(id, 999, tier="semantic", tenant="a") for id in range(11)])

    def add(owner, at):
        first = max(place.memories) + 1
        ids = range(first, first + int(rng.choice([1, 5, 40])))
        place.put([row(id, tenant=owner, created_at=at, updated_at=at) for id in ids])
        uses[owner].append(at)

    def sweep():
        owners = {id: each["tenant"] for id, each in place.memories.items()}
        swept = cron(place, columns=OWNED)
        for owner in {owners[id] for id in [*swept.evict, *swept.purge]}:
            assert any(-1 <= days_since(at) < 14 for at in uses[owner])

    def days_since(at):
        return (calendar.now - at) / timedelta(1)

    with pytest.MonkeyPatch.context() as patch:
        calendar = Calendar(patch)
        for event in events:
            owner = str(rng.choice(list(uses)))
            if event == "write":
                add(owner, calendar.now)
            elif event == "import":
                add(owner, calendar.now - timedelta(int(rng.integers(0, 400))))
            elif event == "read":
                id = int(rng.choice(place.state()[0]))
                place.change(id, access_count=1, last_accessed_at=calendar.now)
                uses[place.get(id, "tenant")].append(calendar.now)
            elif event == "clock jump":
                calendar.now += timedelta(int(rng.choice([-365, -20, 20, 365])))
            for _ in calendar.nights({"nights": 10, "idle spell": 45}.get(event, 1)):
                sweep()
