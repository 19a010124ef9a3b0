import json
import math

import pytest

from ebbing import DecayParams, explain, retention_score


def test_both_terms_add_up_to_the_very_score():
    found = explain(120, 35, 3)
    assert found.salience_term == pytest.approx(math.exp(-2.4))
    assert found.salience_term + found.access_term == found.score == retention_score(120, 35, 3)
    assert str(found).splitlines() == [
        "score 1.998 against a threshold of 0.5: cold in 35.8 days if nothing touches it",
        "  0.091 from salience 1, updated 120.0 days ago",
        "  1.907 from accesses: count 35, last 3.0 days ago",
    ]


def test_a_score_at_the_threshold_is_not_cold():
    assert not explain(0, salience=0.5).cold
    assert explain(0.001, salience=0.5).cold


def test_the_dict_is_strict_json():
    data = json.loads(
        json.dumps(explain(1, params=DecayParams(lambda_=0)).to_dict(), allow_nan=False)
    )
    assert (data["days_until_cold"], data["cold"], data["params"]["lambda_"]) == (None, False, 0)


def test_only_one_memory_is_explained():
    with pytest.raises(TypeError, match="one memory at a time"):
        explain([1, 2])
