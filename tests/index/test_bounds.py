"""Each bound of the compiled index matches its NumPy twin, and is never under the true value."""

import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given

from ebbing import Blend, Exponential, Index, adjusted_similarity, kernels
from ebbing.index.sketches import with_sketches
from ebbing.kernels.python import bounds
from ebbing.kernels.stored import RUN_ROWS, Basis
from ebbing.ranking.policy import policy_of
from tests.helpers import NOW, TYPES, decays
from tests.index.model import embeddings

pytestmark = pytest.mark.compiled

SECONDS, DAY = NOW.timestamp(), 86_400


def unit(vectors):
    vectors = np.asarray(vectors, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def stored_run(vectors, metric="cosine", age_days=0, memory_type=None, **more):
    """One run of rows, sketched in the principal components of its second half."""
    index = Index(vectors.shape[1], metric)
    index.add(range(RUN_ROWS), vectors, SECONDS - age_days * DAY, memory_type, **more)
    sample = unit(vectors[RUN_ROWS // 2 :])
    directions = np.linalg.svd(sample, full_matrices=False).Vh.astype(np.float32, order="C")
    basis = Basis(directions, (directions @ sample.mean(axis=0)).astype(np.float32))
    return with_sketches(index._storage.stored, basis, RUN_ROWS)


def kernel_bounds(stored, query, decay=None, baseline=0.0):
    options = SimpleNamespace(policy=policy_of(decay), now=SECONDS * 1e6, min_similarity=-math.inf)
    rows = kernels.active.bounds_of_run(stored, 0, query, baseline, options)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def axis_of(stored):
    return np.zeros(stored.arrays.vectors.shape[1]) if stored.axis is None else stored.axis


def twin_bounds(rows, query, stored):
    from_bytes = functools.partial(bounds.cosine_bound_from_bytes, rows, query, axis_of(stored))
    return {
        "sketch": bounds.cosine_bound_from_sketch(rows, query, stored.basis),
        "high_bits": from_bytes(high_bits_only=True),
        "all_bits": from_bytes(high_bits_only=False),
    }


@functools.cache
def awkward_vectors(dim, is_crowded=True):
    rng = np.random.default_rng(dim)
    vectors = embeddings(rng, RUN_ROWS, dim).astype(float)
    vectors += 2 if is_crowded else -vectors.mean(axis=0)
    vectors[0] = 0
    vectors[1] = np.eye(dim)[-1]
    vectors[2, 0] = 1000
    vectors[3:20] = rng.normal(size=(17, dim))  # mostly outside the basis
    vectors[20:40] *= 10.0 ** rng.integers(-60, 60, (20, 1))
    return vectors


@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("dim", [256, 300, 770])
@pytest.mark.parametrize("is_crowded", [False, True])
def test_cosine_bounds_match_their_twins(is_crowded, dim, metric):
    vectors = awkward_vectors(dim, is_crowded)
    stored = stored_run(vectors, metric)
    assert (stored.axis is not None) == is_crowded
    for query in (*vectors[[0, 1, 5, 25, 100]], -vectors[200]):
        found = kernel_bounds(stored, query)
        for name, twin in twin_bounds(unit(vectors), unit(query), stored).items():
            gap = np.abs(found[name] - twin)
            # In float32 a component that lies halfway between two steps may round the other way.
            assert np.quantile(gap, 0.98) < bounds.SLACK / 5, name
            assert gap.max() < 0.01, name


@pytest.mark.parametrize("dim", [256, 300])
@pytest.mark.parametrize("is_crowded", [False, True])
def test_no_cosine_exceeds_a_bound_even_for_a_query_along_the_rounding_error(is_crowded, dim):
    vectors = awkward_vectors(dim, is_crowded)
    rows, stored = unit(vectors), stored_run(vectors)
    directions, centre = stored.basis
    for row in (1, 2, 5, 25, 100, 200):
        x = rows[row]
        lines = stored.arrays.sketch[row].reshape(-1, 64)
        levels = np.hstack([lines & 15, lines >> 4]).ravel()
        sketched = ((levels - 7.5) * stored.arrays.sketch_step[row] + centre) @ directions
        inside = directions @ x @ directions
        left = x - x @ axis_of(stored) * axis_of(stored)
        errors = [left - bounds._round_to_bytes(left, is_high) for is_high in (True, False)]
        for query in (x, -x, x - left, *errors, x - sketched, x - inside, inside - sketched):
            cosines, found = rows @ unit(query), kernel_bounds(stored, query)
            for name, twin in twin_bounds(rows, unit(query), stored).items():
                assert (found[name] >= cosines).all(), name
                assert (twin >= cosines).all(), name


_rng = np.random.default_rng(0)
MIXED = np.array(TYPES, object)[_rng.integers(0, len(TYPES), RUN_ROWS)]
IMPORTANCE = _rng.random(RUN_ROWS)
# Ages in days, types and pins. The first reaches from minutes to past the last band.
RUNS = {
    "all ages": (np.geomspace(1e-3, 5000, RUN_ROWS), MIXED, False),
    "one day": (_rng.uniform(100, 101, RUN_ROWS), MIXED, False),
    "one type": (_rng.uniform(30, 60, RUN_ROWS), ["fact"] * RUN_ROWS, False),
    "some pinned": (_rng.uniform(300, 400, RUN_ROWS), MIXED, _rng.random(RUN_ROWS) < 0.1),
    "some in the future": (_rng.uniform(-2, 2, RUN_ROWS), MIXED, False),
}


@functools.cache
def aged_run(name):
    age_days, types, pinned = RUNS[name]
    more = {"importance": IMPORTANCE, "pinned": pinned}
    stored = stored_run(awkward_vectors(256), "cosine", age_days, types, **more)
    names = [*stored.code_of_type, None]
    types = [names[code] for code in stored.arrays.type_codes[:RUN_ROWS]]
    return stored, np.where(pinned, 0, age_days.clip(0)), types


@pytest.mark.parametrize("run", RUNS)
@given(decay=decays)
def test_decay_bounds_match_their_twin_and_no_score_exceeds_them(run, decay):
    stored, age_days, types = aged_run(run)
    found, policy = kernel_bounds(stored, np.ones(256), decay), policy_of(decay)
    is_blend = isinstance(decay, Blend)
    weight = decay.importance_weight if is_blend else 0
    scores = adjusted_similarity(
        0 if is_blend else 1, age_days, types, decay=decay, importance=IMPORTANCE
    )
    assert (found["row_decay"] >= scores).all()
    assert (found["run_decay"] >= scores).all()

    twin = np.array([bounds.decay_bound(*row, policy) for row in zip(age_days, types, strict=True)])
    assert (twin + weight * IMPORTANCE >= scores - 1e-12).all()
    # Rows take the band of the run's newest row, if no curve falls by over 4% within the run.
    row_decay = found["row_decay"] - weight * IMPORTANCE
    assert (twin - 1e-9 <= row_decay).all()
    assert (row_decay <= twin / 0.96 + 1e-9).all()
    of_run = max(bounds.decay_bound(age_days.min(), name, policy) for name in set(types))
    assert found["run_decay"][0] == pytest.approx(math.inf if weight else of_run, abs=1e-9)


@pytest.mark.parametrize("baseline", [-1, 0, 0.3, 0.75, 1])
@pytest.mark.parametrize("half_life_days", [0.1, 30, 1e9])
def test_the_quick_bound_matches_its_twin_and_no_score_exceeds_it(half_life_days, baseline):
    stored, age_days, _ = aged_run("one type")
    vectors, decay = awkward_vectors(256), Exponential(half_life_days, floor=0)
    for query in (vectors[100], -vectors[100]):
        found = kernel_bounds(stored, query, decay, baseline)
        twin = bounds.quick_score_bound(found["high_bits"], found["run_decay"][0], baseline)
        assert found["quick_score"] == pytest.approx(twin, abs=5e-7)
        cosines = unit(vectors) @ unit(query)
        scores = adjusted_similarity(cosines, age_days, decay=decay, baseline=baseline)
        assert (found["quick_score"] >= scores - 1e-30).all()


def test_rows_of_very_different_ages_each_get_the_bound_of_their_own_band():
    stored, age_days, types = aged_run("all ages")
    decay = Exponential(400, floor=0)
    twin = [bounds.decay_bound(*row, policy_of(decay)) for row in zip(age_days, types, strict=True)]
    assert kernel_bounds(stored, np.ones(256), decay)["row_decay"] == pytest.approx(twin, rel=1e-9)
    # The last band starts at 2^32 microseconds times (15 * 2^12 - 1), which is 3,054 days.
    assert twin[-1] == pytest.approx(0.5 ** (3054.15 / 400), rel=1e-4)
