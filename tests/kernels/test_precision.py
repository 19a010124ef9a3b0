"""The error of the kernels' own exp and log, in units in the last place."""

import math

import mpmath
import numpy as np
import pytest

import ebbing

pytestmark = pytest.mark.compiled

RNG = np.random.default_rng(0)
UNIT = ebbing.DecayParams(lambda_=1, sigma=1, mu=0)


def exp_minus(x):
    return ebbing.retention_score(x, params=UNIT)


def half_to_the(x):
    return ebbing.adjusted_similarity(1.0, x, decay=ebbing.Exponential(1, floor=0))


def log_one_plus(x):
    return ebbing.retention_score(0, x, 0, 0, params=UNIT)


def worst_ulps(ours, exact, arguments):
    with mpmath.workprec(120):
        return max(
            float(abs(value - exact(mpmath.mpf(x))) / math.ulp(value))
            for x, value in zip(arguments.tolist(), ours(arguments).tolist(), strict=True)
        )


CASES = {
    "exp": (exp_minus, lambda x: mpmath.exp(-x), lambda n: RNG.random(n) ** 3 * 750, 1.2),
    "exp2": (half_to_the, lambda x: 2**-x, lambda n: RNG.random(n) ** 3 * 1080, 1.2),
    "log of a count": (
        log_one_plus,
        mpmath.log1p,
        lambda n: np.floor(2 ** RNG.uniform(0, 40, n)),
        1.0,
    ),
    "log": (log_one_plus, mpmath.log1p, lambda n: 10 ** (RNG.uniform(-6, 6, n) ** 3), 2.2),
}


@pytest.mark.parametrize("name", CASES)
def test_the_error_is_within_its_stated_ulps(name):
    ours, exact, arguments, limit = CASES[name]
    assert worst_ulps(ours, exact, arguments(3000)) < limit


def test_whole_half_lives_are_exact():
    halvings = np.arange(1100)
    assert half_to_the(halvings).tolist() == [0.5**n for n in halvings.tolist()]


def test_exp_underflows_gradually_and_then_to_zero():
    assert exp_minus([0, 740, 745, 746, 1e308, np.inf]).tolist() == [
        1,
        math.exp(-740),
        5e-324,
        0,
        0,
        0,
    ]
