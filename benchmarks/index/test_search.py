from datetime import timedelta
from functools import cached_property, lru_cache, partial
from itertools import cycle

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, Unchecked, race
from benchmarks.index import by_numpy

HALF_LIFE = ebbing.Exponential(30, floor=0)
HALF_LIFE_SECONDS = HALF_LIFE.half_life_days * data.DAY
# A time is that of many different queries, since some prune better than others and a CPU learns
# the branches of a few. A large index has too many branches for that, and takes fewer queries.
QUERIES, FEW_QUERIES = 100, 8
EACH = f", {FEW_QUERIES} queries"


def embeddings(rows, dim, kind):
    is_real = kind in {"real", "crowded"}
    pair = data.real_embeddings(rows, QUERIES) if is_real else data.embeddings(rows, dim, QUERIES)
    if kind == "identical":
        pair[0][:] = pair[0][0]
    common = np.random.default_rng(8).standard_normal(dim, np.float32)
    for vectors in pair if is_real else ():
        if kind == "crowded":  # as with e5, unrelated vectors get a cosine of about 0.77
            vectors += 1.7 * common / np.linalg.norm(common)
        vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, np.newaxis]  # some were float16
    return pair


class Corpus:
    """Rows in order of time, with every type of the default table or with none."""

    def __init__(self, rows, dim, kind, is_typed):
        self.vectors, self.queries = embeddings(rows, dim, kind)
        _, age, codes = data.hits(rows)
        self.age = np.sort(age)[::-1].copy()
        self.created = data.SECONDS - self.age * data.DAY
        self.codes = codes if is_typed else None
        self.types = data.TABLE.encode(data.type_names(codes)) if is_typed else None
        self.index = ebbing.Index(dim)
        self.index.add(np.arange(rows), self.vectors, self.created, self.types)
        self.peer = by_numpy.Index(self.vectors, self.created, self.codes)

    @cached_property
    def flat(self):
        flat = faiss.IndexFlatIP(self.index.dim)
        flat.add(self.vectors)
        return flat

    def each(self, search, queries=FEW_QUERIES):
        asked = list(self.queries[:queries])
        return lambda: [search(query) for query in asked]

    def with_index(self, queries=FEW_QUERIES, **options):
        search = partial(self.index.search, now=data.NOW, **options)
        return self.each(lambda query: search(query).adjusted_similarity, queries)

    def with_search(self, queries=FEW_QUERIES, **options):
        def search(query):
            found = ebbing.search(self.vectors, query, self.age, self.types, **options)
            return found.adjusted_similarity

        return self.each(search, queries)

    def with_faiss(self, queries=FEW_QUERIES):
        """Search by similarity alone, which is less work than the others do."""
        return Unchecked(self.each(lambda query: self.flat.search(query[None], 10), queries))


def corpus(rows, dim, kind="clustered", types="typed", workers=1):
    threadpool_limits(workers)
    faiss.omp_set_num_threads(workers)
    return _corpus(rows, dim, kind, types == "typed")


_corpus = lru_cache(1)(Corpus)


def case(rows, dim, kind, types, peers, **more):
    return {"rows": rows, "dim": dim, "kind": kind, "types": types, "peers": peers, **more}


def timed(rows, *rest, workers=1):
    return case(rows, *rest, workers=workers, queries=QUERIES if rows <= 3000 else FEW_QUERIES)


# What a tenant's vectors may be like: their dimensions, their kind, and whether they have types.
TENANTS = [
    (384, "real", "untyped"),
    (384, "real", "typed"),
    (384, "crowded", "untyped"),
    (1536, "clustered", "untyped"),
]
LARGE = [
    {"rows": 1_000_000, "dim": 384},
    {"rows": 100_000, "dim": 384},
    {"rows": 100_000, "dim": 1536},
]
SIZE = "{rows:,} x {dim} {kind}, {types}"
FLAT = {"faiss": 4, "NumPy": 6}


