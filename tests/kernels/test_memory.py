import gc
import os
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import ebbing
from tests.helpers import NOW, layouts, memory, peak_bytes

pytestmark = pytest.mark.one_level

STRESS = bool(os.environ.get("EBBING_STRESS"))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_a_call_takes_its_result_and_under_4_mb(dtype):
    rows = 2_000_000
    for array in layouts(np.ones(rows, dtype)):
        assert peak_bytes(lambda a=array: ebbing.retention_score(a, a, a, a)) < 8 * rows + 4e6
        assert peak_bytes(lambda a=array: ebbing.adjusted_similarity(a, a)) < 8 * rows + 4e6
        assert peak_bytes(lambda a=array: ebbing.top_k(a, a)) < 4e6


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2"])
def test_search_does_not_copy_a_memory_mapped_matrix(dtype, tmp_path):
    np.save(tmp_path / "vectors.npy", np.ones((20_000, 256), dtype))
    vectors = np.load(tmp_path / "vectors.npy", mmap_mode="r")
    similarity_bytes = 8 * len(vectors)
    assert peak_bytes(lambda: ebbing.search(vectors, vectors[0], 1.0)) < similarity_bytes + 1e5


@pytest.mark.parametrize("make_ids", [list, lambda rows: [f"memory-{row}" for row in rows]])
def test_an_index_takes_at_most_150_percent_of_its_vectors(make_ids):
    vectors, ids = np.ones((30_000, 384), np.float32), make_ids(range(30_000))
    tracemalloc.start()
    index = ebbing.Index(384)
    for start in range(0, len(ids), 500):
        index.add(ids[start : start + 500], vectors[:500], NOW)
    full = tracemalloc.get_traced_memory()[0]
    index.remove(ids[100:])
    emptied = tracemalloc.get_traced_memory()[0]
    del index
    others = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert vectors.nbytes < full - others < 1.5 * vectors.nbytes
    assert emptied - others < 0.02 * vectors.nbytes


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="counts blocks of Python's own allocator")
def test_calls_leak_nothing():
    array, types = np.ones(3), ["fact", "Decision", None]
    hits = [{"similarity": 0.5, "created_at": NOW.isoformat(), "memory_type": "fact"}] * 3
    index = ebbing.Index(3)
    calls = [
        lambda: ebbing.retention_score(1.0, 2, 3.0),
        lambda: ebbing.retention_score(array, [1, 2, None], np.ma.masked_array(array, [0, 1, 0])),
        lambda: ebbing.retention_score(array, -array),
        lambda: ebbing.days_until_cold(array),
        lambda: ebbing.top_k(array, array, types),
        lambda: ebbing.search(np.eye(3), array, array, types),
        lambda: ebbing.days_since(["2026-01-01", NOW, 1.7e9, "junk"]),
        lambda: ebbing.rerank(hits),
        lambda: (
            index.add(["a", "b", "c"], np.eye(3), NOW),
            index.search(array),
            index.remove("a"),
        ),
        lambda: ebbing.plan_sweep([memory(1)]),
    ]

    def run(rounds):
        for call in calls * rounds:
            with suppress(ValueError):
                call()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(array) + sys.getrefcount(hits[0])

    tracemalloc.start()
    sizes, references = zip(*[run(35_000 if STRESS else 700) for _ in range(4)], strict=True)
    tracemalloc.stop()
    assert min(np.diff(sizes)) < 8000  # a leak of one object a round would be over 11,000
    assert len(set(references)) == 1


@pytest.mark.skipif(not STRESS, reason="takes 18 GB; see `make stress`")
def test_an_array_of_more_than_two_to_the_31_rows():
    rows = 2**31 + 1000
    values = np.zeros(rows, np.int8)
    values[-3] = 100
    assert ebbing.top_k(values, 1.0, k=2, workers=2).ids.tolist() == [rows - 3, 0]
    last = ebbing.retention_score(values, workers=2)[-4:].tolist()
    assert last == [1, ebbing.retention_score(100), 1, 1]
    values[-2] = -1
    with pytest.raises(ValueError, match=rf"access_count\[{rows - 2}\]"):
        ebbing.retention_score(0, values, workers=2)
