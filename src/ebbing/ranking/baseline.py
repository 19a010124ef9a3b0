"""Chooses the baseline: about what an unrelated memory scores. Only a score above it decays."""

from functools import lru_cache
from typing import Literal, TypeAlias

from ebbing.inputs.errors import shown
from ebbing.inputs.hints import Number
from ebbing.inputs.names import normalize_name
from ebbing.inputs.parameters import Range, read_number
from ebbing.kernels.interface import Floats, Policy
from ebbing.ranking.policy import NO_DECAY

Baseline: TypeAlias = Number | Literal["auto"]

# The estimate reads at most this many of the best scores.
SAMPLE_SCORES = 60
# Fewer scores than this say too little about a model, and their baseline is 0.
MIN_SCORES = 10
# Within this range, no score's distance from the baseline can overflow.
BASELINE_RANGE = Range(-1e100, 1e100, "a finite number, such as 0.75")
# The baseline lies a little under the unrelated level, so that age still breaks ties at that level.
_SHARE_OF_LEVEL = 0.97
# The mean of all vectors is lower than that level, which is read from the best scores, so less of
# it is given up.
_SHARE_OF_MEAN = 0.99


def read_baseline(value: object) -> float | None:
    """Return a number, or None for "auto"."""
    if not isinstance(value, str):
        return read_number(value, "baseline", BASELINE_RANGE)
    if value != "auto" and normalize_name(value) != "auto":
        raise ValueError(f'baseline is {shown(value)}; it must be "auto" or a number')
    return None


def uses_baseline(policy: Policy) -> bool:
    """A `Blend` adds its terms, so it does not matter to it what an unrelated memory scores."""
    return policy.weights is None and policy is not NO_DECAY


def baseline_of_scores(best_first: Floats) -> float:
    """Estimate the baseline from a search's best scores. It is 0 unless they are crowded."""
    count = min(len(best_first), SAMPLE_SCORES)
    if count < MIN_SCORES:
        return 0.0
    last = best_first.item(count - 1)
    if last <= 0 or last == best_first.item(0):  # with equal scores, age alone should rank
        return 0.0
    # On all-MiniLM-L6-v2 the 60th score is about 0.8 of the 10th, and on e5-small-v2 about 0.96.
    crowding = last / best_first.item(round(count / 6) - 1)
    # A small store's list runs down to its worst match, which makes it look less crowded. But
    # only a model that crowds its cosines gives even that match a high one.
    if 0.55 < last <= 1:
        crowding += 0.08 * _ramp(last, 0.55, 0.65)
    if crowding <= 0.85:
        return 0.0
    unrelated = best_first.item(count * 4 // 5 - 1)
    return _SHARE_OF_LEVEL * unrelated * _ramp(crowding, 0.85, 0.94)


def baseline_of_vectors(
    count: int, mean_cosine: float, mean_log_scale: float, are_identical: bool
) -> float:
    """Estimate the baseline from a query's cosines with `count` vectors. It is 0 unless crowded.

    A similarity is its cosine times a scale, which under "dot" is the product of the two lengths.
    The scales' geometric mean is used, so that one very long vector moves the baseline little.
    """
    # The mean is about 0.28 on all-MiniLM-L6-v2, and 0.77 on e5-small-v2.
    if count < MIN_SCORES or are_identical or not mean_cosine > 0.4:
        return 0.0
    # `search` and `Index` sum in different ways. Rounding hides the last bits in which they differ.
    # Only a query that is refused has a scale over 2^1023.
    scale = _rounded(2.0 ** min(mean_log_scale, 1023)) if mean_log_scale else 1.0
    return _baseline_at(round(1000 * mean_cosine), scale)


@lru_cache(1024)  # it would take a tenth of a small search
def _baseline_at(cosine_thousandths: int, scale: float) -> float:
    level = cosine_thousandths / 1000
    return _rounded(_SHARE_OF_MEAN * level * _ramp(level, 0.4, 0.6) * scale)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _ramp(value: float, low: float, high: float) -> float:
    """Rise evenly from 0 at `low` to 1 at `high`, so that no score is at a cliff's edge."""
    return min(max((value - low) / (high - low), 0.0), 1.0)
