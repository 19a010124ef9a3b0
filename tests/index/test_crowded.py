"""`search` and `Index` decay only above a baseline, which they estimate from the vectors."""

import pickle

import numpy as np
import pytest

from ebbing import Blend, DecayTable, Exponential, Index, search
from tests.helpers import NOW
from tests.index.model import Model, embeddings, table
from tests.interrupts import at_every_line

SECONDS, DAY = NOW.timestamp(), 86_400


def crowded(rows, dim=63, cosine=0.77):
    """Unit vectors of which any two have about this cosine, as those of e5 do."""
    own = np.random.default_rng(rows).normal(size=(rows, dim))
    own[:, 0] = 0
    own *= np.sqrt(1 - cosine) / np.linalg.norm(own, axis=1, keepdims=True)
    own[:, 0] = np.sqrt(cosine)
    return own


def filled(vectors, age_days=0, metric="cosine", memory_type="fact"):
    index = Index(vectors.shape[1], metric)
    index.add(range(len(vectors)), vectors, SECONDS - age_days * DAY, memory_type)
    return index


def ranked(vectors, query, age_days=0, metric="cosine", **options):
    """Return the ranking on which `search` and an index agree."""
    found = search(vectors, query, age_days, "fact", metric=metric, **options)
    indexed = filled(vectors, age_days, metric).search(query, now=NOW, **options)
    assert (table(indexed), indexed.baseline) == (table(found), found.baseline)
    return found


@pytest.mark.parametrize(
    ("metric", "length"), [("cosine", 3), ("cosine", 1e-200), ("dot", 1), ("dot", 1e-40)]
)
@pytest.mark.parametrize("rows", [10, 12, 300])
def test_an_old_answer_is_not_buried(rows, metric, length):
    vectors, age_days = crowded(rows) * length, 365 * (np.arange(rows) == 0)
    assert ranked(vectors, vectors[0], age_days, metric, k=rows, baseline=0).ids[-1] == 0
    found = ranked(vectors, vectors[0], age_days, metric, k=rows)
    assert found.ids[0] == 0
    assert found.baseline == pytest.approx(0.99 * found.similarity.mean(), rel=0.005, abs=0)


@pytest.mark.parametrize(("mean", "baseline"), [(0.39, 0), (0.55, 0.408), (0.8, 0.792)])
def test_the_baseline_ramps_up_with_the_mean_cosine(mean, baseline):
    cosines = mean + np.linspace(-0.1, 0.1, 20)
    vectors = np.column_stack([cosines, np.sqrt(1 - cosines**2)])
    assert ranked(np.vstack([np.zeros((30, 2)), vectors]), [2, 0]).baseline == baseline


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_few_or_identical_vectors_keep_the_plain_formula(metric):
    vectors = crowded(10)
    assert ranked(vectors[:9], vectors[0], metric=metric).baseline == 0
    assert ranked(vectors, 0 * vectors[0], metric=metric).baseline == 0
    found = ranked(np.tile(vectors[1], (12, 1)), vectors[0], np.arange(12, 0, -1), metric, k=3)
    assert (found.ids.tolist(), found.baseline) == ([11, 10, 9], 0)


def test_a_blend_or_no_decay_has_no_baseline_and_a_bad_one_is_refused():
    vectors = crowded(12)
    for decay in (None, Blend(DecayTable(), similarity_weight=1, recency_weight=1)):
        assert ranked(vectors, vectors[0], 9, decay=decay, baseline=0.5).baseline == 0
    with pytest.raises(ValueError, match="baseline"):
        search(vectors, vectors[0], 0, baseline="mean")
    with pytest.raises(ValueError, match="baseline"):
        filled(vectors).search(vectors[0], baseline=np.nan)


def test_search_estimates_from_the_rows_that_it_keeps_and_an_index_from_all():
    vectors = np.vstack([crowded(20), -crowded(21)])
    assert search(vectors, vectors[0], 0, where=np.arange(41) < 20).baseline > 0.7
    assert filled(vectors).search(vectors[0], ids=range(20)).baseline == 0


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_the_baseline_depends_only_on_the_vectors_that_are_left(metric):
    vectors = crowded(40) * 5
    index = filled(-1e100 * vectors[:5], metric=metric)
    index.add(range(5, 90), -crowded(85), NOW)
    index.add(range(39, -1, -1), vectors[::-1], NOW)
    index.remove(range(40, 90))
    expected = ranked(vectors, vectors[0], metric=metric).baseline
    assert expected > 0.7
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert each.search(vectors[0]).baseline == expected
    index.remove(range(9, 40))
    assert index.search(vectors[0]).baseline == 0
    index.add(range(9, 40), vectors[9:], NOW)
    assert index.search(vectors[0]).baseline == expected


@pytest.mark.one_level
@pytest.mark.parametrize("rows", [8, 30])
@pytest.mark.parametrize(
    "change",
    [
        lambda index: index.add(range(6, 12), crowded(6, cosine=0.4), NOW),
        lambda index: index.remove([0, 1]),
    ],
    ids=["add", "remove"],
)
def test_an_interrupt_leaves_the_baseline_of_the_rows_that_are_there(change, rows):
    vectors = crowded(rows)
    for index in at_every_line(lambda: filled(vectors), change):
        for _ in range(2):
            found = index.search(vectors[0], k=100)
            fresh = pickle.loads(pickle.dumps(index)).search(vectors[0])
            assert found.baseline == fresh.baseline
            assert (found.baseline > 0) == (len(found) >= 10)
            change(index)


@pytest.mark.compiled
def test_the_axis_follows_rows_that_drift_and_goes_with_them():
    first, later = crowded(300), np.roll(crowded(400), 5, axis=1)
    pair = index, model = Index(63), Model()
    axes = []
    for ids, vectors in ((range(300), first), (range(400), later), (range(400, 420), first[:20])):
        for each in pair:
            each.add(ids, vectors, SECONDS - np.array(ids) * DAY)
        axes.append(index._storage.stored.axis)
        for query in (first[0], later[0], -later[1], first[1] + later[2]):
            assert table(index.search(query, now=NOW)) == model.search(query)
    assert axes[0][0] > 0.99
    assert axes[1][5] > 0.7
    assert axes[2] is axes[1]

    for each in pair:
        each.remove(range(20, 420))
        each.add(range(20, 420), crowded(400, cosine=0), SECONDS)
    assert index._storage.stored.axis is None
    assert table(index.search(later[0], now=NOW)) == model.search(later[0])


@pytest.mark.compiled
@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_bounds_lose_no_row_under_any_baseline(metric):
    rng = np.random.default_rng(0)
    vectors, age_days = embeddings(rng, 9000) + 1.5, rng.integers(0, 700, 9000)
    queries = embeddings(rng, 4) + np.array([[0], [1], [3], [-2]])
    index = filled(vectors, age_days, metric, None)
    assert index._storage.stored.basis is not None
    for decay in (DecayTable(), Exponential(30, floor=0), Exponential(0.01, floor=0)):
        for baseline in ("auto", -1e100, -0.9, 0.5, 0.99, 400, 1e100):
            batch = index.search_batch(queries, now=NOW, decay=decay, baseline=baseline)
            assert len({each.baseline for each in batch}) == (3 if baseline == "auto" else 1)
            for query, found in zip(queries, batch, strict=True):
                options = {"decay": decay, "baseline": baseline}
                expected = search(vectors, query, age_days, metric=metric, **options)
                assert table(found) == table(index.search(query, now=NOW, **options))
                assert (table(found), found.baseline) == (table(expected), expected.baseline)
