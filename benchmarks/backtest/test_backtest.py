import numpy as np

import ebbing.backtest
from benchmarks import data, peers
from benchmarks.harness import OURS, Unchecked, race
from ebbing.backtest._gaps import are_recorded
from tests.backtest.workloads import access_log, mixed_memories

PARAMS = ebbing.DecayParams()
HALF_LIVES, FLOORS = (7, 30, 90, 365), (0, 0.5, 0.7, 0.9)
DECAYS = [ebbing.Exponential(days, floor) for days in HALF_LIVES for floor in FLOORS]


def rescore_daily(created, rows, times):
    origin = created.min()
    created, times = (created - origin) / data.DAY, (times - origin) / data.DAY
    created = np.maximum(created, times[0])  # the clock starts then, and never stops
    count, last = np.zeros(len(created)), np.full(len(created), np.nan)
    gone, lost, done = np.zeros(len(created), bool), 0, 0
    for day in range(int(times[-1]) + 1):
        today = slice(done, done := np.searchsorted(times, day, "right"))
        lost += np.count_nonzero(gone[rows[today]])
        np.add.at(count, rows[today], 1.0)
        last[rows[today]] = times[today]
        at_risk = np.flatnonzero(~gone & (created <= day - 7) & ~(last > day - 7))
        age, since = day - created[at_risk], day - last[at_risk]
        gone[at_risk] = peers.retention(age, count[at_risk], since, 1.0) < 0.5
    return (lost + np.count_nonzero(gone[rows[done:]])) / len(rows)


@race(
    "`backtest.retention`, {rows:,} accesses of a tenth as many memories, a year",
    {"rescoring daily": 2},
    cases=[
        {"rows": 10_000, "peers": {"rescoring daily": None}},
        {"rows": 1_000_000},
    ],
    rounds=3,
)
def test_replay(rows):
    log = access_log(rows // 10, rows)
    # The peer is spared the work of finding which accesses a recorder would count.
    is_recorded = are_recorded(log[1], log[2], log[0], 60)
    recorded = log[0], log[1][is_recorded], log[2][is_recorded]
    return {
        OURS: lambda: ebbing.backtest.retention(*log, candidates=[PARAMS]).lost(PARAMS),
        "rescoring daily": lambda: rescore_daily(*recorded),
    }


@race(
    "`backtest.ranking`, 200 queries of {rows:,} x 384, 17 decays",
    {"NumPy": 2},
    cases=[{"rows": 3000}, {"rows": 100_000}],
    rounds=3,
)
def test_ranking(rows):
    vectors, queries = data.embeddings(rows, 384, 200)
    created = data.SECONDS - data.hits(rows)[1] * data.DAY
    asked = data.SECONDS - np.linspace(100, 0, 200) * data.DAY
    needed = (queries @ vectors.T).argmax(axis=1)[:, None]

    def ours():
        report = ebbing.backtest.ranking(
            vectors, created, queries, asked, needed, candidates=DECAYS
        )
        return [report.recall(decay) for decay in report.candidates]

    def with_numpy():
        found = []
        for similarity, at, (row,) in zip(queries @ vectors.T, asked, needed, strict=True):
            # A row is in the top 10 if fewer than 10 beat it, so nothing need be sorted.
            age = ((at - created) / data.DAY).clip(0).astype(np.float32)
            similarity[created > at] = -1
            scores = (similarity * factor for factor in numpy_factors(age))
            found.append([np.count_nonzero(each > each[row]) < 10 for each in scores])
        return np.mean(found, axis=0)

    return {OURS: ours, "NumPy": with_numpy}


def numpy_factors(age):
    yield 1
    for days in HALF_LIVES:
        curve = np.exp2(age / -days)
        yield from (np.maximum(floor, curve) for floor in FLOORS)


def hit_log(rows):
    """Fifty hits of seven types for each query, of which one is needed, most often a new one."""
    similarity, age, codes = (column.reshape(-1, 50) for column in data.hits(rows))
    similarity = 0.5 + similarity / 3
    needed = np.argmax(similarity - age / 2000 * (codes % 2), axis=1)[:, None] == np.arange(50)
    query = np.arange(rows) // 50
    asked = data.SECONDS + 60.0 * query
    return {
        "query": query,
        "asked_at": asked,
        "score": similarity.ravel(),
        "created_at": asked - age.ravel() * data.DAY,
        "memory_type": data.type_names(codes.ravel()),
        "needed": needed.ravel(),
    }


def as_grids(hits):
    """Return the scores, ages and needs with a row for each query, padded to the longest."""
    order = np.argsort(hits["query"], kind="stable")
    sizes = np.unique(hits["query"], return_counts=True)[1]
    is_hit = np.arange(sizes.max()) < sizes[:, None]
    age = (hits["asked_at"] - hits["created_at"]) / data.DAY
    grids = np.zeros((3, *is_hit.shape))
    for grid, column in zip(grids, (hits["score"], age, hits["needed"]), strict=True):
        grid[is_hit] = column[order]
    return grids


@race(
    "`backtest.ranking`, {rows:,} logged hits, 17 decays",
    {"NumPy": None},
    cases=[{"rows": 10_000}, {"rows": 1_000_000}],
    rounds=3,
)
def test_logged_hits(rows):
    hits = hit_log(rows)

    def ours():
        report = ebbing.backtest.ranking(hits, candidates=DECAYS)
        return [report.recall(decay) for decay in report.candidates]

    def with_numpy():
        similarity, age, needed = as_grids(hits)
        needed /= needed.sum(axis=1, keepdims=True)
        tops = (np.argpartition(similarity * each, -10)[:, -10:] for each in numpy_factors(age))
        return [np.take_along_axis(needed, top, axis=1).sum(axis=1).mean() for top in tops]

    return {OURS: ours, "NumPy": with_numpy}


@race(
    "`backtest.ranking`, fitting 7 types to {rows:,} logged hits",
    {},
    cases=[{"rows": 10_000}, {"rows": 1_000_000}],
    rounds=1,
)
def test_fit_to_logged_hits(rows):
    hits = hit_log(rows)
    return {OURS: Unchecked(lambda: str(ebbing.backtest.ranking(hits)))}


@race(
    "`backtest.ranking`, fitting 7 types to {rows:,} x 384 and a tenth as many queries",
    {},
    cases=[{"rows": 2000}, {"rows": 20_000}],
    rounds=1,
)
def test_fit_to_vectors(rows):
    history = mixed_memories(topics=rows // 40, queries=rows // 10, dim=384)
    kinds = np.arange(rows) // 40 % 6
    history["memory_type"] = np.where(history["memory_type"] == "status", kinds.astype(str), "life")
    return {OURS: Unchecked(lambda: str(ebbing.backtest.ranking(**history)))}


@race(
    "`backtest.retention`, fitting to {rows:,} accesses, {budget}=0.25",
    {},
    cases=[{"rows": 1_000_000, "budget": budget} for budget in ("max_loss", "max_stored")],
    rounds=1,
)
def test_fit_to_accesses(rows, budget):
    log = access_log(rows // 10, rows)
    return {OURS: Unchecked(lambda: str(ebbing.backtest.retention(*log, **{budget: 0.25})))}
