"""The similarity of two vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Constraint
from ebbing.kernels.python.reader import check, read_values


def read_vector(
    values: NDArray[Any], cosine: bool, constraint: Constraint, row: int
) -> tuple[list[float], float]:
    """Return components rounded to float32, and the gain that makes products similarities."""
    components = read_values(values, len(values), range(len(values)))
    for component in components:
        check(constraint, row, component)
    _, exponent = math.frexp(max(map(abs, components)))
    components = np.array([math.ldexp(x, -exponent) for x in components], np.float32).tolist()
    length = math.hypot(*components)
    return components, 1 / length if cosine and length else math.ldexp(1.0, exponent)


def similarity_of(
    row: tuple[list[float], float], query: tuple[list[float], float], cosine: bool
) -> float:
    product = math.fsum([x * y for x, y in zip(row[0], query[0], strict=True)])
    value = product * float(row[1]) * query[1]
    return max(-1.0, min(value, 1.0)) if cosine else value
