"""Reads the row numbers by which a history refers to memories."""

from typing import Any

import numpy as np

from ebbing.inputs.errors import located
from ebbing.inputs.ids import read_id_argument
from ebbing.kernels.interface import Integers


def read_rows(values: Any, name: str, count: int) -> Integers:
    """Read row numbers into a table of `count` memories."""
    rows = read_id_argument(values, name)
    if rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold row numbers")
    if len(rows) and not 0 <= rows.min() <= rows.max() < count:
        at = int(np.argmax((rows < 0) | (rows >= count)))
        raise ValueError(f"{located(name, at, rows[at])}; there are {count} memories")
    return np.ascontiguousarray(rows, np.int64)
