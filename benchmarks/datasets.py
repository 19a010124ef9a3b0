"""Reads the public data sets, which are not in this repository.

Each is an .npz file. Times are epoch seconds, and vectors come from all-MiniLM-L6-v2 unless
another model is named.
"""

import argparse
from collections import defaultdict

import numpy as np

DAY = 86_400
LOGS = ("pytest", "curl", "tldr")
PERSONAS = 5


def parser(description):
    """Return a parser that takes each data set's path, and reads the file."""
    result = argparse.ArgumentParser(description=description)
    for name, read in {"memora": memora, "locomo": locomo, "logs": access_logs}.items():
        result.add_argument(f"--{name}", type=read, metavar="FILE", help=read.__doc__)
    return result


def memora(path):
    """Memora: `vectors`, `created_at`, `memory_type` and `owner` for each memory; `queries`,
    `asked_at` and `asked_by` for each question, with its rows in `needed`, cut at
    `needed_offsets`. Owners n, n + 5 and n + 10 are one persona's histories.
    """
    same = ("vectors", "created_at", "memory_type", "owner", "queries", "asked_at", "asked_by")
    with np.load(path) as saved:
        needed = np.split(saved["needed"], saved["needed_offsets"][1:-1])
        return {name: saved[name] for name in same} | {"needed": needed}


def locomo(path):
    """LoCoMo: `turn_vectors`, `turn_timestamps` and `turn_conversation`; `question_vectors` and
    `question_conversation`, with each question's turns in `evidence`, cut at `evidence_offsets`.
    """
    with np.load(path) as saved:
        created, owner = saved["turn_timestamps"], saved["turn_conversation"]
        ends = np.array([created[owner == each].max() for each in range(owner.max() + 1)])
        return {
            "vectors": saved["turn_vectors"],
            "created_at": created,
            "owner": owner,
            "queries": saved["question_vectors"],
            "asked_at": ends[saved["question_conversation"]] + DAY,
            "asked_by": saved["question_conversation"],
            "needed": np.split(saved["evidence"], saved["evidence_offsets"][1:-1]),
        }


def access_logs(path):
    """Access logs: `NAME_created_at`, `NAME_accessed` and `NAME_accessed_at` for each of pytest,
    curl and tldr.
    """
    parts = ("created_at", "accessed", "accessed_at")
    with np.load(path) as saved:
        return {name: [saved[f"{name}_{part}"] for part in parts] for name in LOGS}


def scores(path):
    """Scores, under keys such as `locomo/0/e5`: a benchmark, a history and a field. `created_at`
    has a time for each memory, and `asked_at` for each question. These are matrices of questions
    by memories: `needed`, which is boolean; the cosines `e5`, `minilm` and `mpnet`; and the logits
    `cross_encoder`. A NaN is no hit. `e5_vectors` and `e5_queries` are embeddings. `bm25` is
    such a matrix too, in which 0 is no hit. `period` has the start and end that each question
    names, or NaN. Those two, and any model's fields, may be left out.
    """
    benchmarks = defaultdict(lambda: defaultdict(dict))
    with np.load(path) as saved:
        for key in saved:
            name, history, field = key.split("/")
            benchmarks[name][history][field] = saved[key]
    return {name: list(histories.values()) for name, histories in benchmarks.items()}


def asking(history, is_kept):
    """Return a history with only some of its queries."""
    kept = {name: history[name][is_kept] for name in ("queries", "asked_at", "asked_by")}
    return history | kept | {"needed": [history["needed"][at] for at in np.flatnonzero(is_kept)]}
