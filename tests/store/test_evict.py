"""Evicting by hand, and what a tombstone tells."""

import json
import math
import pickle
import sys
from datetime import timedelta

import pytest

from ebbing import DecayParams
from ebbing.store import Store
from ebbing.testing.rows import START, ago
from tests.store.helpers import AT_ONCE, keys, query

pytestmark = pytest.mark.one_level


@pytest.mark.parametrize("tier", ["episodic", "semantic"])
@pytest.mark.parametrize("age", [-0.4, 0, 500])
@pytest.mark.parametrize("expires_at", [None, ago(-900)])
def test_any_memory_is_purged_on_the_stated_date(store, tier, age, expires_at):
    store.write_many(list("ABCDEFGHIJKL"), [""] * 12, [[0, 1]] * 12)  # its clock stands still
    store.write("k", "", [1, 0], tier=tier, now=ago(age), expires_at=expires_at)
    assert (store.evict("k"), store.evict("k"), "k" in keys(store)) == (True, False, False)
    (found,) = store.tombstones()
    assert (found.cause, found.expires_at) == ("requested", expires_at)
    assert found.purge_after == found.evicted_at + timedelta(30)
    second = timedelta(seconds=1)
    plans = [store.run_forget_sweep(now=found.purge_after + by) for by in (-second, second)]
    assert [plan.purge.tolist() for plan in plans] == [[], ["default/k"]]
    why = store.explain("k")
    assert (why.eviction.cause, why.reason.endswith("UTC on request")) == ("requested", True)
    assert why.score == pytest.approx(math.exp(-0.02 * max(age, 0)), abs=1e-3)


@pytest.mark.parametrize("expires_at", [None, ago(-9)])
@pytest.mark.parametrize("by", ["restore", "backfill"])
def test_a_revived_memory_has_its_own_expiry(store, expires_at, by):
    store.write("k", "text", [1, 0], now=ago(5), expires_at=expires_at)
    before = store.get("k")
    store.evict("k")
    if by == "restore":
        assert store.restore("k")
    else:
        store.write("k", "text", [1, 0], now=ago(50))
    assert store.get("k")._replace(updated_at=ago(5)) == before
    assert keys(store, now=ago(-1)) == ["k"]


def test_a_list_passes_over_unknown_keys_and_a_pin_stops_the_purge(store):
    store.params = AT_ONCE
    store.write_many(["a", "pinned"], ["", ""], [[1, 0]] * 2)
    store.write("a", "", [1, 0], client="other")
    store.pin("pinned")
    assert store.evict(["a", "unknown", "pinned", "a"]).tolist() == ["a", "pinned"]
    assert (store.evict([]).tolist(), keys(store, client="other")) == ([], ["a"])
    with pytest.raises(KeyError, match="unknown"):
        store.evict("unknown")
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/a"]
    assert [(each.key, each.purge_after) for each in store.tombstones()] == [("pinned", None)]
    store.unpin("pinned")
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/pinned"]


@pytest.mark.parametrize("expired", [0, 60])
def test_no_brake_counts_or_holds_the_purge_of_what_was_evicted_by_hand(store, expired):
    asked, others = [f"a{row}" for row in range(40)], [f"e{row}" for row in range(expired)]
    store.write_many(asked, asked, [[1, 0]] * 40)
    for key in others:
        store.write(key, "", [1, 0], expires_at=ago(-5))
    store.evict(asked)
    plan = store.run_forget_sweep(now=ago(-31))
    assert (plan.braked, len(plan.purge), len(plan.held)) == (bool(expired), 40, expired)
    assert "evicted on request" in str(plan)
    assert store.explain("a0", now=ago(-31)).action == "purge"


def test_an_endless_wait_is_saved_as_valid_json(store, tmp_path):
    store.params = never = DecayParams(hard_delete_after_days=math.inf)
    store.write_many(["cold", "asked"], ["", ""], [[1, 0]] * 2, tier="episodic", now=ago(99))
    store.evict("asked")
    store.run_forget_sweep(apply=True)
    for (text,) in query(
        tmp_path, "SELECT value FROM settings UNION SELECT eviction FROM memories"
    ):
        json.loads(text, parse_constant=pytest.fail)
    with Store.open(tmp_path) as again:
        assert again.params == again.explain("cold").explanation.params == never
        assert [each.purge_after for each in again.tombstones()] == [None, None]
        assert len(again.run_forget_sweep(now="2900-01-01").purge) == 0


def test_a_tombstone_is_still_a_memory_and_needs_no_extra(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "ebbing.sql", None)
    store.write("k", "", [1, 0])
    store.evict("k")
    (found,) = pickle.loads(pickle.dumps(store.tombstones()))
    assert (found, found.cause) == (store.get("k"), "requested")
    assert store.restore("k")


def test_explain_says_warm_or_recent(store):
    store.write_many(list("abc"), [""] * 3, [[1, 0]] * 3, tier="episodic", now=ago(20))
    store.write("b", "", [1, 0], tier="episodic", now=ago(1))
    store.record_access("c", now=ago(1))
    assert [store.explain(key, now=START).cause for key in "abc"] == ["warm", "recent", "recent"]
    assert store.explain("a", max_live=2).cause == "over_limit"
    assert store.explain("a", max_age_days=10).cause == "too_old"
