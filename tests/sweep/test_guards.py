"""Under default settings, no mistake and no absence empties a table or a tenant."""

import contextlib
import itertools
import json
import math
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbing import Columns, DecayParams, SweepBraked, plan_sweep, sql
from ebbing.testing.rows import START, ago, of, row, trail
from tests.helpers import NOW, memory, rngs
from tests.helpers import ago as before_now
from tests.sweep.nights import Calendar, cron
from tests.sweep.places import DictPlace, SqlPlace

pytestmark = pytest.mark.one_level

OWNED = Columns(owner="tenant")


@pytest.fixture
def calendar(monkeypatch):
    return Calendar(monkeypatch)


@pytest.fixture
def place(db):
    return SqlPlace(db)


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
        (Columns(evicted_at="indexed_at"), {"max_evict_fraction": 1, "idle_days": None}),
        (Columns(evicted_at="indexed_at", created_at=None), {"idle_days": None}),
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
    place.put(trail(4000))
    assert not cron(place, params=DecayParams(hard_delete_after_days=365)).braked
    braked = cron(place)
    assert braked.holds == [(None, "purges", 2700, 3665, "short_wait")]
    assert (braked.braked, size(place)) == (True, 3665)
    assert "check hard_delete_after_days" in str(braked)


class Tenants:
    """Tenants who write and read by day, and a default sweep each night."""

    def __init__(self, calendar):
        self.place, self._calendar, self._ids = DictPlace(), calendar, itertools.count()

    def write(self, tenant, count, days_old=0):
        at = self._calendar.now - timedelta(days_old)
        ids = list(itertools.islice(self._ids, count))
        self.place.put([row(id, tenant=tenant, created_at=at, updated_at=at) for id in ids])
        return ids

    def read(self, ids):
        for id in ids:
            count = (self.place.get(id, "access_count") or 0) + 1
            self.place.change(id, access_count=count, last_accessed_at=self._calendar.now)

    def nights(self, count):
        """Yield each day, and sweep after it. Two other tenants are there every day."""
        self.plans = []
        for night in self._calendar.nights(count):
            self.read(self.write("b", 1) + self.write("c", 1))
            yield night
            self.plans.append(self.place.sweep(apply=True))

    def away(self, count):
        list(self.nights(count))

    def state(self):
        """Return the live ids and the tombstones' ids of the tenant "a"."""
        owned = {id for id, each in self.place.memories.items() if each["tenant"] == "a"}
        return [sorted(owned.intersection(ids)) for ids in self.place.state()]


@pytest.fixture
def tenants(calendar):
    return Tenants(calendar)


@pytest.mark.parametrize("story", ["sign-up", "break", "import"])
def test_an_owner_s_brake_ends_by_itself(tenants, story):
    for night in tenants.nights(130):
        if (story, night) in {("sign-up", 0), ("import", 50)}:
            tenants.write("a", 40, days_old=night)
        if night % 2 == 0 and not (story == "break" and 50 <= night < 78):
            tenants.read(tenants.write("a", 1))
    braked_nights = sum(bool(plan.holds) for plan in tenants.plans)
    assert (braked_nights > 0) == (story != "break")
    assert braked_nights < 15
    assert len(tenants.state()[0]) < 25


def test_an_owner_that_leaves_while_draining_is_not_braked_and_keeps_the_rest(tenants):
    tenants.write("a", 60)
    for _ in tenants.nights(31):
        tenants.read(tenants.write("a", 1))
    tenants.away(8)
    assert any(plan.holds for plan in tenants.plans)
    left = tenants.state()
    tenants.away(60)
    assert not any(plan.holds or len(plan.held) for plan in tenants.plans)
    assert tenants.state() == left
    assert tenants.place.explain(59).cause == "owner_away"


def test_a_three_week_holiday_costs_one_week(tenants):
    for _ in tenants.nights(80):
        tenants.read(tenants.write("a", 2)[:1])
    live, gone = tenants.state()
    tenants.away(21)
    for _ in tenants.nights(1):
        tenants.read(tenants.write("a", 1))
    assert (len(tenants.plans[0].evict), len(tenants.plans[0].purge)) == (2, 2)  # b's and c's
    live_now, gone_now = tenants.state()
    assert len(set(live) - set(live_now)) == len(set(gone) - set(gone_now)) == 7 * 2


def test_a_tiny_tenant_that_was_away_for_45_days_keeps_everything(tenants):
    tenants.read(tenants.write("a", 9))
    tenants.away(45)
    for _ in tenants.nights(1):
        tenants.read(tenants.write("a", 1))
    assert list(map(len, tenants.state())) == [10, 0]


