"""A store that has no room says what was done and what is left, and recovers."""

import sqlite3
from contextlib import contextmanager

import numpy as np
import pytest

from ebbing.store import Store, schema
from ebbing.testing.rows import ago
from tests.store.helpers import AT_ONCE, on_disk, query

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.one_level

ROWS = 1000
NAMES = list(map(str, range(ROWS)))
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 512))
EVERYTHING = {"apply": True, "max_evict_fraction": 1, "idle_days": None}


@contextmanager
def files_limited_to(size):
    """The system refuses this process any write past that size, in any file."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def store(tmp_path):
    """A file of over 2 MB, which has a secret near its start."""
    with Store.open(tmp_path) as store:
        store.params = AT_ONCE
        store.write("k", "secret", [1, 0], client="ann", tier="episodic", now=ago(99))
        store.write_many(NAMES, NAMES, VECTORS, tier="episodic", now=ago(99))
    with Store.open(tmp_path) as store:
        yield store


def count(folder, where="true"):
    return query(folder, f"SELECT count(*) FROM memories WHERE {where}")[0][0]


CHANGES = {
    "write": lambda store: store.write("new", "", VECTORS[0]),
    "write_many": lambda store: store.write_many(NAMES, ["new"] * ROWS, VECTORS),
    "pin": lambda store: store.pin("7"),
    "evict": lambda store: store.evict("7"),
    "record_access": lambda store: store.record_access("7"),
    "search by an actor": lambda store: store.search(VECTORS[0], actor="ann"),
    "forget": lambda store: store.forget("7"),
    "forget_client": lambda store: store.forget_client("default"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_with_no_room_says_that_nothing_was_changed(store, tmp_path, change):
    before = query(tmp_path, "SELECT * FROM memories")
    message = r"ebbing.sqlite3 cannot be written .* probably full. Nothing was changed"
    with files_limited_to(10_000), pytest.raises(sqlite3.OperationalError, match=message):
        change(store)
    assert query(tmp_path, "SELECT * FROM memories") == before
    change(store)
    assert query(tmp_path, "SELECT * FROM memories") != before


def test_a_write_that_filled_the_disk_gives_its_space_back(store, tmp_path):
    with files_limited_to(1_000_000), pytest.raises(sqlite3.OperationalError, match="Nothing was"):
        CHANGES["write_many"](store)
    assert (tmp_path / f"{schema.FILE_NAME}-wal").stat().st_size == 0


def test_searches_go_on(store, caplog):
    with files_limited_to(10_000):
        assert store.search(VECTORS[7])[0].key == "7"
    assert "accesses were not recorded" in caplog.text


def test_opening_says_that_it_needs_room(store, tmp_path):
    store.close()
    with files_limited_to(10_000), pytest.raises(sqlite3.OperationalError, match="Even reading"):
        Store.open(tmp_path)


@pytest.mark.parametrize("how", ["forget", "forget_client"])
def test_forgetting_says_that_the_text_is_left_and_a_later_call_erases_it(store, tmp_path, how):
    message = r"are deleted, but their text is still in .* up to 3 MB free .* the next forget"
    with files_limited_to(1_000_000), pytest.raises(OSError, match=message):
        store.forget("k", client="ann") if how == "forget" else store.forget_client("ann")
    assert store.search([1, 0], client="ann") == []
    assert query(tmp_path, "SELECT name FROM settings WHERE name = 'unerased'")
    assert store.forget_client("ann") == 0
    assert not query(tmp_path, "SELECT name FROM settings WHERE name = 'unerased'")
    assert b"secret" not in on_disk(tmp_path)
    assert (count(tmp_path), query(tmp_path, "PRAGMA integrity_check")) == (ROWS, [("ok",)])


def test_a_sweep_that_cannot_erase_returns_its_plan_and_warns(store, caplog):
    store.run_forget_sweep(client="ann", **EVERYTHING)
    with files_limited_to(1_000_000):
        assert store.run_forget_sweep(client="ann", **EVERYTHING).purge.tolist() == ["ann/k"]
    assert "their text is still in" in caplog.text


@pytest.mark.parametrize("stage", ["evict", "purge"])
def test_a_sweep_that_runs_out_of_room_keeps_its_finished_batches(store, tmp_path, caplog, stage):
    left = "evicted_at IS NULL" if stage == "evict" else "true"
    if stage == "purge":
        store.run_forget_sweep(**EVERYTHING)
    query(tmp_path, "PRAGMA wal_checkpoint(TRUNCATE)")
    message = "probably full. The sweep stopped. The batches that it finished stay"
    with files_limited_to(1_000_000), pytest.raises(sqlite3.OperationalError, match=message):
        store.run_forget_sweep(**EVERYTHING)
    assert 0 < count(tmp_path, left) <= ROWS
    assert ("their text is still in" in caplog.text) == (stage == "purge")
    store.run_forget_sweep(**EVERYTHING)
    assert count(tmp_path, left) == 0


def test_a_sweep_that_a_hook_stops_erases_what_it_had_purged(store, tmp_path):
    def fail_after_one_batch(ids):
        if "ann/k" not in ids:
            raise sqlite3.OperationalError("the archive is full")

    store.run_forget_sweep(**EVERYTHING)
    with pytest.raises(sqlite3.OperationalError, match=r"^the archive is full$"):
        store.run_forget_sweep(on_purge=fail_after_one_batch, **EVERYTHING)
    assert b"secret" not in on_disk(tmp_path)
