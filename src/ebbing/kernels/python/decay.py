"""The decay curves and the adjusted similarity. The formulas come first."""

import math
from collections.abc import Iterable
from typing import assert_never

from ebbing.kernels import interface
from ebbing.kernels.interface import CurveKind, Floats, Names, Policy, Request, Shape, Source
from ebbing.kernels.python.best import Match
from ebbing.kernels.python.reader import check, part_rows, read_names, read_values


def factor(shape: Shape, age_days: float) -> float:
    """Return the share of its similarity that a memory of this age keeps."""
    days = max(age_days - shape.grace_days, 0.0)
    half_lives = days / shape.scale
    match shape.kind:
        case CurveKind.LINEAR:
            value = 1 - days / 365 * shape.scale
        case CurveKind.EXPONENTIAL:
            value = math.pow(0.5, half_lives)
        case CurveKind.GAUSSIAN:
            value = math.pow(0.5, half_lives * half_lives)
        case CurveKind.POWER_LAW:
            value = math.pow(1 + shape.stretch * half_lives, -shape.exponent)
        case CurveKind.HYPERBOLIC:
            value = 1 / (1 + half_lives)
        case _:
            assert_never(shape.kind)
    return max(shape.floor, shape.lift + (1 - shape.lift) * value)


def adjusted_similarity(
    similarity: float,
    age_days: float,
    memory_type: str | None,
    importance: float,
    policy: Policy,
    baseline: float = 0.0,
) -> float:
    """Return the score by which a memory is ranked."""
    shape = policy.shapes.get(memory_type, policy.fallback) if memory_type else policy.untyped
    recency = factor(shape, age_days)
    if (weights := policy.weights) is None:
        decays = similarity > baseline and recency < 1
        return baseline + (similarity - baseline) * recency if decays else similarity
    return weights.similarity * similarity + (
        weights.recency * recency + weights.importance * importance
    )


def score_rows(
    similarities: Iterable[float], rows: int, span: range, request: Request
) -> list[Match]:
    weights = request.policy.weights
    importances = request.importance if weights and weights.importance else 0.0
    matches: list[Match] = []
    for row, similarity, keep, age, name, importance in zip(
        span,
        similarities,
        read_values(1.0 if request.where is None else request.where, rows, span),
        read_values(request.age_days, rows, span),
        read_names(request.types, rows, span),
        read_values(importances, rows, span),
        strict=True,
    ):
        if not keep > 0:
            continue
        check(interface.SIMILARITY, row, similarity)
        if similarity < request.min_similarity:
            continue
        check(interface.AGE, row, age)
        check(interface.IMPORTANCE, row, importance)
        score = adjusted_similarity(
            similarity, age, name, importance, request.policy, request.baseline
        )
        matches.append(Match(score=score, similarity=similarity, age_days=max(0.0, age), row=row))
    return matches


def adjusted(
    similarity: Source,
    age_days: Source,
    types: Names,
    importance: Source,
    policy: Policy,
    baseline: float,
    result: Floats,
    part: int,
    parts: int,
) -> None:
    rows = len(result)
    span = part_rows(rows, part, parts)
    request = Request(
        age_days=age_days,
        types=types,
        importance=importance,
        policy=policy,
        k=rows,
        baseline=baseline,
    )
    for match in score_rows(read_values(similarity, rows, span), rows, span, request):
        result[match.row] = match.score


def adjusted_fast_path(*_: object) -> None:
    """Leave every call to the general path."""
