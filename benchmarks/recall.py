"""Prints the figures in docs/evidence.md, and exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import ebbing
from benchmarks import datasets
from ebbing.store import Store

FACT = ebbing.DecayTable().curves["fact"]
POLICIES = {
    "no decay": {"decay": None},
    "untyped": {"decay": ebbing.DecayTable()},
    "untyped, baseline 0": {"decay": ebbing.DecayTable(), "baseline": 0},
    "fact": {"decay": FACT},
    "fact, baseline 0": {"decay": FACT, "baseline": 0},
}
# The targets are for this k.
TARGET_K = 10
# With a crowded model, a policy may lose this much recall to no decay.
MAX_LOSS = {"untyped": 0.02, "fact": 0.13}
MIN_SHARE_AT_ZERO = 0.85
ORDINARY_BENCHMARKS = ("locomo", "memora", "beam")
# Fusion and `around` are measured on lists of this many hits.
LIST_HITS = 60
RRF_CONSTANT = 60
# The least recall, by model, questions and method.
LEAST_RECALL = {
    ("MiniLM", "locomo", "fuse"): 0.67,
    ("MiniLM", "realtalk", "fuse"): 0.465,
    ("MiniLM", "with a period", "around, retrieve"): 0.59,
}


@dataclass(frozen=True)
class Model:
    field: str
    is_crowded: bool = False
    offset: float = 0.0
    scale: float = 1.0
    normalize: str | None = None


MODELS = {
    "e5": Model("e5", is_crowded=True),
    "MiniLM": Model("minilm"),
    "MiniLM, squeezed": Model("minilm", is_crowded=True, offset=0.7, scale=0.2),
    "mpnet": Model("mpnet"),
    "cross-encoder": Model("cross_encoder", normalize="sigmoid"),
}


@dataclass(frozen=True)
class Question:
    """`hits` has the columns `row`, `similarity` and `created_at`, best first."""

    hits: dict
    needed: np.ndarray
    now: float
    normalize: str | None

    def keeping(self, which):
        return replace(self, hits={name: column[which] for name, column in self.hits.items()})


def questions_of(history, model):
    scores = model.offset + model.scale * history[model.field].astype(float)
    for score, needed, now in zip(scores, history["needed"], history["asked_at"], strict=True):
        rows = np.argsort(-score, kind="stable")[: np.isfinite(score).sum()]
        hits = {"row": rows, "similarity": score[rows], "created_at": history["created_at"][rows]}
        yield Question(hits, np.flatnonzero(needed), now, model.normalize)


def among_twelve(question, rng):
    """Keep the needed memories, and random others."""
    is_needed = np.isin(question.hits["row"], question.needed)
    return question.keeping(np.sort(np.argsort(rng.random(len(is_needed)) - is_needed)[:12]))


def by_rerank(question, **options):
    hits = ebbing.rerank(question.hits, now=question.now, normalize=question.normalize, **options)
    return [hit.item["row"] for hit in hits], hits.baseline


def by_retrieve(question, **options):
    def fetch(n):
        return question.keeping(slice(n)).hits

    hits = ebbing.retrieve(fetch, now=question.now, normalize=question.normalize, **options)
    return [hit.item["row"] for hit in hits], hits.baseline


def by_top_k(question, **options):
    ages = ebbing.days_since(question.hits["created_at"], now=question.now)
    best = ebbing.top_k(question.hits["similarity"], ages, **options)
    return question.hits["row"][best.ids], best.baseline


def by_search(history, query, now, **options):
    ages = ebbing.days_since(history["created_at"], now=now)
    best = ebbing.search(history["e5_vectors"], query, ages, **options)
    return best.ids, best.baseline


def by_index(index, query, **options):
    best = index.search(query, **options)
    return best.ids, best.baseline


def by_store(store, query, **options):
    hits = store.search(query, actor=None, **options)
    return [int(hit.key) for hit in hits], hits.baseline


def recall_of(rows, needed):
    return len(set(rows) & set(needed)) / len(needed)


class Tally:
    """One call's recall under each policy, and the automatic baselines that it reported."""

    def __init__(self):
        self.recalls = defaultdict(list)
        self.baselines = []

    def add(self, call, asked, needed, k):
        for policy, options in POLICIES.items():
            rows, baseline = call(asked, k=k, **options)
            self.recalls[policy].append(recall_of(rows, needed))
            if policy == "fact":
                self.baselines.append(baseline)

    def recall(self, policy):
        return np.mean(self.recalls[policy])

    def share_at_zero(self):
        return np.mean(np.equal(self.baselines, 0))


