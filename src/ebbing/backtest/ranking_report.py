"""`RankingReport`: a recommended decay with its evidence, and recall and MRR for each candidate."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ebbing.backtest import measures
from ebbing.backtest.display import SEE_DETAILS, as_code, shortened_list, text_table
from ebbing.backtest.history import History, Needs
from ebbing.backtest.measures import Measure, Ranks
from ebbing.backtest.table_fit import FLAT_CURVE, curve_groups
from ebbing.backtest.validation import GAIN_THAT_MATTERS, MIN_QUESTIONS, Folds, Trial, Verdict
from ebbing.inputs.parameters import read_choice
from ebbing.kernels.interface import Booleans
from ebbing.ranking.baseline import Baseline
from ebbing.ranking.curves import Curve
from ebbing.ranking.policy import Decay
from ebbing.ranking.table import DecayTable
from ebbing.settings import as_toml, ranking_section

_AGE_LIMITS = (7, 30, 90, 365)
_BANDS = [*[f"{low}-{high}d" for low, high in pairwise((0, *_AGE_LIMITS))], f"{_AGE_LIMITS[-1]}d+"]
# With fewer searches that showed other hits, finding no need among those hits says little.
_MIN_EXPLORED = 20
# These keep the summary within one screen.
_NAME_WIDTH = 24
_CODE_WIDTH = 50
_SUMMARY_CURVES = 11


class Findings(NamedTuple):
    served: Decay
    ranks: dict[Decay, Ranks]
    folds: Folds
    fitted: Trial | None
    best_candidate: Trial | None  # None if there are too few questions
    chosen: Trial | None  # None keeps the served decay
    possible_gain: float  # the highest that any decay's interval allows
    left_out: int  # searches that could not show the served decay's top k
    explored: float | None  # searches expected to show other hits; None if labels are complete


class RankingReport:
    """What `ranking` found. Print it for the recommendation; `details` and `to_dict` hold the rest.

    Attributes
    ----------
    verdict : "change", "keep" or "cannot tell"
        Whether another decay gains clearly on questions that were held out from choosing it. If
        none does, "keep" says that the history rules out a gain that matters.
    recommended : decay or None
        That other decay, or else the served one. None means "do not decay".
    served : decay or None
        The decay from which gains are measured.
    expected_gain : float
        The gain in recall on the held-out questions, which is what to expect on new ones.
    fitted : DecayTable, curve or None
        The fit to all the queries, whether or not it is recommended.
    candidates : list
        Every decay that `recall` and `mrr` take. No decay comes first.
    baseline : float or "auto"
        As it was given or logged. The results hold for calls that are given the same.
    k : int
    """

    def __init__(
        self, history: History, findings: Findings, k: int, baseline: float | None
    ) -> None:
        self._needs, self._question = history.needs, history.question
        self._baselines = history.baselines
        self._findings, self._ranks = findings, findings.ranks
        self._queries, self._questions = len(history.question), int(history.question.max()) + 1
        half = self._queries // 2
        self._parts = {"all": slice(None), "earlier": slice(half), "later": slice(half, None)}
        fit, chosen = findings.fitted, findings.chosen
        trials = {"fitted": fit, "best_candidate": findings.best_candidate}
        self._trials = {name: trial for name, trial in trials.items() if trial}
        self.k = k
        self.baseline: Baseline = "auto" if baseline is None else baseline
        self.candidates = list(findings.ranks)
        self.served = findings.served
        self.fitted = cast(Curve | DecayTable, fit.decay) if fit else None
        self.recommended = chosen.decay if chosen else self.served
        self.expected_gain = chosen.recall_gain.mean if chosen else 0.0
        self.verdict: Verdict = "change" if chosen else "cannot tell" if self._doubt() else "keep"

    def recall(self, decay: Decay, part: str = "all") -> float:
        """Return the mean share of needed rows found by all, ``earlier`` or ``later`` queries.

        This flatters a decay that was chosen on these queries, which `expected_gain` does not.
        Without complete labels, it is a share of only the needs that could have been shown.
        """
        return self._mean(measures.recall, decay, part)

    def mrr(self, decay: Decay, part: str = "all") -> float:
        """Return the mean of 1 / the rank of the first needed row, 0 where none is in the top k.

        Without complete labels, the mean is over every needed row.
        """
        return self._mean(measures.mrr, decay, part)

    def to_toml(self) -> str:
        """Return the recommendation, and any fixed baseline, as a section of the settings file."""
        return as_toml({"ranking": ranking_section(self.recommended, self.baseline)})

    def to_dict(self) -> dict[str, Any]:
        """Return plain data. Each figure has its `mean` and a 95% interval."""
        return {
            "k": self.k,
            "queries": self._queries,
            "questions": self._questions,
            "left_out": self._findings.left_out,
            "labels_are_complete": self._needs.chance is None,
            "baseline": self._baseline_figures(),
            "verdict": self.verdict,
            "served": self.served and self.served.to_dict(),
            "recommended": self.recommended and self.recommended.to_dict(),
            "expected_gain": self.expected_gain,
            "folds_by": self._findings.folds.by,
            "held_out": {
                name: {
                    "decay": trial.decay and trial.decay.to_dict(),
                    "recall_gain": trial.recall_gain._asdict(),
                    "mrr_gain": trial.mrr_gain._asdict(),
                    "holds_up": trial.holds_up,
                }
                for name, trial in self._trials.items()
            },
            "types": [row | {"curve": row["curve"].to_dict()} for row in self._fitted_curves()],
            "candidates": list(map(self._figures, self.candidates)),
        }

    def details(self) -> str:
        """Return the fitted curves, and tables of every candidate overall and by age."""
        figures = list(map(self._figures, self.candidates))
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
                    _cell(trial.recall_gain._asdict(), "+"),
                    _cell(trial.mrr_gain._asdict(), "+"),
                ]
                for name, trial in self._trials.items()
            ]
            title = f"{self._questions:,} questions, held out by {self._findings.folds.by}"
            blocks.append(text_table([title, "gain in recall [95%]", "in MRR [95%]"], rows))
        notes = [*self._label_lines(), self._baseline_line(), SEE_DETAILS]
        return "\n\n".join([*blocks, "\n".join(notes)])

    def _label_lines(self) -> list[str]:
        if self._needs.chance is None:
            return ["The labels were taken as complete: a need counts whether or not it was shown."]
        lines = ["Recall counts only the needs that could have been shown."]
        if count := self._findings.left_out:
            lines.append(
                f"Left out: {count:,} searches that could not show the served decay's hits."
            )
        return lines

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

    def _doubt(self) -> str | None:
        """Say why finding no gain does not show that there is none."""
        explored, possible = self._findings.explored, self._findings.possible_gain
        if explored is not None and explored < _MIN_EXPLORED:
            return "too few searches could show other hits. Log more, with explore above 0"
        if not self._trials:
            return f"it takes {MIN_QUESTIONS} distinct questions, and it has {self._questions}"
        if possible > GAIN_THAT_MATTERS:
            return (
                f"no gain is clear, but one of {possible:.3f} is not ruled out. Log more questions"
            )
        return None

    def _advice(self) -> str:
        decay, gain = self.recommended, self.expected_gain
        name = "decay=None (do not decay)" if decay is None else f"decay={self._name(decay)}"
        if self.verdict != "change":
            doubt = self._doubt()
            reason = f"No other decay gains over {GAIN_THAT_MATTERS} in recall@{self.k}"
            reason = f"This log cannot tell: {doubt}" if doubt else reason
            return f"Recommended: stay with {name}\n{reason}."
        name = "the fitted DecayTable, below" if self._is_fitted_table(decay) else name
        before = self.recall(self.served)
        advice = (
            f"Recommended: {name}\nExpected on new queries: {gain:+.3f} in recall@{self.k}, "
            f"from {before:.3f} with {self._name(self.served)} to {before + gain:.3f}."
        )
        if self._is_fitted_table(decay) and self._trials["best_candidate"].recall_gain.low > gain:
            advice += "\nThe best candidate gains more, but the table spares rarely needed types."
        return advice

    def _is_fitted_table(self, decay: Decay) -> bool:
        return isinstance(decay, DecayTable) and decay is self.fitted

    def _name(self, decay: Decay) -> str:
        if self._is_fitted_table(decay):
            return "report.fitted"
        code = "no decay" if decay is None else as_code(decay)
        if len(code) <= _CODE_WIDTH:
            return code
        is_served = decay == self.served
        return (
            "report.served" if is_served else f"report.candidates[{self.candidates.index(decay)}]"
        )

    def _fitted_curves(self) -> list[dict[str, Any]]:
        """Return a row for each fitted curve: its types, and how often their needs were found."""
        if self.fitted is None:
            return []
        needs, groups = self._needs, curve_groups(self._needs)
        every_name = np.array([*needs.types.names, None], object)
        weight, rows = measures.need_weights(needs), []
        ranks = {
            "found_with_no_decay": self._ranks[None],
            "found_as_served": self._ranks[self.served],
            "found_held_out": self._trials["fitted"].ranks,
        }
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
                }
                for name, of_need in ranks.items():
                    row[name] = float(np.average(of_need[some] > 0, weights=weight[some]))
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
                found = f"{row['found_as_served']:.0%} -> {row['found_held_out']:.0%}"
            rows.append([names, curve, queries, age, found])
        header = ["type", "curve", "needed by", "median age", "found, held out"]
        left_out = len(rows) - len(rows[:most])
        return text_table(header, rows[:most]) + (f"\nand {left_out} more" if left_out else "")

    def _mean(self, measure: Callable[[Ranks, Needs], Measure], decay: Decay, part: str) -> float:
        if decay not in self.candidates:
            raise ValueError(f"{decay!r} was not a candidate; pass it in candidates=")
        some = self._parts[read_choice(part, "part", self._parts)]
        return measure(self._ranks[decay], self._needs).part(some).mean()

    def _figures(self, decay: Decay) -> dict[str, Any]:
        """Return one candidate's recall and MRR: overall, in the later half, and by age."""
        needs, ranks = self._needs, self._ranks[decay]

        def both(some: Booleans) -> dict[str, Any]:
            part = ranks[some], needs.take(some)
            return {
                name: measure(*part).interval(self._question, least=0.0)._asdict()
                for name, measure in (("recall", measures.recall), ("mrr", measures.mrr))
            }

        gain = measures.recall(ranks, needs).minus(measures.recall(self._ranks[self.served], needs))
        later = both(needs.query >= self._queries // 2)
        later["gain"] = gain.part(self._parts["later"]).interval(self._question)._asdict()
        bands = np.searchsorted(_AGE_LIMITS, needs.age_days, "right")
        return {
            "decay": decay and decay.to_dict(),
            **both(np.ones(len(ranks), np.bool_)),
            "later": later,
            "by_age": {_BANDS[band]: both(bands == band) for band in np.unique(bands)},
        }


def _cell(figure: dict[str, float], sign: str = "") -> str:
    return f"{figure['mean']:{sign}.3f} [{figure['low']:{sign}.3f}, {figure['high']:{sign}.3f}]"
