import math
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ebbing import Columns, DecayParams, DecayTable, SweepBraked, rerank
from ebbing.store import Store
from ebbing.testing.rows import START, ago
from tests.store.helpers import AT_ONCE, keys, on_disk, query, texts


def test_search_gives_both_scores_and_the_age(store):
    store.write("old", "an old decision", [2, 0], memory_type=" Decision", now=ago(365))
    store.write("new", "a new fact", [4, 3], now=START)
    assert store.search([1, 0], now=START) == [
        ("new", "a new fact", None, pytest.approx(0.8), pytest.approx(0.8), 0),
        ("old", "an old decision", "decision", 1, 0.7, 365),
    ]
    assert keys(store, decay=None) == ["old", "new"]
    assert keys(store, client="nobody") == []


def test_a_rewrite_keeps_its_ancestry_and_an_identical_one_makes_no_version(store):
    store.write("k", "one", [1, 0], now=ago(9))
    first = store.get("k")
    store.write("k", "one", [1.0, 0.0], now=ago(5))
    assert store.get("k") == first._replace(updated_at=ago(5))
    store.pin("k")
    store.feedback("k", "wrong")
    store.write("k", "two", [0, 1], now=ago(1))
    assert [
        (v.version, v.text, v.embedding.tolist(), v.created_at) for v in store.versions("k")
    ] == [
        (1, "one", [1, 0], ago(9)),
        (2, "two", [0, 1], ago(1)),
    ]
    assert [(hit.text, hit.similarity) for hit in store.search([1, 0])] == [("two", 0)]
    assert (store.get("k").pinned, store.get("k").salience) == (True, None)


@pytest.mark.parametrize("none", [None, "", " ", math.nan, [None], np.array([math.nan])])
def test_a_memory_with_no_type_is_untyped(store, none):
    store.write("typed", "", [1, 0], memory_type="fact", now=ago(693))
    store.write_many(["k"], [""], [[1, 0]], memory_type=none, now=ago(693))
    (hit,) = store.search([1, 0], now=START, memory_types=[None])
    (listed,) = store.history(None)
    assert (hit.key, listed.key, hit.adjusted_similarity) == ("k", "k", pytest.approx(0.901))
    assert {each.memory_type for each in (hit, listed, *store.versions("k"))} == {None}
    assert keys(store, memory_types=["fact"]) == ["typed"]
    assert keys(store, memory_types={"fact", None}) == ["k", "typed"]
    with pytest.raises(ValueError, match="'k' is untyped; only a commitment"):
        store.complete("k")


@pytest.mark.parametrize("rows_at_once", [1, 6])
def test_a_write_with_no_type_keeps_the_stored_one(store, rows_at_once):
    log = [("a", None), ("b", "decision"), ("b", None), ("c", None), ("c", "fact"), ("c", None)]
    dated = [("k", text, [1, 0], kind, ago(9 - row)) for row, (text, kind) in enumerate(log)]
    for _ in range(2):  # the second import is a backfill
        for first in range(0, len(log), rows_at_once):
            *columns, kinds, dates = zip(*dated[first : first + rows_at_once], strict=True)
            store.write_many(*columns, memory_type=kinds, now=dates)
        assert [(v.text, v.memory_type) for v in store.versions("k")] == [
            ("a", None),
            ("b", "decision"),
            ("c", "decision"),
            ("c", "fact"),
        ]
    assert keys(store, memory_types=["fact"]) == ["k"]


def test_a_backfill_with_no_type_before_all_versions_takes_that_of_the_first(store):
    store.write("k", "new", [1, 0], memory_type="decision", now=ago(1))
    store.write("k", "old", [1, 0], now=ago(9))
    assert [version.memory_type for version in store.versions("k")] == ["decision"] * 2


def test_automatic_recall_does_not_keep_a_memory_alive(store):
    store.write("k", "text", [1, 0], now=ago(1))
    counted = [
        store.record_access("k", actor="bot", now=START + timedelta(seconds=n / 2))
        for n in range(100)
    ]
    assert counted == [True] + [False] * 99
    assert store.record_access("k", actor="ann", now=START)
    assert store.record_access("k", actor="bot", now=START + timedelta(minutes=1))
    assert (store.get("k").access_count, store.get("k").distinct_actors) == (3, 2)


