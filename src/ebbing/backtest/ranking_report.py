"""`RankingReport`: a recommended decay with its evidence, and recall and MRR for each candidate."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ebbing.backtest.display import SEE_DETAILS, as_code, shortened_list, text_table
from ebbing.backtest.history import History
from ebbing.backtest.table_fit import FLAT_CURVE, curve_groups
from ebbing.backtest.validation import (
    MIN_QUERIES,
    Folds,
    Gain,
    Ranks,
    RanksByDecay,
    Trial,
    mrr_by_query,
    recall_by_query,
    recommend,
)
from ebbing.inputs.parameters import read_choice
from ebbing.kernels.interface import Floats, Integers
from ebbing.ranking.baseline import Baseline
from ebbing.ranking.curves import Curve
from ebbing.ranking.policy import Decay
from ebbing.ranking.table import DecayTable
from ebbing.settings import as_toml, ranking_section

_AGE_LIMITS = (7, 30, 90, 365)
_BANDS = [*[f"{low}-{high}d" for low, high in pairwise((0, *_AGE_LIMITS))], f"{_AGE_LIMITS[-1]}d+"]
_RESAMPLES = 1000
# These keep the summary within one screen.
_NAME_WIDTH = 24
_CODE_WIDTH = 50
_SUMMARY_CURVES = 11


class RankingReport:
    """What `ranking` found. Print it for the recommendation; `details` and `to_dict` hold the rest.

    Attributes
    ----------
    recommended : decay or None
        The fitted decay or the best candidate, if it gains clearly on queries that were held out
        from choosing it. None means "do not decay".
    expected_gain : float
        Its gain in recall over no decay on those queries, which is what to expect on new ones.
    fitted : DecayTable, curve or None
        The fit to all the queries, whether or not it is recommended.
    candidates : list
        Every decay that `recall` and `mrr` take. No decay comes first.
    baseline : float or "auto"
        As it was given. The results hold for calls that are given the same.
    k : int
    """

    def __init__(
        self,
        history: History,
        ranks: RanksByDecay,
        k: int,
        baseline: float | None,
        folds: Folds,
        trials: dict[str, Trial],
    ) -> None:
        needs, self._baselines = history.needs, history.baselines
        self._needs, self._ranks, self._folds, self._trials = needs, ranks, folds, trials
        self._queries = len(folds.of_query)
        half = self._queries // 2
        self._parts = {"all": slice(None), "earlier": slice(half), "later": slice(half, None)}
        fit, best = trials.get("fitted"), trials.get("best_candidate")
        chosen = recommend(fit, best, needs.query) if best else None
        self.k = k
        self.baseline: Baseline = "auto" if baseline is None else baseline
        self.candidates = list(ranks)
        self.fitted = cast(Curve | DecayTable, fit.decay) if fit else None
        self.recommended = chosen.decay if chosen else None
        self.expected_gain = chosen.recall_gain.mean if chosen else 0.0

    def recall(self, decay: Decay, part: str = "all") -> float:
        """Return the mean share of needed rows found by all, ``earlier`` or ``later`` queries.

        This flatters a decay that was chosen on these queries, which `expected_gain` does not.
        """
        return self._mean(recall_by_query, decay, part)

    def mrr(self, decay: Decay, part: str = "all") -> float:
        """Return the mean of 1 / the rank of the first needed row, 0 where none is in the top k."""
        return self._mean(mrr_by_query, decay, part)

    def to_toml(self) -> str:
        """Return the recommendation as a section of the settings file."""
        return as_toml({"ranking": ranking_section(self.recommended)})

    def to_dict(self) -> dict[str, Any]:
        """Return plain data. Each figure has its `mean` and a 95% interval."""
        return {
            "k": self.k,
            "queries": self._queries,
            "baseline": self._baseline_figures(),
            "recommended": self.recommended and self.recommended.to_dict(),
            "expected_gain": self.expected_gain,
            "folds_by": self._folds.by,
            "held_out": {
                name: {
                    "decay": trial.decay and trial.decay.to_dict(),
                    "recall_gain": _interval(trial.recall_gain),
                    "mrr_gain": _interval(trial.mrr_gain),
                    "holds_up": trial.holds_up,
                }
                for name, trial in self._trials.items()
            },
            "types": [row | {"curve": row["curve"].to_dict()} for row in self._fitted_curves()],
            "candidates": [
                {"decay": decay and decay.to_dict(), **_figures_of(self._figures, at)}
                for at, decay in enumerate(self.candidates)
            ],
        }

    def details(self) -> str:
        """Return the fitted curves, and tables of every candidate overall and by age."""
        figures = self.to_dict()["candidates"]
        overall, by_age = [], []
        for name, row in zip(map(self._name, self.candidates), figures, strict=True):
            later = [f"{row['later']['recall']['mean']:.3f}", _cell(row["later"]["gain"], "+")]
            overall.append([name, _cell(row["recall"]), _cell(row["mrr"]), *later])
            by_age.append([name, *[f"{b['recall']['mean']:.3f}" for b in row["by_age"].values()]])
        header = [f"recall@{self.k} [95%]", "MRR [95%]", "later half: recall", "gain [95%]"]
        tables = [
            text_table(["on these queries", *header], overall),
            text_table(["recall by the memory's age", *figures[0]["by_age"]], by_age),
        ]
        return "\n\n".join([self._curves_table(), *tables] if self.fitted else tables)

    def __str__(self) -> str:
        blocks = [self._advice()]
        if self._is_fitted_table(self.recommended):
            blocks.append(self._curves_table(_SUMMARY_CURVES))
        if self._trials:
            rows = [
                [
                    f"{name.replace('_', ' ')}: {self._name(trial.decay)}",
                    _cell(_interval(trial.recall_gain), "+"),
                    _cell(_interval(trial.mrr_gain), "+"),
                ]
                for name, trial in self._trials.items()
            ]
            title = f"{self._queries:,} queries, held out by {self._folds.by}"
            blocks.append(text_table([title, "gain in recall [95%]", "in MRR [95%]"], rows))
        return "\n\n".join([*blocks, f"{self._baseline_line()}\n{SEE_DETAILS}"])

    def _baseline_figures(self) -> dict[str, Any]:
        return {
            "given": self.baseline,
            "median": float(np.median(self._baselines)),
            "share_of_zeros": float(np.mean(self._baselines == 0)),
        }

    def _baseline_line(self) -> str:
        if self.baseline != "auto":
            return f"Measured with baseline={self.baseline!r}; pass it along with the decay."
        return (
            'Measured with baseline="auto": its median was {median:.3g}, '
            "and it was 0 for {share_of_zeros:.0%} of the queries."
        ).format_map(self._baseline_figures())

    def _advice(self) -> str:
        decay, gain, before = self.recommended, self.expected_gain, self.recall(None)
        if decay is None:
            reason = "No decay did clearly better on held-out queries"
            if not self._trials:
                reason = f"It takes {MIN_QUERIES} queries to show a gain; there are {self._queries}"
            recall = f"Recall@{self.k} is {before:.3f}"
            return f"Recommended: decay=None (do not decay)\n{reason}. {recall}."
        is_table = self._is_fitted_table(decay)
        name = "the fitted DecayTable, below" if is_table else f"decay={self._name(decay)}"
        advice = (
            f"Recommended: {name}\nExpected on new queries: {gain:+.3f} in recall@{self.k}, "
            f"from {before:.3f} with no decay to {before + gain:.3f}."
        )
        if self._trials["best_candidate"].recall_gain.low > gain:
            advice += "\nThe best candidate gains more, but the table spares rarely needed types."
        return advice

    def _is_fitted_table(self, decay: Decay) -> bool:
        return isinstance(decay, DecayTable) and decay is self.fitted

    def _name(self, decay: Decay) -> str:
        if self._is_fitted_table(decay):
            return "report.fitted"
        code = "no decay" if decay is None else as_code(decay)
        is_short = len(code) <= _CODE_WIDTH
        return code if is_short else f"report.candidates[{self.candidates.index(decay)}]"

    def _fitted_curves(self) -> list[dict[str, Any]]:
        """Return a row for each fitted curve: its types, and how often their needs were found."""
        if self.fitted is None:
            return []
        needs, groups = self._needs, curve_groups(self._needs)
        every_name = np.array([*needs.types.names, None], object)
        rows = []
        for group in range(groups.max() + 1):
            names, some = every_name[groups == group].tolist(), groups[needs.types.codes] == group
            curve = self.fitted
            if isinstance(curve, DecayTable):
                curve = curve.curves.get(names[0], curve.untyped)
            row = {"names": names, "curve": curve, "queries": len(np.unique(needs.query[some]))}
            if some.any():
                row |= {
                    "median_age_days": float(np.median(needs.age_days[some])),
                    "oldest_age_days": float(needs.age_days[some].max()),
                    "found_with_no_decay": float(np.mean(self._ranks[None][some] > 0)),
                    "found_held_out": float(np.mean(self._trials["fitted"].ranks[some] > 0)),
                }
            rows.append(row)
        return rows

    def _curves_table(self, most: int | None = None) -> str:
        rows = []
        for row in self._fitted_curves():
            names = shortened_list([name or "(no type)" for name in row["names"]], _NAME_WIDTH)
            curve = "no decay" if row["curve"] == FLAT_CURVE else as_code(row["curve"])
            queries = f"{row['queries']:,} {'query' if row['queries'] == 1 else 'queries'}"
            age = found = ""
            if row["queries"]:
                days = row["median_age_days"]
                age = f"{days:.2g} d" if days < 10 else f"{days:,.0f} d"
                found = f"{row['found_with_no_decay']:.0%} -> {row['found_held_out']:.0%}"
            rows.append([names, curve, queries, age, found])
        header = ["type", "curve", "needed by", "median age", "found, held out"]
        left_out = len(rows) - len(rows[:most])
        return text_table(header, rows[:most]) + (f"\nand {left_out} more" if left_out else "")

    def _mean(self, measure: Callable[[Ranks, Integers], Floats], decay: Decay, part: str) -> float:
        if decay not in self.candidates:
            raise ValueError(f"{decay!r} was not a candidate; pass it in candidates=")
        values = measure(self._ranks[decay], self._needs.query)
        some = values[self._parts[read_choice(part, "part", self._parts)]]
        return float(some.mean()) if len(some) else float("nan")

    @cached_property
    def _figures(self) -> dict[str, Any]:
        """Nested dicts of arrays, each of which has a value for every candidate."""
        later, query = self._parts["later"], self._needs.query
        ranks = np.array(list(self._ranks.values()))
        recall, mrr = recall_by_query(ranks, query), mrr_by_query(ranks, query)
        bands = np.searchsorted(_AGE_LIMITS, self._needs.age_days, "right")
        by_age = {}
        for band, label in enumerate(_BANDS):
            if (some := bands == band).any():
                by_age[label] = _bootstrap(
                    recall=recall_by_query(ranks[:, some], query[some]),
                    mrr=mrr_by_query(ranks[:, some], query[some]),
                )
        return {
            **_bootstrap(recall=recall, mrr=mrr),
            "later": _bootstrap(
                recall=recall[:, later], mrr=mrr[:, later], gain=(recall - recall[0])[:, later]
            ),
            "by_age": by_age,
        }


def _bootstrap(**measures: Floats) -> dict[str, dict[str, Floats]]:
    """Return the mean over queries and its 95% interval, for each measure and candidate."""
    values = np.array(list(measures.values()))
    rng, count = np.random.default_rng(0), values.shape[-1]
    means = [
        values @ np.bincount(rng.integers(0, count, count), minlength=count) / count
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [0.025, 0.975], axis=0)
    return {
        name: {"mean": values[at].mean(axis=1), "low": low[at], "high": high[at]}
        for at, name in enumerate(measures)
    }


def _figures_of(figures: dict[str, Any], candidate: int) -> dict[str, Any]:
    return {
        key: _figures_of(value, candidate) if isinstance(value, dict) else float(value[candidate])
        for key, value in figures.items()
    }


def _interval(gain: Gain) -> dict[str, float]:
    return {"mean": gain.mean, "low": gain.low, "high": gain.high}


def _cell(figure: dict[str, float], sign: str = "") -> str:
    return f"{figure['mean']:{sign}.3f} [{figure['low']:{sign}.3f}, {figure['high']:{sign}.3f}]"
