"""The similarity of two vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import COMPONENT, QUERY, Constraint, CosineTotals, Floats, Source
from ebbing.kernels.python.reader import check, part_rows, read_values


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
    if length == 0:
        return components, 0.0
    return components, 1 / length if cosine else math.ldexp(1.0, exponent)


def similarity_of(
    row: tuple[list[float], float], query: tuple[list[float], float], cosine: bool
) -> float:
    product = math.fsum([x * y for x, y in zip(row[0], query[0], strict=True)])
    value = product * float(row[1]) * query[1]
    return max(-1.0, min(value, 1.0)) if cosine else value


def max_similarity_of(vector: tuple[list[float], float], cosine: bool) -> float:
    """Return the most that a unit vector can score with this one."""
    components, gain = vector
    return 1.0 if cosine else math.hypot(*components) * gain


def similarities(
    vectors: NDArray[Any],
    query: NDArray[Any],
    cosine: bool,
    where: Source,
    result: Floats,
    part: int,
    parts: int,
) -> CosineTotals:
    asked = read_vector(query, cosine, QUERY, 0)
    span = part_rows(len(vectors), part, parts)
    kept = read_values(1.0 if where is None else where, len(vectors), span)
    cosines, log_scale_sum = [], 0.0
    for row, keep in zip(span, kept, strict=True):
        result[row] = 0.0
        if not keep > 0:
            continue
        vector = read_vector(vectors[row], cosine, COMPONENT, row)
        result[row] = similarity = similarity_of(vector, asked, cosine)
        scale = max_similarity_of(vector, cosine) * max_similarity_of(asked, cosine)
        if scale > 0 and any(vector[0]):
            cosines.append(similarity / scale)
            log_scale_sum += math.log2(scale)
    return CosineTotals(
        vectors=len(cosines),
        cosine_sum=math.fsum(cosines),
        log_scale_sum=log_scale_sum,
        lowest=min(cosines, default=math.inf),
        highest=max(cosines, default=-math.inf),
    )
