"""Fits a curve to each memory type, by coordinate ascent on a smoothed recall."""

import math

import numpy as np

from ebbing.backtest._ranks import best_hits, credit_by_curve
from ebbing.backtest.history import History, HitBatch, Needs
from ebbing.backtest.measures import need_weights
from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.curves import Curve, Exponential
from ebbing.ranking.scoring import weighted
from ebbing.ranking.table import DecayTable

FLAT_CURVE = Exponential(365, floor=1)

# Past this many, the types that were needed least share one curve.
_MAX_OWN_CURVES = 16
_HALF_LIVES_TRIED = 13
# Floors are powers of the score ratio, which is a typical query's tenth score over its first, both
# measured from its baseline. So they suit scores that lie close together as well as spread ones.
_FLOOR_POWERS = (0.125, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 9, 16)
# A type that n questions needed keeps a floor of at least score_ratio ** ((n / this) ** 2).
_QUERIES_TO_TRUST = 3
# A type must gain this many queries to take a curve that is 1 - score_ratio from the shared one.
_PENALTY = 0.125
_MAX_PASSES = 5
_SURVEYED_QUERIES = 200
_SURVEYED_HITS = 10
# The fit reads a sample of the queries if the best scores of them all would take more.
_MAX_BYTES = 2**28


class TableFit:
    """Scores the hits under every curve once, so that `fit` is quick on any subset of queries."""

    def __init__(self, history: History, k: int) -> None:
        needs, count = history.needs, len(history.asked_by)
        self._names = needs.types.names
        self._groups = curve_groups(needs)
        shuffled = np.random.default_rng(0).permutation(count)
        self._score_ratio, ages = _survey(history, shuffled[:_SURVEYED_QUERIES])
        self._curves, self._factors = _curves_to_try(self._score_ratio, ages)
        self._floors = np.array([curve.floor for curve in self._curves])

        depth = 2 * k
        # A need earns less credit the lower it ranks, and about half at rank k. So the fit is also
        # guided by needs just outside the top k. The index is twice the rank, less 1.
        credit = 1 / (1 + (np.arange(1, 2 * depth + 2) / (2 * k + 1)) ** 3)
        self._credit = credit - credit[-1]
        shape = int(self._groups.max()) + 1, len(self._curves), depth
        self._sample = sample = np.sort(shuffled[: max(1, _MAX_BYTES // (4 * math.prod(shape)))])
        self._needs = np.flatnonzero(np.isin(needs.query, sample))
        self._need_query = np.searchsorted(sample, needs.query[self._needs])
        self._need_group = self._groups[needs.types.codes[self._needs]]
        self._need_question = history.question[needs.query[self._needs]]
        # These are the highest scores by query, group and curve.
        self._best = np.empty((len(sample), *shape), np.float32)
        self._need_score = np.zeros((len(self._needs), len(self._curves)), np.float32)
        self._shared_credit = np.zeros_like(self._need_score)  # if all types took that curve
        # A need that is in no batch cannot be found under any curve.
        self._is_findable = np.zeros(len(self._needs), np.bool_)
        self._need_weight = need_weights(needs)[self._needs]
        for hits in history.batches(sample, depth, self._groups):
            self._score(hits, depth)

    def fit(self, is_used: Booleans) -> Curve | DecayTable:
        """Fit to the queries that `is_used` marks. A history with no types gets a single curve."""
        groups = self._best.shape[1]
        is_need_used = is_used[self._sample][self._need_query]
        weight = self._need_weight * is_need_used
        # Repeats and rarely shown needs add weight but little evidence. So the weights are scaled
        # to sum to the number of equal questions that would tell as much.
        weight *= weight.sum() / (np.square(np.bincount(self._need_question, weight)).sum() or 1)
        weight *= self._is_findable
        query_counts = _queries_by_group(
            self._need_question[is_need_used], self._need_group[is_need_used], groups
        )
        lowest_floor = self._score_ratio ** ((query_counts / _QUERIES_TO_TRUST) ** 2)

        # Start from the best curve for all types, and then change one group's curve at a time.
        shared = np.argmax(np.einsum("n,nc->c", weight, self._shared_credit))
        distance = np.mean((self._factors - self._factors[shared]) ** 2, axis=1)
        penalty = _PENALTY * distance / (1 - self._score_ratio) ** 2
        chosen = np.full(groups, shared)
        for _ in range(_MAX_PASSES):
            before = chosen.copy()
            for group in np.argsort(-query_counts, kind="stable").tolist():
                credit = credit_by_curve(
                    self._best,
                    self._need_score,
                    self._need_query,
                    self._need_group,
                    weight,
                    chosen,
                    group,
                    self._credit,
                )
                is_allowed = self._floors >= lowest_floor[group]
                chosen[group] = np.argmax(np.where(is_allowed, credit - penalty, -np.inf))
            if (chosen == before).all():
                break

        *typed, untyped = [self._curves[at] for at in map(int, chosen[self._groups])]
        if not typed:
            return untyped
        curves = dict(zip(self._names, typed, strict=True))
        fallback = "other"  # a type that the history lacks must not decay
        while fallback in curves:
            fallback += "_"
        curves[fallback] = FLAT_CURVE
        return DecayTable(curves, fallback, untyped=untyped, untyped_names=())

    def _score(self, hits: HitBatch, depth: int) -> None:
        """Under each curve, record each need's score and each query's best scores by group."""
        groups, count = self._best.shape[1], len(hits.queries)
        query = np.arange(count).repeat(np.diff(hits.offsets))
        bucket = query * groups + self._groups[hits.types.codes]
        above = hits.similarity - hits.baseline
        if hits.weight is not None:
            above = weighted(above, hits.weight, 0.0)
        order = np.lexsort((-above, bucket))
        offsets = np.searchsorted(bucket[order], np.arange(count * groups + 1))
        ages, at = hits.age_days[order], np.flatnonzero(hits.need[order] >= 0)
        need = np.searchsorted(self._needs, hits.need[order[at]])
        above = above[order]
        above /= np.abs(above).max(initial=0) or 1  # keeps the order, and fits any into a float32
        best = np.empty((count, groups, len(self._curves), depth), np.float32)
        for number, curve in enumerate(self._curves):
            scores = adjusted_similarity(above, ages, decay=curve)
            top = np.append(scores, -np.inf)[best_hits(scores, offsets, depth)]
            best[:, :, number] = top.reshape(count, groups, depth)
            own = self._need_score[need, number] = scores[at].astype(np.float32)
            rivals, own = best[query[at], :, number], own.reshape(-1, 1, 1)
            half_rank = (rivals > own).sum(axis=(1, 2)) + (rivals >= own).sum(axis=(1, 2))
            self._shared_credit[need, number] = self._credit.take(half_rank, mode="clip")
        self._best[np.searchsorted(self._sample, hits.queries)] = best
        self._is_findable[need] = True


def _queries_by_group(query: Integers, group: Integers, groups: int) -> Integers:
    """Count the distinct queries that needed each group, given both for each need."""
    return np.bincount(np.unique(query * groups + group) % groups, minlength=groups)


def curve_groups(needs: Needs) -> Integers:
    """Number each type, and then the null type, so that those with one number share a curve.

    The most needed types each have their own. The other needed ones share one, as do the rest.
    """
    types = len(needs.types.names) + 1
    query_counts = _queries_by_group(needs.query, needs.types.codes.astype(np.int64) % types, types)
    rank = np.argsort(np.argsort(-query_counts, kind="stable"))
    groups = np.where(query_counts > 0, np.minimum(rank, _MAX_OWN_CURVES), _MAX_OWN_CURVES + 1)
    return np.unique(groups, return_inverse=True)[1]


def _survey(history: History, queries: Integers) -> tuple[float, Floats]:
    """Return the score ratio, and evenly spaced quantiles of the ages of hits and needs."""
    ratios, ages = [], [history.needs.age_days]
    one_group = np.zeros(len(history.needs.types.names) + 1, np.int64)
    for hits in history.batches(queries, _SURVEYED_HITS, one_group):
        best = best_hits(hits.similarity, hits.offsets, _SURVEYED_HITS)
        top = np.append(hits.similarity - hits.baseline, np.nan)[best]
        top = top[top[:, 0] > 0]
        ratios += (np.nanmin(top, axis=1) / top[:, 0]).tolist()
        ages.append(hits.age_days[best[best >= 0]])
    days = np.concatenate(ages)
    quantiles = np.quantile(days[days > 0] if days.any() else [1.0], np.linspace(0, 1, 41))
    return float(np.clip(np.median(ratios or [0]), 0.5, 0.99)), quantiles


def _curves_to_try(score_ratio: float, ages: Floats) -> tuple[list[Exponential], Floats]:
    """Return curves that differ at these ages, gentlest first, and their factors there."""
    # The shortest is at its floor for nearly every memory, and the longest barely moves the oldest.
    longest, shortest = ages[-1] * 4 / -math.log(score_ratio), ages[1] / 4
    half_lives = [float(f"{d:.2g}") for d in np.geomspace(longest, shortest, _HALF_LIVES_TRIED)]
    digits = 2 if score_ratio < 0.9 else 3
    floors = [max(round(score_ratio**power, digits), 0.01) for power in _FLOOR_POWERS]
    grid = [Exponential(days, floor) for floor in floors for days in half_lives]
    distinct: dict[tuple[float, ...], Exponential] = {}
    for curve in [FLAT_CURVE, *grid]:
        distinct.setdefault(tuple(adjusted_similarity(1.0, ages, decay=curve)), curve)
    return list(distinct.values()), np.array(list(distinct))
