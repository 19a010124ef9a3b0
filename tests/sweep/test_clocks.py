"""A memory is called unused only for time in which its use would have been seen."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Columns, DecayParams, plan_sweep
from ebbing.sweep import classify, ledger
from tests.helpers import NOW, ago, memory, rngs

COLUMNS = Columns(owner="who", expires_at="expires_at")


def rows(count, days_old=100, who="a", **fields):
    return [memory(None, days_old, **{"who": who, "expires_at": None} | fields)] * count


def used(*days, who="a"):
    """Rows that never go, and that leave a trail of accesses."""
    return [rows(1, 999, who, tier="semantic", last_accessed_at=ago(day))[0] for day in days]


def weekly(who="a"):
    return used(*range(0, 200, 7), who=who)


def plan(*lists, columns=COLUMNS, **options):
    table = [each | {"id": id} for id, each in enumerate(row for some in lists for row in some)]
    return plan_sweep(table, now=NOW, columns=columns, **options)


@given(rngs, st.sampled_from([0, 0.5, 7, 40]))
def test_an_age_is_the_time_that_followed_the_owner_s_accesses_closely(rng, idle_days):
    table = [
        memory(id, int(rng.integers(120)), who=int(rng.integers(3)), expires_at=None)
        | {"last_accessed_at": ago(int(rng.integers(-3, 120))) if rng.random() < 0.4 else None}
        | {"evicted_at": ago(200) if rng.random() < 0.2 else None}
        for id in range(40)
    ]
    planned = plan_sweep(table, now=NOW, columns=COLUMNS, idle_days=idle_days)
    moments = np.arange(0.25, 120, 0.5)
    for row in table:
        times = [r["last_accessed_at"] for r in table if r["who"] == row["who"]]
        accesses = np.array([(NOW - time).days for time in times if time])[:, np.newaxis]
        counts = ((accesses > moments) & (accesses - idle_days < moments)).any(axis=0)
        calendar = (NOW - row["updated_at"]).days
        found = planned.explain(row["id"])
        assert found.calendar_age_days == calendar
        assert found.explanation.age_days == pytest.approx(counts[moments < calendar].sum() / 2)
        if not row["evicted_at"]:
            since = found.explanation.days_since_access
            is_recent = min(found.explanation.age_days, math.inf if since is None else since) < 7
            is_cold = found.cause in {"cold", "owner_away"}
            assert is_cold == (found.explanation.cold and not is_recent)


@pytest.mark.parametrize("seed", range(5))
def test_joining_spans_while_pages_are_read_changes_no_clock(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = [used(rng.uniform(0, 400), who=id % 3) + rows(1, id * 3, id % 3) for id in range(120)]

    def ages(planned):
        return [planned.explain(id).explanation.age_days for id in range(240)]

    at_once = ages(plan(*table))
    monkeypatch.setattr(classify, "_PAGE_ROWS", 16)
    monkeypatch.setattr(ledger, "SPAN_LIMIT", 1)
    assert ages(planned := plan(*table)) == at_once
    assert sum(len(uses.owners) for uses in planned._ledger.uses) < 120


def test_for_an_owner_who_is_active_every_week_it_is_the_calendar():
    planned = plan(rows(1, 34), rows(1, 35), rows(1, evicted_at=ago(30)), weekly())
    assert (list(planned.evict), list(planned.purge), planned.idle_owners) == ([1], [2], 0)


def test_a_tenant_that_was_away_loses_nothing_on_its_return():
    planned = plan(rows(9, 50), rows(1, evicted_at=ago(46)), rows(1, 0), used(45, 50), weekly("b"))
    assert (len(planned.evict), len(planned.purge), len(planned.held)) == (0, 0, 0)
    assert "By the calendar it was updated 50.0 days ago" in str(planned.explain(0))
    assert "clocks stand still, with no access within idle_days: 1 of 2" in str(planned)


def test_without_recorded_accesses_nothing_ages_and_the_summary_says_so():
    assert "No access is being recorded" in str(planned := plan(rows(100)))
    assert (len(planned.evict), planned.braked) == (0, False)
    assert len(plan(rows(100), max_evict_fraction=1).evict) == 0
    assert len(plan(rows(100), max_evict_fraction=1, idle_days=None).evict) == 100
    assert len(plan(rows(10)).evict) == 10


def test_writes_stand_in_for_accesses_but_the_write_of_an_eviction_does_not():
    columns = Columns(last_accessed_at=None)
    writes = [rows(1, day, tier="semantic")[0] for day in range(0, 100, 7)]
    assert list(plan(rows(1), writes, columns=columns).evict) == [0]
    stamped = [rows(1, day, evicted_at=ago(day))[0] for day in range(0, 100, 7)]
    assert list(plan(rows(1), stamped, columns=columns).evict) == []


def test_expiries_and_their_purges_go_by_the_calendar():
    expired = {"expires_at": ago(40)}
    planned = plan(rows(1, **expired), rows(1, evicted_at=ago(30), **expired), rows(20))
    assert (list(planned.evict), list(planned.purge)) == ([0], [1])


class TestBrakes:
    OTHERS = weekly("b") + weekly("c") + rows(400, 1, "c")

    def drained(self, *more):
        return plan(rows(168, 50), rows(1, 60), more, weekly(), self.OTHERS)

    def test_an_owner_loses_its_coldest_twentieth_while_purges_wait_and_expiries_go_on(self):
        planned = self.drained(*rows(1, evicted_at=ago(40)), *rows(1, expires_at=ago(1)))
        assert list(planned.evict) == [*range(9), 168, 170]
        assert (planned.braked, len(planned.purge)) == (False, 0)
        assert planned.holds == [("a", "cold", 169, 199, "backlog")]

    @pytest.mark.parametrize(("days_ago", "evicted"), [(0, 0), (0.5, 5), (0.99, 10), (9, 10)])
    def test_sweeping_more_often_takes_no_more(self, days_ago, evicted):
        assert len(self.drained(*rows(2, evicted_at=ago(days_ago))).evict) == evicted

    def test_neither_an_expiry_nor_a_stamp_from_a_wrong_clock_stops_the_draining(self):
        stamps = rows(1, evicted_at=NOW, expires_at=NOW) + rows(1, evicted_at=ago(-99_999))
        assert len(self.drained(*stamps).evict) == 10

    def test_the_sweep_is_braked_only_if_most_running_owners_would_lose_most(self):
        hit = [rows(100, who=who) + weekly(who) for who in "ab"]
        away = [rows(1, who=who) for who in "xyz"]
        planned = plan(*hit, weekly("c"), *away, rows(1, expires_at=ago(1)))
        assert (planned.braked, len(planned.held), len(planned.evict)) == (True, 200, 1)
        assert not plan(*hit, weekly("c"), weekly("d")).braked
        assert not plan(*hit, rows(200, 1, "c")).braked
        assert len(plan(*hit, max_evict_fraction=1).evict) == 200

    def test_expiries_are_held_if_they_alone_trip_it(self):
        planned = plan(rows(11, expires_at=ago(1)), rows(10))
        assert (planned.braked, len(planned.held)) == (True, 11)


@pytest.mark.parametrize("name", ["user_id", "Tenant", "client_id"])
def test_a_field_with_a_usual_name_is_the_owner(name):
    table = [row | {name: row["who"]} for row in rows(5, who="away") + weekly()]
    planned = plan(table, columns=Columns())
    assert len(planned.evict) == 0
    assert f"owner is taken from: {name}" in str(planned)
    odd = [row | {name: {"not": "a name"}} for row in table]
    assert len(plan(odd, columns=Columns()).evict) == 5


def test_a_subject_s_newest_row_outlasts_the_older_ones():
    def swept(lisbon, porto):
        old = rows(1, 300, about="home", created_at=ago(300), **lisbon)
        return plan(old, rows(1, about="Home ", **porto), columns=Columns(subject="about"))

    in_use = {"last_accessed_at": NOW}
    assert swept(in_use, {}).explain(1).cause == "newest"
    assert swept(in_use, {"evicted_at": ago(40)}).explain(1).action == "keep"
    assert list(swept({}, {}).evict) == [0]
    assert list(swept({"evicted_at": ago(1)}, {}).evict) == [1]
    assert list(swept(in_use | {"user_id": "other"}, {}).evict) == [1]


class TestCaps:
    QUIET = tuple(row for who in range(20) for row in rows(10, 20, who))

    def test_a_protected_excess_is_not_taken_from_others(self):
        assert len(plan(rows(1000, 1), self.QUIET, max_live=1000, idle_days=None).evict) == 0

    @pytest.mark.parametrize(("max_live", "large_loses"), [(1000, 200), (210, 990), (150, 992)])
    def test_the_largest_owner_loses_first(self, max_live, large_loses):
        options = {"idle_days": None, "max_evict_fraction": 1}
        evicted = plan(rows(1000, 10), self.QUIET, max_live=max_live, **options).evict
        assert (len(evicted), (evicted < 1000).sum()) == (1200 - max_live, large_loses)

    def test_each_owner_can_have_a_cap(self):
        planned = plan(rows(2, 10), rows(1, 20), rows(2, 20, "b"), max_live_per_owner=2)
        assert list(planned.evict) == [2]


def test_max_age_days_takes_every_tier_and_superseded_rows_but_no_pin():
    old = {"created_at": ago(91), "last_accessed_at": NOW, "replaced": None}
    kinds = [{"tier": "semantic"}, {"replaced": True}, {"pinned": True}, {"created_at": ago(89)}]
    kinds += [{"tier": "semantic", "last_accessed_at": None, "evicted_at": ago(30)}]
    table = [rows(1, 40, **old | kind)[0] for kind in kinds]
    planned = plan(table, rows(20, 1), columns=Columns(superseded="replaced"), max_age_days=90)
    assert (list(planned.evict), list(planned.purge)) == ([0, 1], [4])
    assert planned.explain(0).cause == "too_old"


def test_tombstones_can_be_kept_for_ever():
    never = DecayParams(hard_delete_after_days=math.inf)
    planned = plan(rows(1, 9999, evicted_at=ago(9000), expires_at=ago(9000)), params=never)
    assert len(planned.purge) == 0
    assert DecayParams.from_dict(planned.explain(0).to_dict()["params"]) == never
