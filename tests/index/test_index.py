import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbing import Blend, Exponential, Index, days_since, search
from ebbing.kernels import threads
from tests.helpers import NOW, TYPES, ago, decays, rngs
from tests.index.model import table

SHAPES = {
    "random": lambda v, rng: v,
    "near duplicates": lambda v, rng: v[0] + v * 10.0 ** rng.integers(-7, -1),
    "exact ties": lambda v, rng: v[rng.integers(0, min(3, len(v)), len(v))],
    "one huge component": lambda v, rng: v + 1e3 * np.eye(v.shape[1])[0],
    "very unequal norms": lambda v, rng: v * 10.0 ** rng.integers(-60, 60, (len(v), 1)),
    "all negative": lambda v, rng: -abs(v),
    "worst first": lambda v, rng: v[np.argsort(v.sum(axis=1))],
    "sparse, some zero": lambda v, rng: v * (rng.random(v.shape) < 0.05),
    # Each component rounds down by almost half a step, so the error points along the query.
    "rounding at its worst": lambda v, rng: np.c_[
        np.full(len(v), 127.0), v[:, 1:].round() * 16 + 15.499
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
@given(
    rngs,
    st.sampled_from([1, 2, 17, 128, 129, 384]),
    st.sampled_from([1, 5, 130, 1500]),
    st.sampled_from([1, 10, 30, 2000]),
    st.sampled_from(["cosine", "dot"]),
    decays,
    st.sampled_from([None, None, "ids", "types", "min_similarity"]),
)
@pytest.mark.compiled
def test_the_bound_never_drops_a_true_result(shape, rng, dim, rows, k, metric, decay, only):
    vectors = SHAPES[shape](rng.normal(size=(rows, dim)), rng)
    created = NOW.timestamp() - rng.choice([0, 1, 30, 400], rows) * rng.choice([86_400, 7777], rows)
    types = np.array(TYPES, object)[rng.integers(0, len(TYPES), rows)]
    importance = rng.random(rows).round(1)
    index = Index(dim, metric)
    index.add(range(rows), vectors, created, types, importance=importance)

    shared = {"k": k, "decay": decay, "min_similarity": 0.05 if only == "min_similarity" else None}
    where, filters = None, {}
    if only == "ids":
        where = rng.random(rows) < 0.4
        filters = {"ids": rng.permutation(np.flatnonzero(where))}
    elif only == "types":
        filters = {"memory_types": ["Decision", "gossip", None]}
        where = [name in {"decision", "gossip", None} for name in types]
    queries = np.array(
        [np.ones(dim), vectors[-1], -vectors[0], *rng.normal(size=(2, dim)), np.zeros(dim)]
    )
    ages = days_since(created, now=NOW)
    given = {"metric": metric, "importance": importance, **shared}
    expected = []
    for query in queries:
        baseline = search(vectors, query, ages, types, **given).baseline  # of all the rows
        if dim == 1:  # parallel vectors are identical to an index, but rounding parts their cosines
            baseline = index.search(query, now=NOW, **shared).baseline
        found = search(vectors, query, ages, types, where=where, baseline=baseline, **given)
        expected.append(table(found))
    assert [
        table(index.search(query, now=NOW, **shared, **filters)) for query in queries
    ] == expected
    assert list(map(table, index.search_batch(queries, now=NOW, **shared, **filters))) == expected


@pytest.mark.parametrize("name", [int, "key {}".format, lambda number: UUID(int=number << 70)])
@given(rng=rngs)
@settings(max_examples=8)
def test_churn_matches_a_dict(name, rng):
    index, model, query = Index(3), {}, [1, 2, 3]
    for _ in range(25):
        ids = [name(id) for id in rng.choice(900, rng.choice([1, 3, 400]), replace=False).tolist()]
        if rng.random() < 0.5:
            assert index.remove(ids + ids[:1]) == len([model.pop(id) for id in ids if id in model])
        else:
            vectors, ages = rng.integers(-1, 2, (len(ids), 3)), rng.choice([0, 100], len(ids))
            index.add(ids, vectors, list(map(ago, ages.tolist())))
            model.update(zip(ids, zip(vectors, ages, strict=True), strict=True))
        if rng.random() < 0.1:
            index = pickle.loads(pickle.dumps(index))
        expected = search(
            [v for v, _ in model.values()], query, [age for _, age in model.values()], k=999
        )
        assert index.search(query, k=999, now=NOW).ids.tolist() == [
            list(model)[row] for row in expected.ids
        ]
        assert (len(index), ids[0] in index) == (len(model), ids[0] in model)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_a_pickle_keeps_everything(metric):
    index = Index(2, metric)
    index.add(
        ["a", "b", "c"],
        [[1e-60, 2e-60], [0, 0], [3e50, 1]],
        ago(99),
        ["note", None, "decision"],
        importance=0.5,
        pinned=[False, False, True],
        expires_at=[None, NOW, None],
    )
    blend = Blend(
        Exponential(30, 0), similarity_weight=1, recency_weight=0, importance_weight=1e-70
    )
    copy = pickle.loads(pickle.dumps(index))
    for options in ({}, {"decay": blend}, {"memory_types": "note"}):
        assert table(copy.search([1, 1], now=NOW, **options)) == table(
            index.search([1, 1], now=NOW, **options)
        )


def test_filters_and_removals_are_never_bypassed():
    index = Index(2)
    index.add(["old", "new", "gone"], [[1, 1], [1, 0], [1, 0]], [ago(999), NOW, NOW], "fact")
    index.remove("gone")

    def found(**filters):
        return index.search([1, 0], now=NOW, **filters).ids.tolist()

    assert found() == ["new", "old"]
    assert found(ids={"old", "gone", "never there"}) == found(ids="old") == ["old"]
    assert found(ids=[]) == found(memory_types=[]) == found(memory_types={"decision"}) == []
    assert found(ids=["old"], memory_types=["FACT"]) == ["old"]
    assert Index(2).search([1, 0]).ids.tolist() == index.search_batch([]) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"vectors": [[0, 1], [math.nan, 1]]}, r"vectors\[1\] holds nan"),
        ({"vectors": [[0, 1], [None, 1]]}, r"vectors\[1\] holds nan"),
        ({"vectors": ["[0,1]", "[1,1]"]}, "a vector of numbers"),
        ({"vectors": [[0, 1], [1]]}, r"vectors\[1\] has 1 dimensions"),
        ({"vectors": [[0, 1]]}, "equal length"),
        ({"ids": [1, 1]}, "unique"),
        ({"ids": ["a", "b"]}, "integers"),
        ({"ids": [UUID(int=1), UUID(int=2)]}, "are integers; it cannot take UUIDs"),
        ({"ids": [UUID(int=1), str(UUID(int=2))]}, r"ids\[1\].*all UUIDs"),
        ({"pinned": [True, "maybe"]}, r"pinned\[1\] is 'maybe'"),
        ({"pinned": 2}, "pinned is 2"),
        ({"pinned": [True]}, "equal length"),
        ({"expires_at": [None, "soon"]}, r"expires_at\[1\] is 'soon'"),
        ({"expires_at": 1.7e12}, 'unit="ms"'),
        ({"ids": [1, "b"]}, r"ids\[1\]"),
        ({"ids": [1, 2**63]}, "64-bit"),
        ({"ids": [1.0, 2.0]}, r"ids\[0\]"),
        ({"ids": [1, None]}, "needs an id"),
        ({"created_at": [NOW, None]}, r"created_at\[1\]"),
        ({"created_at": 1.7e12}, 'unit="ms"'),
        ({"memory_type": [1, 2]}, "enum"),
        ({"importance": [0, 2]}, r"importance\[1\]"),
    ],
)
def test_a_failed_add_changes_nothing(changes, words):
    index = Index(2)
    index.add(1, [1, 0], ago(5))
    before = pickle.dumps(index)
    with pytest.raises((ValueError, TypeError), match=words):
        index.add(
            **{"ids": [1, 2], "vectors": [[0, 1], [1, 1]], "created_at": NOW, "memory_type": "x"}
            | changes
        )
    assert pickle.dumps(index) == before


