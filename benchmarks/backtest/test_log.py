"""What a log adds to a search, counting the work that it does in the background."""

from contextlib import ExitStack
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, Unchecked, race
from benchmarks.integrations.stores import Memories, on_chroma
from ebbing.backtest import Log
from ebbing.store import Store

UNLOGGED = "with no log"
_resources = ExitStack()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with _resources:
        yield


def bare_rerank(rows, _):
    similarity, age, codes = data.hits(rows)
    fields = np.sort(similarity)[::-1].tolist(), age.tolist(), data.type_names(codes)
    hits = [
        {"id": f"key-{row}", "similarity": score, "memory_type": name}
        | {"created_at": data.SECONDS - days * data.DAY}
        for row, (score, days, name) in enumerate(zip(*fields, strict=True))
    ]
    return partial(ebbing.rerank, hits, k=10, now=data.NOW)


def store_search(rows, folder):
    (vectors, queries), (_, age, codes) = data.embeddings(rows, 384, 20), data.hits(rows)
    store = _resources.enter_context(Store.open(folder / "store"))
    keys, created = [f"key-{row}" for row in range(rows)], data.SECONDS - age * data.DAY
    store.write_many(keys, keys, vectors, memory_type=data.type_names(codes), now=created)
    asked = cycle(queries)
    return lambda log=None: store.search(next(asked), now=data.NOW, log=log)


def retrieve_from_chroma(rows, _):
    memories = Memories(rows)
    adapter, asked = on_chroma(memories, _resources).wrap(), cycle(memories.queries)
    return lambda log=None: adapter.search(next(asked), k=10, log=log)


CALLS = {
    "rerank": bare_rerank,
    "Store.search": store_search,
    "retrieve from Chroma": retrieve_from_chroma,
}
# The log writes twice a second, so a round has enough searches to share one write as they would.
SIZES = [
    {"call": "rerank", "rows": 60, "searches": 3000},
    {"call": "Store.search", "rows": 1000, "searches": 3000},
    {"call": "Store.search", "rows": 20_000, "searches": 1000},
    {"call": "retrieve from Chroma", "rows": 2000, "searches": 100},
]


def new_folder():
    return Path(_resources.enter_context(TemporaryDirectory()))


@cache
def warm_search(call, rows):
    search = CALLS[call](rows, new_folder())
    for _ in range(2):  # a store's second search builds its index
        search()
    return search


@race(
    "{searches:,} logged calls of {call}, {rows:,} rows, {state}",
    {UNLOGGED: 1 / 1.2},
    cases=[
        size | {"state": state}
        for size in SIZES
        for state in ("a log's first 10,000 searches", "later searches")
    ],
    rounds=3,  # few enough for a new log to keep every search
)
def test_logged_search(call, rows, searches, state):
    search, folder = warm_search(call, rows), new_folder()
    log = Log(folder / "log.sqlite3", explore=0.1, seed=0)
    if state == "later searches":
        quick = bare_rerank(60, folder)
        for _ in range(10_000):
            quick(log=log)
        log.flush()

    def run(log):
        for _ in range(searches):
            search(log=log)
        if log is not None:
            log.flush()

    return {OURS: Unchecked(partial(run, log)), UNLOGGED: Unchecked(partial(run, None))}


@race("`backtest.ranking` of a log of {rows:,} searches", {}, cases=[{"rows": 5000}], rounds=1)
def test_backtest_of_a_log(rows):
    log, rng = Log(new_folder() / "log.sqlite3", explore=0.1, seed=0), np.random.default_rng(0)
    for _ in range(rows):
        hits = {
            "id": rng.choice(10_000, 60, replace=False),
            "similarity": np.sort(rng.random(60))[::-1],
            "created_at": data.SECONDS - rng.uniform(0, 730, 60) * data.DAY,
        }
        found = ebbing.rerank(hits, k=10, now=data.NOW, log=log)
        log.needed(found, [found[rng.integers(10)].item["id"]])
    log.flush()
    return {OURS: Unchecked(lambda: str(ebbing.backtest.ranking(log)))}
