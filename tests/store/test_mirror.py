"""The indexes in memory: they follow the file, and keep to their budget."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ebbing import Index
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME
from ebbing.testing.rows import ago
from tests.store.helpers import VERSION_1, connect, keys, query

pytestmark = pytest.mark.one_level


@pytest.fixture
def backup():
    with closing(sqlite3.connect(":memory:")) as db:
        yield db


@pytest.fixture
def loaded(monkeypatch):
    """The ids that are added to any index."""
    seen, add = [], Index.add
    monkeypatch.setattr(
        Index, "add", lambda self, ids, *a, **k: (seen.extend(ids), add(self, ids, *a, **k))
    )
    return seen


def found(store, client):
    return [(hit.text, hit.similarity) for hit in store.search([1, 0], client=client)]


@pytest.mark.parametrize("writes_since", [0, 1, 2, 3])
@pytest.mark.parametrize("writer", ["ann", "bob"])
def test_a_restored_backup_is_the_truth_even_when_it_has_caught_up(
    store, other, backup, tmp_path, writer, writes_since
):
    store.write("first", "first", [3, 4], client="ann")
    other.backup(backup)
    for key in "ab":
        store.write(key, "lost", [1, 0], client="ann")
    assert len(found(store, "ann")) == 3
    backup.backup(other)
    for key in "abc"[:writes_since]:
        store.write(key, writer, [0, 1], client=writer)
    new = [(writer, 0)] * writes_since
    assert found(store, "ann") == [("first", pytest.approx(0.6)), *new * (writer == "ann")]
    assert found(store, "bob") == new * (writer == "bob")


def test_a_backup_of_version_1_can_be_restored_under_an_open_store(tmp_path):
    file = Path(shutil.copy(VERSION_1, tmp_path / FILE_NAME))
    with Store.open(tmp_path) as store:
        store.write("lost", "", [1, 0])
        assert "lost" in keys(store)
        with closing(connect(VERSION_1, "immutable=1")) as old, closing(connect(file)) as new:
            old.backup(new)
        assert keys(store) == ["read"]
        assert store.restore("chat")


def test_a_search_loads_only_what_its_own_client_changed(store, loaded):
    store.write_many(list(map(str, range(500))), [""] * 500, [[1, 0]] * 500)
    keys(store)
    loaded.clear()
    for count, own_change in [(11_000, False), (500, True)]:
        names = [f"{count}-{number}" for number in range(count)]
        store.write_many(names, names, [[1, 0]] * count, client="busy")
        if own_change:
            store.pin("7")
        assert len(keys(store, k=999)) == 500
        assert len(loaded) == own_change


def test_the_log_of_changes_is_bounded_and_a_reader_behind_it_sees_the_truth(store, tmp_path):
    names = list(map(str, range(500)))
    store.write_many(names, names, [[0, 1]] * 500, now=ago(9))
    keys(store)
    store.write("7", "moved", [1, 0], now=ago(1))
    expiries = [ago(-1 - number) for number in range(11_000)]
    store.write_many(["k"] * 11_000, [""] * 11_000, [[1]] * 11_000, expires_at=expiries, client="x")
    assert query(tmp_path, "SELECT count(*) FROM changes") == [(10_000,)]
    assert keys(store, k=1) == ["7"]


def test_indexes_keep_to_the_budget_and_those_used_last_stay(store, tmp_path, loaded):
    names, vectors = list(map(str, range(50))), np.eye(50, 256)
    for client in names:
        store.write_many(names, [client] * 50, vectors, client=client)
    store.search(vectors[0], client="0")
    with Store.open(tmp_path, max_index_bytes=500_000) as small:
        tracemalloc.start()
        try:
            for client in names:
                for each in (client, "0"):
                    assert small.search(vectors[3], k=1, client=each)[0][:2] == ("3", each)
            assert len(loaded) == 51 * 50
            loaded.clear()
            taken, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert 350_000 < taken < 550_000  # of the 2,560,000 that the vectors take


def test_the_last_index_stays_even_if_it_is_over_the_budget(tmp_path, loaded):
    with Store.open(tmp_path, max_index_bytes=0) as store:
        for client in "ab":
            store.write(client, "", [1, 0], client=client)
        assert [keys(store, client=client) for client in "aaba"] == [["a"], ["a"], ["b"], ["a"]]
        with pytest.raises(ValueError, match="dimensions"):
            store.search([1, 0, 0], client="a")
        keys(store, client="a")
    assert loaded == [1, 2, 1]
    with pytest.raises(ValueError, match="max_index_bytes"):
        Store.open(tmp_path / FILE_NAME, max_index_bytes=-1)
