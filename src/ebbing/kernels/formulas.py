"""The maths, one memory at a time, in plain Python. The kernels are held to this."""

import math

from ebbing.kernels.interface import (
    EXPONENTIAL,
    GAUSSIAN,
    LINEAR,
    MICROS_PER_DAY,
    Policy,
    Shape,
    Weights,
)


def age_days(instant: float, now: float) -> float:
    """Return the days since an instant: 0 for a future one, NaN for one that is not there."""
    return max(0.0, (now - instant) / MICROS_PER_DAY) if math.isfinite(instant) else math.nan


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
    salience_term = salience * _fade(weights.lambda_, age_days)
    if math.isnan(days_since_access):
        return salience_term, 0.0

    count = 1.0 if math.isnan(access_count) else access_count
    breadth = 1 + weights.breadth_weight * math.log(distinct_actors if distinct_actors > 1 else 1)
    access_term = weights.sigma * math.log1p(count) * _fade(weights.mu, days_since_access) * breadth
    return salience_term, access_term


def days_until_cold(salience_term: float, access_term: float, weights: Weights) -> float:
    """Bisect for the day on which the sum of the two fading terms crosses the threshold."""

    def is_cold(days: float) -> bool:
        score = salience_term * _fade(weights.lambda_, days) + access_term * _fade(weights.mu, days)
        return score < weights.cold_threshold

    if is_cold(0.0):
        return 0.0
    if not is_cold(math.inf):
        return math.inf
    warm, cold = 0.0, 1.0
    while not is_cold(cold):
        warm, cold = cold, cold * 2
    while cold - warm > 1e-9 and warm < (middle := (warm + cold) / 2) < cold:
        warm, cold = (warm, middle) if is_cold(middle) else (middle, cold)
    return cold


def factor(shape: Shape, age_days: float) -> float:
    """Return the share of its similarity that a memory of this age keeps."""
    days = max(age_days - shape.grace_days, 0.0)
    half_lives = days / shape.scale
    if shape.kind == LINEAR:
        value = 1 - days / 365 * shape.scale
    elif shape.kind == EXPONENTIAL:
        value = math.pow(0.5, half_lives)
    elif shape.kind == GAUSSIAN:
        value = math.pow(0.5, half_lives * half_lives)
    else:
        value = math.pow(1 + shape.stretch * half_lives, -shape.exponent)
    return max(shape.floor, value)


def adjusted_similarity(
    similarity: float, age_days: float, memory_type: str | None, importance: float, policy: Policy
) -> float:
    """Return the score by which a memory is ranked."""
    recency = factor(policy.shapes.get(memory_type or "", policy.fallback), age_days)
    if policy.weights is None:
        return similarity * recency if similarity > 0 else similarity
    similarity_weight, recency_weight, importance_weight = policy.weights
    return similarity_weight * similarity + (
        recency_weight * recency + importance_weight * importance
    )


def _fade(rate: float, days: float) -> float:
    # A rate of 0 never fades, even at an infinite age, where the product would be NaN.
    return math.exp(-rate * days) if rate > 0 and days > 0 else 1.0
