"""What a careful user would write with NumPy."""

import numpy as np

from benchmarks.data import FLOORS, RATES


def retention(age, count, since, salience):
    accessed = 0.6 * np.log1p(count) * np.exp(-0.04 * since)
    return salience * np.exp(-0.02 * age) + np.where(np.isnan(since), 0.0, accessed)


def table_factor(age, codes):
    return np.maximum(FLOORS.take(codes), 1 - age / 365 * RATES.take(codes))


def baseline(best_first):
    """Estimate what an unrelated memory scores from the best 60 scores, as "auto" does."""
    count = len(best_first)
    if count < 10 or best_first[-1] <= 0 or best_first[-1] == best_first[0]:
        return 0.0
    last = best_first[-1]
    crowding = last / best_first[round(count / 6) - 1]
    if 0.55 < last <= 1:
        crowding += 0.08 * min((last - 0.55) / 0.1, 1)
    return 0.97 * best_first[count * 4 // 5 - 1] * min(max((crowding - 0.85) / 0.09, 0), 1)


def above_baseline(similarity, factor, level):
    """Decay only the part of each similarity that lies above the baseline's level."""
    if not level:
        return similarity * factor
    return np.minimum(similarity, level + (similarity - level) * factor)


def best(scores, k=10):
    if k >= len(scores):
        return np.argsort(-scores)
    top = np.argpartition(scores, -k)[-k:]
    return top[np.argsort(-scores[top])]