def test_clients_share_nothing(store, tmp_path):
    for client in ("a", "a/b", "a0", "A", "a%2Fb"):
        store.write("b/k", client, [1, 0], memory_type="fact", client=client, now=ago(999))
    store.set_decay_overrides({"Fact": {"FLOOR": 0.9}}, client="a")
    with pytest.raises(ValueError, match="unknown memory type"):
        store.set_decay_overrides({"fcat": {"floor": 0.1}}, client="a")
    with Store.open(tmp_path) as again:
        for client in ("a", "a/b", "a0", "A", "a%2Fb"):
            found = [
                (h.key, h.text, h.adjusted_similarity) for h in again.search([1, 0], client=client)
            ]
            assert found == [("b/k", client, 0.9 if client == "a" else 0.5)]
        assert again.decay_overrides(client="a") == {"fact": {"floor": 0.9}}
        assert again.decay_overrides(client="A") == {}


def test_overrides_keep_a_soft_floor_and_reach_the_names_that_are_untyped(store):
    kinds = ["fact", "episodic", None]
    store.write_many(list("abc"), [""] * 3, [[1, 0]] * 3, memory_type=kinds, now=ago(73))
    store.set_decay_overrides({"fact": {"Soft_Floor": True}, "untyped": {"soft_floor": False}})
    saved = store.decay_overrides()
    assert saved["fact"]["soft_floor"] is True
    assert saved["untyped"]["soft_floor"] is False
    store.set_decay_overrides(saved)
    assert [hit.adjusted_similarity for hit in store.search([1, 0], now=START)] == pytest.approx(
        [0.5 + 0.5 * 0.8, 0.9, 0.9]
    )


def test_overrides_of_the_untyped_curve_that_0_2_saved_still_load(store, other):
    store.write("k", "", [1, 0], now=ago(35))
    saved = '{"untyped": {"half_life_days": 30.0, "floor": 0.5, "grace_days": 5.0}}'
    other.execute("UPDATE clients SET decay_overrides = ?", [saved])
    assert store.search([1, 0], now=START)[0].adjusted_similarity == pytest.approx(0.75)


def test_only_episodic_memories_are_swept_and_a_tombstone_says_why(store):
    store.write("decision", "text", [1, 0], memory_type="decision", now=ago(9999))
    for key in ("chat", "pinned"):
        store.write(key, "text", [1, 0], tier="Episodic", now=ago(100))
    store.pin("pinned")
    assert store.run_forget_sweep().evict.tolist() == ["default/chat"]
    assert len(keys(store, actor=None)) == 3
    store.run_forget_sweep(apply=True, now=START)
    assert keys(store) == ["pinned", "decision"]
    assert not store.record_access("chat")

    store.params = DecayParams(lambda_=0)
    why = store.get("chat").eviction
    assert (why["reason"], why["score"], why["params"]) == (
        "cold",
        pytest.approx(math.exp(-2)),
        DecayParams().to_dict(),
    )
    assert store.explain("chat").score == why["score"]
    assert "as cold" in store.explain("chat").reason
    assert (store.restore("chat"), store.restore("chat")) == (True, False)
    assert "chat" in keys(store)
    assert store.get("chat").eviction is None


def test_tombstones_are_listed_for_each_client_latest_first(store):
    store.write("live", "text", [1, 0])
    for key, client in [("b", "default"), ("theirs", "other"), ("c", "default"), ("a", "default")]:
        store.write(key, "text", [1, 0], tier="episodic", client=client, now=ago(100))
        store.run_forget_sweep(apply=True)
    assert store.tombstones() == [store.get(key) for key in "acb"]
    assert [memory.key for memory in store.tombstones(client="other")] == ["theirs"]
    assert store.tombstones(client="nobody") == []


