import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ebbing
from ebbing import Blend, DecayTable, Exponential, Gaussian, Linear, backtest
from ebbing.settings import Settings
from tests.backtest.workloads import DAY, START, changing_facts
from tests.helpers import ago, rngs

SHARP = Exponential(10, floor=0)
VECTORS, CREATED = [[1, 0], [4, 3], [1, 0]], [ago(100), ago(5), ago(1)]


def test_recall_and_mrr_of_a_worked_example():
    report = backtest.ranking(
        VECTORS, CREATED, [[1, 0]] * 2, [ago(0), ago(3)], [[0, 1], {1}], candidates=[SHARP], k=2
    )
    # The second query is the earlier, and cannot see row 2.
    assert (report.recall(None), report.mrr(None)) == ((0.5 + 1) / 2, (1 + 0.5) / 2)
    assert (
        report.recall(SHARP, "later"),
        report.mrr(SHARP, "later"),
        report.mrr(SHARP, "earlier"),
    ) == (0.5, 0.5, 1)
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    by_age = [
        {band: v["recall"]["mean"] for band, v in each["by_age"].items()}
        for each in data["candidates"]
    ]
    assert by_age == [{"0-7d": 0.5, "90-365d": 1}, {"0-7d": 1, "90-365d": 0}]
    assert data["candidates"][0]["recall"] == {"mean": 0.75, "low": 0, "high": 1}  # one question
    assert report.recommended is None
    with pytest.raises(ValueError, match="not a candidate"):
        report.recall(Exponential(11, 0))


AWKWARD = [
    None,
    SHARP,
    DecayTable(),
    DecayTable({"a": Gaussian(50, 0.2), "b": Exponential(5, 0.6)}, "b"),
    Linear(30, floor=0),  # most memories tie at 0
    Blend(SHARP, similarity_weight=1, recency_weight=0.5),
    Blend(Exponential(9, 0.5), similarity_weight=0, recency_weight=1),
    Blend(DecayTable(), similarity_weight=1, recency_weight=1, importance_weight=2),
]


@given(
    rngs,
    st.sampled_from(["cosine", "dot"]),
    st.sampled_from([(np.float16, 1), (np.float32, 1e30), (np.float64, 1e-100)]),
    st.sampled_from([1, 3, 500]),
    st.sampled_from(AWKWARD),
)
@settings(max_examples=40)
def test_each_query_is_ranked_as_search_ranks_it(rng, metric, kind, k, decay):
    dtype, scale = kind
    # Some vectors are zero, some equal, and some too alike for a float32 to tell apart.
    vectors = rng.integers(-2, 3, (12, 3))[rng.integers(0, 12, 80)] * rng.choice([1, 3], (80, 1))
    vectors = (scale * vectors * (1 + rng.choice([0, 1e-9, 0.1], (80, 3)))).astype(dtype)
    created, asked = (
        START + rng.integers(0, 40, 80) * 5 * DAY,
        START + rng.uniform(-5, 300, 6) * DAY,
    )
    asked[0] = START + 300 * DAY
    types = rng.choice(["a", "b", "fact", "question", "unknown", None], 80)
    owner, asked_by = rng.random(80) < 0.2, rng.random(6) < 0.3
    queries, needed = rng.normal(size=(6, 3)), rng.integers(0, 80, (6, 30))
    options = {"metric": metric, "k": k, "importance": rng.random(80)}
    recall, mrr = [], []
    for query, at, by, rows in zip(queries, asked, asked_by, needed, strict=True):
        where = (created <= at) & (owner == by)
        ages = ebbing.days_since(created, now=at)
        found = ebbing.search(vectors, query, ages, types, decay=decay, where=where, **options).ids
        recall.append(len({*found} & {*rows}) / len({*rows}))
        mrr.append(max(np.isin(found, rows) / np.arange(1, len(found) + 1), default=0))
    options |= {"memory_type": types, "owner": owner, "asked_by": asked_by, "candidates": [decay]}
    report = backtest.ranking(vectors, created, queries, asked, needed, **options)
    assert (report.recall(decay), report.mrr(decay)) == pytest.approx(
        (np.mean(recall), np.mean(mrr))
    )


