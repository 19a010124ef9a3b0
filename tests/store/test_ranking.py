"""Ratings, a time focus, past dates, groups, variety and budgets in the store."""

import pickle

import numpy as np
import pytest

import ebbing
from ebbing import Blend, Columns, DecayTable
from ebbing.testing.rows import START, ago
from tests.store.helpers import keys, query

pytestmark = pytest.mark.one_level


def test_a_memory_rated_wrong_every_week_loses_its_place_and_goes_cold(store):
    store.write("wrong", "", [1, 0], tier="episodic", now=ago(365))
    store.write("right", "", [4, 3], tier="episodic", now=ago(365))
    store.feedback("wrong", "wrong")
    firsts = []
    for week in range(52):
        now = ago(364 - 7 * week)
        firsts.append(keys(store, now=now)[0])
        store.feedback("wrong", "wrong")
    assert firsts == ["right"] * 52
    assert [store.get(key).access_count for key in ("wrong", "right")] == [0, 52]
    assert store.run_forget_sweep(now=START).evict.tolist() == ["default/wrong"]


def test_a_rating_lowers_a_score_in_proportion_however_many_are_rated_down(store):
    names = [str(row) for row in range(150)]
    store.write_many(names, names, [[1, 0]] * 150, memory_type="decision", now=START)
    store.write("far", "far", [4, 3], memory_type="decision", now=ago(1))
    store.feedback("far", "helpful")
    for name in names:
        store.feedback(name, "wrong")
    far, near = store.search([1, 0], k=2, now=START, baseline=0.5)
    assert (far.key, far.adjusted_similarity) == ("far", pytest.approx(0.8, abs=1e-3))
    assert near.adjusted_similarity == 0.5 + 0.5 * 0.25
    assert "weight is 0.25" in near.explain()
    for topic in (None, [1, 0]):
        (entry,) = store.briefing(topic, k=1, now=START, baseline=0).key_decisions
        assert entry.item["key"] == "far"


def test_as_of_finds_the_text_and_the_vector_of_that_date_and_records_nothing(store, tmp_path):
    for text, vector, days in [("Leeds", [0, 1], 90), ("York", [1, 0], 60), ("Bath", [0, 1], 30)]:
        store.write("home", text, vector, memory_type="decision", tier="episodic", now=ago(days))
    store.feedback("home", "wrong")
    (hit,) = store.search([1, 0], as_of=ago(50), actor="ann")
    assert (hit.text, hit.similarity, hit.age_days) == ("York", 1, pytest.approx(10))
    assert hit.adjusted_similarity == pytest.approx(1 - 0.3 * 10 / 365)
    found = [store.search([1, 0], as_of=ago(days)) for days in (91, 90, 60, 30)]
    assert [[hit.text for hit in hits] for hits in found] == [[], ["Leeds"], ["York"], ["Bath"]]
    assert store.search([1, 0], as_of=ago(50), since=ago(40)) == []
    assert query(tmp_path, "SELECT * FROM accesses") == []
    for topic in (None, [1, 0]):
        assert str(store.briefing(topic, as_of=ago(50))) == "## Key decisions\n- York"
    assert store.search([1, 0], now=ago(50))[0].text == "Bath"

    store.write("copy", "York again", [1, 0.01], now=ago(55))
    assert len(store.search([1, 0], as_of=ago(50), max_overlap=0.9)) == 1


def test_as_of_counts_what_expired_was_evicted_or_was_completed_later(store):
    names = ["expired", "evicted", "done"]
    expiries = [ago(20), None, None]
    store.write_many(
        names, names, [[1, 0]] * 3, memory_type="commitment", now=ago(40), expires_at=expiries
    )
    store.complete("done", now=ago(20))
    store.run_forget_sweep(apply=True, now=ago(15))
    store.evict("evicted")
    assert keys(store) == keys(store, as_of=ago(-1)) == []
    assert sorted(keys(store, as_of=ago(30))) == sorted(names)
    assert keys(store, as_of=ago(18)) == ["evicted"]
    for topic in (None, [1, 0]):
        assert len(store.briefing(topic, as_of=ago(30)).action_items) == 3
        later = store.briefing(topic, as_of=ago(18))
        assert str(later) == "## Action items\n- [ ] evicted\n- [x] done"


def test_only_what_is_returned_gets_an_access(store):
    names, texts = ["long", "short", "copy"], ["x" * 9, "x", "x"]
    store.write_many(names, texts, [[1, 0], [1, 1], [1, 1.01]], tier="episodic", now=ago(1))
    hits = store.search([1, 0], budget=5, cost=lambda memory: len(memory.text), max_overlap=0.99)
    for each in (hits, pickle.loads(pickle.dumps(hits))):
        assert ([hit.key for hit in each], each.exact) == (["short"], True)
        dropped = [(memory.key, reason) for memory, reason in each.dropped]
        assert dropped == [("long", "over_budget"), ("copy", "overlap")]
    assert [store.get(name).access_count for name in names] == [0, 1, 0]


