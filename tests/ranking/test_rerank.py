import copy
import math
import pickle
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Blend, Columns, Exponential, rerank
from tests.helpers import NOW, TYPES, ago, decays, rngs


def hit(similarity, created_at=NOW, memory_type="fact"):
    return {"similarity": similarity, "created_at": created_at, "memory_type": memory_type}


def scores(hits, **options):
    return [each.adjusted_similarity for each in rerank(hits, now=NOW, **options)]


def test_the_caller_s_own_objects_come_back_best_first_and_unchanged():
    hits = [hit(0.9, ago(365)), hit(0.6, ago(0)), hit(0.9, ago(365), "decision")]
    before = copy.deepcopy(hits)
    found = rerank(hits, now=NOW)
    assert [id(each.item) for each in found] == [id(hits[row]) for row in (2, 1, 0)]
    assert (found[2].similarity, found[2].adjusted_similarity, found[2].age_days) == (
        0.9,
        0.45,
        365,
    )
    assert hits == before
    unpickled = pickle.loads(pickle.dumps(found))
    assert (unpickled, unpickled.exact) == (found, found.exact)


@pytest.mark.usefixtures("host_zone")
class TestFaultsSeenElsewhere:
    def test_a_future_date_neither_boosts_nor_overflows(self):
        assert scores([hit(0.5, ago(-365)), hit(0.5, "9999-12-31")], decay=Exponential(1, 0)) == [
            0.5,
            0.5,
        ]

    def test_naive_and_aware_times_give_one_age(self):
        times = ["2026-06-01T00:00Z", "2026-06-01T02:00+02:00", "2026-06-01T00:00"]
        assert {each.age_days for each in rerank([hit(1, time) for time in times], now=NOW)} == {
            0.5
        }

    def test_a_wrong_unit_is_named(self):
        with pytest.raises(ValueError, match=r'created_at\[0\].*unit="ms"'):
            scores([hit(1, 1.76e12)])
        with pytest.raises(ValueError, match='unit="s"'):
            scores([hit(1, 1.76e9)], columns=Columns(unit="ms"), missing_age_days=0)

    def test_ages_are_not_cut_to_whole_hours(self):
        hits = [hit(1, NOW - timedelta(minutes=59))]
        assert scores(hits, decay=Exponential(1 / 24, 0)) == pytest.approx([0.505810], abs=1e-6)

    def test_an_undated_memory_is_not_brand_new(self):
        hits = [hit(0.6), hit(1, None)]
        with pytest.raises(ValueError, match=r"created_at\[1\] is None.*missing_age_days"):
            scores(hits)
        assert scores(hits, missing_age_days=365) == [0.6, 0.5]

    def test_a_similarity_of_zero_is_not_missing(self):
        assert scores([hit(0.0), hit(0.9)]) == [0.9, 0]

    def test_nan_does_not_scramble_the_sort(self):
        with pytest.raises(ValueError, match=r"similarity\[1\] is nan"):
            scores([hit(0.2), hit(math.nan), hit(0.9)])

    def test_decay_does_not_lift_negative_scores(self):
        assert scores([hit(-0.5), hit(-0.5, ago(999))]) == [-0.5, -0.5]

    @pytest.mark.parametrize(
        ("distance", "expected"),
        [("cosine", [0.9, -1]), ("L2", [0.995, -1]), ("squared_l2", [0.95, 0])],
    )
    def test_a_distance_is_not_ranked_as_a_similarity(self, distance, expected):
        assert scores([hit(2.0), hit(0.1)], distance=distance) == pytest.approx(expected)

    def test_the_filter_comes_before_the_cut(self):
        hits = [*[hit(0.2)] * 10, hit(1.0, ago(999)), hit(0.1, "not judged")]
        assert scores(hits, k=10, min_similarity=0.5, decay=Exponential(30, 0.1)) == [0.1]


def test_only_the_fields_that_the_policy_uses_are_needed():
    hits = [{"similarity": 1, "created_at": ago(30), "weight": "0.5"}]
    blend = Blend(Exponential(30, 0), similarity_weight=0, recency_weight=1, importance_weight=1)
    assert scores(hits, decay=blend, columns=Columns(importance="weight")) == [1]
    assert scores(
        hits, columns=Columns(memory_type=None, created_at=None), missing_age_days=693
    ) == pytest.approx([0.901])
    assert scores(hits) == scores([hits[0] | {"memory_type": None}])
    with pytest.raises(ValueError, match=r"Columns\(importance="):
        scores(hits, decay=blend)


def test_exact_is_true_once_nothing_unfetched_could_win():
    hits = [hit(0.9), hit(0.8, ago(365)), hit(0.5)]
    assert [rerank(hits, k=k, now=NOW).exact for k in (1, 2, 3, 4)] == [True, True, False, False]
    assert rerank(hits, k=4, now=NOW, min_similarity=0.6).exact
    assert not rerank([]).exact


@given(
    rngs,
    decays,
    st.sampled_from([None, 1, 3]),
    st.sampled_from([None, 0.5]),
    st.sampled_from([0, -1]),
)
def test_exact_is_never_wrongly_true(rng, decay, k, least, shift):
    similarities = np.sort(rng.random(25).round(1))[::-1] + shift
    everything = [
        hit(s, ago(rng.choice([0.0, 9, 900])), rng.choice(TYPES)) | {"weight": rng.choice([0, 1])}
        for s in similarities
    ]
    columns = Columns(importance="weight" if isinstance(decay, Blend) else None)
    options = {"decay": decay, "columns": columns, "min_similarity": least}
    for fetched in range(25):
        found = rerank(everything[:fetched], k=k, now=NOW, **options)
        if found.exact:
            truth = scores(everything, baseline=found.baseline, **options)
            assert [each.adjusted_similarity for each in found] == truth[: k or len(found)]
