"""The upper bounds by which a compiled index rules rows out, in NumPy.

No search runs this code. The tests hold the compiled bounds to it, and the Cython file named in
each section derives the formula. `rows` and `query` are unit vectors, or zero.
"""

import math

import numpy as np
from numpy.linalg import norm

from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Policy
from ebbing.kernels.python.decay import adjusted_similarity
from ebbing.kernels.stored import Basis

SLACK = 1e-4  # covers the kernels' float32 rounding
BASELINE_SLACK = 1e-6  # and that of a baseline, as a share of it


def cosine_bound_from_bytes(
    rows: Floats, query: Floats, axis: Floats, *, high_bits_only: bool
) -> Floats:
    """Bound each row's cosine from its 8-bit copy, or the high four bits of that (compact.pxi).

    `axis` is zero for an index that has none.
    """
    along, query_along = rows @ axis, query @ axis
    left, query_left = rows - np.outer(along, axis), query - query_along * axis
    rounded_rows, rounded_query = _round_to_bytes(left, high_bits_only), _round_to_bytes(query_left)
    row_error = norm(left - rounded_rows, axis=1)
    query_error = norm(query_left - rounded_query)
    rounding = row_error * (norm(query_left) + query_error) + query_error + SLACK
    bound: Floats = along * query_along + rounded_rows @ rounded_query + rounding
    return bound


def cosine_bound_from_sketch(rows: Floats, query: Floats, basis: Basis) -> Floats:
    """Bound each row's cosine from its 4-bit coordinates in a basis (sketch.pxi)."""
    size, dim = basis.directions.shape
    slack = math.sqrt(size) * (dim + 4) * 2**-24 + SLACK  # the error of float32 coordinates
    inside, query_inside = rows @ basis.directions.T, basis.directions @ query

    offsets = inside - basis.centre
    step = np.maximum(0.335 * norm(offsets, axis=1, keepdims=True) / math.sqrt(size), 1e-9)
    sketches = basis.centre + step * (np.rint(offsets / step + 7.5).clip(0, 15) - 7.5)
    rounded_query = _round_to_bytes(query_inside)
    row_error = norm(inside - sketches, axis=1) + slack
    query_error = norm(query_inside - rounded_query)

    def length_outside(coordinates: Floats) -> Floats:
        length: Floats = np.clip(norm(coordinates, axis=-1) - slack, 0, 1)
        return np.sqrt(1 - length**2)

    rounding = row_error * (norm(query_inside) + query_error) + query_error + slack + SLACK
    bound: Floats = sketches @ rounded_query + rounding
    return bound + length_outside(inside) * length_outside(query_inside)


def decay_bound(age_days: float, memory_type: str | None, policy: Policy) -> float:
    """Bound a static score, less its importance, by that at the start of its band of ages.

    A run of rows takes the highest such bound among its types, at the age of its newest row.
    A pinned row's age is 0. See stored_decay.pxi.
    """
    offset = 2**32 / MICROS_PER_DAY
    # frexp gives a fraction from 1/2 to 1, so sixteenths make eight bands to each doubling.
    fraction, exponent = math.frexp(min(1 + age_days / offset, 1.875 * 2**15))
    band_start = offset * (math.ldexp(math.floor(16 * fraction) / 16, exponent) - 1)
    similarity = 0.0 if policy.weights else 1.0  # leaves only the static score
    return adjusted_similarity(similarity, band_start, memory_type, 0.0, policy)


def quick_score_bound(cosine_bound: Floats, factor: float, baseline: float) -> Floats:
    """Bound the scores of rows whose decay factors are at most `factor` (refine.pxi)."""
    decayed = baseline + (cosine_bound - baseline) * factor + BASELINE_SLACK * abs(baseline)
    return np.minimum(decayed, cosine_bound)


def _round_to_bytes(vectors: Floats, high_bits_only: bool = False) -> Floats:
    step: Floats = np.abs(vectors).max(axis=-1, keepdims=True) / 127
    steps = np.rint(vectors / np.where(step > 0, step, 1))
    # The low four bits could be anything from 0 to 15, so they count as 7.5.
    return step * (steps // 16 * 16 + 7.5 if high_bits_only else steps)