@pytest.mark.parametrize("pinned", [False, True])
def test_a_plain_hit_is_a_tuple_that_explains_itself(store, pinned):
    store.write("k", "text", [1, 0], memory_type="fact", now=ago(73))
    if pinned:
        store.pin("k")
    (hit,) = hits = store.search([1, 0], now=START)
    assert hit == ("k", "text", "fact", 1, pytest.approx(1 if pinned else 0.8), 73)
    assert (hits.dropped, hits.exact) == ([], True)
    assert hit.explain() == store.search([1, 0], as_of=START)[0].explain()
    assert ("The fact curve" in hit.explain(), "pinned" in hit.explain()) == (True, pinned)
    assert pickle.loads(pickle.dumps(hit)).explain().startswith("Similarity 1, 73.0 days old.")


def group(memory):
    return memory.key[-1]


def cost(memory):
    return len(memory.text)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"around": (ago(200), ago(190))},
        {"as_of": ago(150)},
        {"columns": Columns(group=group), "max_per_group": 1},
        {"columns": Columns(stability=lambda memory: 1 + 9 * int(group(memory)))},
        {"columns": Columns(weight=lambda memory: int(group(memory)) / 9)},
        {"max_overlap": 0.8},
        {"budget": 150, "cost": cost},
        {"budget": 150, "cost": cost, "k": None},
    ],
)
def test_results_are_those_of_ranking_every_memory(store, options):
    rng = np.random.default_rng(0)
    names, vectors = [f"k{row}" for row in range(300)], rng.normal(size=(300, 4))
    store.write_many(
        names,
        ["x" * size for size in rng.integers(5, 60, 300)],
        vectors,
        memory_type=rng.choice(["decision", "question", ""], 300),
        now=[ago(days) for days in rng.uniform(1, 300, 300)],
    )
    for name in names[::7]:
        store.feedback(name, "not_helpful")
    given = options.get("columns", Columns())
    memories = [store.get(name) for name in names]
    vector_of = dict(zip(names, vectors, strict=True))
    cosine = {name: vector[0] / np.linalg.norm(vector) for name, vector in vector_of.items()}

    def everything(similarity):
        columns = Columns(
            similarity=similarity,
            embedding=lambda memory: vector_of[memory.key],
            weight=lambda each: (each.salience or 1) * (given.weight(each) if given.weight else 1),
            group=given.group,
            stability=given.stability,
        )
        return options | {"columns": columns}

    options = {"k": 4, "now": START, "baseline": 0} | options
    blend = Blend(DecayTable(), similarity_weight=1, recency_weight=0.5)
    for decay in (DecayTable(), blend, None):
        hits = store.search([1, 0, 0, 0], decay=decay, actor=None, **options)
        expected = ebbing.rerank(memories, decay=decay, **everything(lambda m: cosine[m.key]))
        assert [hit.key for hit in hits] == [hit.item.key for hit in expected]
    for topic, similarity in [([1, 0, 0, 0], lambda m: cosine[m.key]), (None, lambda m: 1.0)]:
        memories.sort(key=lambda memory: memory.created_at, reverse=True)
        expected = ebbing.briefing(memories, **everything(similarity) | {"k": options["k"] or 300})
        assert str(store.briefing(topic, **options)) == str(expected) != ""


@pytest.mark.parametrize("baseline", [0, 0.6])
@pytest.mark.parametrize(
    "around",
    [
        ago(50),
        ago(112),
        (ago(30), ago(20)),
        (None, ago(95)),
        ("0001-01-02", "9999-12-30"),
        ago(900),
    ],
)
def test_around_finds_the_best_of_all_whether_they_are_near_or_far(store, around, baseline):
    rng, names = np.random.default_rng(1), list(map(str, range(600)))
    dates = [ago(days) for days in rng.uniform(1, 100, 600)]
    store.write_many(names, names, rng.normal(size=(600, 3)), now=dates)
    for name in names[::9]:
        store.pin(name)
    for topic in rng.normal(size=(5, 3)):
        options = {"around": around, "baseline": baseline, "now": START, "until": ago(25)}
        assert store.search(topic, **options) == store.search(topic, k=600, **options)[:10]


def test_columns_name_a_memorys_own_fields(store):
    store.write_many(list("abc"), [""] * 3, [[1, 0]] * 3, tier=["x", "x", "y"], now=START)
    assert keys(store, columns=Columns(group="tier"), max_per_group=1) == ["a", "c"]
    for options, message in [
        ({"max_per_group": 1}, r"pass Columns\(group"),
        ({"columns": Columns(group="thread")}, "thread"),
        ({"columns": Columns(subject="key")}, "only group, weight and stability"),
        ({"columns": Columns(weight=lambda memory: 2)}, "weight.* is 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            keys(store, **options)
