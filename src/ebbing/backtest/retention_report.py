"""`RetentionReport`: recommended `DecayParams` against LRU, and each candidate's costs."""

import math
from typing import Any

from ebbing.backtest.display import SEE_DETAILS, as_code, text_table
from ebbing.backtest.params_fit import MIN_SAVING, Budget
from ebbing.backtest.sweep_simulator import Costs, SweepSimulator
from ebbing.inputs.parameters import read_choice
from ebbing.retention.params import DecayParams
from ebbing.settings import as_toml, decay_section

_BASELINES = {"lru": "LRU, by count", "idle": "LRU, by idle time", "ttl": "TTL"}
# A baseline can only match a size roughly. One that stores more by this ratio is not compared.
_SAME_SIZE = 1.02
_COST_HEADER = ("stored", "lost", "later half: stored", "lost")

CostsByPart = dict[str, Costs]


class RetentionReport:
    """What `retention` found. Print it for the recommendation; `details` has every candidate.

    Attributes
    ----------
    recommended : DecayParams or None
        Under `max_loss`, the candidate that stores least in the earlier half of the log while
        losing at most that in each half. Under `max_stored`, the one that loses least within it.
        None means "keep everything".
    fitted : DecayParams or None
        The fit, if one met the budget. It is a candidate too.
    candidates : list
        None, for keeping everything, comes first.
    """

    def __init__(
        self,
        simulator: SweepSimulator,
        candidates: list[DecayParams],
        fitted: DecayParams | None,
        budget: Budget,
    ) -> None:
        self._simulator, self._budget = simulator, budget
        self.fitted = fitted
        self.candidates = list(dict.fromkeys([None, *candidates, fitted]))
        self._evicted = {
            params: simulator.evict_by_score(params) if params else simulator.evict_nothing()
            for params in self.candidates
        }
        self._costs = {params: simulator.costs(each) for params, each in self._evicted.items()}
        self._baseline_costs: dict[DecayParams | None, dict[str, CostsByPart]] = {}
        self.recommended = self._recommend()

    def stored(self, params: DecayParams | None, part: str = "all") -> float:
        """Return the share of memories still held after a sweep, over all or half of the log."""
        return self._costs_of(params, part).stored

    def lost(self, params: DecayParams | None, part: str = "all") -> float:
        """Return the share of all, ``earlier`` or ``later`` needs that found their memory gone."""
        return self._costs_of(params, part).lost

    def to_toml(self) -> str:
        """Return the recommendation as a section of the settings file."""
        return as_toml({"decay": decay_section(self.recommended or DecayParams(cold_threshold=0))})

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with a TTL and both kinds of LRU at each candidate's size."""
        return {
            "needs": len(self._simulator.log.rows),
            "days": self._simulator.end - self._simulator.start,
            "recommended": self.recommended and self.recommended.to_dict(),
            "fitted": self.fitted and self.fitted.to_dict(),
            "lru_wins": any(ratio > 1 for ratio in self._loss_ratios().values()),
            "candidates": [
                {
                    "params": params and params.to_dict(),
                    **{part: _shares(each) for part, each in self._costs[params].items()},
                    **{
                        name: _shares(each["all"]) for name, each in self._baselines(params).items()
                    },
                }
                for params in self.candidates
            ],
        }

    def details(self) -> str:
        """Return a table of every candidate, beside the baselines that store as much."""
        rows = []
        for params, costs in self._costs.items():
            baselines = [self._baselines(params)[name]["all"].lost for name in _BASELINES]
            name = "keep everything" if params is None else as_code(params)
            rows.append([name, *_cells(costs), *[f"{lost:.1%}" for lost in baselines]])
        baseline_header = [f"{label} loses" for label in _BASELINES.values()]
        return text_table(["params", *_COST_HEADER, *baseline_header], rows)

    def __str__(self) -> str:
        budget, best = self._budget, self.recommended
        aim = (
            f"lose at most {100 * budget.max_loss:g}% of needs"
            if budget.max_stored is None
            else f"store at most {100 * budget.max_stored:g}% of memories"
        )
        footer = f"{self._coverage()}\n{SEE_DETAILS}"
        if best is None:
            return f"Recommended, to {aim}: keep everything\n{self._why_none()}\n\n{footer}"
        rows = [["retention score", *_cells(self._costs[best])]]
        rows += [[_BASELINES[name], *_cells(each)] for name, each in self._baselines(best).items()]
        table = text_table([f"{len(self._simulator.log.rows):,} needs", *_COST_HEADER], rows)
        advice = f"Recommended, to {aim}:\nparams={as_code(best)}\n{self._verdict()}"
        return f"{advice}\n\n{table}\n\n{footer}"

    def _coverage(self) -> str:
        simulator = self._simulator
        days = simulator.end - simulator.start
        text = f"The log covers {days:,.0f} days, and cannot show a need that comes back later."
        if unseen := int((simulator.created > simulator.end).sum()):
            text += f"\nMemories written after it ends are left out: {unseen:,}."
        return text

    def _recommend(self) -> DecayParams | None:
        budget = self._budget
        if budget.max_stored is None:
            sort_keys = {
                params: (costs["earlier"].stored, costs["later"].stored)
                for params, costs in self._costs.items()
                if max(costs["earlier"].lost, costs["later"].lost) <= budget.max_loss
                and costs["all"].stored <= 1 - MIN_SAVING
            }
        else:
            sort_keys = {
                params: (costs["all"].lost, -costs["all"].stored)
                for params, costs in self._costs.items()
                if costs["all"].stored <= budget.max_stored
            }
        return min(sort_keys, key=sort_keys.__getitem__, default=None)

    def _why_none(self) -> str:
        if self._budget.max_stored is None:
            return f"No policy saves {MIN_SAVING:.0%} of the store within that loss."
        if self._budget.max_stored == 1:
            return "Everything fits."
        simulator = self._simulator
        always_cold = DecayParams(cold_threshold=1e100)
        least = simulator.costs(simulator.evict_by_score(always_cold))["all"].stored
        return (
            "The budget is not met: no policy that was tried stores so little. "
            f"protect_days={simulator.protect_days:g}, on the owners' clocks, holds {least:.1%}."
        )

    def _loss_ratios(self) -> dict[str, float]:
        """Divide the recommendation's losses by those of the better LRU of the same size."""
        costs, baselines = self._costs[self.recommended], self._baselines(self.recommended)
        ratios = {}
        for part in ("all", "later"):
            rivals = [baselines[name][part] for name in ("lru", "idle")]
            size, lost = costs[part].stored * _SAME_SIZE, costs[part].lost
            least = min([each.lost for each in rivals if each.stored <= size], default=lost)
            ratios[part] = 1 if lost == least else lost / least if least else math.inf
        return ratios

    def _verdict(self) -> str:
        ratios = self._loss_ratios()
        if ratios["all"] > 1:
            return "LRU wins on this log: it loses fewer needs at the same size."
        verdict = (
            "It loses as many needs as the better LRU of its size"
            if ratios["all"] == 1
            else f"It loses {ratios['all']:.2f} times as many needs as the better LRU of its size"
        )
        return verdict + (", but LRU wins on the later half." if ratios["later"] > 1 else ".")

    def _costs_of(self, params: DecayParams | None, part: str) -> Costs:
        if params not in self.candidates:
            raise ValueError(f"{params!r} was not a candidate; pass it in candidates=")
        return self._costs[params][read_choice(part, "part", self._costs[params])]

    def _baselines(self, params: DecayParams | None) -> dict[str, CostsByPart]:
        if params not in self._baseline_costs:
            log, target = self._simulator, self._evicted[params]
            self._baseline_costs[params] = {
                "lru": log.costs(log.evict_by_lru(target)),
                "idle": log.costs(log.evict_to_match(log.evict_by_idle_time, target)),
                "ttl": log.costs(log.evict_to_match(log.evict_by_age, target)),
            }
        return self._baseline_costs[params]


def _shares(costs: Costs) -> dict[str, float]:
    return {"stored": costs.stored, "lost": costs.lost}


def _cells(costs: CostsByPart) -> list[str]:
    return [f"{share:.1%}" for part in ("all", "later") for share in _shares(costs[part]).values()]
