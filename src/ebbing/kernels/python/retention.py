"""The retention score. The formula comes first."""

import math

from ebbing.kernels import interface
from ebbing.kernels.interface import Floats, Memories, Weights
from ebbing.kernels.python.cold import days_until_cold, exp_decay
from ebbing.kernels.python.reader import check, part_rows, read_values


def retention_terms(
    age_days: float,
    access_count: float,
    days_since_access: float,
    salience: float,
    distinct_actors: float,
    weights: Weights,
) -> tuple[float, float]:
    """Return the salience term and the access term, whose sum is the score. NaN is a null."""
    if math.isnan(salience):
        salience = weights.salience_default
    salience_term = salience * exp_decay(weights.lambda_, age_days)
    if math.isnan(days_since_access):
        return salience_term, 0.0

    count = 1.0 if math.isnan(access_count) else access_count
    breadth = 1 + weights.breadth_weight * math.log(distinct_actors if distinct_actors > 1 else 1)
    recency = exp_decay(weights.mu, days_since_access)
    return salience_term, weights.sigma * math.log1p(count) * recency * breadth


def retention(
    memories: Memories, weights: Weights, until_cold: bool, out: Floats, part: int, parts: int
) -> None:
    span = part_rows(len(out), part, parts)
    for row, age, count, since, salience, actors in zip(
        span,
        read_values(memories.age_days, len(out), span),
        read_values(memories.access_count, len(out), span),
        read_values(memories.days_since_access, len(out), span),
        read_values(memories.salience, len(out), span),
        read_values(memories.distinct_actors, len(out), span),
        strict=True,
    ):
        check(interface.AGE, row, age)
        check(interface.ACCESS_COUNT, row, count)
        check(interface.SALIENCE, row, salience)
        check(interface.DISTINCT_ACTORS, row, actors)
        terms = retention_terms(age, count, since, salience, actors, weights)
        out[row] = days_until_cold(*terms, weights) if until_cold else terms[0] + terms[1]


def retention_fast_path(*_: object) -> None:
    """Leave every call to the general path."""
