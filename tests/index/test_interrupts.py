"""Ctrl-C during any call leaves an index as it was or as the call would, and never stuck."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import numpy as np
import pytest

from ebbing import Index
from ebbing.index import sketches, storage
from ebbing.index._lock import ReadWriteLock
from tests.helpers import NOW
from tests.index.model import Model, embeddings, table
from tests.interrupts import PACKAGE, at_every_line, by_signals, without_hanging

pytestmark = pytest.mark.one_level

SECONDS = NOW.timestamp()
NAMES = {"integers": int, "strings": "key {}".format, "UUIDs": lambda number: UUID(int=number)}


class Scene:
    """An index of so many rows, and calls that can be made alike on it and on its model."""

    def __init__(self, rows, dim, name=int):
        rng = np.random.default_rng(0)
        self.rows, self.dim = rows, dim
        self.ids = list(map(name, range(2 * rows)))
        self.vectors = embeddings(rng, 2 * rows, dim)
        self.times = SECONDS - rng.permutation(2 * rows) * 9999.0

    def fill(self, subject):
        some = slice(self.rows)
        types = [f"type {row}" for row in range(self.rows)]
        subject.add(self.ids[some], self.vectors[some], self.times[some], types)
        return subject

    def index(self):
        return self.fill(Index(self.dim))

    def add(self, subject):
        some = slice(self.rows // 2, None)  # replaces half, and more than doubles
        ids = self.ids[some]
        subject.add(
            ids,
            -self.vectors[some],
            self.times[some] - 1,
            "decision",
            pinned=np.arange(len(ids)) % 3 == 0,
            expires_at=SECONDS + np.arange(len(ids)) % 5,
        )

    def add_one(self, subject):
        subject.add(self.ids[-1:], self.vectors[-1:], SECONDS, "fact")

    def remove(self, subject):
        subject.remove(self.ids[: self.rows - 4] + self.ids[-1:])

    def remove_some(self, subject):
        subject.remove(self.ids[: self.rows : 3])

    def contents(self, subject):
        if isinstance(subject, Model):
            return [subject.search(self.vectors[0], k=k) for k in (3, 10**6)], len(subject.rows)
        found = [table(subject.search(self.vectors[0], k=k, now=NOW)) for k in (3, 10**6)]
        return found, len(subject)

    def checker(self, change):
        """Return a check of an interrupted index, which says whether `change` took effect."""
        model = self.fill(Model())
        before = self.contents(model)
        if change:
            change(model)
        after = self.contents(model)

        def check(index):
            found = self.contents(index)
            assert found in (before, after)
            assert self.contents(pickle.loads(pickle.dumps(index))) == found
            (change or self.fill)(index)
            assert self.contents(index) == after
            return found != before

        return lambda index: without_hanging(lambda: check(index))


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("method", ["add", "add_one", "remove"])
def test_a_change_is_all_or_nothing_at_every_line(method, kind):
    scene = Scene(40, 4, NAMES[kind])
    change = getattr(scene, method)
    within = (PACKAGE, UUID.__hash__.__code__.co_filename)
    outcomes = list(map(scene.checker(change), at_every_line(scene.index, change, within=within)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.search([1, 2, 3, 4], ids=[1, 2], memory_types="type 1", until=NOW),
        lambda index: index.search_batch(np.eye(4), workers=2),
        lambda index: index.reserve(1000),
        lambda index: (3 in index, len(index), index.nbytes, repr(index), index.dim, index.metric),
        pickle.dumps,
    ],
    ids=["search", "search_batch", "reserve", "questions", "pickle"],
)
def test_any_other_call_changes_nothing_at_every_line(call):
    scene = Scene(40, 4)
    assert set(map(scene.checker(None), at_every_line(scene.index, call))) == {False}


def test_sketching_and_sorting_rows_is_all_or_nothing_at_every_line(monkeypatch):
    smaller = {"MIN_ROWS": 1024, "_TRAINING_ROWS": 256, "_HELD_OUT_ROWS": 64, "_ITERATIONS": 1}
    for name, value in smaller.items():
        monkeypatch.setattr(sketches, name, value)
    monkeypatch.setattr(storage, "MIN_SORTED_ROWS", 1024)
    scene = Scene(560, 256)
    index = scene.index()
    scene.add(index)
    assert index._storage.stored.basis is not None
    assert (np.diff(index._storage.stored.arrays.created[: len(index)]) >= 0).all()

    within = tuple(f"{PACKAGE}/index/{name}.py" for name in ("rounding", "sketches", "storage"))
    interrupted = at_every_line(scene.index, scene.add, within=within)
    assert set(map(scene.checker(scene.add), interrupted)) == {False, True}


@pytest.mark.parametrize("method", ["add", "remove_some"])
def test_a_change_is_all_or_nothing_under_real_signals(method):
    scene = Scene(2000, 64, NAMES["strings"])
    change = getattr(scene, method)
    assert False in set(map(scene.checker(change), by_signals(scene.index, change, tries=25)))


def test_a_signal_handler_may_read_and_is_told_if_it_cannot_write():
    scene, seen, refusals = Scene(2000, 64), [], []
    model = scene.fill(Model())
    before = scene.contents(model)
    scene.add(model)

    def handler(index):
        seen.append(scene.contents(pickle.loads(pickle.dumps(index))))
        seen.append(scene.contents(index))
        try:
            index.reserve(0)
        except RuntimeError as error:
            refusals.append(str(error))

    for index in by_signals(scene.index, scene.add, tries=15, handler=handler):
        assert scene.contents(index) == scene.contents(model)
    assert all(each in (before, scene.contents(model)) for each in seen)
    assert refusals
    assert all("signal handler cannot change" in words for words in refusals)


def test_a_commit_waits_for_a_thread_that_an_interrupted_search_left_running():
    lock, events = ReadWriteLock(), []
    started, finish = threading.Event(), threading.Event()

    def part():
        started.set()
        finish.wait(120)
        events.append("part")

    def search(pool):
        shared = lock.share(part)
        pool.submit(shared)
        started.wait(120)
        return shared

    with ThreadPoolExecutor(2) as pool:
        late = lock.read(search, pool)
        commit = pool.submit(lock.write, lock.commit, events.append, "commit")
        with pytest.raises(TimeoutError):
            commit.result(0.05)
        finish.set()
    late()
    assert events == ["part", "commit"]


def test_a_reader_waits_for_a_commit():
    lock, events = ReadWriteLock(), []

    def change(pool):
        reading = pool.submit(lock.read, events.append, "read")
        with pytest.raises(TimeoutError):
            reading.result(0.05)
        events.append("commit")

    with ThreadPoolExecutor(1) as pool:
        lock.write(lock.commit, change, pool)
    assert events == ["commit", "read"]