def test_bad_searches_are_refused():
    index = Index(2)
    index.add(["a", "b"], np.eye(2), NOW, importance=[1, None])
    blend = Blend(Exponential(30, 0), similarity_weight=1, recency_weight=1, importance_weight=1)
    with pytest.raises(ValueError, match="id 'b' has no importance"):
        index.search([1, 0], decay=blend)
    with pytest.raises(ValueError, match="query has 3 dimensions; it must have 2"):
        index.search([1, 0, 0])
    with pytest.raises(ValueError, match=r"\[300\] holds inf"):
        index.search_batch([[1, 0]] * 300 + [[1, math.inf]])
    with pytest.raises(ValueError, match="must be in seconds here"):
        index.search([1, 0], now=1.7e12)
    for dim, metric in ((0, "dot"), (4097, "dot"), (2, "l2")):
        with pytest.raises(ValueError, match="dim|metric"):
            Index(dim, metric)


@pytest.mark.compiled
def test_parts_and_the_largest_dimension_change_nothing(monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(2500, 4096)).astype("f4")
    index = Index(4096)
    index.add(range(2500), vectors, NOW)
    expected = [table(search(vectors, query, 0)) for query in vectors[:5]]
    monkeypatch.setattr(threads, "MAX_PART", 20_000)
    assert list(map(table, index.search_batch(vectors[:5], now=NOW, workers=2))) == expected