def test_when_recording_breaks_nothing_in_use_goes_and_the_summary_warns_in_a_week(calendar):
    place = DictPlace()
    place.put([row(id, access_count=5, last_accessed_at=ago(id % 20)) for id in range(100)])
    for night in calendar.nights(90):
        place.put([row(100 + night, updated_at=calendar.now)])
        assert ("No access is being recorded" in str(cron(place))) == (night >= 7)
    assert place.state() == (list(range(190)), [])


@pytest.mark.parametrize("due_at", [None, "due_at"])
@pytest.mark.parametrize("days", [15, 365])
def test_a_restored_backup_or_a_jump_of_the_clock_costs_one_week(place, calendar, days, due_at):
    place.put([row(1, 27), row(2, 28), row(3, evicted_at=ago(22)), row(4, evicted_at=ago(23))])
    place.put(trail(100))
    calendar.now += timedelta(days)
    for _ in calendar.nights(2):
        cron(place, columns=Columns(due_at=due_at))
    assert place.state() == ([1, *range(100, 115)], [2, 3])


def test_porto_still_hides_lisbon_after_months_in_which_nobody_asked(tenants, calendar):
    lisbon, porto = tenants.write("a", 1, days_old=50) + tenants.write("a", 1)
    for id in (lisbon, porto):
        tenants.place.change(id, about="home")
    tenants.place.change(lisbon, salience=1e6)
    for _ in calendar.nights(100):
        tenants.read(tenants.write("a", 1))
        cron(tenants.place, columns=Columns(subject="about"))
    assert tenants.state()[0][:2] == [lisbon, porto]
    assert list(cron(tenants.place).evict) == [porto]


def test_a_cap_takes_from_the_largest_owner_and_spares_the_quiet_ones(place):
    quiet = [row(id, 20, tenant=f"t{id // 10}") for id in range(200)]
    place.put(quiet + of("large", [row(id, 1) for id in range(200, 1200)]))
    assert len(cron(place, max_live=1000, idle_days=None).evict) == 0
    evicted = cron(place, max_live=1000, idle_days=None, protect_days=0).evict
    assert (len(evicted), evicted.min()) == (200, 200)


def test_what_is_too_old_is_evicted_and_purged_while_its_owner_is_away(place, calendar):
    place.put([row(1, 91, tier="semantic"), *[row(id, 1) for id in range(2, 20)]])
    assert list(cron(place, max_age_days=90).evict) == [1]
    calendar.now += timedelta(30)
    assert list(cron(place, max_age_days=90).purge) == [1]


def test_nothing_is_destroyed_when_the_wait_is_infinite(place, calendar):
    options = {"params": DecayParams(hard_delete_after_days=math.inf)}
    place.put([row(1)])
    assert list(cron(place, **options).evict) == [1]
    calendar.now += timedelta(36_500)
    assert len(cron(place, **options).purge) == 0
    assert [each.purge_after for each in place.tombstones(**options)] == [None]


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


def test_after_forty_days_without_cron_the_sweep_is_braked_until_it_is_released(calendar):
    place = DictPlace()
    for night in calendar.nights(83):
        place.put([row(5 * night + n, updated_at=calendar.now) for n in range(5)])
        place.change(5 * night, access_count=0, last_accessed_at=calendar.now)
        if not 40 <= night < 80:
            swept = cron(place)
    assert (swept.braked, "a long gap between sweeps" in str(swept)) == (True, True)
    assert len(cron(place, max_evict_fraction=1).evict) == 215
    assert not cron(place).holds


EXPIRED = {"expires_at": before_now(1), "tier": "semantic"}
PURGEABLE = {"evicted_at": before_now(40)}
KEPT = some(1, 0, pinned=True)
WAITING = some(1, evicted_at=before_now(2))


@pytest.mark.parametrize(
    ("rows", "holds"),
    [
        ([some(10), KEPT], []),
        ([some(11), KEPT * 11], []),
        ([some(11), KEPT * 10], [("evictions", 11, 21, "backlog")]),
        ([some(11), KEPT * 10, WAITING], [("cold", 11, 21, "backlog")]),
        ([some(11, **EXPIRED), KEPT * 10], [("evictions", 11, 21, "expiries")]),
        ([some(11, **EXPIRED), KEPT * 11], []),
        ([some(11, **EXPIRED), WAITING * 11], []),
        ([some(8, **EXPIRED), some(8), KEPT], [("evictions", 16, 17, "backlog")]),
        ([some(11, **PURGEABLE), KEPT * 10], [("purges", 11, 21, "short_wait")]),
        ([some(11, **PURGEABLE), KEPT * 11], []),
        ([some(10, **PURGEABLE), KEPT], []),
    ],
)
def test_where_each_brake_begins(rows, holds):
    options = {"columns": Columns(expires_at="expires_at"), "idle_days": None}
    assert plan(numbered(*rows), **options).holds == [(None, *hold) for hold in holds]
    released = plan(numbered(*rows), max_evict_fraction=1, **options)
    assert (released.holds, len(released.held)) == ([], 0)


