import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ebbing
from tests.helpers import NOW, python

pytestmark = pytest.mark.compiled

AGES = np.linspace(0, 900, 400_000)


@pytest.mark.parametrize("workers", [0, -2, 1.0, "2", True, None])
def test_bad_workers_are_refused_even_for_a_scalar(workers):
    for call in (
        ebbing.retention_score,
        lambda age, **options: ebbing.adjusted_similarity(1.0, age, **options),
    ):
        with pytest.raises((ValueError, TypeError), match="workers"):
            call(1.0, workers=workers)


def test_the_first_bad_row_is_named_whichever_thread_finds_it():
    ages = AGES.copy()
    ages[[150_000, 399_999]] = np.nan
    with pytest.raises(ValueError, match=r"age_days\[150000\]"):
        ebbing.retention_score(ages, workers=2)
    with pytest.raises(ValueError, match=r"age_days\[150000\]"):
        ebbing.top_k(0.5, ages, workers=2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_survive_a_fork(level):
    code = """
import os, threading, numpy as np, ebbing
ages = np.arange(1e6)
before = ebbing.retention_score(ages, workers=2)
threads = threading.active_count()
if (child := os.fork()) == 0:
    same = (ebbing.retention_score(ages, workers=2) == before).all()
    os._exit(0 if same and threading.active_count() == threads else 1)
print(os.waitpid(child, 0)[1])
"""
    assert python(code, EBBING_KERNELS=level).stdout.strip() == "0"


def test_many_threads_may_call_at_once():
    expected = ebbing.retention_score(AGES, 3, AGES)
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda _: ebbing.retention_score(AGES, 3, AGES, workers=2), range(16))
        )
    assert all((result == expected).all() for result in results)


def test_input_that_another_thread_is_changing_never_crashes():
    rng = np.random.default_rng(0)
    values, vectors = rng.random(60_000), rng.random((2000, 40), np.float32)
    types = ebbing.DecayTable().encode(["fact", "decision"] * 30_000)
    times, stop = [NOW] * 5000, threading.Event()

    def scramble():
        while not stop.is_set():
            for junk in (np.nan, -np.inf, 1e30, 0.5):
                values[rng.integers(0, len(values), 9000)] = vectors[::7, 3] = junk
            values[:] = vectors[:, 3] = 0.5
            types.codes[:] = rng.integers(-128, 127, len(types))
            times[:] = [NOW.isoformat()] * int(rng.integers(1, 5000))

    calls = [
        lambda: ebbing.retention_score(values, values, values, values),
        lambda: ebbing.days_until_cold(values, values, values, values),
        lambda: ebbing.top_k(values, values, types, k=20_000),
        lambda: ebbing.search(vectors, np.ones(40), 1.0, k=50),
        lambda: ebbing.Index(40).add(range(2000), vectors, NOW),
        lambda: ebbing.days_since(times),
    ]
    with ThreadPoolExecutor(1) as pool:
        scrambling, outcomes = pool.submit(scramble), set()
        for call in calls * 10:
            try:
                call()
                outcomes.add("answered")
            except (ValueError, IndexError):
                outcomes.add("refused")
        stop.set()
        scrambling.result()
    assert "answered" in outcomes


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("job", ["top_k", "search"])
def test_ctrl_c_stops_a_long_call_within_a_second(job, workers):
    rows = np.broadcast_to(np.float32(0.5), 2**40)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        started = time.process_time()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            if job == "top_k":
                ebbing.top_k(rows, 1.0, workers=workers)
            ebbing.search(
                np.broadcast_to(np.ones(4096, "f4"), (2**26, 4096)),
                np.ones(4096),
                1.0,
                workers=workers,
            )
    finally:
        signal.signal(signal.SIGALRM, previous)
    # Processor time, so that a busy machine cannot fail this; sanitizers are some times slower.
    assert time.process_time() - started < workers * (20 if "ASAN_OPTIONS" in os.environ else 2)
