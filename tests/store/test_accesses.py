"""What a search records."""

import sqlite3
from datetime import timedelta

import pytest

from ebbing.store import Store
from ebbing.testing.rows import START, ago
from tests.store.helpers import keys, open_read_only

pytestmark = pytest.mark.one_level


@pytest.fixture(autouse=True)
def _memories(store):
    names = ["chat", "pinned", "fact", "missed"]
    tiers = ["episodic", "episodic", "semantic", "episodic"]
    store.write_many(names, names, [[1, 0]] * 3 + [[0, 1]], tier=tiers, now=ago(100))
    store.pin("pinned")


def counts(store):
    return [store.get(key).access_count for key in ("chat", "pinned", "fact", "missed")]


def test_by_default_hits_that_can_go_cold_get_an_access_once_a_minute(store):
    for seconds, expected in [(0, 1), (59, 1), (60, 2), (-500, 2)]:
        keys(store, k=3, now=START + timedelta(seconds=seconds))
        assert counts(store) == [expected, 1, 0, 0]
    assert store.run_forget_sweep().evict.tolist() == ["default/missed"]


def test_every_third_day_the_lasting_hit_that_was_accessed_longest_ago_gets_one(store):
    for days in range(7, 0, -1):
        keys(store, k=3, now=ago(days))
    assert [store.get(key).last_accessed_at for key in ("pinned", "fact")] == [ago(1), ago(4)]
    assert counts(store) == [7, 2, 1, 0]


def test_an_actor_accesses_every_hit_and_none_or_a_briefing_nothing(store):
    store.write("open", "", [0, 1], memory_type="question", tier="episodic", now=ago(9))
    keys(store, actor=None)
    assert len(store.briefing([1, 0]).open_questions) == 1
    assert (counts(store), store.get("open").access_count) == ([0, 0, 0, 0], 0)
    keys(store, k=3, actor="ann")
    assert counts(store) == [1, 1, 1, 0]
    with pytest.raises(ValueError, match="actor"):
        keys(store, actor="")


@pytest.mark.parametrize("actor", [..., "ann"])
def test_a_search_with_nothing_to_record_needs_no_lock(store, other, actor):
    keys(store, actor=actor)
    before = other.execute("PRAGMA data_version").fetchone()
    keys(store, actor=actor)
    assert other.execute("PRAGMA data_version").fetchone() == before
    other.execute("BEGIN IMMEDIATE")
    assert len(keys(store, actor=actor)) == 4


@pytest.mark.parametrize("actor", [..., "ann"])
@pytest.mark.parametrize("now", [ago(-365), ago(200)], ids=["future", "before the memory"])
def test_a_what_if_records_nothing(store, actor, now):
    assert len(keys(store, now=now, actor=actor)) == 4
    assert counts(store) == [0, 0, 0, 0]


def test_a_search_in_the_past_never_moves_the_last_access_back(store):
    keys(store, now=ago(50))
    assert store.get("chat").last_accessed_at == ago(50)
    keys(store, actor="ann")
    keys(store, now=ago(40))
    assert store.get("chat").last_accessed_at == START


@pytest.mark.parametrize(
    "later",
    [lambda store: keys(store, client="nobody"), Store.run_forget_sweep, Store.close],
    ids=["search", "sweep", "close"],
)
def test_a_locked_store_is_searched_and_the_accesses_are_saved_later(store, other, tmp_path, later):
    other.execute("BEGIN IMMEDIATE")
    for _ in range(3):
        assert len(keys(store, k=3)) == 3
    other.rollback()
    assert counts(store) == [0, 0, 0, 0]
    later(store)
    with Store.open(tmp_path) as again:
        assert (counts(again), again.get("chat").last_accessed_at) == ([1, 1, 0, 0], START)


def test_an_access_that_waited_is_not_given_to_a_new_memory_of_that_key(store, other):
    other.execute("BEGIN IMMEDIATE")
    keys(store)
    other.rollback()
    store.forget("chat")
    store.write("chat", "", [1, 0], tier="episodic")
    store.run_forget_sweep()
    assert counts(store) == [0, 1, 0, 1]


def test_a_read_only_store_is_searched(tmp_path, monkeypatch, caplog):
    open_read_only(monkeypatch)
    with Store.open(tmp_path) as store:
        assert len(keys(store)) == 4
        assert counts(store) == [0, 0, 0, 0]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            store.pin("chat")
    assert not caplog.records