def on_scores(histories, model, k):
    tallies, rng = defaultdict(Tally), np.random.default_rng(0)
    for history in histories:
        for question in questions_of(history, model):
            needed = question.needed
            tallies["rerank"].add(by_rerank, question, needed, k)
            tallies["retrieve"].add(by_retrieve, question, needed, k)
            if model.normalize is None:  # top_k takes only similarities
                tallies["top_k"].add(by_top_k, question, needed, k)
            tallies["20 hits"].add(by_rerank, question.keeping(slice(20)), needed, k)
            tallies["12 memories"].add(by_rerank, among_twelve(question, rng), needed, min(k, 3))
    return tallies


def on_vectors(histories, k):
    tallies = defaultdict(Tally)
    for history in histories:
        vectors, created = history["e5_vectors"], history["created_at"]
        rows = np.arange(len(vectors))
        index = ebbing.Index(vectors.shape[1])
        index.add(rows, vectors, created)
        with tempfile.TemporaryDirectory() as directory, Store.open(directory) as store:
            store.write_many(rows.astype(str), rows.astype(str), vectors, now=created)
            calls = {
                "search": partial(by_search, history),
                "Index": partial(by_index, index),
                "Store": partial(by_store, store),
            }
            questions = history["e5_queries"], history["needed"], history["asked_at"]
            for query, needed, now in zip(*questions, strict=True):
                for name, call in calls.items():
                    tallies[name].add(partial(call, now=now), query, np.flatnonzero(needed), k)
    return tallies


def keyword_hits(history):
    """Yield each question's best hits by BM25, under which 0 is no match."""
    for question in questions_of(history, Model("bm25")):
        matches = np.flatnonzero(question.hits["similarity"] > 0)
        yield question.keeping(matches[:LIST_HITS]).hits


def reciprocal_rank_fusion(lists):
    scores = defaultdict(float)
    for hits in lists:
        for rank, row in enumerate(hits["row"], 1):
            scores[row] += 1 / (RRF_CONSTANT + rank)
    return sorted(scores, key=scores.get, reverse=True)


def by_each_method(question, words, period, k):
    """Return the best k rows under each way to search. `period` is NaN if none is named."""

    def best(hits, **options):
        return [hit.item["row"] for hit in ebbing.rerank(hits, k=k, now=question.now, **options)]

    vectors = question.keeping(slice(LIST_HITS)).hits
    fused = ebbing.fuse([vectors, words], columns=ebbing.Columns(id="row"))
    rows = {
        "vectors": vectors["row"][:k],
        "vectors, decay": best(vectors),
        "BM25": words["row"][:k],
        "RRF": reciprocal_rank_fusion([vectors, words])[:k],
        "fuse, no decay": best(fused, decay=None),
        "fuse": best(fused),
    }
    if np.isnan(period).any():
        return rows
    start, end = period
    return rows | {
        "window": best(vectors, since=start, until=end),
        "window, retrieve": by_retrieve(question, k=k, since=start, until=end)[0],
        "around": best(vectors, around=(start, end)),
        "around, retrieve": by_retrieve(question, k=k, around=(start, end))[0],
        "fuse and around": best(fused, around=(start, end)),
    }