@race(
    "`Index.search`, " + SIZE + ", workers={workers}, {queries} queries",
    {},
    cases=[
        timed(100, 384, "real", "untyped", {"faiss": None, "NumPy": None}),
        *(timed(300, *tenant, {"faiss": None, "NumPy": 2}) for tenant in TENANTS),
        *(timed(3000, *tenant, {"faiss": None, "NumPy": 3}) for tenant in TENANTS),
        timed(40_000, 384, "crowded", "untyped", FLAT),
        timed(100_000, 384, "real", "untyped", FLAT),
        timed(100_000, 1536, "clustered", "typed", FLAT),
        timed(100_000, 384, "clustered", "typed", FLAT),
        timed(1_000_000, 384, "clustered", "typed", FLAT),
        timed(1_000_000, 384, "clustered", "typed", FLAT, workers=2),
    ],
    levels=True,
)
def test_index(rows, dim, kind, types, workers, queries):
    c = corpus(rows, dim, kind, types, workers)
    return {
        OURS: c.with_index(queries, workers=workers),
        "faiss": c.with_faiss(queries),
        "NumPy": c.each(lambda query: c.peer.search(query, c.peer.factor(data.SECONDS)), queries),
    }


@race(
    "`search`, " + SIZE + ", workers={workers}, {queries} queries",
    {},
    cases=[
        timed(300, 384, "real", "untyped", {"faiss": None, "NumPy": None}),
        *(timed(3000, *tenant, {"faiss": None, "NumPy": 1}) for tenant in TENANTS),
        timed(3000, 768, "clustered", "untyped", {"NumPy": 1}),
        timed(30_000, 384, "real", "untyped", {"NumPy": 1}),
        timed(30_000, 1536, "clustered", "untyped", {"NumPy": 1}),
        *(
            timed(1_000_000, 384, "clustered", "typed", {"faiss": 1 / 1.15, "NumPy": 1}, workers=n)
            for n in (1, 2)
        ),
    ],
    levels=True,
)
def test_search(rows, dim, kind, types, workers, queries):
    c = corpus(rows, dim, kind, types, workers)
    return {
        OURS: c.with_search(queries, workers=workers),
        "faiss": c.with_faiss(queries),
        "NumPy": c.each(lambda query: by_numpy.search(c.vectors, query, c.age, c.codes), queries),
    }


@race(
    "`Index.search`, {rows:,} x {dim}, 30-day half-life" + EACH,
    {"faiss": 10, "NumPy": None},
    cases=LARGE,
)
def test_half_life(rows, dim):
    c = corpus(rows, dim)
    return {
        OURS: c.with_index(decay=HALF_LIFE),
        "faiss": c.with_faiss(),
        "NumPy": c.each(
            lambda query: c.peer.search(
                query, np.exp2((c.created - data.SECONDS) / HALF_LIFE_SECONDS)
            )
        ),
    }


@race(
    "`Index.search`, {rows:,} x 384, 1% kept by {by}" + EACH,
    {"unfiltered": 5},
    cases=[{"rows": rows, "by": by} for rows in (100_000, 1_000_000) for by in ("id", "type")],
)
def test_filter(rows, by):
    c = corpus(rows, 384)
    chosen = np.random.default_rng(4).random(rows) < 0.01
    if by == "id":
        filtered = c.with_index(ids=np.flatnonzero(chosen))
    else:
        index = ebbing.Index(384)
        index.add(np.arange(rows), c.vectors, c.created, np.where(chosen, "decision", "fact"))
        filtered = c.each(lambda q: index.search(q, now=data.NOW, memory_types=["decision"]).ids)
    return {OURS: filtered, "unfiltered": Unchecked(c.with_index())}


@race(
    "`Index.search`, {rows:,} x 384 real, 1% kept by a window, added in {order} order" + EACH,
    {"unfiltered": 5},
    cases=[
        {"rows": rows, "order": order}
        for rows in (100_000, 1_000_000)
        for order in ("time", "random")
    ],
)
def test_window(rows, order):
    c = corpus(rows, 384, "real")
    index = ebbing.Index(384)
    created = c.created if order == "time" else np.random.default_rng(4).permutation(c.created)
    index.add(np.arange(rows), c.vectors, created, "fact")
    window = {"since": data.NOW - timedelta(107.3), "until": data.NOW - timedelta(100)}
    return {
        OURS: c.each(lambda q: index.search(q, now=data.NOW, **window).ids),
        "unfiltered": Unchecked(c.each(lambda q: index.search(q, now=data.NOW))),
    }


