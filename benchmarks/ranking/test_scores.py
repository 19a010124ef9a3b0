import numba
import numpy as np

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, Unchecked, race, sizes

HALF_LIFE = ebbing.Exponential(30, floor=0.2)


@race(
    "`adjusted_similarity`, {rows:,} rows, encoded types",
    {"NumPy": None},
    cases=[
        case | {"peers": {"NumPy": 2}} if case["rows"] == 100 else case
        for case in sizes({"NumPy": 3})
    ],
    levels=True,
)
def test_table(rows):
    similarity, age, codes = data.hits(rows)
    types = data.TABLE.encode(data.type_names(codes))
    return {
        OURS: lambda: ebbing.adjusted_similarity(similarity, age, types),
        "NumPy": lambda: similarity * peers.table_factor(age, codes),
    }


@race(
    "`adjusted_similarity`, {rows:,} rows, exponential",
    {"NumPy": 2},
    cases=[{"rows": 100}, {"rows": 1_000_000}],
    levels=True,
)
def test_exponential(rows):
    similarity, age, _ = data.hits(rows)
    return {
        OURS: lambda: ebbing.adjusted_similarity(similarity, age, decay=HALF_LIFE),
        "NumPy": lambda: similarity * np.maximum(0.2, np.exp(age * (-np.log(2) / 30))),
    }


@race(
    "`adjusted_similarity`, {rows:,} rows, untyped",
    {"NumPy": 2},
    cases=[{"rows": 100}, {"rows": 1_000_000, "peers": {"NumPy": None}}],
    levels=True,
)
def test_untyped(rows):
    similarity, age, _ = data.hits(rows)
    return {
        OURS: lambda: ebbing.adjusted_similarity(similarity, age),
        "NumPy": lambda: similarity * (0.9 + 0.1 / (1 + age / 7)),
    }


@race(
    "`adjusted_similarity`, {rows:,} rows, a tenth of them untyped",
    {"NumPy": 3},
    cases=[{"rows": 1_000_000}],
)
def test_some_untyped(rows):
    similarity, age, codes = data.hits(rows)
    is_untyped = np.random.default_rng(0).random(rows) < 0.1
    types = data.TABLE.encode(np.where(is_untyped, None, data.type_names(codes)))

    untyped = np.flatnonzero(is_untyped)

    def with_numpy():
        factors = peers.table_factor(age, codes)
        factors[untyped] = 0.9 + 0.1 / (1 + age[untyped] / 7)
        return similarity * factors

    return {OURS: lambda: ebbing.adjusted_similarity(similarity, age, types), "NumPy": with_numpy}


@race(
    "`adjusted_similarity`, {rows:,} names in a list",
    {"a dict and NumPy": 2},
    cases=[{"rows": 100_000}],
)
def test_names(rows):
    similarity, age, codes = data.hits(rows)
    names = data.type_names(codes)
    code_of = {name: code for code, name in enumerate(data.TYPES)}.__getitem__
    return {
        OURS: lambda: ebbing.adjusted_similarity(similarity, age, names),
        "a dict and NumPy": lambda: (
            similarity * peers.table_factor(age, np.fromiter(map(code_of, names), np.intp, rows))
        ),
    }


@race("`adjusted_similarity`, one scalar call", {"Python": 1})
def test_scalar():
    curves = {name: (curve.rate, curve.floor) for name, curve in data.TABLE.curves.items()}
    adjusted = ebbing.adjusted_similarity

    def plain(similarity, age, memory_type):
        rate, floor = curves[memory_type]
        return similarity * max(floor, 1 - age / 365 * rate)

    return {
        OURS: lambda: adjusted(0.87, 45.0, "decision"),
        "Python": lambda: plain(0.87, 45.0, "decision"),
    }


@numba.njit(fastmath=True)
def read(similarity, age, codes):
    total = 0.0
    for i in range(len(similarity)):
        total += similarity[i] + age[i] + codes[i]
    return total


READ = {"NumPy": 2, "reading the inputs": 1 / 1.5}


@race(
    "`top_k`, k={k} of {rows:,}, {order}",
    {"NumPy": None},
    cases=[
        {"rows": 100, "k": 10, "order": "random"},
        {"rows": 10_000, "k": 10, "order": "random"},
        {"rows": 1_000_000, "k": 10, "order": "random", "peers": READ},
        {"rows": 1_000_000, "k": 10, "order": "ascending", "peers": {"NumPy": 1}},
        {"rows": 1_000_000, "k": 100_000, "order": "random"},
        {"rows": 1_000_000, "k": 1_000_000, "order": "random", "peers": {"NumPy": 1}},
    ],
    levels=True,
)
def test_top_k(rows, k, order):
    similarity, age, codes = data.hits(rows)
    if order == "ascending":
        level = peers.baseline(similarity[peers.best(similarity, 60)].tolist())
        rising = np.argsort(peers.above_baseline(similarity, peers.table_factor(age, codes), level))
        similarity, age, codes = similarity[rising], age[rising], codes[rising]
    types = data.TABLE.encode(data.type_names(codes))

    def with_numpy():
        nearest = peers.best(similarity, 60)
        level = peers.baseline(similarity[nearest].tolist())

        def adjusted(some):
            factor = peers.table_factor(age[some], codes[some])
            return peers.above_baseline(similarity[some], factor, level)

        if rows <= 1000 or k > len(nearest):
            return peers.best(adjusted(slice(None)), k)
        # Decay only lowers a score, so the peer too may pass over the rows that cannot win.
        rivals = np.flatnonzero(similarity >= np.sort(adjusted(nearest))[-k])
        return rivals[peers.best(adjusted(rivals), k)]

    return {
        OURS: lambda: ebbing.top_k(similarity, age, types, k=k).ids,
        "NumPy": with_numpy,
        "reading the inputs": Unchecked(lambda: read(similarity, age, types.codes)),
    }


@race(
    "`DecayTable.encode`, {rows:,} names",
    {"a dict and NumPy": None},
    cases=sizes(),
)
def test_encode(rows):
    names = data.type_names(data.hits(rows)[2])
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}.__getitem__
    return {
        OURS: lambda: data.TABLE.encode(names).codes,
        "a dict and NumPy": lambda: np.fromiter(map(code_of, names), np.int8, rows),
    }
