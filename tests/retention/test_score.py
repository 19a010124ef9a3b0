import math
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

import ebbing
from ebbing import DecayParams, days_until_cold, reference, retention_score
from tests.helpers import NOW

both = pytest.mark.parametrize("module", [ebbing, reference])


@both
def test_published_scores(module):
    breadth = {"distinct_actors": 4, "params": DecayParams(breadth_weight=0.5)}
    assert [
        module.retention_score(120, 35, 3),
        module.retention_score(45, 12, 3, 0.8),
        module.retention_score(30, 5, 1, **breadth),
        module.retention_score(30, 7, None),
    ] == pytest.approx(
        [1.9976956624172308, 1.6901993303587863, 2.2976669912390912, 0.5488116360940264], rel=1e-15
    )


@both
def test_published_days_until_cold(module):
    assert module.days_until_cold(0) == pytest.approx(34.657359028, abs=1e-6)
    assert module.days_until_cold(120, 35, 3) == pytest.approx(35.788441432, abs=1e-6)


@both
@pytest.mark.parametrize(
    ("arguments", "params", "expected"),
    [
        ((100,), {}, 0),
        ((math.inf,), {}, 0),
        ((100,), {"cold_threshold": 0}, math.inf),
        ((100,), {"lambda_": 0}, math.inf),
        ((0, 0, None, 0.5), {"lambda_": 0}, math.inf),
        ((999, 9, 0), {"mu": 0}, math.inf),
        ((0, 1, 0, 0.3), {"lambda_": 0, "mu": 0}, math.inf),
        ((0, 1, 0, 0.3), {"lambda_": 0}, math.log(0.6 * math.log(2) / 0.2) / 0.04),
        ((0, 1, 0, 0.499999), {"lambda_": 0}, math.log(0.6 * math.log(2) / 1e-6) / 0.04),
    ],
)
def test_days_until_cold_at_the_extremes(module, arguments, params, expected):
    days = module.days_until_cold(*arguments, params=DecayParams(**params))
    assert days == pytest.approx(expected, abs=1e-6)


def test_scalars_give_a_float_and_broadcast_against_columns():
    for age in (
        30,
        np.float32(30),
        np.array(30),
        Decimal(30),
        timedelta(30),
        np.timedelta64(720, "h"),
    ):
        score = retention_score(age)
        assert type(score) is float
        assert score == pytest.approx(math.exp(-0.6))
    scores = retention_score(30, (5, 0), 1, distinct_actors=range(2))
    assert scores.dtype == np.float64
    assert scores.tolist() == [retention_score(30, 5, 1), retention_score(30)]
    assert retention_score([]).shape == days_until_cold(np.empty(0)).shape == (0,)


def test_nulls_and_negative_days():
    assert retention_score(-5, 3, -math.inf) == retention_score(0, 3, 0)
    assert retention_score(9, 3, math.nan, math.nan) == retention_score(9, 0, None, 1.0)
    assert retention_score(9, None, 2) == retention_score(9, 1, 2)
    assert retention_score(0, params=DecayParams(salience_default=0.7)) == 0.7
    assert retention_score(math.inf, params=DecayParams(lambda_=0)) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1, math.nan],), ValueError, r"age_days\[1\] is nan"),
        ((None,), ValueError, "age_days is nan"),
        ((np.ones(3), np.array([0, -2, -3])), ValueError, r"access_count\[1\] is -2"),
        ((1, 10**400), ValueError, "access_count is inf"),
        ((1, 0, None, [-0.1]), ValueError, r"salience\[0\] is -0.1"),
        (([1, 2], [1]), ValueError, "access_count has 1 rows but age_days has 2"),
        ((np.ones(2), np.ones(3)), ValueError, "equal length"),
        ((np.ones((2, 2)),), ValueError, "one-dimensional"),
        (("30",), TypeError, "age_days is '30'"),
        (([1, [2]],), TypeError, r"age_days\[1\]"),
        ((np.ones(2, complex),), TypeError, "age_days"),
        ((NOW,), TypeError, "days_since"),
        ((np.array(["2026-01-01"], "M8[D]"),), TypeError, "days_since"),
        ((np.array([1], "m8[M]"),), TypeError, "no fixed number of days"),
        ((1, timedelta(1)), TypeError, "access_count"),
        (({1, 2},), TypeError, "is a set"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, error, words):
    for function in (retention_score, days_until_cold):
        with pytest.raises(error, match=words):
            function(*arguments)


def test_params_must_be_decay_params():
    with pytest.raises(TypeError, match="must be a DecayParams"):
        retention_score(1, params={"mu": 1})


def test_the_reference_refuses_what_the_kernels_do():
    with pytest.raises(ValueError, match="salience is -1"):
        reference.retention_score(1, 0, None, -1)
    with pytest.raises(ValueError, match="similarity is inf"):
        reference.adjusted_similarity(math.inf, 1)
