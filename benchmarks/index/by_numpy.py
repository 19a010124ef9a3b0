"""Exact search as a careful user would write it in NumPy, with Ebbing's curves and baseline.

It may assume unit vectors and valid input, which Ebbing may not.
"""

import numpy as np

from benchmarks import data, peers

K = 10
UNTYPED = data.TABLE.untyped  # a power law of exponent 1, with a soft floor


def baseline(mean_cosine):
    if mean_cosine <= 0.4:
        return 0.0
    level = round(mean_cosine, 3)
    return float(f"{0.99 * level * min((level - 0.4) / 0.2, 1):.3g}")


def adjusted(similarity, factor, mean_cosine):
    if not (level := baseline(mean_cosine)):
        return similarity * factor
    return np.minimum(similarity, level + (similarity - level) * factor)


def search(vectors, query, age_days, codes):
    """Do the work of `ebbing.search`, which prepares nothing."""
    if codes is None:
        scale = UNTYPED.half_life_days
        factor = UNTYPED.floor + (1 - UNTYPED.floor) * scale / (age_days + scale)
    else:
        factor = peers.table_factor(age_days, codes)
    similarity = vectors @ query
    scores = adjusted(similarity, factor, float(similarity.sum()) / len(vectors))
    return scores[peers.best(scores, K)]


class Index:
    """Like `ebbing.Index`, it prepares all that depends on neither the query nor the time."""

    def __init__(self, vectors, created, codes):
        self.vectors, self.created, self.codes = vectors, created, codes
        self.mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        if codes is not None:
            self.floors = data.FLOORS[codes]
            self.slopes = data.RATES[codes] / (365 * data.DAY)
            self.intercepts = 1 + self.slopes * created

    def factor(self, now):
        if self.codes is not None:
            return np.maximum(self.floors, self.intercepts - self.slopes * now)
        scale = UNTYPED.half_life_days * data.DAY
        return UNTYPED.floor + (1 - UNTYPED.floor) * scale / (now + scale - self.created)

    def search(self, query, factor):
        scores = adjusted(self.vectors @ query, factor, float(self.mean @ query))
        return scores[peers.best(scores, K)]

    def search_batch(self, queries, factor):
        scores, factor = queries @ self.vectors.T, factor.astype(np.float32)
        levels = [[baseline(mean)] for mean in (queries @ self.mean).tolist()]
        if max(levels) == [0]:
            scores *= factor
        else:
            levels = np.array(levels, np.float32)
            np.minimum(scores, levels + (scores - levels) * factor, out=scores)
        top = np.take_along_axis(scores, np.argpartition(scores, -K)[:, -K:], 1)
        return np.sort(top)[:, ::-1]
