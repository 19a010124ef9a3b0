"""Only the part of a score above the baseline decays."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ebbing
from ebbing import Blend, Columns, DecayTable, Linear, reference, rerank, retrieve, top_k
from tests.helpers import NOW, ago, curves, rngs

FACT = Linear(1, floor=0.5)


def as_hits(scores, ages, memory_type="fact"):
    return [
        {"id": id, "similarity": score, "created_at": ago(age), "memory_type": memory_type}
        for id, (score, age) in enumerate(zip(scores, ages, strict=True))
    ]


def crowded(rows, best=0.87):
    """A year-old answer among fresh, unrelated memories, scored as e5 scores them."""
    noise = np.sort(np.random.default_rng(rows).normal(0.77, 0.012, rows - 1))[::-1]
    return as_hits([best, *noise], [365] + [0] * (rows - 1))


@pytest.mark.parametrize("function", [ebbing.adjusted_similarity, reference.adjusted_similarity])
def test_the_formula(function):
    assert function(0.9, 365, "fact") == 0.45
    assert function(0.9, 365, "fact", baseline=0.7) == pytest.approx(0.8)
    assert function(0.6, 365, "fact", baseline=0.7) == 0.6
    assert function(-1.0, 365, "fact", baseline=-3) == -2
    for bad in ("auto", math.nan, math.inf, None, True):
        with pytest.raises((TypeError, ValueError), match="baseline"):
            function(0.9, 1, baseline=bad)


@given(rngs, curves, st.floats(-1, 1))
def test_every_call_agrees_with_the_reference(rng, curve, baseline):
    scores, ages = rng.uniform(-1, 1, 300).round(2), rng.choice([0.0, 3, 40, 900], 300)
    options = {"decay": curve, "baseline": baseline}
    each = [
        reference.adjusted_similarity(*row, **options) for row in zip(scores, ages, strict=True)
    ]
    together = ebbing.adjusted_similarity(scores, ages, **options)
    assert together == pytest.approx(each, abs=1e-12)
    assert (together <= scores).all()
    assert (together == scores)[ages == 0].all()
    best = top_k(scores, ages, k=5, **options)
    assert best.baseline == baseline
    assert best.adjusted_similarity.tolist() == sorted(together, reverse=True)[:5]
    hits = rerank(as_hits(scores, ages.tolist()), k=5, now=NOW, **options)
    assert [hit.adjusted_similarity for hit in hits] == best.adjusted_similarity.tolist()


@pytest.mark.parametrize("rows", [10, 12, 20, 70, 500])
def test_an_old_answer_is_not_buried_when_scores_are_crowded(rows):
    hits = crowded(rows)
    assert rerank(hits, now=NOW, baseline=0)[-1].item["id"] == 0
    found = rerank(hits, now=NOW)
    assert found[0].item["id"] == 0
    assert 0.72 < found.baseline < 0.78
    retrieved = retrieve(lambda n: hits[:n], k=10, now=NOW)
    assert (retrieved, retrieved.baseline, retrieved.exact) == (found[:10], found.baseline, True)
    shuffled = np.random.default_rng(0).permutation(hits).tolist()
    assert rerank(shuffled, now=NOW).baseline == found.baseline
    ages = [365 * (hit["id"] == 0) for hit in shuffled]
    best = top_k([hit["similarity"] for hit in shuffled], ages, "fact")
    assert (shuffled[best.ids[0]]["id"], best.baseline) == (0, found.baseline)


@pytest.mark.parametrize(
    "scores",
    [
        np.linspace(0.65, 0.35, 60),
        np.linspace(0.9, 0.1, 12),
        np.linspace(30, 20, 60),
        np.linspace(-1, -1.01, 60),
        np.ones(60),
        np.linspace(0.85, 0.8, 9),
    ],
)
def test_ordinary_equal_or_few_scores_keep_the_plain_formula(scores):
    found = rerank(as_hits(scores, [365] * len(scores)), now=NOW)
    assert found.baseline == top_k(scores, 365).baseline == 0
    assert found[0].adjusted_similarity == min(scores[0], scores[0] / 2)


def test_age_still_breaks_ties_among_crowded_scores():
    hits = as_hits([0.85] + [0.77] * 30, range(31, 0, -1))
    assert [hit.item["id"] for hit in rerank(hits, k=3, now=NOW)] == [0, 30, 29]


def test_top_k_estimates_from_the_rows_that_it_may_return():
    scores = np.concatenate([[math.nan], np.linspace(0.86, 0.8, 60), np.linspace(0.6, 0.1, 60)])
    rows = np.arange(len(scores))
    assert top_k(scores, 0, where=rows > 60).baseline == 0
    assert top_k(scores, 0, where=rows > 0, min_similarity=0.855).baseline > 0.7


@pytest.mark.parametrize("k", [1, 3, 10, 20])
def test_retrieve_finds_the_baseline_of_all_the_hits(k):
    one_topic = np.concatenate([np.linspace(0.7, 0.65, 35), np.linspace(0.3, 0.1, 865)])
    for scores, is_crowded in ((np.linspace(0.9, 0.7, 900), True), (one_topic, False)):
        hits = as_hits(scores, [365] * 900)
        found = retrieve(lambda n, hits=hits: hits[:n], k=k, now=NOW)
        whole = rerank(hits, k=k, now=NOW)
        assert (found, found.baseline, found.baseline > 0) == (whole, whole.baseline, is_crowded)


@pytest.mark.parametrize("baseline", [" AUTO", 0.7])
def test_a_blend_is_not_changed(baseline):
    blend = Blend(FACT, similarity_weight=1, recency_weight=1)
    found = rerank(crowded(60), now=NOW, decay=blend, baseline=baseline)
    assert (found.baseline, found[-1].adjusted_similarity) == (0, 0.87 + 0.5)


def test_a_bad_baseline_is_refused():
    with pytest.raises(ValueError, match='"auto" or a number'):
        rerank([], baseline="mean")


def test_fused_ranks_are_not_buried():
    hits = as_hits([2 / (61 + rank) for rank in range(61)], [200] + [1] * 60)
    found = rerank(hits, now=NOW, normalize="rank")
    assert 0 in [hit.item["id"] for hit in found[:5]]
    tied = rerank(as_hits([0.1, 0.3, 0.3], [0] * 3), now=NOW, normalize="rank")
    assert [hit.similarity for hit in tied] == [1 / 3, 1 / 3, 1 / 5]


def test_the_newer_of_two_old_untyped_hits_wins():
    found = rerank(as_hits([0.8, 0.8], [730, 21], None), now=NOW)
    assert [hit.age_days for hit in found] == [21, 730]


def test_a_soft_floor_is_approached():
    soft = ebbing.Exponential(10, floor=0.6, soft_floor=True)
    assert ebbing.adjusted_similarity(1, [0, 10, 20], decay=soft) == pytest.approx([1, 0.8, 0.7])
    assert ebbing.Exponential.from_dict(soft.to_dict()) == soft
    with pytest.raises(TypeError, match="soft_floor"):
        Linear(1, 0.5, soft_floor="no")


@pytest.mark.parametrize("name", ["episodic", " Semantic", "procedural", "message"])
def test_a_framework_s_kind_of_memory_is_untyped_in_the_default_table(name):
    def factor(table):
        return ebbing.adjusted_similarity(1, 693, name, decay=table)

    default = DecayTable()
    extended = DecayTable({**default.curves, "allergy": FACT})
    for table in (default, extended, DecayTable.from_dict(default.to_dict())):
        assert factor(table) == pytest.approx(0.901)
    assert factor(default.with_overrides({"untyped": {"floor": 0}})) == pytest.approx(0.01)
    saved_by_0_2 = {k: v for k, v in default.to_dict().items() if k != "untyped_names"}
    for table in (DecayTable({"fact": FACT}), DecayTable.from_dict(saved_by_0_2)):
        assert factor(table) == factor(eval(repr(table), vars(ebbing))) == 0.5


def test_a_score_of_the_caller_s_own_is_sought_at_any_depth_and_is_not_exact():
    hits = as_hits(np.linspace(0.6, 0.1, 2000), [0] * 2000)
    boosted = Columns(similarity=lambda hit: hit["similarity"] * (2 if hit["id"] == 50 else 1))
    found = retrieve(lambda n: hits[:n], k=1, now=NOW, columns=boosted)
    assert (found[0].item["id"], found.exact) == (50, False)
    assert not rerank(hits[:32], k=1, now=NOW, columns=boosted).exact


@pytest.mark.parametrize("decay", [DecayTable(), None])
def test_importance_needs_a_blend(decay):
    with pytest.raises(ValueError, match="only in a Blend"):
        rerank([], decay=decay, columns=Columns(importance="rating"))


def test_a_briefing_ranks_above_the_baseline():
    hits = [hit | {"text": str(hit["id"]), "memory_type": "decision"} for hit in crowded(30)]
    found = ebbing.briefing(hits, now=NOW)
    assert (found.key_decisions[0].text, found.baseline) == ("0", rerank(hits).baseline)
    assert ebbing.briefing(hits, now=NOW, baseline=0).key_decisions[0].text == "1"
