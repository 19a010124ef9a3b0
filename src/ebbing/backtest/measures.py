"""Recall and MRR from the ranks of needs, and intervals that count repeats of a question once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.backtest.history import Needs
from ebbing.kernels.interface import Floats, Integers

# The rank of each needed memory, from 1, or 0 if it is outside the top k.
Ranks = NDArray[np.int32]

_Z_95 = 1.96


class Interval(NamedTuple):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


class Measure(NamedTuple):
    """Recall or MRR, or a gain in either. Its mean is ``earned.sum() / possible.sum()``."""

    query: Integers
    earned: Floats
    possible: Floats

    def mean(self) -> float:
        return float(self.earned.sum() / self.possible.sum()) if len(self.query) else float("nan")

    def minus(self, other: "Measure") -> "Measure":
        return Measure(self.query, self.earned - other.earned, self.possible)

    def part(self, some: slice) -> "Measure":
        return Measure(self.query[some], self.earned[some], self.possible[some])

    def noise(self, cluster_of_query: Integers) -> float:
        """Return the mean's standard deviation, if a coin toss gave each cluster its sign."""
        by_cluster = np.bincount(cluster_of_query[self.query], self.earned)
        return float(np.linalg.norm(by_cluster) / self.possible.sum())

    def error(self, cluster_of_query: Integers) -> float:
        """Return the mean's standard error, taking each cluster of queries as one draw."""
        count = len(np.unique(cluster_of_query[self.query]))
        if count < 2:
            return math.inf
        centred = Measure(self.query, self.earned - self.mean() * self.possible, self.possible)
        return centred.noise(cluster_of_query) * math.sqrt(count / (count - 1))

    def interval(self, question: Integers, least: float = -1.0) -> Interval:
        mean, margin = self.mean(), _Z_95 * self.error(question)
        return Interval(mean, max(mean - margin, least), min(mean + margin, 1.0))


def need_weights(needs: Needs) -> Floats:
    """With complete labels, each query's needs share a weight of 1.

    Otherwise nobody knows how many needs a query had. A need that is shown one time in twenty is
    then recorded one time in twenty, so it stands for twenty.
    """
    return 1 / (np.bincount(needs.query)[needs.query] if needs.chance is None else needs.chance)


def recall(ranks: Ranks, needs: Needs) -> Measure:
    return _weighted_sum((ranks > 0).astype(np.float64), needs)


def mrr(ranks: Ranks, needs: Needs) -> Measure:
    """Without complete labels, a query's first need may be unknown, so every need counts."""
    reciprocal = (ranks > 0) / np.maximum(ranks, 1)
    if needs.chance is not None:
        return _weighted_sum(reciprocal, needs)
    query, starts = np.unique(needs.query, return_index=True)
    return Measure(query, np.maximum.reduceat(reciprocal, starts), np.ones(len(query)))


def _weighted_sum(values: Floats, needs: Needs) -> Measure:
    query, starts = np.unique(needs.query, return_index=True)
    weight = need_weights(needs)
    return Measure(query, np.add.reduceat(values * weight, starts), np.add.reduceat(weight, starts))