def test_a_purge_leaves_no_trace_and_a_rewritten_tombstone_keeps_its_history(store, tmp_path):
    store.params = AT_ONCE
    for key in ("gone", "back"):
        for version in (1, 2):
            store.write(key, f"{key}-secret-{version}", [1, 0], tier="episodic", now=ago(200))
        store.record_access(key, now=ago(190))
    assert len(store.run_forget_sweep(apply=True).evict) == 2
    store.write("back", "again", [1, 0], tier="episodic")
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/gone"]
    assert [version.text for version in store.versions("back")] == [
        "back-secret-1",
        "back-secret-2",
        "again",
    ]
    assert query(
        tmp_path, "SELECT (SELECT count(*) FROM ancestors), (SELECT count(*) FROM accesses)"
    ) == [(2, 1)]
    with pytest.raises(KeyError, match="no memory 'gone'"):
        store.restore("gone")
    assert b"gone-secret" not in on_disk(tmp_path)


def test_the_sweep_reads_only_what_is_due_and_follows_new_parameters(store):
    store.write_many(
        list("abc"), list("abc"), [[1, 0]] * 3, tier="episodic", now=[ago(10), ago(20), ago(50)]
    )
    assert store.run_forget_sweep().counts["read"] == 1
    store.feedback("a", "stale")
    assert sorted(store.run_forget_sweep().evict) == ["default/a", "default/c"]
    store.params = DecayParams(cold_threshold=0.7)
    assert len(store.run_forget_sweep().evict) == 3
    store.params = DecayParams(cold_threshold=0.01)
    assert store.run_forget_sweep().counts["read"] == 0


def test_an_import_does_not_empty_the_store(store):
    store.write_many(
        list(map(str, range(50))), [""] * 50, [[1, 0]] * 50, tier="episodic", now=ago(120)
    )
    assert len(store.run_forget_sweep(apply=True).evict) == 0
    with pytest.raises(SweepBraked):
        store.run_forget_sweep(apply=True, idle_days=None)
    assert len(keys(store, k=99)) == 50


def test_briefings_and_history(store):
    for key, memory_type, days in [
        ("stale", "commitment", 300),
        ("fresh", "commitment", 2),
        ("done", "commitment", 90),
        ("spring", "campaign_outcome", 400),
        ("autumn", "campaign_outcome", 500),
    ]:
        store.write(key, key, [1, days == 400], memory_type=memory_type, now=ago(days))
    store.complete("done", now=ago(1))
    assert "done" not in keys(store)
    items = "## Action items\n- [ ] fresh\n- [x] done\n\n## Campaign context\n- "
    assert str(store.briefing(k=1)) == items + "spring"
    assert str(store.briefing([1, 0], k=1)) == items + "autumn"
    assert [memory.key for memory in store.history("Campaign_Outcome")] == ["spring", "autumn"]
    with pytest.raises(ValueError, match="only a commitment"):
        store.complete("spring")


def test_a_backfill_joins_the_history_and_the_newer_text_stays_current(store):
    store.write("k", "new", [1, 0], memory_type="fact", now=ago(5), expires_at=ago(-9))
    store.feedback("k", "wrong")
    before = store.get("k")
    for _ in range(2):
        store.write("k", "old", [0, 1], memory_type="decision", now=ago(400))
        store.write("k", "middle", [1, 1], now=ago(100))
    assert [(v.version, v.text, v.memory_type, v.created_at) for v in store.versions("k")] == [
        (1, "old", "decision", ago(400)),
        (2, "middle", "decision", ago(100)),
        (3, "new", "fact", ago(5)),
    ]
    assert store.get("k") == before._replace(version=3)
    assert store.search([1, 0], now=START)[0][:4] == ("k", "new", "fact", 1)


def test_a_backfill_does_not_replace_a_text_that_was_repeated_since(store):
    for text, days in [("tea", 400), ("tea", 5), ("coffee", 200)]:
        store.write("k", text, [1, 0], now=ago(days))
    assert [(v.version, v.text, v.created_at) for v in store.versions("k")] == [
        (1, "tea", ago(400)),
        (2, "coffee", ago(200)),
        (3, "tea", ago(5)),
    ]


