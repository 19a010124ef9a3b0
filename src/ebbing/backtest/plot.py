"""Pictures of policies and backtests. Each function returns a Matplotlib figure."""

from collections.abc import Sequence

import numpy as np

from ebbing.extras import needs

with needs("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

from ebbing.backtest.display import as_code, shortened_list
from ebbing.backtest.ranking_report import RankingReport
from ebbing.backtest.retention_report import RetentionReport
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.curves import Curve
from ebbing.ranking.table import DecayTable
from ebbing.retention.params import DecayParams
from ebbing.retention.score import retention_score

__all__ = ["curves", "frontier", "score"]

_POINTS = 1000
_LABEL_WIDTH = 45


def curves(
    decay: Curve | DecayTable | RankingReport = DecayTable(), *, days: float | None = None
) -> Figure:
    """Draw the share of its similarity that each memory type keeps as it ages.

    A report gives its fitted curves, up to the oldest age that was needed. Otherwise `days` is 730.
    """
    figure, axes = _figure("age in days", "share of similarity kept")
    if isinstance(decay, RankingReport):
        report = decay
        if report.fitted is None:
            raise ValueError("this report has no fit; draw one of its candidates")
        axes.set_title("" if report.recommended == report.fitted else "fitted, but not recommended")
        decay = report.fitted
        oldest = max(row.get("oldest_age_days", 0) for row in report.to_dict()["types"])
        days = days or oldest
    days = days or 730
    named = [(as_code(decay), decay)] if isinstance(decay, Curve) else list(decay.curves.items())
    if isinstance(decay, DecayTable):
        named.append(("no type", decay.untyped))
    names: dict[Curve, list[str]] = {}
    for name, curve in named:
        names.setdefault(curve, []).append(name)
    ages = np.linspace(0, days, _POINTS)
    for curve, sharing in names.items():
        label = shortened_list(sharing, _LABEL_WIDTH).replace("$", r"\$")
        axes.plot(ages, adjusted_similarity(1.0, ages, decay=curve), label=label)
    axes.set(xlim=(0, days), ylim=(0, 1.03))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def score(
    accessed_on: Sequence[float] = (),
    *,
    salience: float | None = None,
    params: DecayParams = DecayParams(),
    days: float = 180,
) -> Figure:
    """Draw one memory's retention score, given the days after its creation on which it is used."""
    accesses = np.sort(np.asarray(accessed_on, np.float64))
    ages = np.union1d(np.linspace(0, days, _POINTS), accesses[accesses <= days])
    counts = np.searchsorted(accesses, ages, side="right")
    since = ages - np.concatenate([[np.nan], accesses])[counts]
    scores = retention_score(ages, counts, since, salience, params=params)
    figure, axes = _figure("days since the memory was written", "retention score")
    axes.plot(ages, scores, label="score")
    axes.axhline(params.cold_threshold, color="C3", linestyle="--", label="cold threshold")
    if len(accesses):
        axes.plot(ages[since == 0], scores[since == 0], "o", color="C0", label="access")
    axes.set(xlim=(0, days), ylim=(0, None))
    axes.legend(frameon=False)
    return figure


def frontier(report: RetentionReport) -> Figure:
    """Draw the share stored against the share of needs lost, beside a TTL and LRU of each size."""
    # The fit has other proportions, so it lies off the line through the other candidates.
    rows = [
        row
        for params, row in zip(report.candidates, report.to_dict()["candidates"], strict=True)
        if params is None or params != report.fitted
    ]
    figure, axes = _figure("share of memories stored", "share of needs lost")
    lines = [("all", "retention score", "o"), ("lru", "LRU", "+"), ("ttl", "TTL", "x")]
    for key, label, marker in lines:
        points = sorted((row[key]["stored"], row[key]["lost"]) for row in rows)
        axes.plot(*zip(*points, strict=True), marker=marker, linewidth=1, label=label)
    best = report.stored(report.recommended), report.lost(report.recommended)
    axes.plot(*best, "o", markersize=13, fillstyle="none", color="black", label="recommended")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def _figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes
