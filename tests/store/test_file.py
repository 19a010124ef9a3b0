"""The store's file: its versions, crashes, and sharing it between processes."""

import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ebbing import DecayParams
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME
from tests.helpers import python
from tests.store.test_store import query

pytestmark = pytest.mark.one_level


def test_a_store_of_version_1_opens_whole(tmp_path):
    """Every release must pass this. Never remake the file; add another for a new version."""
    shutil.copy(Path(__file__).with_name("version_1.sqlite3"), tmp_path / FILE_NAME)
    now = datetime(2026, 6, 1, tzinfo=UTC)
    with Store.open(tmp_path) as store:
        assert store.params == DecayParams(cold_threshold=0.4, breadth_weight=0.5)
        assert store.decay_overrides(client="acme/eu") == {"decision": {"floor": 0.9}}
        assert [
            (v.text, v.embedding.tolist()) for v in store.versions("plan", client="acme/eu")
        ] == [
            ("Use MySQL", [0, 1, 0]),
            ("Use Postgres \N{ELEPHANT}", [1, 0, 0]),
        ]
        hits = store.search([1, 0, 0], client="acme/eu", now=now)
        assert [(hit.key, hit.adjusted_similarity, hit.age_days) for hit in hits] == [
            ("plan", 0.9, 365)
        ]
        read = store.get("read")
        assert (read.access_count, read.distinct_actors, read.salience, read.pinned) == (
            2,
            2,
            1.25,
            True,
        )
        assert not store.record_access("read", actor="ann", now="2026-05-01")
        assert store.get("promise").completed_at == datetime(2026, 5, 30, tzinfo=UTC)
        assert store.get("chat").eviction["reason"] == "cold"
        assert store.explain("chat").explanation.age_days == 151
        assert store.restore("chat")
        assert [hit.key for hit in store.search([1, 0], now=now)] == ["chat", "read"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (None, "no SQLite database"),
        ("CREATE TABLE memories (id)", "some other SQLite database"),
        ("PRAGMA user_version = 2", "from a newer Ebbing"),
    ],
)
def test_other_files_are_refused_untouched(tmp_path, statement, words):
    file = tmp_path / FILE_NAME
    if statement is None:
        file.write_text("my shopping list\n" * 50)
    else:
        if "version" in statement:
            Store.open(tmp_path).close()
        with closing(sqlite3.connect(file)) as db:
            db.execute(statement)
    before = file.read_bytes()
    with pytest.raises(ValueError, match=words):
        Store.open(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        Store.open(file)
    assert file.read_bytes() == before


WORKER = """
import itertools, sys, ebbing.store
with ebbing.store.Store.open(sys.argv[1]) as store:
    store.params = ebbing.DecayParams(hard_delete_after_days=0)
    for n in itertools.count():
        key = f"{sys.argv[2]}-{n}"
        store.write_many([key, key], ["one", "two"], [[1, 0], [0, 1]], tier="episodic")
        for version in ("one", "two"):
            store.write(f"cold-{key}", version, [1, 0], tier="episodic", now="2020-01-01")
        print(key, flush=True)
        store.run_forget_sweep(apply=True)
"""


def test_kill_9_during_writes_and_sweeps_loses_nothing_acknowledged(tmp_path):
    rng, acknowledged = random.Random(0), []
    for attempt in range(8):
        command = [sys.executable, "-c", WORKER, tmp_path, str(attempt)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            lines = [worker.stdout.readline() for _ in range(3)]
            time.sleep(rng.random() * 0.05)
            worker.kill()
            acknowledged += "".join(lines + worker.stdout.readlines()).split()
        with Store.open(tmp_path) as store:
            assert all(len(store.versions(key)) == 2 for key in acknowledged)
            assert set(acknowledged) <= {hit.key for hit in store.search([0, 1], k=10**6)}
        assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
        assert query(tmp_path, "PRAGMA foreign_key_check") == []
        assert (
            query(
                tmp_path, "SELECT id FROM memories WHERE (evicted_at IS NULL) != (eviction IS NULL)"
            )
            == []
        )
    assert len(acknowledged) >= 24


SHARER = """
import sys, ebbing.store
with ebbing.store.Store.open(sys.argv[1]) as store:
    for n in range(30):
        store.write(f"{sys.argv[2]}-{n}", "", [1, n])
        store.write("shared", f"{sys.argv[2]}-{n}", [0, 1])
        assert f"{sys.argv[2]}-{n}" in [hit.key for hit in store.search([1, n], k=200)]
        store.record_access("shared", actor=f"{sys.argv[2]}-{n}")
"""


def test_several_processes_make_and_share_one_store(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert [
            each.stderr for each in pool.map(lambda n: python(SHARER, tmp_path, n), range(4))
        ] == [""] * 4
    with Store.open(tmp_path) as store:
        assert (len(store.versions("shared")), store.get("shared").access_count) == (120, 120)
        assert len(store.search([1, 0], k=999)) == 121
        assert python(SHARER, tmp_path, "later").stderr == ""
        assert len(store.search([1, 0], k=999)) == 151


def test_threads_share_one_handle(store):
    def work(n):
        store.write(str(n), "", [1, n], tier="episodic")
        store.run_forget_sweep(apply=True)
        return str(n) in [hit.key for hit in store.search([1, n], k=99, actor="ann")]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(40)))
