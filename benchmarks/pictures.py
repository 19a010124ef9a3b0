"""Draws the manual's pictures. The speed ratios are read from docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from ebbing import backtest
from ebbing.backtest import plot
from tests.backtest.workloads import access_log

DOCS = Path(__file__).parents[1] / "docs"
# How the row starts in the table, the peer, and the label.
HEADLINES = [
    ("`retention_score`, 1,000,000 rows, workers=1", "NumPy", "retention_score, 1M rows"),
    ("`adjusted_similarity`, 1,000,000 rows, encoded", "NumPy", "adjusted_similarity, 1M rows"),
    ("`top_k`, k=10 of 1,000,000, random", "NumPy", "top_k, 10 of 1M"),
    ("`rerank`, 50 dicts", "Python", "rerank, 50 dicts"),
    ("`Index.search`, 1,000,000 x 384 clustered, workers=1", "faiss", "Index.search, 1M x 384"),
    ("`plan_sweep`, 1,000,000 rows of arrays |", "NumPy", "plan_sweep, 1M rows"),
    (
        "`sql.sweep` on SQLite, 1,000,000 rows, 0.5% due, applied",
        "one `UPDATE`",
        "sql.sweep, SQLite, 1M rows",
    ),
]


def speed():
    table = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    ratios = [
        float(re.search(rf"\| {re.escape(work)}.*?{peer} ([\d.]+)x", table)[1])
        for work, peer, _ in HEADLINES
    ]
    figure = Figure(figsize=(7.5, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="times as fast", xlim=(0, 1.3 * max(ratios)))
    bars = axes.barh([label for _, _, label in HEADLINES], ratios)
    peers = [peer.replace("`", "") for _, peer, _ in HEADLINES]
    axes.bar_label(
        bars, [f"{r:.1f}x {peer}" for r, peer in zip(ratios, peers, strict=True)], padding=3
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    plot.curves().savefig(DOCS / "curves.png")
    plot.score(accessed_on=[10, 30, 55]).savefig(DOCS / "score.png")
    plot.frontier(backtest.retention(*access_log(10_000, 100_000))).savefig(DOCS / "frontier.png")
    speed().savefig(DOCS / "speed.png")
