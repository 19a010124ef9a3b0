import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Floats, Integers

def contenders(
    similarity: NDArray[np.float32], group: Integers, groups: int, depth: int, margin: float, /
) -> Integers:
    """Return the rows that fewer than `depth` later rows of their group beat by over `margin`.

    With rows from oldest to newest, no curve can lift any other row into the top `depth`.
    """

def rank_needs(
    scores: Floats, offsets: Integers, need: Integers, depth: int, ranks: NDArray[np.int32], /
) -> None:
    """Write the rank, from 1, of each need in its query's top `depth`. Earlier hits win ties."""

def best_hits(scores: Floats, offsets: Integers, depth: int, /) -> Integers:
    """Return the positions of each query's `depth` best, padded with -1. Ties go to the earlier."""

def credit_by_curve(
    best: NDArray[np.float32],
    need_score: NDArray[np.float32],
    need_query: Integers,
    need_group: Integers,
    need_weight: Floats,
    chosen: Integers,
    varied: int,
    credit: Floats,
    /,
) -> Floats:
    """Sum the needs' credit for each curve of the group `varied`, with the others as `chosen`.

    `best` holds the highest scores by query, group and curve, and `need_score` is by need and
    curve. `credit` is by half rank: 1 is first, 3 is second, and 2 is a tie for first.
    """
