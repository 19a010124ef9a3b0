"""Draws docs/recall.png: each peer's recall against its time, as it fetches more rows.

python -m benchmarks.index.recall_curves --locomo FILE --memora FILE --faiss-cache FOLDER
"""

import argparse
import timeit
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from benchmarks import data
from benchmarks.index.approximate import DECAYS, PEERS, QUERIES, K, Task, corpus

SIZES = [100_000, 1_000_000]


def milliseconds(search):
    seconds = timeit.timeit(search, number=1)
    if seconds < 0.22:
        seconds = min(timeit.repeat(search, number=1, repeat=3))
    return seconds / QUERIES * 1e3


def curve(task, name):
    """Return times and recalls, doubling what the peer fetches until it finds nearly all."""
    fetched, times, recalls = K, [], [0]

    def search():
        found[:] = task.with_peer(name, fetched)

    found = []
    while recalls[-1] < 0.995 and fetched < 20_000:
        times.append(milliseconds(search))
        recalls.append(task.recall(found))
        fetched *= 2
    return times, recalls[1:]


def draw(axes, task):
    for name in PEERS:
        axes.plot(*curve(task, name), marker=".", label=f"faiss {name}")
    axes.plot(milliseconds(task.with_ebbing), 1, "k*", markersize=12, label="Ebbing Index")
    axes.axhline(0.99, color="grey", linewidth=0.6)
    axes.set(xscale="log", ylim=(0.5, 1.03))
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FormatStrFormatter("%g"),
        minor_formatter=NullFormatter(),
    )


def picture():
    figure = Figure(figsize=(12, 6), layout="constrained")
    for rows, panels in zip(
        SIZES, figure.subplots(len(SIZES), len(DECAYS), sharey=True), strict=True
    ):
        for (words, decay), axes in zip(DECAYS.items(), panels, strict=True):
            draw(axes, Task(corpus(rows), decay))
            axes.set_title(f"{rows:,} vectors, {words.replace('`', '')}", fontsize="medium")
    figure.axes[0].legend(loc="lower right")
    figure.suptitle(f"Embeddings: {data.source().partition(' where')[0]}", fontsize="medium")
    figure.supxlabel("milliseconds a query, on one thread", fontsize="medium")
    figure.supylabel("share of the exact top 10 found", fontsize="medium")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--locomo", "--memora", "--faiss-cache"):
        parser.add_argument(option, help="as in benchmarks/conftest.py")
    given = parser.parse_args()
    data.locomo_path, data.memora_path = given.locomo, given.memora
    data.faiss_cache = given.faiss_cache
    picture().savefig(Path(__file__).parents[2] / "docs" / "recall.png")