def on_two_lists(benchmarks, k):
    """Return each method's recalls, by model and by benchmark or "with a period"."""
    recalls = defaultdict(lambda: defaultdict(list))
    for model in ("MiniLM", "e5"):
        for benchmark, histories in benchmarks.items():
            for history in [each for each in histories if {"bm25", "period"} <= each.keys()]:
                questions = questions_of(history, MODELS[model])
                asked = zip(questions, keyword_hits(history), history["period"], strict=True)
                for question, words, period in asked:
                    groups = [benchmark] if np.isnan(period).any() else [benchmark, "with a period"]
                    for method, rows in by_each_method(question, words, period, k).items():
                        for group in groups:
                            recalls[model, group][method].append(recall_of(rows, question.needed))
    return recalls


def print_two_lists(recalls):
    """Print a row for each set of questions, with the methods that apply to all of them."""
    print(f"\nlists of {LIST_HITS} hits\n")
    for (model, group), methods in sorted(recalls.items()):
        count = len(methods["vectors"])
        cells = [
            f"{name} {np.mean(each):.3f}" for name, each in methods.items() if len(each) == count
        ]
        print_row(model, group, f"{count} questions", *cells)


def missed_targets(benchmark, model, call, tally):
    """Yield a sentence for each. Only a call that may see every memory has to gain on Memora."""
    sees_all = call not in ("20 hits", "12 memories")
    if MODELS[model].is_crowded:
        for policy, most in MAX_LOSS.items():
            loss = tally.recall("no decay") - tally.recall(policy)
            if loss > most:
                yield f"{policy} loses {loss:.3f}, which is over {most}"
            if benchmark == "memora" and sees_all and loss >= 0:
                yield f"{policy} gains nothing: it loses {loss:.3f}"
    elif model == "MiniLM" and benchmark in ORDINARY_BENCHMARKS and sees_all:
        share = tally.share_at_zero()
        if share < MIN_SHARE_AT_ZERO:
            yield f"the baseline is 0 for only {share:.0%} of the questions"


def print_row(*cells):
    print("|", " | ".join(cells), "|")


def print_table(call, tallies):
    print(f"\n{call}\n")
    print_row("model", "benchmark", *POLICIES, '"auto" is 0')
    for (model, benchmark), tally in tallies.items():
        recalls = [f"{tally.recall(policy):.3f}" for policy in POLICIES]
        print_row(model, benchmark, *recalls, f"{tally.share_at_zero():.0%}")


def measure(benchmarks, k):
    """Return each call's tallies, by model and benchmark."""
    results = defaultdict(dict)
    for name, model in MODELS.items():
        for benchmark, histories in benchmarks.items():
            if model.field in histories[0]:
                for call, tally in on_scores(histories, model, k).items():
                    results[call][name, benchmark] = tally
    for benchmark, histories in benchmarks.items():
        if "e5_vectors" in histories[0]:
            for call, tally in on_vectors(histories, k).items():
                results[call]["e5", benchmark] = tally
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    read = datasets.scores
    parser.add_argument("--scores", type=read, required=True, metavar="FILE", help=read.__doc__)
    parser.add_argument("-k", type=int, default=TARGET_K, help="how many hits to return")
    given = parser.parse_args()
    results = measure(given.scores, given.k)
    for call, tallies in results.items():
        print_table(call, tallies)
    two_lists = on_two_lists(given.scores, given.k)
    print_two_lists(two_lists)
    if given.k == TARGET_K:
        missed = [
            f"{call}, {model}, {benchmark}: {miss}"
            for call, tallies in results.items()
            for (model, benchmark), tally in tallies.items()
            for miss in missed_targets(benchmark, model, call, tally)
        ]
        missed += [
            f"{method}, {model}, {group}: recall is under {least}"
            for (model, group, method), least in LEAST_RECALL.items()
            if (model, group) in two_lists and np.mean(two_lists[model, group][method]) < least
        ]
        print(f"\ntargets missed: {len(missed)}", *missed, sep="\n")
        sys.exit(bool(missed))