def test_a_log_gives_one_history_in_any_order_and_however_often_it_is_imported(store):
    rng, days = random.Random(0), list(range(1, 9))
    for key in map(str, range(10)):
        for _ in range(2):
            rng.shuffle(days)
            for some in (days[:3], days[3:4], days[4:]):
                count, dates = len(some), list(map(ago, some))
                store.write_many([key] * count, list(map(str, some)), [[1, 0]] * count, now=dates)
        assert texts(store, key) == list("87654321")


def test_a_backfill_adds_nothing_beside_its_like(store):
    for _ in range(2):
        for text, days in [("now", 1), ("a", 9), ("b", 9), ("a", 20), ("b", 5), ("now", 3)]:
            store.write("k", text, [1, 0], now=ago(days))
        assert texts(store, "k") == ["a", "b", "now"]


def test_a_write_with_no_date_is_current_even_after_one_dated_in_the_future(store):
    store.write("k", "typo", [1, 0], now="2206-01-01")
    store.write("k", "right", [1, 0])
    store.write("k", "later", [1, 0], now=ago(-1))
    assert texts(store, "k") == ["typo", "right", "later"]


def test_a_pin_stops_decay_in_searches_and_briefings(store):
    store.write("old", "old", [1, 0], memory_type="question", now=ago(300))
    store.write("new", "new", [4, 3], memory_type="question", now=ago(1))
    assert keys(store) == ["new", "old"]
    store.pin("old")
    assert store.search([1, 0], now=START)[0] == ("old", "old", "question", 1, 1, 300)
    for topic in (None, [1, 0]):
        assert [entry.text for entry in store.briefing(topic, k=1).open_questions] == ["old"]
    store.unpin("old")
    assert keys(store) == ["new", "old"]


def test_an_expired_memory_leaves_at_once_and_the_sweep_then_takes_it(store):
    store.params = AT_ONCE
    store.write_many(
        ["kept", "offer", "done"],
        ["kept", "offer", "done"],
        [[4, 3], [1, 0], [1, 0]],
        memory_type="commitment",
        now=[ago(3), ago(2), ago(2)],
        expires_at=[None, START, START],
    )
    store.complete("done", now=ago(1))
    assert store.search([1, 0], k=1, now=START - timedelta(seconds=1))[0].key == "offer"
    assert keys(store, k=1) == ["kept"]
    assert str(store.briefing(k=1)) == str(store.briefing([1, 0], k=1))
    assert str(store.briefing(k=1)) == "## Action items\n- [ ] kept"
    assert [memory.key for memory in store.history("commitment")] == ["kept"]
    assert store.get("offer").expires_at == START

    assert sorted(store.run_forget_sweep(apply=True).evict) == ["default/done", "default/offer"]
    assert store.get("offer").eviction["reason"] == "expired"
    assert store.explain("offer").eviction.cause == "expired"
    assert store.restore("offer")
    assert (store.get("offer").expires_at, keys(store)) == (None, ["offer", "kept"])
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/done"]


def test_each_rewrite_sets_the_expiry_anew_without_a_new_version(store):
    for given, expected in [
        ("2026-12-01", datetime(2026, 12, 2, tzinfo=UTC)),
        (None, None),
        (" 2026-12-01 09:00+01:00", datetime(2026, 12, 1, 8, tzinfo=UTC)),
        ("9999-12-31", datetime(9999, 12, 31, tzinfo=UTC)),
    ]:
        store.write("k", "text", [1, 0], now="2026-01-01", expires_at=given)
        assert (store.get("k").expires_at, store.get("k").version) == (expected, 1)
        is_shown = expected is None or expected.year == 9999
        assert len(store.search([1, 0], now="2026-12-02")) == is_shown


