"""Reads matrices and queries, without copying those that are arrays already."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.errors import located
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.parameters import read_choice, read_count
from ebbing.kernels.interface import MAX_DIM


def read_metric(metric: Any) -> str:
    return read_choice(metric, "metric", ("cosine", "dot"))


def read_dim(dim: Any, name: str = "dim") -> int:
    size = read_count(dim, name, least=1)
    if size > MAX_DIM:
        raise ValueError(f"{name} is {size}; the limit is {MAX_DIM}")
    return size


def read_query(query: Any, dim: int | None = None, name: str = "query") -> NDArray[Any]:
    """Read one vector. A matrix of one row, as embedding models return, is that row."""
    array = _as_array(query, name)
    if array.ndim == 2 and len(array) == 1:
        array = array[0]
    if array.ndim != 1:
        raise ValueError(f"{name} has the shape {array.shape}; it must be one vector")
    if dim is None:
        read_dim(len(array), f"the dimension of {name}")
    elif len(array) != dim:
        raise ValueError(f"{name} has {len(array)} dimensions; it must have {dim}")
    return array


def read_matrix(vectors: Any, name: str, dim: int | None = None) -> NDArray[Any]:
    """Read rows of `dim` components each, or of as many as the first has."""
    if not isinstance(vectors, np.ndarray) or vectors.dtype.kind == "O":
        vectors = _stacked(vectors, name, dim)
    array = _as_array(vectors, name)
    if array.shape == (0,):
        return array.reshape(0, dim or 1)
    if array.ndim != 2:
        raise ValueError(f"{name} has the shape {array.shape}; it must have a row for each vector")
    if dim is None:
        read_dim(array.shape[1], f"the dimension of {name}")
    elif array.shape[1] != dim:
        raise ValueError(f"{name}[0] has {array.shape[1]} dimensions; it must have {dim}")
    return array


def _stacked(vectors: Any, name: str, dim: int | None) -> Any:
    """Join a list or column of vectors, naming the first that does not fit."""
    rows = vectors if isinstance(vectors, list | tuple) else np.asarray(vectors)
    if isinstance(rows, np.ndarray) and (rows.dtype.kind != "O" or rows.ndim == 0):
        return rows
    for row, vector in enumerate(rows):
        if not hasattr(vector, "__len__") or isinstance(vector, str | bytes):
            raise ValueError(f"{located(name, row, vector)}; it must be a vector of numbers")
        dim = dim or len(vector)
        if len(vector) != dim:
            raise ValueError(f"{name}[{row}] has {len(vector)} dimensions; it must have {dim}")
    return list(rows)


def _as_array(values: Any, name: str) -> NDArray[Any]:
    if type(values) is not np.ndarray:
        if hasattr(values, "mask") and np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        values = np.asarray(values)
    array: NDArray[Any] = values
    if array.dtype.kind == "O":  # nulls become NaN, which is then refused by its row
        array = np.asarray(read_numbers(array.ravel(), f"{name}.flat")).reshape(array.shape)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} has the dtype {array.dtype}; it must hold real numbers")
    return array
