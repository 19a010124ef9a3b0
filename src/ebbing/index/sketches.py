"""Chooses the basis in which an index's rows are sketched, and keeps it fit as they change.

kernels/cython/sketch.pxi says what a sketch is. No choice made here can change a search's result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.index.arrays import directions_of, new_array
from ebbing.kernels.stored import LINE_COMPONENTS, Basis, Stored

# Fewer rows are searched quickly enough without sketches.
MIN_ROWS = 8192
# A sketch has a coordinate for every three components, up to this many.
_MAX_SIZE = 384
_TRAINING_ROWS = 6144
_HELD_OUT_ROWS = 1024
_ITERATIONS = 3
# A basis that leaves out more of the vectors' squared length rules out too few rows to help.
_MAX_LOSS = 0.3
# A new basis is fitted once the loss grows by this factor, and used if it is better by as much.
_DRIFT = 1.15
_CHUNK_ROWS = 2048


class Review(NamedTuple):
    """The result of the last check of how well the basis fits the rows."""

    loss: float = 0.0  # the share of squared length that the basis left out
    added: int = 0  # how many rows had ever been added by then


def reviewed(stored: Stored, size: int, added: int, last: Review) -> tuple[Stored, Review]:
    """Give the first `size` rows the sketches that now suit them best, if a review is due."""
    dim = stored.arrays.vectors.shape[1]
    if size < MIN_ROWS // 2:
        return without_sketches(stored), Review()
    # Checking a basis is cheap. With none there is nothing to check, and a review must fit one.
    is_due = added - last.added >= size // (2 if stored.basis is None else 8)
    if size < MIN_ROWS or dim < 2 * LINE_COMPONENTS or not is_due:
        return stored, last

    rng = np.random.default_rng(0)
    rows = rng.choice(size, _HELD_OUT_ROWS + _TRAINING_ROWS, replace=False)
    with np.errstate(all="ignore"):  # real embeddings hold components whose products underflow
        held_out = directions_of(stored, rows[:_HELD_OUT_ROWS])
        loss = 1.0 if stored.basis is None else _loss(stored.basis, held_out)
        if stored.basis is not None and loss <= _DRIFT * last.loss:
            return stored, last._replace(added=added)
        if _is_spread_evenly(held_out):
            return without_sketches(stored), Review(added=added)
        basis = _fit(directions_of(stored, rows[_HELD_OUT_ROWS:]), rng)
        new_loss = _loss(basis, held_out)
    if new_loss > _MAX_LOSS:
        return without_sketches(stored), Review(added=added)
    if new_loss * _DRIFT < loss:
        stored, loss = with_sketches(stored, basis, size), new_loss
    return stored, Review(loss=loss, added=added)


def write_sketches(stored: Stored, start: int, stop: int) -> None:
    """Sketch the rows from `start` to `stop`, if the index has a basis."""
    if stored.basis is None:
        return
    for first in range(start, stop, _CHUNK_ROWS):
        some = slice(first, min(first + _CHUNK_ROWS, stop))
        # No name may hold a view of the vectors: a traceback would keep it while they are moved.
        with np.errstate(all="ignore"):
            products = stored.arrays.vectors[some] @ stored.basis.directions.T
        kernels.active.store_sketches(products, stored, first)


def without_sketches(stored: Stored) -> Stored:
    if stored.basis is None:
        return stored
    arrays = stored.arrays._replace(
        sketch=None, sketch_step=None, sketch_error=None, sketch_rest=None
    )
    return stored._replace(arrays=arrays, basis=None)


def with_sketches(stored: Stored, basis: Basis, size: int) -> Stored:
    capacity = len(stored.arrays.created)
    arrays = stored.arrays._replace(
        sketch=new_array((capacity, len(basis.centre) // 2), np.uint8),
        sketch_step=np.empty(capacity, np.float32),
        sketch_error=np.empty(capacity, np.float32),
        sketch_rest=np.empty(capacity, np.float32),
    )
    stored = stored._replace(arrays=arrays, basis=basis)
    write_sketches(stored, 0, size)
    return stored


def _sketch_size(dim: int) -> int:
    return min(max(dim // 3 // LINE_COMPONENTS, 1) * LINE_COMPONENTS, _MAX_SIZE)


def _is_spread_evenly(sample: NDArray[Any]) -> bool:
    """Return whether no basis can be good enough, far more quickly than by fitting one.

    The mean squared cosine of random pairs equals the sum of the squared shares of variance of the
    principal components. If it is low, no small set of components holds most of the variance.
    """
    cosines = sample[0::4] @ sample[1::4].T
    return bool(np.square(cosines).mean() < (1 - _MAX_LOSS) ** 2 / _sketch_size(sample.shape[1]))


def _fit(sample: NDArray[Any], rng: "np.random.Generator") -> Basis:
    """Find the leading principal components of unit vectors, by subspace iteration."""
    dim = sample.shape[1]
    size = _sketch_size(dim)
    moments = sample.T @ sample
    span = rng.standard_normal((dim, size), np.float32)
    for _ in range(_ITERATIONS):
        span = np.linalg.qr(moments @ (moments @ span)).Q
    # A random rotation gives the coordinates similar sizes, so that one step rounds them all well.
    # The bound needs them orthonormal to the last bit of a float32, so this ends in float64.
    rotation = np.linalg.qr(rng.standard_normal((size, size))).Q
    directions = new_array((size, dim), np.float32)
    directions[:] = np.linalg.qr(span @ rotation).Q.T
    return Basis(directions=directions, centre=directions @ sample.mean(axis=0))


def _loss(basis: Basis, sample: NDArray[Any]) -> float:
    """Return the mean squared length outside the basis, but no less than rounding loses anyway."""
    inside = np.square(sample @ basis.directions.T).sum()
    return max(float(np.square(sample).sum() - inside) / len(sample), 0.01)