def test_a_window_comes_before_the_cut_to_k(store):
    days = ["2026-03-01", "2026-03-02T23:00", "2026-03-03", "2026-03-04"]
    store.write_many(list("abcd"), [""] * 4, [[1, 0], [1, 2], [1, 1], [1, 0]], now=days)
    assert keys(store, k=1, since="2026-03-02", until="2026-03-03") == ["c"]
    assert keys(store, until="2026-03-02") == ["a", "b"]
    assert keys(store, since=datetime(2026, 3, 3, tzinfo=UTC).timestamp()) == ["d", "c"]
    for client in ("default", "nobody"):
        with pytest.raises(ValueError, match="after until"):
            keys(store, client=client, since="2026-03-04", until="2026-03-01")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"embeddings": [[1, 0], [math.nan, 0]]}, r"embeddings\[1\]"),
        ({"embeddings": [[1, 0], [1e300, 0]]}, r"embeddings\[1\]"),
        ({"embeddings": [[1, 0, 0]] * 2}, "3 dimensions"),
        ({"keys": ["k", ""]}, r"keys\[1\]"),
        ({"keys": ["k", 7]}, r"keys\[1\]"),
        ({"keys": ["k"]}, "equal length"),
        ({"texts": ["a", None]}, r"texts\[1\]"),
        ({"texts": ["a", "\ud800"]}, "surrogates"),
        ({"tier": ["episodic", None]}, "tier is missing"),
        ({"client": ""}, "client"),
        ({"now": 1.7e12}, "now is"),
        ({"now": "1960-01-01"}, "1971"),
        ({"expires_at": [None, "soon"]}, r"expires_at\[1\]"),
        ({"expires_at": [None] * 3}, "equal length"),
        ({"expires_at": 1.8e12}, "expires_at is"),
        ({"expires_at": "1960-01-01"}, "1971"),
    ],
)
def test_a_refused_write_changes_nothing(store, changes, words):
    store.write("k", "text", [1, 0])
    with pytest.raises((ValueError, TypeError), match=words):
        store.write_many(
            **{"keys": ["k", "l"], "texts": ["a", "b"], "embeddings": [[1, 0]] * 2} | changes
        )
    assert [hit.text for hit in store.search([1, 0])] == ["text"]


@pytest.mark.parametrize("many", [list, tuple, set, np.array])
def test_accesses_and_restores_take_lists_and_pass_over_unknown_keys(store, many):
    store.write_many(["a", "b/c", "live"], [""] * 3, [[1, 0]] * 3, tier="episodic", now=ago(200))
    store.write("a", "", [1, 0], client="other", now=ago(200))
    assert store.record_access("live") is True
    store.run_forget_sweep(apply=True)
    wanted = many(["a", "b/c", "a", "live", "unknown"])
    assert store.record_access(wanted).tolist() == []
    assert sorted(store.restore(wanted).tolist()) == ["a", "b/c"]
    assert sorted(store.record_access(wanted).tolist()) == ["a", "b/c"]
    assert [store.get("a", client=name).access_count for name in ("default", "other")] == [1, 0]
    for call in (store.record_access, store.restore):
        assert (call([]).tolist(), call("a")) == ([], False)
        with pytest.raises(KeyError, match="unknown"):
            call("unknown")
        with pytest.raises(TypeError, match=r"key\[1\] is 7"):
            call(["a", 7])


def test_a_sweep_and_an_explanation_take_the_limits(store):
    store.write("cold", "", [1, 0], tier="episodic", now=ago(200))
    assert store.run_forget_sweep().evict.tolist() == ["default/cold"]
    assert store.run_forget_sweep(protect_days=300).evict.tolist() == []
    assert store.explain("cold").action == "evict"
    assert store.explain("cold", protect_days=300, idle_days=9).action != "evict"
    with pytest.raises(TypeError, match="protect_dys"):
        store.run_forget_sweep(protect_dys=1)


def test_what_max_live_evicts_from_one_client_is_explained_and_later_purged(store):
    store.params = AT_ONCE
    for client in ("a/b", "other"):
        times = [ago(20), ago(10)]
        store.write_many(
            ["old", "new"], ["", ""], [[1, 0]] * 2, tier="episodic", client=client, now=times
        )
    plan = store.run_forget_sweep(apply=True, client="a/b", max_live=1, idle_days=None)
    assert plan.evict.tolist() == ["a%2Fb/old"]
    assert store.explain("old", client="a/b").eviction.cause == plan.explain("a%2Fb/old").cause
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["a%2Fb/old"]


