"""Fits `DecayParams` to a budget: first their proportions, then their time scale."""

import math
from bisect import bisect_left
from itertools import product
from typing import NamedTuple

import numpy as np

from ebbing.backtest.sweep_simulator import SweepSimulator
from ebbing.kernels.interface import Floats
from ebbing.retention.params import DecayParams

# A policy that saves less than this is not worth any risk.
MIN_SAVING = 0.01

# The proportions that are tried, on the earlier half of the log. `_MU_RATIOS` are mu / lambda.
# The values of the default `DecayParams` come first, so that they win a tie.
_SIGMAS = (0.6, 0.3, 1, 2, 4)
_MU_RATIOS = (2, 1, 0.5, 0.25, 0.0625)
_BREADTH_WEIGHTS = (0.5, 2)
# Each rate that is tried is this much faster than the one before.
_RATE_STEP = 1.005


class Budget(NamedTuple):
    """The share of memories that may be stored or, if that is None, of needs that may be lost."""

    max_loss: float
    max_stored: float | None


class Proportions(NamedTuple):
    """`DecayParams` without a time scale."""

    sigma: float
    mu_ratio: float  # mu / lambda
    cold_threshold: float
    breadth_weight: float = 0.0

    def at_rate(self, rate: float) -> DecayParams:
        return DecayParams(
            lambda_=_rounded(rate),
            sigma=_rounded(self.sigma),
            mu=_rounded(rate * self.mu_ratio),
            cold_threshold=_rounded(self.cold_threshold),
            breadth_weight=self.breadth_weight,
        )


def fit_params(simulator: SweepSimulator, budget: Budget) -> DecayParams | None:
    """Return the fit, or None if nothing meets the budget or is worth its losses."""
    earlier = simulator.earlier_half()

    def cost(proportions: Proportions) -> tuple[float, float]:
        params = _fit_rate(proportions, budget, earlier, ["all"], rates)
        if params is None:
            return math.inf, math.inf
        costs = earlier.costs(earlier.evict_by_score(params))["all"]
        return (costs.stored, costs.lost) if budget.max_stored is None else (costs.lost, 0)

    # At the slowest rate nothing fades within the log. At the fastest, all fades within a sweep.
    slowest = 0.01 / (simulator.period * (simulator.last_sweep + 1))
    fastest = 1000 / simulator.period
    rates = np.exp(np.arange(math.log(slowest), math.log(fastest), math.log(_RATE_STEP))).tolist()
    ranked = sorted(_proportions_to_try(simulator.salience), key=cost)
    if simulator.log.is_new_actor.any():
        broader = [ranked[0]._replace(breadth_weight=weight) for weight in _BREADTH_WEIGHTS]
        ranked.insert(0, min([ranked[0], *broader], key=cost))
    parts = ["earlier", "later"] if budget.max_stored is None else ["all"]
    fits = (_fit_rate(each, budget, simulator, parts, rates) for each in ranked)
    params = next(filter(None, fits), None)
    if params is None or budget.max_stored is not None:
        return params
    # Evicting at random saves as large a share as it loses, so a fit must do better than that.
    costs = simulator.costs(simulator.evict_by_score(params))["all"]
    return params if 1 - costs.stored >= costs.lost + MIN_SAVING else None


def _proportions_to_try(salience: Floats) -> list[Proportions]:
    salience = np.nan_to_num(salience, nan=DecayParams().salience_default)
    salience = salience[salience > 0] if salience.any() else np.ones(1)
    usual = float(np.median(salience))
    # At the first threshold, a memory of under half the usual salience is cold from the start.
    thresholds = dict.fromkeys([usual / 2, float(salience.min()) / 2])
    return [
        Proportions(sigma * 2 * threshold, ratio / math.log2(usual / threshold), threshold)
        for threshold, sigma, ratio in product(thresholds, _SIGMAS, _MU_RATIOS)
    ]


def _fit_rate(
    base: Proportions, budget: Budget, log: SweepSimulator, parts: list[str], rates: list[float]
) -> DecayParams | None:
    """Bisect `rates` for the one that just meets the budget in each of the log's `parts`."""

    def is_past_budget(rate: float) -> bool:
        by_part = log.costs(log.evict_by_score(base.at_rate(rate)))
        costs = [by_part[part] for part in parts]
        if budget.max_stored is not None:
            return all(part.stored <= budget.max_stored for part in costs)
        # Count one more need as lost, since a fit with no margin would overstep on new accesses.
        return any((part.lost_needs + 1) / (part.all_needs + 1) > budget.max_loss for part in costs)

    # `max_stored` is met from that rate on, and `max_loss` up to the rate before it.
    at = bisect_left(rates, True, key=is_past_budget) - (budget.max_stored is None)
    return base.at_rate(rates[at]) if 0 <= at < len(rates) else None


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