@pytest.mark.parametrize("baseline", ["auto", 0.8])
@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize(
    "decay",
    [DecayTable(), Exponential(1, floor=0), Blend(SHARP, similarity_weight=1, recency_weight=0.1)],
)
def test_crowded_vectors_are_ranked_as_search_ranks_them(baseline, metric, decay):
    rng = np.random.default_rng(0)
    vectors, queries = np.split(0.25 + 0.12 * rng.normal(size=(412, 16)), [400])
    vectors *= rng.choice([0, 1, 1.1], (400, 1), p=[0.05, 0.8, 0.15])
    # Under the steep curve, a late query finds most scores rounded to the baseline.
    created, asked = START + rng.uniform(0, 200, 400) * DAY, START + np.arange(2, 360, 30) * DAY
    types = rng.choice(["fact", "episodic", "unknown", None], 400)
    owner, asked_by = rng.random(400) < 0.2, np.arange(12) % 3 == 0
    options = {"metric": metric, "baseline": baseline, "k": 5}
    found = [
        ebbing.search(
            vectors,
            query,
            ebbing.days_since(created, now=at),
            types,
            decay=decay,
            where=(created <= at) & (owner == by),
            **options,
        )
        for query, at, by in zip(queries, asked, asked_by, strict=True)
    ]
    needed = [each.ids if len(each) else [0] for each in found]
    options |= {"memory_type": types, "owner": owner, "asked_by": asked_by, "candidates": [decay]}
    report = backtest.ranking(vectors, created, queries, asked, needed, **options)
    assert report.recall(decay) == np.mean([len(each) > 0 for each in found])
    if not isinstance(decay, Blend):
        median = np.median([each.baseline for each in found])
        assert report.to_dict()["baseline"]["median"] == pytest.approx(median)
        assert median > 0.5


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("rows", [8, 9, 10])
def test_few_or_identical_vectors_get_the_baseline_that_search_gives_them(rows, others):
    vectors, created = (
        [[0, 0]] + [[4, 3]] * rows + [[3, 4]] * others,
        [ago(1)] * (1 + rows + others),
    )
    report = backtest.ranking(vectors, created, [[1, 0]], ago(0), [[1]])
    assert report.to_dict()["baseline"]["median"] == ebbing.search(vectors, [1, 0], 1).baseline


def test_a_query_sees_only_its_owner_s_memories():
    options = {"owner": ["a", "b", "a"], "asked_by": ["b"], "k": 1, "candidates": []}
    assert backtest.ranking(VECTORS, CREATED, [[1, 0]], ago(0), [[1]], **options).recall(None) == 1


@pytest.mark.one_level
@pytest.mark.parametrize("seed", [0, 1])
def test_it_recommends_decay_where_newer_facts_replace_older_ones(seed, tmp_path):
    report = backtest.ranking(*changing_facts(seed=seed))
    assert report.recall(report.recommended, "later") > report.recall(None, "later") + 0.3
    (tmp_path / "pasted.toml").write_text(report.to_toml())
    assert Settings.load(tmp_path / "pasted.toml").decay == report.recommended
    assert (
        eval(str(report).splitlines()[0].partition("decay=")[2], vars(ebbing)) == report.recommended
    )


@pytest.mark.one_level
@pytest.mark.parametrize("seed", [0, 1])
def test_it_says_do_not_decay_where_age_tells_nothing(seed):
    report = backtest.ranking(*changing_facts(newest_is_needed=False, seed=seed))
    assert report.recommended is None
    assert "do not decay" in str(report)


@pytest.mark.one_level
def test_a_gain_that_does_not_last_is_not_recommended():
    vectors, created, queries, asked, needed = changing_facts()
    _, _, late_queries, _, late_needed = changing_facts(newest_is_needed=False)
    for at in np.flatnonzero(asked > np.median(asked)):
        queries[at], needed[at] = late_queries[at], late_needed[at]
    report = backtest.ranking(vectors, created, queries, asked, needed, candidates=[SHARP])
    assert report.recall(SHARP, "earlier") > report.recall(None, "earlier")
    assert report.recommended is None


@pytest.mark.one_level
def test_a_gain_in_mrr_counts_where_recall_cannot_rise():
    report = backtest.ranking(*changing_facts(versions=8), k=8)
    assert report.recall(None) > 0.99
    assert report.mrr(report.recommended) > report.mrr(None) + 0.3


@pytest.mark.one_level
def test_given_candidates_are_the_only_ones_unless_a_fit_is_asked_for():
    history = changing_facts(queries=100)
    report = backtest.ranking(*history, candidates=[SHARP])
    assert (report.candidates, report.recommended, report.fitted) == ([None, SHARP], SHARP, None)
    report = backtest.ranking(*history, candidates=[SHARP], fit=True)
    assert report.candidates == [None, SHARP, report.fitted]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"needed": [[3]]}, r"needed\[0\]\[0\] is 3; there are 3 memories"),
        ({"needed": [[-1]]}, "is -1"),
        ({"needed": [["a"]]}, "row numbers"),
        ({"needed": {0: [1]}}, "must be a list"),
        ({"asked_at": [ago(999)]}, "check the times"),
        ({"queries": [[np.nan, 0]]}, r"queries\[0\]"),
        ({"needed": [[]]}, "is empty"),
        ({"needed": [[0], [1]]}, "equal length"),
        ({"created_at": [ago(1), None, ago(1)]}, r"created_at\[1\]"),
        ({"candidates": [0.5]}, "decay is 0.5"),
        ({"vectors": [[1, 0], [np.inf, 0], [1, 0]]}, r"vectors\[1\]"),
        ({"candidates": AWKWARD, "importance": [0, 0, 2]}, r"importance\[2\]"),
        ({"candidates": AWKWARD}, "needs importance"),
        ({"needed": None}, "pass created_at, queries, asked_at and needed"),
        ({"distance": "l2"}, "goes with logged hits"),
        ({"owner": [1, 1, 1]}, "go together"),
        ({"owner": [1, 1, 1], "asked_by": ["1"]}, "owner of no memory"),
    ],
)
def test_bad_histories_are_refused(changes, words):
    history = {
        "vectors": VECTORS,
        "created_at": CREATED,
        "queries": [[1, 0]],
        "asked_at": [ago(0)],
        "needed": [[0]],
    }
    with pytest.raises((ValueError, TypeError), match=words):
        backtest.ranking(**history | changes)
