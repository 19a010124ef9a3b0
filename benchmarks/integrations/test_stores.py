"""The whole time that a user waits for an adapter, against what that user would write instead.

That peer is one fixed fetch, just deep enough for 99% of the true top 10, reranked in NumPy. It
records accesses whenever the adapter does.
"""

import gc
from contextlib import ExitStack
from functools import lru_cache
from itertools import count

import numpy as np
import pytest

from benchmarks.harness import OURS, race
from benchmarks.integrations.stores import (
    DECAYS,
    QUERIES,
    START,
    STORES,
    WITHOUT_VECTORS,
    K,
    Memories,
)

FIXED, READ = "a fixed fetch and NumPy", "a bare paged read"
DEEPEST, RECALL = 1000, 0.99
CURVES = {
    "untyped": lambda days: 0.9 + 0.1 / (1 + days / 7),
    "fact": lambda days: np.maximum(0.5, 1 - days / 365),
}
TARGETS = {("Chroma", "untyped"): 0.8, ("Chroma", "fact"): 1}
# These scan every vector in Python, so fewer of their searches are timed.
SLOW_STORES = {"Qdrant in process", "mem0 on Qdrant in process", "LangGraph in memory"}
SLOW_QUERIES = 3


def cases_of(store):
    """The preview comes first, since searches that record change what it reads."""
    yield {"work": "sweep preview", "peers": {READ: 1 / 1.3}}
    for decay in CURVES if store != WITHOUT_VECTORS else ():
        for recording in ("", ", recording accesses"):
            work = f"{decay} searches{recording}"
            yield {"work": work, "peers": {FIXED: TARGETS.get((store, decay))}}


# The others scan every vector or wrap one of these, so more rows would only take longer.
ROWS = {"Chroma": 20_000, "LangGraph on PostgreSQL": 20_000}
CASES = [
    {"store": store, "rows": ROWS.get(store, 5000)} | case
    for store in STORES
    for case in cases_of(store)
]
_resources = ExitStack()
_minutes = count()


@pytest.fixture(scope="module", autouse=True)
def _closing():
    with _resources:
        yield
    filled_store.cache_clear()


@lru_cache(1)
def filled_store(store, rows):
    _resources.close()
    filled = STORES[store](Memories(rows), _resources)
    # Else a full collection, which takes as long as a whole read, falls in some rounds by chance.
    gc.freeze()
    _resources.callback(gc.unfreeze)
    return filled


def next_time():
    """Each search is over a minute after the last, so that all its hits are due an access."""
    return START.timestamp() + 61 * next(_minutes)


def best_rows(page, decay, now):
    days = (now - np.array(page.created_at)) / 86_400
    return np.argsort(-np.asarray(page.similarity) * CURVES[decay](days))[:K]


def queries_for(rows):
    """A quick run has few rows, and asks few queries too."""
    return range(min(QUERIES, rows // 1000))


@lru_cache
def fixed_depth(store, rows, decay):
    """Return the least depth that holds 99% of the top 10s, as the store's deepest pages show."""
    pages = (filled_store(store, rows).fetch(query, DEEPEST) for query in queries_for(rows))
    winners = [best_rows(page, decay, START.timestamp()) for page in pages]
    return int(np.quantile(winners, RECALL, method="inverted_cdf")) + 1


@race("{store}, {rows:,} real: {work}", {}, cases=CASES)
def test_adapter(store, rows, work):
    filled = filled_store(store, rows)
    if work == "sweep preview":
        adapter = filled.wrap()
        return {OURS: lambda: adapter.sweep().counts["read"], READ: filled.read}

    decay, is_recording = work.split()[0], "recording" in work
    adapter = filled.wrap(decay=DECAYS[decay], record=is_recording)
    depth = fixed_depth(store, rows, decay)
    queries = queries_for(rows)[: SLOW_QUERIES if store in SLOW_STORES else None]

    def by_hand(query, now):
        page = filled.fetch(query, depth)
        items = [page.items[row] for row in best_rows(page, decay, now)]
        if is_recording:
            filled.record(items, now)
        return items

    return {
        OURS: lambda: [filled.search(adapter, query, next_time()) for query in queries],
        FIXED: lambda: [by_hand(query, next_time()) for query in queries],
        # The peer may miss a hit and has no baseline, so only the number of hits must agree.
        "answer": lambda results: [len(r["results"] if type(r) is dict else r) for r in results],
    }
