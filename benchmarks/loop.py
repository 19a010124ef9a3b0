"""Simulates logging and backtesting, prints the figures in docs/backtesting.md, and exits with 1
if a target is missed.

Each search goes through `retrieve` with a `Log`, and its answer cites the needed memories that it
was shown. The recommendation is then scored on the benchmark's complete labels.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ebbing
import ebbing.backtest
from benchmarks import datasets
from benchmarks.recall import FACT, MODELS, print_row, questions_of

SERVED = {"no decay": None, "default": ebbing.DecayTable(), "`fact`": FACT}
K = 10
EXPLORE = 0.1
# No recommendation may lose more recall than this to the served decay.
MAX_LOSS = 0.01
# Served under `fact`, every run on LoCoMo must come this near to no decay.
MAX_SHORTFALL = 0.02
# Served with no decay, the runs on Memora must gain this much on average.
MIN_GAIN = 0.02


class Asked(NamedTuple):
    """A question, with every memory of its history as a hit, best first."""

    hits: dict
    needed: set
    now: float

    def search(self, decay, log=None):
        def fetch(n):
            return {name: column[:n] for name, column in self.hits.items()}

        columns = ebbing.Columns(id="row")
        hits = ebbing.retrieve(fetch, k=K, now=self.now, decay=decay, columns=columns, log=log)
        return hits, self.needed.intersection(hit.item["row"] for hit in hits)

    def recall(self, decay):
        return len(self.search(decay)[1]) / len(self.needed)


class Run(NamedTuple):
    verdict: str
    gain: float  # of the recommendation over the served decay
    cost: float  # the recall that exploring lost, over all the searches


def asked_of(histories, model):
    for owner, history in enumerate(histories):
        for question in questions_of(history, model):
            hits = question.hits | {"owner": np.full(len(question.hits["row"]), owner)}
            if "memory_type" in history:
                hits["memory_type"] = history["memory_type"][hits["row"]]
            yield Asked(hits, set(question.needed.tolist()), question.now)


def simulate(questions, served, as_served, searches, seed):
    """`as_served` has each question's recall under the served decay."""
    lost = 0.0
    with tempfile.TemporaryDirectory() as directory:
        log = ebbing.backtest.Log(Path(directory, "log.sqlite3"), explore=EXPLORE, seed=seed)
        for at in np.random.default_rng(seed).integers(len(questions), size=searches):
            hits, cited = questions[at].search(served, log)
            log.needed(hits, cited)
            lost += as_served[at] - len(cited) / len(questions[at].needed)
        report = ebbing.backtest.ranking(log)
    gain = np.mean([each.recall(report.recommended) for each in questions] - as_served)
    return Run(report.verdict, gain, lost / searches)


def missed_targets(benchmark, served, gains, gain_of_no_decay):
    if min(gains) < -MAX_LOSS:
        yield f"a recommendation loses {-min(gains):.3f}"
    shortfall = gain_of_no_decay - min(gains)
    if (benchmark, served) == ("locomo", FACT) and shortfall > MAX_SHORTFALL:
        yield f"a recommendation is {shortfall:.3f} short of no decay"
    if (benchmark, served) == ("memora", None) and np.mean(gains) < MIN_GAIN:
        yield f"the mean gain is only {np.mean(gains):.3f}"


def measure(benchmark, questions, searches, seeds):
    """Print a row for each served decay, and yield the targets that are missed."""
    recalls = {
        decay: np.array([each.recall(decay) for each in questions]) for decay in SERVED.values()
    }
    for name, served in SERVED.items():
        runs = [simulate(questions, served, recalls[served], searches, n) for n in range(seeds)]
        gains, verdicts = [run.gain for run in runs], Counter(run.verdict for run in runs)
        print_row(
            benchmark,
            name,
            f"{recalls[served].mean():.3f}",
            f"{np.mean(gains):+.3f}",
            f"{min(gains):+.3f}",
            " / ".join(str(verdicts[each]) for each in ("change", "keep", "cannot tell")),
            f"{np.mean([run.cost for run in runs]):.3f}",
        )
        sys.stdout.flush()
        for miss in missed_targets(
            benchmark, served, gains, np.mean(recalls[None] - recalls[served])
        ):
            yield f"{benchmark}, {name}: {miss}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    read = datasets.scores
    parser.add_argument("--scores", type=read, required=True, metavar="FILE", help=read.__doc__)
    parser.add_argument("--model", choices=["MiniLM", "e5"], default="MiniLM")
    parser.add_argument("--benchmarks", nargs="+", metavar="NAME", help="by default, all")
    parser.add_argument("--searches", type=int, default=5000, help="in each run")
    parser.add_argument("--seeds", type=int, default=5, help="runs for each served decay")
    given = parser.parse_args()
    print_row(
        "benchmark",
        "served",
        "its recall",
        "mean gain",
        "worst gain",
        "change / keep / cannot tell",
        "cost of exploring",
    )
    missed = []
    for benchmark in given.benchmarks or given.scores:
        questions = list(asked_of(given.scores[benchmark], MODELS[given.model]))
        missed += measure(benchmark, questions, given.searches, given.seeds)
    print(f"\ntargets missed: {len(missed)}", *missed, sep="\n")
    sys.exit(bool(missed))
