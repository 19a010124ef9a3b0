import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Blend, Columns, Exponential, aretrieve, rerank, retrieve
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.reference import adjusted_similarity
from tests.helpers import NOW, TYPES, ago, decays, rngs

pytestmark = pytest.mark.one_level

SHARP = Exponential(5, floor=0)


class Store:
    """Old rows, best first, and one new row at `fresh`."""

    def __init__(self, rows, fresh=None):
        self.rows = [
            {"id": row, "similarity": 1 - row / 5000, "created_at": ago(0 if row == fresh else 99)}
            for row in range(rows)
        ]
        self.depths = []

    def fetch(self, n):
        self.depths.append(n)
        return self.rows[:n]

    def search(self, k=1, **options):
        found = retrieve(self.fetch, k=k, now=NOW, decay=SHARP, baseline=0, **options)
        return [hit.item["id"] for hit in found], found.exact, self.depths


def test_it_goes_only_as_deep_as_it_must():
    assert Store(2000, fresh=3).search() == ([3], True, [32])
    assert Store(2000, fresh=100).search() == ([100], True, [32, 128])
    assert Store(2000, fresh=1500).search() == ([0], False, [32, 128, 512, 1000])
    assert Store(2000).search(k=10)[2] == [60, 240, 1000]
    assert Store(2000).search(k=9, max_fetch=5)[1:] == (False, [9])
    assert Store(2000).search(k=0) == ([], True, [32])


def test_a_store_that_has_no_more_gives_an_exact_result():
    assert Store(0).search() == ([], True, [32])
    assert Store(2).search(k=5) == ([0, 1], True, [32])
    assert Store(50).search() == ([0], True, [32, 128])


def test_stopping_at_forty_rows_as_pgvector_does_proves_nothing():
    assert Store(40).search() == ([0], False, [32, 128])


def test_a_replacement_is_sought_at_any_depth():
    for rows, exact in ((900, True), (2000, False)):
        store = Store(rows, fresh=800)
        store.rows[0] |= {"about": "home", "created_at": ago(1)}
        store.rows[800]["about"] = "home"
        assert store.search(columns=Columns(subject="about")) == ([800], exact, [32, 1000])


def test_a_page_says_what_lies_beyond_it():
    def search(rest):
        depths = []

        def fetch(n):
            depths.append(n)
            return Fetched(["item"], [{"created_at": ago(9)}], [0.5], rest)

        found = retrieve(fetch, k=2, max_fetch=100, now=NOW, baseline=0)
        assert found[0].item == "item"
        return found.exact, depths

    assert search(None) == search(Rest.NOTHING) == (True, [32])
    assert search(Rest.OUT_OF_REACH) == (False, [32])
    assert search(Rest.MORE) == (False, [32, 100])


def test_fetch_may_be_awaited_and_may_return_any_table():
    store = Store(2000, fresh=100)

    async def fetch(n):
        rows = store.fetch(n)
        return {name: [row[name] for row in rows] for name in rows[0]}

    found = asyncio.run(aretrieve(fetch, k=1, now=NOW, decay=SHARP))
    assert (found[0].item["id"], found.exact) == (100, True)
    assert retrieve(lambda n: iter(store.rows[:n]), k=1, now=NOW, decay=SHARP).exact
    with pytest.raises(TypeError, match="aretrieve"):
        retrieve(fetch, k=1)


@pytest.mark.parametrize(
    "options", [{"k": -1}, {"max_fetch": 0}, {"distance": "manhattan"}, {"top_k": 3}]
)
def test_options_are_checked_before_any_fetch(options):
    store = Store(9)
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        store.search(**options)
    assert store.depths == []


def brute_force(rows, k, decay, normalize, min_similarity, since, baseline, has_subjects):
    live = [
        row
        for row in rows
        if not (row["evicted_at"] or row["superseded"])
        and (row["expires_at"] is None or row["expires_at"] > NOW)
        and (since is None or row["created_at"] >= since)
    ]
    if has_subjects:
        rivals = [row for row in rows if not row["superseded"]]
        newest = {row["subject"]: row for row in sorted(rivals, key=lambda row: row["created_at"])}
        live = [row for row in live if row["subject"] is None or newest[row["subject"]] is row]
    scale = {
        None: lambda score: score,
        "max": lambda score: score / rows[0]["similarity"],
        "sigmoid": lambda score: 1 / (1 + np.exp(-score)),
    }[normalize]
    scores = [
        adjusted_similarity(
            scale(row["similarity"]),
            0 if row["pinned"] else (NOW - row["created_at"]).total_seconds() / 86_400,
            row["memory_type"],
            decay=decay,
            importance=row["weight"],
            baseline=baseline,
        )
        for row in live
        if min_similarity is None or scale(row["similarity"]) >= min_similarity
    ]
    return sorted(scores, reverse=True)[:k]


@given(
    rngs,
    decays,
    st.sampled_from([1, 3]),
    st.sampled_from([None, "max", "sigmoid"]),
    st.sampled_from([None, 0.555]),
    st.sampled_from([None, ago(100)]),
    st.sampled_from([0, 0.6]),
    st.booleans(),
)
def test_an_exact_result_is_that_of_the_whole_store(
    rng, decay, k, normalize, min_similarity, since, baseline, has_subjects
):
    def sometimes(value):
        return value if rng.random() < 0.15 else None

    rows = [
        {
            "similarity": similarity,
            "created_at": ago(float(rng.choice([0, 9, 900]) + rng.random())),
            "memory_type": rng.choice(TYPES),
            "weight": float(rng.choice([0, 1])),
            "pinned": sometimes(True),
            "evicted_at": sometimes(ago(1)),
            "superseded": sometimes(True),
            "expires_at": sometimes(ago(int(rng.choice([-1, 1])))),
            "subject": rng.choice([None, None, "a", "b"]),
        }
        for similarity in [1.0, *np.sort(rng.uniform(-0.3, 1, 49).round(1))[::-1].tolist()]
    ]
    columns = Columns(
        importance="weight" if isinstance(decay, Blend) else None,
        expires_at="expires_at",
        superseded="superseded",
        subject="subject" if has_subjects else None,
    )
    shared = {"k": k, "decay": decay, "normalize": normalize, "since": since, "baseline": baseline}
    options = shared | {"now": NOW, "columns": columns, "min_similarity": min_similarity}
    truth = brute_force(rows, **shared, min_similarity=min_similarity, has_subjects=has_subjects)
    retrieved = retrieve(lambda n: rows[:n], **options)
    assert retrieved.exact
    for found in [retrieved, *(rerank(rows[:n], **options) for n in range(len(rows)))]:
        if found.exact:
            assert [hit.adjusted_similarity for hit in found] == pytest.approx(truth)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="min_score: no such option"):
        retrieve(lambda n: [], k=1, min_score=0.5)
