import numpy as np

import ebbing.backtest
from benchmarks import data, peers
from benchmarks.harness import OURS, race
from tests.backtest.workloads import access_log

PARAMS = ebbing.DecayParams()


def rescore_daily(created, rows, times):
    origin = created.min()
    created, times = (created - origin) / data.DAY, (times - origin) / data.DAY
    count, last, salience = (
        np.zeros(len(created)),
        np.full(len(created), np.nan),
        np.ones(len(created)),
    )
    gone, lost, done = np.zeros(len(created), bool), 0, 0
    for day in range(int(max(created.max(), times[-1])) + 1):
        today = slice(done, done := np.searchsorted(times, day, "right"))
        lost += np.count_nonzero(gone[rows[today]])
        np.add.at(count, rows[today], 1.0)
        last[rows[today]] = times[today]
        age, since = day - created, day - last
        gone |= (peers.retention(age, count, since, salience) < 0.5) & (age >= 7) & ~(since < 7)
    return (lost + np.count_nonzero(gone[rows[done:]])) / len(rows)


@race(
    "`backtest.retention`, {rows:,} accesses of a tenth as many memories, a year",
    {"rescoring daily": 10},
    cases=[
        {"rows": 10_000, "peers": {"rescoring daily": None}},
        {"rows": 1_000_000},
        {"rows": 10_000_000},
    ],
    rounds=3,
)
def test_replay(rows):
    log = access_log(rows // 10, rows)
    return {
        OURS: lambda: ebbing.backtest.retention(*log, candidates=[PARAMS]).lost(PARAMS),
        "rescoring daily": lambda: rescore_daily(*log),
    }


@race(
    "`backtest.ranking`, 200 queries of {rows:,} x 384, 17 decays",
    {"NumPy": None},
    cases=[{"rows": 3000}, {"rows": 100_000}],
    rounds=2,
)
def test_ranking(rows):
    vectors, queries = data.embeddings(rows, 384, 200)
    created = data.SECONDS - data.hits(rows)[1] * data.DAY
    asked = data.SECONDS - np.linspace(100, 0, 200) * data.DAY
    needed = (queries @ vectors.T).argmax(axis=1)[:, None]
    decays = [
        ebbing.Exponential(h, floor) for h in (7, 30, 90, 365) for floor in (0, 0.5, 0.7, 0.9)
    ]

    def ours():
        report = ebbing.backtest.ranking(
            vectors, created, queries, asked, needed, candidates=decays
        )
        return [report.recall(decay) for decay in report.candidates]

    def with_numpy():
        found = []
        for similarity, at, (row,) in zip(queries @ vectors.T, asked, needed, strict=True):
            age = ((at - created) / data.DAY).clip(0)
            similarity[created > at] = -1
            factors = [1, *[np.maximum(d.floor, np.exp2(age / -d.half_life_days)) for d in decays]]
            found.append([row in peers.best(similarity * factor) for factor in factors])
        return np.mean(found, axis=0)

    return {OURS: ours, "NumPy": with_numpy}
