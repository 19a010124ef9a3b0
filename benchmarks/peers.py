"""What a careful user would write with NumPy."""

import numpy as np

from benchmarks.data import FLOORS, RATES


def retention(age, count, since, salience):
    accessed = 0.6 * np.log1p(count) * np.exp(-0.04 * since)
    return salience * np.exp(-0.02 * age) + np.where(np.isnan(since), 0.0, accessed)


def table_factor(age, codes):
    return np.maximum(FLOORS.take(codes), 1 - age / 365 * RATES.take(codes))


def best(scores, k=10):
    if k >= len(scores):
        return np.argsort(-scores)
    top = np.argpartition(scores, -k)[-k:]
    return top[np.argsort(-scores[top])]