def test_max_live_is_held_too_and_named_as_the_cause():
    planned = plan(numbered(some(20, 8)), max_live=1, idle_days=None)
    assert (len(planned.held), planned.holds[0].likely_cause) == (19, "max_live")


@pytest.mark.parametrize(
    "owners", [["a", "b", "c"], [7, 2**40, None], [0, 1, 2], [0.5, 1.5, np.nan]]
)
@pytest.mark.parametrize("form", ["records", "arrays"])
def test_only_when_most_owners_trip_is_the_sweep_braked(owners, form):
    def swept(*lists):
        rows = numbered(*lists)
        arrays = {name: np.array([each[name] for each in rows]) for name in rows[0]}
        return plan(rows if form == "records" else arrays, columns=OWNED, idle_days=None)

    a, b, c = owners
    both = some(11, tenant=a), some(12, tenant=c)
    assert swept(*both, some(1, 0, tenant=b)).braked
    mixed = swept(*both, some(1, tenant=b), some(30, 0, tenant=b))
    assert (mixed.braked, list(mixed.evict), len(mixed.held)) == (False, [0, 11, 23], 21)
    assert [hold.owner for hold in mixed.holds] == [c if c == c else None, a]
    assert f"Draining the owner {a!r}: 11 of its 11 live rows" in str(mixed)


def test_the_summary_stays_short_and_safe_with_many_owners():
    rows = numbered(*[some(11, tenant=f"\x1b[2J\u202e{n}") for n in range(50)], some(600, 0))
    text = str(plan(rows, columns=OWNED, idle_days=None))
    assert "Other owners that are draining: 40" in text
    assert (len(text.splitlines()), text.replace("\n", "").isprintable()) == (16, True)


@pytest.mark.parametrize("due_at", [None, "due_at"])
@pytest.mark.parametrize(
    ("fields", "says_so"),
    [
        ({}, True),
        ({"access_count": 0}, True),
        ({"last_accessed_at": START}, False),
    ],
)
def test_the_summary_says_when_the_score_is_only_an_expiry(place, fields, says_so, due_at):
    place.put([row(1), row(2, 1, due_at=ago(-30), **fields)])
    assert ("only an expiry by age" in str(place.sweep(columns=Columns(due_at=due_at)))) is says_so


def test_reading_only_what_is_due_reaches_the_same_holds(place, monkeypatch):
    monkeypatch.setattr("ebbing.sql.target.PAGE_ROWS", 40)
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
    for _ in range(15):
        rows = []
        for tenant in rng.choice([None, "a", "b", "c"], rng.integers(1, 4), replace=False):
            counts = rng.choice([0, 0, 1, 4], len(kinds))
            counts[rng.choice([0, 0, 3, 5, 6])] = 40
            for kind, count in zip(kinds, counts, strict=True):
                is_due = kind.get("days_old", 100) == 100
                rows += [row(0, **kind, tenant=tenant, due_at=ago(1 if is_due else -9))] * count
            rows += of(tenant, trail(0, range(int(rng.choice([0, 0, 20])), 99, 7)))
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
            assert set(found.holds) == set(expected.holds)
            guards |= {hold.guard for hold in found.holds}
    assert guards == {"cold", "evictions", "purges"}


EVENTS = st.sampled_from(["write", "read", "import", "nights", "idle spell", "clock jump"])


@settings(max_examples=settings().max_examples // 2)
@given(rngs, st.lists(EVENTS, min_size=5, max_size=25))
def test_an_owner_loses_nothing_before_five_accesses_have_given_its_clock_35_days(rng, events):
    place, accesses = DictPlace(), dict.fromkeys("abc", 0)
    place.put([row(id, 999, tier="semantic", tenant="a") for id in range(11)])

    def add(owner, at):
        first = max(place.memories) + 1
        ids = range(first, first + int(rng.choice([1, 5, 40])))
        place.put([row(id, tenant=owner, created_at=at, updated_at=at) for id in ids])

    with pytest.MonkeyPatch.context() as patch:
        calendar = Calendar(patch)
        for event in events:
            owner = str(rng.choice(list(accesses)))
            if event == "write":
                add(owner, calendar.now)
            elif event == "import":
                add(owner, calendar.now - timedelta(int(rng.integers(0, 400))))
            elif event == "read":
                id = int(rng.choice(place.state()[0]))
                place.change(id, access_count=1, last_accessed_at=calendar.now)
                accesses[place.get(id, "tenant")] += 1
            elif event == "clock jump":
                calendar.now += timedelta(int(rng.choice([-365, -20, 20, 365])))
            for _ in calendar.nights({"nights": 10, "idle spell": 45}.get(event, 1)):
                evicted = cron(place, max_evict_fraction=1).evict
                assert all(accesses[place.get(id, "tenant")] >= 5 for id in evicted)
