"""Prints the figures in docs/backtesting.md: python -m benchmarks.evidence --help"""

import time
from statistics import geometric_mean

import numpy as np

import ebbing
from benchmarks import datasets
from benchmarks.recall import MODELS, questions_of
from ebbing import DecayTable, Exponential, Linear, backtest

FACT = Linear(1, floor=0.5)
UNTYPED = DecayTable().untyped
FIXED = [None, Exponential(30, 0), Linear(2, 0.3), FACT, Linear(0.3, 0.7), UNTYPED]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    report = call(*arguments, **options)
    print(f"{report}\n({time.perf_counter() - start:.2f} s)\n")
    return report


def print_fixed(history):
    report = backtest.ranking(**history, candidates=[*FIXED, DecayTable()])
    for decay in report.candidates:
        halves = [f"{report.recall(decay, part):.3f}" for part in ("earlier", "later")]
        print(f"recall@10 {report.recall(decay):.3f} (halves {', '.join(halves)})  {decay!r}")


def recall_by_persona(history):
    """Follow the recommendation made without each persona, and score it on that persona."""
    found = 0
    for persona in range(datasets.PERSONAS):
        is_own = history["asked_by"] % datasets.PERSONAS == persona
        decay = backtest.ranking(**datasets.asking(history, ~is_own)).recommended
        report = backtest.ranking(**datasets.asking(history, is_own), candidates=[decay])
        found += report.recall(decay) * is_own.sum()
    return found / len(history["asked_by"])


def print_null_check(title, history_of, seeds):
    reports = (backtest.ranking(**history_of(np.random.default_rng(seed))) for seed in range(seeds))
    print(f"{title}: do not decay in {sum(r.recommended is None for r in reports)} of {seeds}\n")


def on_memora(history, seeds):
    def shuffled(rng):
        columns = {name: history[name].copy() for name in ("created_at", "memory_type")}
        for column in columns.values():
            for owner in np.unique(history["owner"]):
                is_own = history["owner"] == owner
                column[is_own] = rng.permutation(column[is_own])
        return history | columns

    report = timed(backtest.ranking, **history)
    print_fixed(history)
    print(f"the table, on the queries that it was fitted to: {report.recall(report.fitted):.3f}")
    print(f"a table, on each persona left out: {recall_by_persona(history):.3f}")
    untyped = recall_by_persona(history | {"memory_type": None})
    print(f"one curve, on each persona left out: {untyped:.3f}")
    print_null_check("dates and types shuffled within each history", shuffled, seeds)


def on_memora_with_e5(histories):
    """As `recall_by_persona`, from scores. Each query has every memory of its history as a hit."""
    parts = []
    for owner, history in enumerate(histories):
        for question in questions_of(history, MODELS["e5"]):
            rows = question.hits["row"]
            same = {"query": len(parts), "asked_at": question.now, "owner": owner}
            parts.append(
                question.hits
                | {name: np.full(len(rows), value) for name, value in same.items()}
                | {"memory_type": history["memory_type"][rows]}
                | {"needed": np.isin(rows, question.needed)}
            )
    hits = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    timed(backtest.ranking, hits)
    found = 0
    for persona in range(datasets.PERSONAS):
        is_own = hits["owner"] % datasets.PERSONAS == persona
        own, others = ({name: hits[name][some] for name in hits} for some in (is_own, ~is_own))
        decay = backtest.ranking(others).recommended
        found += backtest.ranking(own, candidates=[decay]).recall(decay) * len(set(own["query"]))
    print(f"with e5, a table, on each persona left out: {found / len(parts):.3f}\n")


def on_locomo(history, seeds):
    def resampled(rng):
        types = rng.choice(list(DecayTable().curves), len(history["owner"]))
        half = datasets.asking(history, rng.random(len(history["asked_by"])) < 0.5)
        return half | {"memory_type": types}

    timed(backtest.ranking, **history)
    print_fixed(history)
    print_null_check("a random half of the questions, and random types", resampled, seeds)

    vectors, owner, asked_by = history["vectors"], history["owner"], history["asked_by"]
    now = history["asked_at"][np.unique(asked_by, return_index=True)[1]]
    ages = (now[owner] - history["created_at"]) / datasets.DAY
    for decay in (FACT, Exponential(30, 0)):
        wrong = 0
        for question, by in zip(history["queries"], asked_by, strict=True):
            fetched = ebbing.search(vectors, question, ages, k=30, decay=None, where=owner == by)
            exact = ebbing.search(vectors, question, ages, decay=decay, where=owner == by)
            usual = ebbing.top_k(
                fetched.similarity, fetched.age_days, decay=decay, baseline=exact.baseline
            )
            wrong += set(fetched.ids[usual.ids]) != set(exact.ids)
        print(f"reranking the top 30 misses the true top 10: {wrong / len(asked_by):.0%}  {decay}")
    scores, needed = ebbing.retention_score(ages), np.concatenate(history["needed"])
    print(f"of {len(ages):,}, cold at 0.5: {sum(scores < 0.5):,}; at 0.2: {sum(scores < 0.2):,}")
    print(f"needed turns that are cold: {np.mean(scores[needed] < 0.5):.0%}\n")
    # Each conversation is moved in time, so that all end together.
    ending = now.max() - ages * datasets.DAY
    timed(backtest.retention, ending, needed, np.full(len(needed), now.max()))


def on_logs(logs):
    ratios = {"idle": [], "lru": []}
    for name, log in logs.items():
        print(name)
        timed(backtest.retention, *log)
        for max_stored in (0.1, 0.25):
            report = timed(backtest.retention, *log, max_stored=max_stored)
            row = report.to_dict()["candidates"][report.candidates.index(report.recommended)]
            for baseline, values in ratios.items():
                values.append(row["all"]["lost"] / row[baseline]["lost"])
    print(f"losses over LRU's, by idle time: {geometric_mean(ratios['idle']):.3f}")
    print(f"losses over LRU's, by count: {geometric_mean(ratios['lru']):.3f}")


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="runs of each check on noise")
    read = datasets.scores
    parser.add_argument("--scores", type=read, metavar="FILE", help=read.__doc__)
    given = parser.parse_args()
    ebbing.show_config()
    if given.memora:
        on_memora(given.memora, given.seeds)
    if given.scores:
        on_memora_with_e5(given.scores["memora"])
    if given.locomo:
        on_locomo(given.locomo, given.seeds)
    if given.logs:
        on_logs(given.logs)
