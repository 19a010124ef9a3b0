"""The arrays behind an `Index`, and how they grow and shrink."""

from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ebbing.kernels.interface import Integers
from ebbing.kernels.stored import LINE_COMPONENTS, RowArrays, Stored


def no_rows(dim: int) -> RowArrays:
    width = -(-dim // LINE_COMPONENTS) * LINE_COMPONENTS // 2
    return RowArrays(
        vectors=np.empty((0, dim), np.float32),
        gain=np.empty(0),
        max_similarity=np.empty(0),
        high=np.empty((0, width), np.uint8),
        low=np.empty((0, width), np.uint8),
        step=np.empty(0, np.float32),
        coarse_error=np.empty(0, np.float32),
        fine_error=np.empty(0, np.float32),
        order=np.empty(0, np.int64),
        created=np.empty(0),
        type_codes=np.empty(0, np.int32),
        importance=np.empty(0),
    )


def bytes_of(arrays: RowArrays) -> int:
    in_use = [array for array in arrays if array is not None]
    owners = [array.base for array in in_use if array.base is not None]
    return getsizeof(arrays) + sum(map(getsizeof, in_use + owners))


def directions_of(stored: Stored, rows: Integers) -> NDArray[Any]:
    """Return a copy of some rows, scaled to unit length."""
    vectors = stored.arrays.vectors[rows]
    vectors /= np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)[:, np.newaxis]
    return vectors


def has_right_capacity(arrays: RowArrays, rows: int) -> bool:
    """Return whether there is room for so many rows, and not much more."""
    # An interrupt in `resized` can leave `vectors` with another length than the other arrays.
    capacity = len(arrays.created)
    most = rows + 3 * _spare(rows) // 2 + 1
    return rows <= capacity <= most and len(arrays.vectors) == capacity


def resized(arrays: RowArrays, rows: int, used: int) -> RowArrays:
    """Make room for `rows` and a few more, keeping the first `used`. No search may run."""
    capacity = rows + _spare(rows)
    # All is allocated before anything is replaced, so running out of memory changes nothing.
    others = {}
    for name, array in arrays._asdict().items():
        if array is not None and name != "vectors":
            others[name] = new_array((capacity, *array.shape[1:]), array.dtype)
            others[name][:used] = array[:used]
    vectors = arrays.vectors
    if used:
        # realloc moves a large array by remapping its pages, with no copy and no second one.
        vectors.resize((capacity, vectors.shape[1]), refcheck=False)
    else:
        vectors = np.empty((capacity, vectors.shape[1]), np.float32)
    return RowArrays(vectors=vectors, **others)


def new_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an empty array. A matrix starts on a cache line, so that its rows do."""
    if len(shape) == 1:
        return np.empty(shape, dtype)
    memory = np.empty(shape[0] * shape[1] * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % 64)


def _spare(rows: int) -> int:
    return rows // 32 + min(rows // 16, 32)
