"""`Index` against the approximate indexes that a user would pick at these sizes."""

from functools import partial

import numpy as np

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, Unchecked, race
from benchmarks.index.approximate import (
    DECAYS,
    FACT,
    NO_DECAY,
    PEERS,
    QUERIES,
    UNTYPED,
    Task,
    build,
    corpus,
)


@race(
    "`Index.search`, {rows:,} x 384 real, {decay}, peers at 99% recall, " + f"{QUERIES} queries",
    dict.fromkeys(PEERS, 2),
    cases=[
        {"rows": 100_000, "decay": FACT},
        {"rows": 100_000, "decay": UNTYPED, "peers": dict.fromkeys(PEERS, 1)},
        {"rows": 100_000, "decay": NO_DECAY, "peers": dict.fromkeys(PEERS, 1.1)},
        {"rows": 1_000_000, "decay": FACT},
        {"rows": 1_000_000, "decay": UNTYPED, "peers": dict.fromkeys(PEERS)},
        {"rows": 1_000_000, "decay": NO_DECAY, "peers": dict.fromkeys(PEERS)},
    ],
    levels=True,
    rounds=5,
)
def test_search(rows, decay):
    task = Task(corpus(rows), DECAYS[decay])
    return {OURS: Unchecked(task.with_ebbing)} | {
        name: Unchecked(partial(task.with_peer, name, task.least_to_fetch(name))) for name in PEERS
    }


@race(
    "`Index.add`, {rows:,} x 384 real, in no order of time",
    {"HNSW32": 20},
    cases=[{"rows": 100_000}],
    rounds=2,
)
def test_build(rows):
    c = corpus(rows)
    # Nothing is kept, so that a later round reuses memory: a virtual machine is slow to give more.
    return {
        OURS: Unchecked(lambda: len(c.build_ours())),
        "HNSW32": Unchecked(lambda: build("HNSW32", c.vectors).ntotal),
    }


@race(
    "`Index.search`, {rows:,} x 384 real, no decay, drifting after the first {share:.0%}",
    {"no drift": None, "`search`": 4},
    cases=[{"rows": 100_000, "share": 0.1}, {"rows": 100_000, "share": 0.9}],
    rounds=5,
)
def test_drift(rows, share):
    """The first rows are turned at random, as if another model had embedded them."""
    c = corpus(rows)
    turn = np.linalg.qr(np.random.default_rng(7).normal(size=(384, 384))).Q.astype(np.float32)
    vectors, first = c.vectors.copy(), int(share * rows)
    vectors[:first] = vectors[:first] @ turn
    index, queries = ebbing.Index(384), c.queries[:20]
    for ids in np.array_split(np.arange(rows), 100):
        index.add(ids, vectors[ids], data.SECONDS - rows + ids)
    return {
        OURS: lambda: [index.search(query, decay=None).ids for query in queries],
        "no drift": Unchecked(lambda: [c.index.search(query, decay=None) for query in queries]),
        "`search`": lambda: [ebbing.search(vectors, q, 0, decay=None).ids for q in queries],
    }
