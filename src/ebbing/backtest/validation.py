"""Decides whether to leave the served decay, on questions that the choice did not see."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ebbing.backtest import measures
from ebbing.backtest.history import History
from ebbing.backtest.measures import Interval, Measure, Ranks
from ebbing.kernels.interface import Booleans, Integers
from ebbing.ranking.policy import Decay
from ebbing.ranking.table import DecayTable

# Fewer distinct questions than this cannot show a gain.
MIN_QUESTIONS = 20
# A history that cannot rule out a gain in recall of this size does not vouch for the served decay.
GAIN_THAT_MATTERS = 0.02
_FOLDS = 5

Verdict: TypeAlias = Literal["change", "keep", "cannot tell"]


class _Bar(NamedTuple):
    """The standard errors by which a gain must be above 0."""

    over_questions: float
    over_owners: float  # one owner's questions resemble each other, so owners must agree too


# Two choices are tested on two measures. With this, chance passes one of the four tests in 2%.
_COMPLETE_BAR = _Bar(over_questions=2.58, over_owners=1.96)
# Here only recall is tested, so the same 2% is shared by two tests. The weights add noise to each
# owner's gain, and at 1.96 over owners most logs of Memora could not show its real gain of 0.08.
_WEIGHTED_BAR = _Bar(over_questions=2.33, over_owners=1.28)


class Folds(NamedTuple):
    """A split of the queries into a few folds. Repeats of a question lie in the same one."""

    of_query: Integers
    total: int
    owner: Integers | None  # of each query's question, if whole owners are held out

    @property
    def by(self) -> str:
        return "time" if self.owner is None else "owner"

    def training_sets(self) -> list[Booleans]:
        """Return, for each fold, a mask of the queries outside it."""
        return [self.of_query != fold for fold in range(self.total)]


class Trial(NamedTuple):
    """A decay chosen on all the queries, and what that way of choosing gained on held-out ones."""

    decay: Decay
    ranks: Ranks
    recall_gain: Interval
    mrr_gain: Interval
    holds_up: bool


def folds_of(history: History) -> Folds:
    """Keep each owner's questions together, unless there are few owners or one asks most.

    A question takes its owner and its time from the first query that asked it.
    """
    question = history.question
    first_asker = history.asked_by[np.unique(question, return_index=True)[1]]
    sizes, count = np.bincount(first_asker), len(first_asker)
    total = min(_FOLDS, int(np.count_nonzero(sizes)))
    if total < 3 or 2 * sizes.max() > count:
        return Folds(question * _FOLDS // count, _FOLDS, owner=None)
    owner, rank_by_size = first_asker[question], np.argsort(np.argsort(-sizes, kind="stable"))
    return Folds(rank_by_size[owner] % total, total, owner)


class Validation:
    """Compares decays with the served one, given the ranks of the needs under each."""

    def __init__(
        self, history: History, folds: Folds, served: Decay, ranks: dict[Decay, Ranks]
    ) -> None:
        self.needs, self.question = history.needs, history.question
        self.folds, self.served, self.ranks = folds, served, ranks
        self.later = slice(len(self.question) // 2, None)

    def recall_gain(self, ranks: Ranks) -> Measure:
        served = measures.recall(self.ranks[self.served], self.needs)
        return measures.recall(ranks, self.needs).minus(served)

    def trial(self, decay: Decay, by_fold: list[Decay]) -> Trial:
        """Score each fold under its decay in `by_fold`, chosen as `decay` was but without it."""
        needs, question = self.needs, self.question
        ranks = np.choose(self.folds.of_query[needs.query], [self.ranks[each] for each in by_fold])
        recall = self.recall_gain(ranks)
        mrr = measures.mrr(ranks, needs).minus(measures.mrr(self.ranks[self.served], needs))
        # People cite what they see first, so the order of shown hits is no evidence.
        gains = [recall, mrr] if needs.chance is None else [recall]
        holds_up = (
            decay != self.served
            and min(recall.mean(), recall.part(self.later).mean()) >= 0
            and any(map(self._is_clear, gains))
        )
        return Trial(decay, ranks, recall.interval(question), mrr.interval(question), holds_up)

    def best_candidate(self, decays: list[Decay]) -> Trial:
        """Choose the decay with the best recall, then MRR, and cross-validate that choice."""
        recall, mrr = (
            np.array([measure(self.ranks[decay], self.needs).earned for decay in decays])
            for measure in (measures.recall, measures.mrr)
        )

        def best(used: Booleans | slice) -> Decay:
            order = np.lexsort((-mrr[:, used].sum(axis=1), -recall[:, used].sum(axis=1)))
            return decays[int(order[0])]

        return self.trial(best(slice(None)), list(map(best, self.folds.training_sets())))

    def recommend(self, fitted: Trial | None, candidate: Trial) -> Trial | None:
        """Prefer the fit, unless it is one curve and the candidate leads it by a standard error."""
        if fitted is None or not fitted.holds_up:
            return candidate if candidate.holds_up else None
        # A candidate can get ahead of a table by burying the types that few queries needed.
        if isinstance(fitted.decay, DecayTable):
            return fitted
        lead = self.recall_gain(candidate.ranks).minus(self.recall_gain(fitted.ranks))
        is_ahead = candidate.holds_up and lead.mean() > lead.noise(self.question)
        return candidate if is_ahead else fitted

    def possible_gain(self, decays: list[Decay]) -> float:
        """Return the highest gain in recall that lies within the interval of one of `decays`."""
        gains = (self.recall_gain(self.ranks[decay]) for decay in decays)
        return max(gain.interval(self.question).high for gain in gains)

    def _is_clear(self, gain: Measure) -> bool:
        bar, owner = _COMPLETE_BAR if self.needs.chance is None else _WEIGHTED_BAR, self.folds.owner
        return (
            gain.mean() > bar.over_questions * gain.noise(self.question)
            and (owner is None or gain.mean() > bar.over_owners * gain.error(owner))
            and gain.part(self.later).mean() > 0
        )
