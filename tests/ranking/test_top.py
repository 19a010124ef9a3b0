import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Exponential, adjusted_similarity, search, top_k
from tests.helpers import LENGTHS, TYPES, decays, layouts, rngs


def test_the_published_ranking():
    found = top_k([0.9, 0.8, 0.7], [60, 60, 0], k=2, decay=Exponential(30, floor=0))
    assert (found.ids.tolist(), found.adjusted_similarity.tolist()) == ([2, 0], [0.7, 0.225])
    assert (found.similarity.tolist(), found.age_days.tolist()) == ([0.7, 0.9], [0, 60])


@given(
    rngs,
    st.sampled_from([*LENGTHS, 9000]),
    st.sampled_from([0, 1, 10, 24, 25, 150, 10**30]),
    decays,
    st.sampled_from(["random", "ties", "near ties", "ascending", "negative"]),
    st.booleans(),
)
def test_top_k_is_a_stable_sort_of_the_filtered_scores(rng, rows, k, decay, order, filtered):
    similarity, age = rng.uniform(-0.2, 1, rows), rng.uniform(-9, 900, rows)
    if order.endswith("ties"):
        similarity, age = similarity.round(1), age.round(-3)
        similarity += rng.integers(0, 3, rows) * 1e-15 * (order == "near ties")
    elif order == "ascending":
        similarity, age = np.sort(similarity), np.sort(age)[::-1]
    elif order == "negative":
        similarity -= 2
    types = [TYPES[code] for code in rng.integers(0, len(TYPES), rows)]
    options = {"decay": decay, "importance": rng.random(rows).round(1)}
    where, least = (rng.random(rows) < 0.5, 0.2) if filtered else (None, None)

    found = top_k(similarity, age, types, k=k, where=where, min_similarity=least, **options)
    scores = adjusted_similarity(similarity, age, types, baseline=found.baseline, **options)
    kept = [row for row in range(rows) if not filtered or (where[row] and similarity[row] >= least)]
    expected = sorted(kept, key=lambda row: -scores[row])[:k]
    assert found.ids.tolist() == expected
    assert found.adjusted_similarity.tolist() == scores[expected].tolist()
    assert found.similarity.tolist() == similarity[expected].tolist()
    assert found.age_days.tolist() == age[expected].clip(0).tolist()


def test_rows_that_a_filter_excludes_are_not_judged():
    assert top_k([math.nan, 0.5, 0.4], [1, 1, None], where=[False, True, None]).ids.tolist() == [1]
    assert top_k([0.1, 0.5], [math.nan, 1], min_similarity=0.5).ids.tolist() == [1]
    vectors = [[math.nan, 0], [1, 0]]
    assert search(vectors, [1, 0], 0, where=np.array([False, True])).ids.tolist() == [1]


@pytest.mark.parametrize(
    "options",
    [
        {"where": [0, 1]},
        {"where": np.array([0.0, 1.0])},
        {"where": ["true", "false"]},
        {"where": [True]},
        {"k": -1},
        {"k": 2.0},
        {"k": None},
        {"min_similarity": math.nan},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        top_k([0.1, 0.2], 1, **options)


@pytest.mark.parametrize("dim", [1, 7, 31, 32, 33, 129, 384, 4096])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_similarities_are_those_of_float64_in_any_layout(dim, dtype):
    rng = np.random.default_rng(dim)
    vectors = (rng.normal(size=(9, dim)) / math.sqrt(dim)).astype(dtype)
    exact, query = vectors.astype(float), rng.normal(size=dim) / math.sqrt(dim)
    cosines = exact @ query / np.linalg.norm(exact, axis=1) / np.linalg.norm(query)
    for metric, expected in (("cosine", cosines), (" Dot", exact @ query)):
        results = [
            search(m, query, 0, metric=metric)
            for m in (*layouts(vectors), np.asfortranarray(vectors))
        ]
        np.testing.assert_allclose(results[0].similarity, expected[results[0].ids], atol=1e-6)
        assert len({each.similarity.tobytes() for each in results}) == 1


@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e-20, 1e20, 1e39, 1e149])
def test_very_long_and_short_vectors_keep_their_direction(scale):
    vectors = np.array([[3.0, 4.0], [0, 0], [-4, 3], [-3, -4]]) * scale
    found = search(vectors, vectors[0], 0)
    assert found.similarity[np.argsort(found.ids)] == pytest.approx([1, 0, 0, -1], abs=1e-6)
    assert search(vectors, [1, 0], 0, metric="dot").similarity[0] == pytest.approx(
        3 * scale, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("dim", [32, 96])
def test_where_a_matrix_starts_in_memory_changes_no_bit(dim):
    vectors = np.random.default_rng(0).normal(size=(6, dim)).astype("f4")
    vectors[3, [0, -1]] = np.nan  # filtered out, but next to rows that are not
    results = set()
    for offset in range(17):
        moved = np.empty(vectors.size + offset, "f4")[offset:].reshape(vectors.shape)
        moved[:] = vectors
        results.add(search(moved, vectors[0], 0, where=np.arange(6) != 3).similarity.tobytes())
    assert len(results) == 1


def test_identical_vectors_tie_wherever_they_lie():
    vector = np.random.default_rng(0).normal(size=45).astype("f4")
    found = search(np.tile(vector, (700, 1)), vector + 1, 5, k=700)
    assert found.ids.tolist() == list(range(700))
    assert len(set(found.similarity)) == 1


@pytest.mark.parametrize(
    ("vectors", "query", "words"),
    [
        ([[1, 0], [0, math.inf]], [1, 0], r"vectors\[1\] holds inf"),
        (np.ma.masked_equal([[1, 0], [7, 1]], 7), [1, 0], r"vectors\[1\] holds nan"),
        ([[1, 0]], [math.nan, 0], "query holds nan"),
        ([[1, 0], [1]], [1, 0], r"vectors\[1\] has 1 dimensions"),
        (np.ones((2, 3)), [1, 0], r"vectors\[0\] has 3 dimensions; it must have 2"),
        (np.ones((1, 4097)), np.ones(4097), "the limit is 4096"),
        (np.ones(2), [1, 0], "a row for each vector"),
        (np.ones((2, 2)), np.ones((2, 2)), "one vector"),
        ([["a"]], [1], "real numbers"),
    ],
)
def test_bad_vectors_are_refused_by_row(vectors, query, words):
    with pytest.raises((ValueError, TypeError), match=words):
        search(vectors, query, 0)


def test_no_vectors_give_no_matches():
    assert len(search([], [1, 0], [])) == len(search(np.empty((0, 2)), [1, 0], 0)) == 0