@pytest.mark.parametrize("hook", ["on_evict", "on_purge"])
def test_a_hook_sees_each_batch_and_its_error_undoes_the_batch(store, hook):
    store.params = AT_ONCE
    store.write("cold", "", [1, 0], tier="episodic", now=ago(200))
    if hook == "on_purge":
        store.run_forget_sweep(apply=True)
    before, seen = store.get("cold"), []
    with pytest.raises(ZeroDivisionError):
        store.run_forget_sweep(apply=True, **{hook: lambda batch: 1 / 0})
    assert store.get("cold") == before
    store.run_forget_sweep(apply=True, **{hook: seen.extend})
    assert [getattr(each, "id", each) for each in seen] == ["default/cold"]
    with pytest.raises(TypeError, match="must be functions"):
        store.run_forget_sweep(**{hook: "log"})


def test_parameters_for_one_sweep_reach_memories_that_are_not_due(store):
    strict = DecayParams(cold_threshold=0.9)
    store.params = AT_ONCE
    store.write("warm", "", [1, 0], tier="episodic", now=ago(10))
    assert (store.explain("warm").action, store.explain("warm", params=strict).action) == (
        "keep",
        "evict",
    )
    assert store.run_forget_sweep(apply=True, params=strict).evict.tolist() == ["default/warm"]
    assert (store.params, store.get("warm").eviction["params"]) == (AT_ONCE, strict.to_dict())
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/warm"]
    with pytest.raises(TypeError, match="DecayParams"):
        store.run_forget_sweep(params={"semantic": strict})


def test_a_restored_memory_that_is_rewritten_ages_from_the_rewrite(store):
    store.write("k", "first", [1, 0], tier="episodic", now=ago(200))
    store.run_forget_sweep(apply=True, now=ago(100), idle_days=999)
    assert store.restore("k", now=ago(60))
    store.write("k", "second", [1, 0], tier="episodic", now=ago(10))
    assert store.explain("k", now=ago(0)).explanation.age_days == pytest.approx(10)
    # With no accesses, a memory goes cold on its 35th day.
    evicted = [store.run_forget_sweep(now=ago(-days)).evict.tolist() for days in (24, 25)]
    assert evicted == [[], ["default/k"]]


@pytest.mark.parametrize("seed", range(3))
def test_search_history_and_briefings_agree_with_rerank_on_the_same_rows(store, seed):
    rng = np.random.default_rng(seed)
    names, vectors = [f"k{row}" for row in range(60)], rng.normal(size=(60, 2))
    store.write_many(
        names,
        names,
        vectors,
        memory_type=rng.choice(["decision", "gossip", "", "episodic"], 60),
        tier=rng.choice(["episodic", "semantic"], 60, p=[0.2, 0.8]),
        now=[ago(days) for days in rng.uniform(-5, 400, 60)],
        expires_at=[[None, ago(1), START, ago(-900)][at] for at in rng.integers(4, size=60)],
    )
    plan = store.run_forget_sweep(apply=True, now=ago(2), max_evict_fraction=1, idle_days=None)
    assert len(plan.evict)
    for name in names[::7]:
        store.pin(name)
    overrides = {"decision": {"floor": 0.2}}
    store.set_decay_overrides(overrides)
    rows = [
        store.get(name)._asdict() | {"similarity": vector[0] / np.hypot(*vector)}
        for name, vector in zip(names, vectors, strict=True)
    ]
    decay, columns = DecayTable().with_overrides(overrides), Columns(expires_at="expires_at")
    expected = rerank(rows, now=START, decay=decay, columns=columns)
    hits = store.search([1, 0], k=60, now=START, actor=None)
    assert [hit.key for hit in hits] == [hit.item["key"] for hit in expected]
    for name in ("adjusted_similarity", "age_days"):
        values = [getattr(hit, name) for hit in expected]
        assert [getattr(hit, name) for hit in hits] == pytest.approx(values, abs=1e-6)

    decisions = [hit.item for hit in expected if hit.item["memory_type"] == "decision"]
    briefed = store.briefing([1, 0], k=3, now=START).key_decisions
    assert [entry.text for entry in briefed] == [row["key"] for row in decisions[:3]]
    decisions.sort(key=lambda row: row["created_at"], reverse=True)
    for k in (0, 1, 4, None):
        listed = [memory.key for memory in store.history("decision", k=k)]
        assert listed == [row["key"] for row in decisions[:k]]
