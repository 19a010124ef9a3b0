"""The scores in plain Python, one memory at a time, to check the compiled kernels against.

The formulas themselves are in ``retention.py`` and ``decay.py``, under ``ebbing/kernels/python/``.
"""

import math

from ebbing.inputs.errors import bad_value
from ebbing.inputs.names import read_names
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.parameters import read_number
from ebbing.kernels import interface
from ebbing.kernels.python import cold, retention
from ebbing.kernels.python import decay as python_decay
from ebbing.ranking.adjusted import read_importance
from ebbing.ranking.baseline import BASELINE_RANGE
from ebbing.ranking.policy import Decay, needs_importance, policy_of
from ebbing.ranking.table import DecayTable
from ebbing.retention.params import DecayParams, weights_of

__all__ = ["adjusted_similarity", "days_until_cold", "retention_score"]


def retention_score(
    age_days: float,
    access_count: float | None = 0,
    days_since_access: float | None = None,
    salience: float | None = None,
    *,
    distinct_actors: float | None = 0,
    params: DecayParams = DecayParams(),
) -> float:
    """Return `ebbing.retention_score` of one memory."""
    salience_term, access_term = _terms(
        age_days, access_count, days_since_access, salience, distinct_actors, params
    )
    return salience_term + access_term


def days_until_cold(
    age_days: float,
    access_count: float | None = 0,
    days_since_access: float | None = None,
    salience: float | None = None,
    *,
    distinct_actors: float | None = 0,
    params: DecayParams = DecayParams(),
) -> float:
    """Return `ebbing.days_until_cold` of one memory."""
    terms = _terms(age_days, access_count, days_since_access, salience, distinct_actors, params)
    return cold.days_until_cold(*terms, weights_of(params))


def adjusted_similarity(
    similarity: float,
    age_days: float,
    memory_type: str | None = None,
    *,
    decay: Decay = DecayTable(),
    importance: float | None = None,
    baseline: float = 0.0,
) -> float:
    """Return `ebbing.adjusted_similarity` of one memory."""
    policy = policy_of(decay)
    read_importance(importance, policy)
    (name,) = read_names(memory_type, "memory_type").names or (None,)
    return python_decay.adjusted_similarity(
        _checked(similarity, interface.SIMILARITY),
        _checked(age_days, interface.AGE),
        name,
        _checked(importance, interface.IMPORTANCE) if needs_importance(policy) else 0.0,
        policy,
        read_number(baseline, "baseline", BASELINE_RANGE),
    )


def _terms(
    age_days: object, count: object, since: object, salience: object, actors: object, params: object
) -> tuple[float, float]:
    return retention.retention_terms(
        _checked(age_days, interface.AGE),
        _checked(count, interface.ACCESS_COUNT),
        _number(since, "days_since_access"),
        _checked(salience, interface.SALIENCE),
        _checked(actors, interface.DISTINCT_ACTORS),
        weights_of(params),
    )


def _number(value: object, name: str) -> float:
    number = read_numbers(value, name, days="days" in name)
    if number is not None and not isinstance(number, float):
        raise TypeError(f"{name} is a column; the reference takes one memory at a time")
    return math.nan if number is None else number


def _checked(value: object, constraint: interface.Constraint) -> float:
    number = _number(value, constraint.argument)
    if not constraint.allows(number):
        raise bad_value(constraint.argument, None, number)
    return number