@pytest.mark.compiled
def test_searches_see_whole_writes_while_another_thread_churns():
    index, stop = Index(64), threading.Event()
    vectors = np.random.default_rng(0).normal(size=(4000, 64))
    index.add(range(100), vectors[:100], NOW)

    def read():
        sizes = set()
        while not stop.is_set():
            found = index.search(vectors[0], k=5000, now=NOW)
            cosines = vectors[found.ids] @ vectors[0] / np.linalg.norm(vectors[found.ids], axis=1)
            np.testing.assert_allclose(
                found.similarity, cosines / np.linalg.norm(vectors[0]), atol=1e-5
            )
            sizes.add(len(found))
        return sizes

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        for _ in range(15):
            index.add(range(50, 4000), vectors[50:], NOW)
            index.remove(range(100, 4000))
        stop.set()
        assert set().union(*[reader.result() for reader in readers]) <= {100, 4000}


def test_a_lazy_filter_may_use_the_index_while_another_thread_writes():
    index = Index(2)
    index.add(1, [1, 0], NOW)

    def lazily():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(index.add, 2, [0, 1], NOW).result(timeout=10)
        yield from (id for id in range(5) if id in index)

    assert index.search([1, 0], ids=lazily()).ids.tolist() == [1, 2]


def test_a_failed_reserve_changes_nothing():
    index = Index(2)
    index.reserve(1000)
    with pytest.raises(ValueError, match="too big|too large|Maximum"):
        index.reserve(2**62)
    index.add(1, [1, 0], NOW)
    assert index.search([1, 0]).ids.tolist() == [1]


def test_a_search_is_not_affected_by_the_one_before():
    rng = np.random.default_rng(0)
    vectors, query, ages = rng.normal(size=(100, 8)), rng.normal(size=8), np.arange(100) * 3
    policies = [{}, {"decay": Exponential(5, 0)}, {"decay": Exponential(50, 0)}]
    for options in policies * 2:
        for types in ("fact", "message"), ("message", "fact"), ("odd", "fact"), (None, "fact"):
            index = Index(8)
            index.add(range(100), vectors, [ago(int(days)) for days in ages], list(types) * 50)
            found = index.search(query, now=NOW, **options)
            expected = search(vectors.astype(np.float32), query, ages, list(types) * 50, **options)
            assert found.ids.tolist() == expected.ids.tolist()
            assert found.adjusted_similarity == pytest.approx(expected.adjusted_similarity)


def test_a_refused_search_leaves_no_error_for_the_next():
    blend = Blend(Exponential(30, 0), similarity_weight=1, recency_weight=1, importance_weight=1)
    index = Index(2)
    index.add(7, [1, 0], NOW)
    with pytest.raises(ValueError, match="id 7 has no importance"):
        index.search([1, 0], now=NOW, decay=blend)
    index.add(7, [1, 0], NOW, importance=1)
    assert index.search([1, 0], now=NOW, decay=blend).adjusted_similarity.tolist() == [3]
