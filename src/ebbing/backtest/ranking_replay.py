"""Ranks a history's hits under other decays, and checks which of them could have been shown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebbing.backtest._ranks import best_hits, rank_needs
from ebbing.backtest.history import History, HitBatch, numbered
from ebbing.backtest.measures import Ranks
from ebbing.kernels.interface import Booleans, Floats
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import uses_baseline
from ebbing.ranking.policy import Blend, Decay, policy_of
from ebbing.ranking.scoring import weighted

# Chances that were stored as float32, or summed in another order, differ by less than this.
_ROUNDING = 1e-4


class Exposure(NamedTuple):
    """How one decay's top k compares with what was shown. Each field has a value for each query."""

    could_be_shown: Booleans  # every hit of the top k had a chance
    is_likeliest: Booleans  # no other k hits had better chances
    chance_of_others: Floats  # summed over the hits outside the top k


def replay(history: History, decays: Sequence[Decay], k: int) -> dict[Decay, Ranks]:
    """Return the rank of every need under each decay."""
    ranks = {decay: np.zeros(len(history.needs.query), np.int32) for decay in decays}
    for hits in _batches(history, list(ranks), k):
        for decay, out in ranks.items():
            rank_needs(_scores(hits, decay), hits.offsets, hits.need, k, out)
    return ranks


def exposure(history: History, decay: Decay, k: int) -> Exposure:
    parts = []
    for hits in _batches(history, [decay], k):
        chance = np.ones(len(hits.need)) if hits.chance is None else hits.chance
        padded = np.append(chance, np.nan)
        top = padded[best_hits(_scores(hits, decay), hits.offsets, k)]
        likeliest = padded[best_hits(chance, hits.offsets, k)]
        in_top, in_all = (
            np.nansum(top, axis=1),
            np.diff(np.append(0, chance.cumsum())[hits.offsets]),
        )
        is_likeliest = in_top > np.nansum(likeliest, axis=1) - _ROUNDING
        parts.append(Exposure(~(top == 0).any(axis=1), is_likeliest, in_all - in_top))
    return Exposure(*map(np.concatenate, zip(*parts, strict=True)))


def _batches(history: History, decays: Sequence[Decay], k: int) -> Iterator[HitBatch]:
    policies = list(map(policy_of, decays))
    curves_by_type = [
        tuple(each.shapes.get(name, each.fallback) if name else each.untyped for each in policies)
        for name in [*history.needs.types.names, None]
    ]
    return history.batches(np.arange(len(history.question)), k, numbered(curves_by_type), decays)


def _scores(hits: HitBatch, decay: Decay) -> Floats:
    """Return the scores that `rerank` gives, each with the baseline of its own query."""
    if uses_baseline(policy_of(decay)) and hits.baseline.any():
        above = hits.similarity - hits.baseline
        decayed = adjusted_similarity(above, hits.age_days, hits.types, decay=decay)
        # Adding the baseline back would round a score that did not decay, and could change a tie.
        scores = np.where(decayed == above, hits.similarity, hits.baseline + decayed)
    else:
        scores = adjusted_similarity(
            hits.similarity, hits.age_days, hits.types, decay=decay, importance=hits.importance
        )
    if hits.weight is None:
        return scores
    return weighted(scores, hits.weight, 0.0 if isinstance(decay, Blend) else hits.baseline)
