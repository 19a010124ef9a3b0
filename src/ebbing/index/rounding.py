"""Writes the 8-bit copies of an index's rows, and chooses the axis that they leave out.

kernels/cython/compact.pxi says what the axis is for. No choice of it can change a search's result.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.index.arrays import directions_of, new_array
from ebbing.kernels import threads
from ebbing.kernels.stored import Stored

# Fewer rows are scored in full, so they need no axis.
MIN_ROWS = 64
_SAMPLE_ROWS = 128
# A new axis means rounding every row again, so it must shrink the bounds' errors by this factor.
_MIN_GAIN = 1.1


def best_axis(stored: Stored, size: int) -> NDArray[Any] | None:
    """Return the mean direction of the first `size` rows, or the present axis if that will do."""
    with np.errstate(all="ignore"):  # real embeddings hold components whose products underflow
        sample = directions_of(stored, np.arange(_SAMPLE_ROWS) * size // _SAMPLE_ROWS)
        total = sample.sum(axis=0).astype(np.float64)
        axis: NDArray[Any] = (total / np.sqrt(total @ total)).astype(np.float32)
        # Rows that cancel out give an axis of NaN, which fails this test.
        is_better = _MIN_GAIN * _share_left(sample, axis) < _share_left(sample, stored.axis)
    return axis if is_better else stored.axis


def rounded(stored: Stored, axis: NDArray[Any] | None, start: int, stop: int) -> Stored:
    """Round the rows from `start` to `stop`, or all up to `stop` if the axis is a new one."""
    if axis is not stored.axis:
        old = stored.arrays  # searches go on reading these meanwhile
        arrays = old._replace(
            high=new_array(old.high.shape, np.uint8),
            low=new_array(old.low.shape, np.uint8),
            step=np.empty_like(old.step),
            coarse_error=np.empty_like(old.step),
            fine_error=np.empty_like(old.step),
            along_axis=None if axis is None else np.empty_like(old.step),
        )
        stored, start = stored._replace(arrays=arrays, axis=axis), 0
    work = (stop - start) * stored.arrays.vectors.shape[1]
    threads.run(partial(kernels.active.round_rows, stored, start, stop), work)
    return stored


def _share_left(sample: NDArray[Any], axis: NDArray[Any] | None) -> float:
    """Return the mean squared length of unit vectors at right angles to an axis, at least 0.01."""
    return 1.0 if axis is None else max(1 - float(np.square(sample @ axis).mean()), 0.01)
