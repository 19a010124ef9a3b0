"""Scores that were declared wrongly are refused, and unusual ones can be declared."""

import math

import numpy as np
import pytest

from ebbing import Blend, Columns, DecayTable, Exponential, rerank
from tests.helpers import NOW, ago


def hits(scores, days=None):
    return [
        {"similarity": score, "created_at": ago(days[row] if days else 0), "memory_type": "fact"}
        for row, score in enumerate(scores)
    ]


def similarities(scores, days=None, **options):
    return [each.similarity for each in rerank(hits(scores, days), now=NOW, **options)]


def test_ten_scores_from_worst_to_best_are_refused_and_nine_are_never_exact():
    rising = np.linspace(0.1, 0.9, 10).tolist()
    for scores in (rising, sorted(rising * 2)):
        with pytest.raises(ValueError, match='pass distance="cosine"'):
            similarities(scores)
        with pytest.raises(ValueError, match='leave out distance="cosine"'):
            similarities(scores[::-1], distance="cosine")
    assert not rerank(hits(sorted(rising[:9] * 2)), k=1, now=NOW).exact


def test_hits_in_any_other_order_are_never_exact():
    assert rerank(hits([0.9, 0.5, 0.5, 0.1]), k=1, now=NOW).exact
    for options in ({}, {"min_similarity": 0.3}):
        assert not rerank(hits([0.9, 0.1, 0.5]), k=1, now=NOW, **options).exact


@pytest.mark.parametrize(
    ("distance", "score", "words"),
    [
        ("squared_l2", 13.0, "no unit vectors are over 4 apart"),
        ("l2", 3.6, "no unit vectors are over 2 apart"),
        ("cosine", 3.6, "no unit vectors are over 2 apart"),
        ("l2", -0.8, 'pass distance="negative"'),
    ],
)
def test_a_distance_out_of_range_is_refused(distance, score, words):
    with pytest.raises(ValueError, match=words):
        similarities([score], distance=distance)


def test_rounding_at_the_ends_of_a_range_is_allowed():
    assert similarities([-1e-6, 4.001], distance="squared_l2") == pytest.approx([1, -1], abs=1e-3)


def test_negated_scores():
    assert similarities([-1.96, -0.63], distance="negative") == [1.96, 0.63]
    assert similarities([-2, -0.5], distance="negative", normalize="max") == [1, 0.25]


def test_a_sigmoid_lets_logits_decay():
    found = similarities([-1.0, -1.05], [700, 0], normalize="sigmoid")
    assert found == pytest.approx([1 / (1 + math.exp(1.05)), 1 / (1 + math.e)])
    assert similarities([1e300, -1e300], normalize="sigmoid") == [1, 0]


def test_dividing_by_the_best_keeps_recency_from_swamping_a_blend():
    fused = hits([1 / (60 + rank) + (rank == 1) / 61 for rank in range(1, 31)], [7] + [0] * 29)
    blend = Blend(Exponential(30, 0), similarity_weight=0.7, recency_weight=0.3)
    assert rerank(fused, now=NOW, decay=blend)[-1].item is fused[0]
    assert rerank(fused, now=NOW, decay=blend, normalize="max")[0].item is fused[0]
    assert similarities([0, 0], normalize="max") == [0, 0]
    assert similarities([], normalize="max") == []
    with pytest.raises(ValueError, match="needs a best score above 0"):
        similarities([-1, -2], normalize="max")


def test_a_hit_with_no_score_gets_advice_that_works():
    unscored = hits([None, None], [9, 1])
    with pytest.raises(ValueError, match=r"similarity\[0\] is None.*Search with a query"):
        rerank(unscored)
    assert rerank(unscored, now=NOW, columns=Columns(similarity=lambda hit: 1.0))[0].age_days == 1


def test_hits_that_happen_to_have_no_type_are_untyped():
    columns = Columns(memory_type="metadata.type")
    found = {"similarity": 1, "created_at": ago(9999), "type": "Document"}
    table = DecayTable(untyped=Exponential(1, floor=0.25))
    for metadata in ({"file_type": "pdf"}, {"memoryType": "fact"}, None, "{}"):
        best = rerank([found | {"metadata": metadata}], now=NOW, columns=columns, decay=table)
        assert best[0].adjusted_similarity == 0.25