@race(
    "`Index.search`, 5 x 384, after {rows:,} type names came and went",
    {"a new index": 1 / 1.1},
    cases=[{"rows": 100_000}],
)
def test_types_that_are_gone(rows):
    vectors, (query,) = data.embeddings(5, 384, 1)
    used, new = ebbing.Index(384), ebbing.Index(384)
    for index in (used, new):
        index.add(range(5), vectors, data.NOW, "fact")
    gone = range(5, 5 + rows)
    used.add(gone, np.broadcast_to(query, (rows, 384)), data.NOW, [f"type {id}" for id in gone])
    used.remove(gone)
    return {
        OURS: lambda: used.search(query, now=data.NOW).ids,
        "a new index": lambda: new.search(query, now=data.NOW).ids,
    }


@race(
    "`search`, {rows:,} x 384, 1% kept by `where`" + EACH,
    {"unfiltered": 5},
    cases=[{"rows": 100_000}],
)
def test_where(rows):
    c = corpus(rows, 384)
    chosen = np.random.default_rng(4).random(rows) < 0.01
    return {OURS: c.with_search(where=chosen), "unfiltered": Unchecked(c.with_search())}


@race(
    "`search`, {rows:,} x 384 {dtype}" + EACH,
    {"NumPy": 1},
    cases=[{"rows": 100_000, "dtype": "float64"}, {"rows": 100_000, "dtype": "float16"}],
)
def test_other_dtypes(rows, dtype):
    c = corpus(rows, 384)
    vectors = c.vectors.astype(dtype)
    return {
        OURS: c.each(
            lambda q: ebbing.search(vectors, q, c.age, c.types, metric="dot").adjusted_similarity
        ),
        "NumPy": c.each(lambda q: by_numpy.search(vectors, q, c.age, c.codes)),
    }


@race(
    f"`search_batch`, {QUERIES} queries in batches of " + "{batch}, " + SIZE,
    {},
    cases=[
        *(case(300, *tenant, {"NumPy": 1}, batch=20) for tenant in TENANTS),
        *(case(3000, *tenant, {"NumPy": 2}, batch=20) for tenant in TENANTS),
        case(100_000, 384, "clustered", "typed", {"NumPy": 4}, batch=100),
        case(100_000, 1536, "clustered", "typed", {"NumPy": 4}, batch=100),
    ],
    levels=True,
)
def test_batch(rows, dim, kind, types, batch):
    c = corpus(rows, dim, kind, types)
    batches = np.split(c.queries, QUERIES // batch)
    return {
        OURS: lambda: [
            [found.adjusted_similarity for found in c.index.search_batch(queries, now=data.NOW)]
            for queries in batches
        ],
        "NumPy": lambda: [
            c.peer.search_batch(queries, c.peer.factor(data.SECONDS)) for queries in batches
        ],
    }


@race(
    "`Index.add`, {rows:,} x 384, {kind} ids",
    {},
    cases=[
        {"rows": 1_000_000, "kind": "integer", "peers": {"copying the vectors": 1 / 2.5}},
        {"rows": 1_000_000, "kind": "string", "peers": {"copying the vectors": 1 / 4}},
    ],
    rounds=3,
)
def test_build(rows, kind):
    c = corpus(rows, 384)
    ids = np.random.default_rng(5).permutation(rows)
    ids = ids if kind == "integer" else [f"memory-{each}" for each in ids]
    return {
        OURS: Unchecked(lambda: ebbing.Index(384).add(ids, c.vectors, c.created, c.types)),
        "copying the vectors": Unchecked(c.vectors.copy),
    }


@race(
    "`Index.add` and `remove` of one vector, {rows:,} x 384",
    {"faiss": None},
    cases=[{"rows": 3000}, {"rows": 100_000}],
)
def test_churn(rows):
    c = corpus(rows, 384)
    flat = faiss.clone_index(c.flat)
    queries = cycle(c.queries)

    def ours():
        c.index.add(-1, next(queries), data.NOW, "fact")
        c.index.remove(-1)

    def with_faiss():
        flat.add(next(queries)[None])
        flat.remove_ids(np.array([rows]))

    return {OURS: Unchecked(ours), "faiss": Unchecked(with_faiss)}


@race(
    "`Index.search`, {rows:,} identical vectors: nothing is pruned" + EACH,
    {"`search`": 1 / 1.6},
    cases=[{"rows": 3000}, {"rows": 1_000_000}],
)
def test_worst_case(rows):
    c = corpus(rows, 384, "identical")
    return {OURS: c.with_index(decay=None), "`search`": c.with_search(decay=None)}
