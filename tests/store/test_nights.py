"""Months of use, with a sweep every night."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from ebbing import SweepBraked

pytestmark = pytest.mark.one_level
DAY = 86_400


@pytest.fixture
def days(monkeypatch):
    """Counts days, and moves the clock with them."""

    def count(stop):
        for day in range(stop):
            monkeypatch.setattr("time.time_ns", lambda day=day: (1_700_000_000 + day * DAY) * 10**9)
            yield day

    return count


def chat(store, client, day, count=5):
    """Write some memories that are never used, and a fact that a search then finds."""
    names = [f"{day}-{number}" for number in range(count)]
    store.write_many(names, names, [[1, 0]] * count, tier="episodic", client=client)
    store.write(f"fact-{day}", "", [0, 1], client=client)
    assert store.search([0, 1], k=1, client=client)[0].key == f"fact-{day}"


def test_a_memory_that_is_written_again_or_found_every_day_stays(store, days):
    for day in days(70):
        if not day:
            store.write_many(["found", "unused"], ["", ""], [[1, 0], [0, 1]], tier="episodic")
        store.write("repeated", "", [0, 1], tier="episodic")
        assert store.search([1, 0], k=1)[0].key == "found"
        assert set(store.run_forget_sweep(apply=True).evict) <= {"default/unused"}
    assert {memory.key for memory in store.history(None)} == {"found", "repeated"}
    assert (store.tombstones(), len(store.versions("repeated"))) == ([], 1)


def test_a_client_who_is_away_loses_nothing_while_others_go_on(store, days):
    evicted, purged = Counter(), Counter()
    for day in days(75):
        chat(store, "here", day)
        if day < 15:
            chat(store, "away", day)
        plan = store.run_forget_sweep(apply=True)
        evicted.update(address.partition("/")[0] for address in plan.evict)
        purged.update(address.partition("/")[0] for address in plan.purge)
    # A memory goes cold on its 35th day, and is purged 30 days later.
    assert (evicted, purged) == ({"here": 5 * 40}, {"here": 5 * 10})
    assert len(store.history(None, client="away")) == 15 * 6
    assert (plan.idle_owners, plan.holds) == (1, [])


def test_a_holiday_ages_nothing_and_moves_the_purge_date(store, days):
    for day in days(72):
        if day < 40 or day >= 70:
            chat(store, "default", day, count=2)
        plan = store.run_forget_sweep(apply=True)
        assert (len(plan.purge), len(plan.evict) <= 2) == (0, True)
    # The clock stood still from a week after day 39 until day 70, which is 24 days.
    why, first = store.explain("30-0"), store.tombstones()[-1]
    assert (why.action, why.explanation.age_days, why.calendar_age_days) == ("keep", 41 - 24, 41)
    assert (first.cause, first.purge_after - first.evicted_at) == ("cold", timedelta(30 + 24))


def test_a_client_with_nine_memories_keeps_them_over_a_long_absence(store, days):
    for day in days(48):
        chat(store, "busy", day, count=1)
        if not day:
            chat(store, "small", day, count=8)
        if day == 45:
            store.write("note", "", [1, 0], tier="episodic", client="small")
        if day >= 44:
            store.run_forget_sweep(apply=True, client=[None, "small"][day % 2])
    assert (store.tombstones(client="small"), len(store.tombstones(client="busy"))) == ([], 12)
    assert store.explain("0-0", client="small").action == "keep"
    assert store.explain("0-0", client="small", idle_days=None).action == "evict"


def test_searches_that_always_find_the_same_ten_facts_let_the_clock_run(store, days):
    for day in days(41):
        if not day:
            store.write_many(list("abcdefghij"), [""] * 10, [[0, 1]] * 10)
            store.write("chat", "", [1, 0], tier="episodic")
        store.search([0, 1])
    assert store.run_forget_sweep().counts["evict"] == 0  # the trail is 28 days long
    store.feedback("chat", "stale")
    assert store.run_forget_sweep().evict.tolist() == ["default/chat"]


def test_the_clock_follows_idle_days_and_expiries_follow_the_calendar(store, days):
    for day in days(41):
        if day < 20:
            chat(store, "default", day)
        if not day:
            store.write("offer", "", [1, 0], expires_at=1_700_000_000 + 39 * DAY)
    assert store.run_forget_sweep().evict.tolist() == ["default/offer"]
    assert len(store.run_forget_sweep(idle_days=30).evict) == 1 + 5 * 6


def test_one_client_s_import_drains_while_others_go_on(store):
    for client, count in [("importer", 50), ("other", 1)]:
        names = list(map(str, range(count)))
        store.write_many(
            names, names, [[1, 0]] * count, tier="episodic", client=client, now="2020-01-01"
        )
    store.write("today", "", [1, 0], client="other")
    plan = store.run_forget_sweep(apply=True, idle_days=None)
    assert sorted(plan.evict) == ["importer/0", "importer/1", "other/0"]  # 5% of 50 drain
    store.forget_client("other")
    with pytest.raises(SweepBraked):
        store.run_forget_sweep(apply=True, idle_days=None)


def test_the_sweep_never_takes_the_store_s_own_tombstones_for_someone_else_s(store, days):
    rng, purged, reasons = random.Random(0), 0, set()
    for day in days(200):
        now = 1_700_000_000 + day * DAY
        for _ in range(3 * (day < 120)):
            store.write(
                str(rng.randrange(40)),
                rng.choice("ab"),
                [1, 0],
                tier=rng.choice(["episodic", "episodic", "semantic"]),
                now=rng.choice([None, now - rng.randrange(90) * DAY]),
                expires_at=rng.choice([None, None, now + rng.randrange(-2, 9) * DAY]),
            )
        if day % 10 == 5:
            store.evict([str(rng.randrange(40))])
        if day % 2:
            continue
        plan = store.run_forget_sweep(apply=True, max_evict_fraction=1, idle_days=None)
        assert plan.counts["skipped"] == 0
        purged += len(plan.purge)
        tombstones = store.tombstones()
        reasons |= {memory.cause for memory in tombstones}
        if tombstones and day < 120:
            store.restore(rng.choice(tombstones).key, now=now - rng.choice([0, 200]) * DAY)
    assert (purged > 10, reasons, store.tombstones()) == (
        True,
        {"cold", "expired", "requested"},
        [],
    )


def test_a_restore_dated_in_the_past_does_not_make_a_new_memory_cold(store):
    store.write("k", "", [1, 0], tier="episodic", expires_at="2020-01-01")
    store.run_forget_sweep(apply=True)
    assert store.restore("k", now="2021-01-01")
    assert len(store.run_forget_sweep(apply=True).evict) == 0
