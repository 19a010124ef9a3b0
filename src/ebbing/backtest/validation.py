"""Measures a way of choosing a decay on the queries that the choice did not see."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.backtest._ranks import rank_needs
from ebbing.backtest.history import History, HitBatch, numbered
from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import uses_baseline
from ebbing.ranking.policy import Decay, policy_of
from ebbing.ranking.table import DecayTable

# Fewer queries than this cannot show a gain.
MIN_QUERIES = 20
_FOLDS = 5
_Z_95, _Z_99 = 1.96, 2.58

# The rank of each needed memory, from 1, or 0 if it is outside the top k. The last axis is needs.
Ranks = NDArray[np.int32]
RanksByDecay = dict[Decay, Ranks]


class Folds(NamedTuple):
    """A split of the queries into a few folds, of which each is held out in turn."""

    by: str  # "owner" or "time"
    of_query: Integers
    total: int

    def training_sets(self) -> list[Booleans]:
        """Return, for each fold, a mask of the queries outside it."""
        return [self.of_query != fold for fold in range(self.total)]


class Gain(NamedTuple):
    """The mean gain over no decay on held-out queries, with its 95% interval."""

    mean: float
    low: float
    high: float
    later_mean: float  # over the later half of the queries
    is_significant: bool


class Trial(NamedTuple):
    """A decay chosen on all the queries, and how that way of choosing did on held-out ones."""

    decay: Decay
    ranks: Ranks
    recall_gain: Gain
    mrr_gain: Gain

    @property
    def holds_up(self) -> bool:
        """Whether recall or MRR gains clearly, also in the later half, and recall never falls."""
        recall = self.recall_gain
        return (
            self.decay is not None
            and min(recall.mean, recall.later_mean) >= 0
            and any(gain.is_significant and gain.later_mean > 0 for gain in (recall, self.mrr_gain))
        )


def replay(history: History, decays: Sequence[Decay], k: int) -> RanksByDecay:
    """Rank the hits of every query under each decay."""
    ranks = {decay: np.zeros(len(history.needs.query), np.int32) for decay in decays}
    policies = list(map(policy_of, ranks))
    curves_by_type = [
        tuple(each.shapes.get(name, each.fallback) if name else each.untyped for each in policies)
        for name in [*history.needs.types.names, None]
    ]
    queries = np.arange(len(history.asked_by))
    for hits in history.batches(queries, k, numbered(curves_by_type), decays):
        for decay, out in ranks.items():
            rank_needs(_scores(hits, decay), hits.offsets, hits.need, k, out)
    return ranks


def _scores(hits: HitBatch, decay: Decay) -> Floats:
    """Return the adjusted similarities, each with the baseline of its own query."""
    if not (uses_baseline(policy_of(decay)) and hits.baseline.any()):
        return adjusted_similarity(
            hits.similarity, hits.age_days, hits.types, decay=decay, importance=hits.importance
        )
    above = hits.similarity - hits.baseline
    decayed = adjusted_similarity(above, hits.age_days, hits.types, decay=decay)
    # Adding the baseline back would round a score that did not decay, and so could change a tie.
    return np.where(decayed == above, hits.similarity, hits.baseline + decayed)


def recall_by_query(ranks: Ranks, query: Integers) -> Floats:
    """Return the share found of each query's needs, given each need's query."""
    _, starts, counts = np.unique(query, return_index=True, return_counts=True)
    recall: Floats = np.add.reduceat(ranks > 0, starts, axis=-1, dtype=np.int64) / counts
    return recall


def mrr_by_query(ranks: Ranks, query: Integers) -> Floats:
    """Return 1 / the rank of the first need that each query found, or 0."""
    _, starts = np.unique(query, return_index=True)
    return np.maximum.reduceat((ranks > 0) / np.maximum(ranks, 1), starts, axis=-1)


def folds_of(asked_by: Integers) -> Folds:
    """Keep each owner's queries together, unless there are few owners or one asks most."""
    sizes = np.bincount(asked_by)
    total = min(_FOLDS, int(np.count_nonzero(sizes)))
    if total < 3 or 2 * sizes.max() > len(asked_by):
        return Folds("time", np.arange(len(asked_by)) * _FOLDS // len(asked_by), _FOLDS)
    rank_by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    return Folds("owner", rank_by_size[asked_by] % total, total)


def cross_validate(
    history: History, folds: Folds, decay: Decay, by_fold: list[Decay], ranks: RanksByDecay
) -> Trial:
    """Score each fold under its decay in `by_fold`, which was chosen as `decay` was, without it."""
    query = history.needs.query
    held_out = np.choose(folds.of_query[query], [ranks[each] for each in by_fold])
    clusters = history.asked_by if folds.by == "owner" else np.arange(len(history.asked_by))
    recall = recall_by_query(held_out, query) - recall_by_query(ranks[None], query)
    mrr = mrr_by_query(held_out, query) - mrr_by_query(ranks[None], query)
    return Trial(decay, held_out, _gain(recall, clusters), _gain(mrr, clusters))


def best_candidate(history: History, folds: Folds, ranks: RanksByDecay) -> Trial:
    """Choose the decay with the best recall, then MRR, and cross-validate that choice."""
    decays, matrix = list(ranks), np.array(list(ranks.values()))
    recall = recall_by_query(matrix, history.needs.query)
    mrr = mrr_by_query(matrix, history.needs.query)

    def best(used: Booleans | slice) -> Decay:
        order = np.lexsort((-mrr[:, used].sum(axis=1), -recall[:, used].sum(axis=1)))
        return decays[int(order[0])]

    by_fold = list(map(best, folds.training_sets()))
    return cross_validate(history, folds, best(slice(None)), by_fold, ranks)


def recommend(fitted: Trial | None, candidate: Trial, query: Integers) -> Trial | None:
    """Prefer the fit, unless it is one curve and the candidate leads it by a standard error."""
    if fitted is None or not fitted.holds_up:
        return candidate if candidate.holds_up else None
    # A candidate can get ahead of a table by burying the types that few queries needed.
    if isinstance(fitted.decay, DecayTable):
        return fitted
    lead = recall_by_query(candidate.ranks, query) - recall_by_query(fitted.ranks, query)
    return candidate if candidate.holds_up and lead.sum() > _noise_of_sum(lead) else fitted


def _gain(by_query: Floats, clusters: Integers) -> Gain:
    mean, count = float(by_query.mean()), len(by_query)
    # One owner's queries resemble each other, so the interval must also hold over whole owners.
    owners = len(np.unique(clusters))
    by_cluster = _noise_of_sum(np.bincount(clusters, by_query - mean))
    by_cluster *= (owners / (owners - 1)) ** 0.5
    margin = _Z_95 * max(_noise_of_sum(by_query - mean), by_cluster) / count
    return Gain(
        mean=mean,
        low=mean - margin,
        high=mean + margin,
        later_mean=float(by_query[count // 2 :].mean()),
        is_significant=mean > margin and float(by_query.sum()) > _Z_99 * _noise_of_sum(by_query),
    )


def _noise_of_sum(values: NDArray[Any]) -> float:
    """Return the standard deviation of the values' sum, if each one's sign were a coin toss."""
    return float(np.sqrt(np.square(values).sum()))
