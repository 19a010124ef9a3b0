"""Turns a store's scores into similarities, and refuses those that were declared wrongly."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ebbing.inputs.column import ColumnData, is_null, to_floats, value_at
from ebbing.inputs.errors import bad_value, located
from ebbing.inputs.numbers import read_number_field, read_number_list
from ebbing.kernels.interface import Floats
from ebbing.ranking._trend import Trend, trend_of

# Shuffled scores run from worst to best less than once in three million times at this count.
_SURELY_REVERSED = 10
# Stores that quantise their vectors overshoot a distance's range a little.
_SLACK = 0.05


class Distance(NamedTuple):
    """A score for which lower is better."""

    to_similarity: Callable[[Floats], Floats]
    lowest: float
    highest: float  # between unit vectors


DISTANCES = {
    # Chroma and LanceDB give 1 minus a dot product under this formula, which can be below 0.
    "cosine": Distance(lambda d: 1 - d, -math.inf, 2),
    "l2": Distance(lambda d: 1 - d * d / 2, 0, 2),
    "squared_l2": Distance(lambda d: 1 - d / 2, 0, 4),
    "negative": Distance(np.negative, -math.inf, math.inf),
}


def _sigmoid(scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -scores))


def _share_of_best(scores: Floats) -> Floats:
    best = scores.max()
    if best < 0:
        raise ValueError(
            f'normalize="max" needs a best score above 0, not {best:g}. Pass distance="negative" '
            'if lower is better, or normalize="sigmoid" for logits'
        )
    return scores / best if best else scores


def _reciprocal_rank(scores: Floats) -> Floats:
    """The best hit has rank 1, and equal scores share a rank."""
    ranks = 1 + np.searchsorted(np.sort(-scores), -scores)
    return 1 / (2.0 + ranks)


NORMALIZERS = {"sigmoid": _sigmoid, "max": _share_of_best, "rank": _reciprocal_rank}


def read_similarities(
    column: ColumnData, distance: str | None, normalize: str | None
) -> tuple[Floats, bool]:
    """Return the similarities, and whether the hits came best first."""
    if isinstance(column, list):
        scores = read_number_list(column)
    else:
        scores = to_floats(read_number_field(column))
    trend = trend_of(scores)
    if trend.first_bad >= 0:
        raise _bad_score(trend.first_bad, value_at(column, trend.first_bad))
    if distance is None:
        improvements, declines = trend.rises, trend.falls
    else:
        improvements, declines = trend.falls, trend.rises
    if improvements + 1 >= _SURELY_REVERSED and not declines:
        raise reversed_scores(distance)

    if distance is not None:
        _check_range(trend, distance)
        scores = DISTANCES[distance].to_similarity(scores)
    if normalize is not None and len(scores):
        scores = NORMALIZERS[normalize](scores)
    return scores, not improvements


def reversed_scores(distance: str | None) -> ValueError:
    """Word the error for hits that, as declared, run from worst to best."""
    if distance is None:
        cause = (
            "these scores rise from the first hit to the last, so they are distances; "
            'pass distance="cosine", "l2", "squared_l2" or "negative", whichever the store uses'
        )
    else:
        cause = (
            "these scores fall from the first hit to the last, so they are similarities and "
            f'not distances; leave out distance="{distance}"'
        )
    return ValueError(f"{cause}. If the hits really are worst first, reverse them")


def _check_range(trend: Trend, name: str) -> None:
    distance = DISTANCES[name]
    if trend.highest > distance.highest + _SLACK:
        raise ValueError(
            f'a hit is at {trend.highest:g}, but under distance="{name}" no unit vectors are '
            f"over {distance.highest:g} apart. Declare the distance that the store uses; for L2, "
            "scale the vectors and the query to length 1, or have the store use cosine"
        )
    if trend.lowest < distance.lowest - _SLACK:
        raise ValueError(
            f'a hit is at {trend.lowest:g}, but distance="{name}" is never below 0. '
            'For a negated score, pass distance="negative"'
        )


def _bad_score(row: int, value: object) -> ValueError:
    if isinstance(value, float) or not is_null(value):
        return bad_value("similarity", row, value)
    return ValueError(
        f"{located('similarity', row, value)}: the store gave this hit no score, as some do "
        "without a query or for an item that has no embedding. Search with a query and leave "
        "such hits out or, to rank by age alone, pass Columns(similarity=lambda hit: 1.0)"
    )
