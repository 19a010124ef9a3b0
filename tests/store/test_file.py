"""The store's file: its versions, crashes, and sharing it between processes."""

import itertools
import os
import random
import shutil
import sqlite3
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from subprocess import PIPE

import pytest

from ebbing import DecayParams
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME, VERSION
from tests.helpers import python
from tests.store.helpers import VERSION_1, connect, keys, open_read_only, query, texts

pytestmark = pytest.mark.one_level


def test_a_store_of_version_1_opens_whole(tmp_path):
    """Every release must pass this. Never remake the file; add another for a new version."""
    shutil.copy(VERSION_1, tmp_path / FILE_NAME)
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
        assert (hits[0].memory_type, store.history(None)) == ("decision", [])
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


def test_a_store_of_version_2_opens_whole(tmp_path):
    """Every release must pass this. Never remake the file; add another for a new version."""
    shutil.copy(Path(__file__).with_name("version_2.sqlite3"), tmp_path / FILE_NAME)
    with Store.open(tmp_path) as store:
        assert store.params == DecayParams(cold_threshold=0.4)
        assert store.decay_overrides(client="acme/eu") == {"decision": {"floor": 0.9}}
        assert texts(store, "plan", client="acme/eu") == ["Use MySQL", "Use Postgres"]
        hits = store.search([1, 0], now="2026-06-01", actor=None)
        assert [(hit.key, hit.adjusted_similarity) for hit in hits] == [("rule", 1), ("offer", 0)]
        assert [hit.key for hit in store.search([1, 0], now="2026-07-01")] == ["rule"]
        assert (store.get("rule").pinned, store.get("offer").access_count) == (True, 1)
        assert [(each.key, each.eviction["reason"]) for each in store.tombstones()] == [
            ("sale", "expired")
        ]
        store.write("rule", "Earlier than its repeat", [1, 0], now="2025-06-01")
        assert store.get("rule").text == "Be kind"
        store.write("offer", "Written with no type", [1, 0])
        assert [version.memory_type for version in store.versions("offer")] == ["fact"] * 2


def contents(folder):
    """All that a store of version 1 holds."""
    with closing(connect(VERSION_1, "immutable=1")) as old:
        return {
            table: query(folder, f"SELECT {', '.join(name for (name,) in names)} FROM {table}")
            for table in ("settings", "clients", "memories", "ancestors", "accesses")
            for names in [old.execute("SELECT name FROM pragma_table_info(?)", [table])]
        }


KILLED_IN_THE_UPGRADE = """
import os, sqlite3, sys, ebbing.store
from ebbing.store import schema

def connect(file, connect=schema.connect):
    connection = connect(file)
    connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
    connection.set_trace_callback(lambda _: next(left) or os.kill(os.getpid(), 9))
    return connection

schema.connect = connect
for folder in sys.stdin:
    left = iter(range(int(os.path.basename(folder)), -1, -1))
    if not os.fork():
        ebbing.store.Store.open(folder.strip())
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_kill_9_at_each_statement_of_the_upgrade_loses_nothing(tmp_path):
    shutil.copy(VERSION_1, tmp_path / FILE_NAME)
    before = contents(tmp_path)
    Store.open(tmp_path).close()
    tables = query(tmp_path, "SELECT sql FROM sqlite_master")
    command = [sys.executable, "-c", KILLED_IN_THE_UPGRADE]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as parent:
        for statements in itertools.count():
            folder = tmp_path / str(statements)
            folder.mkdir()
            shutil.copy(VERSION_1, folder / FILE_NAME)
            print(folder, file=parent.stdin, flush=True)
            code = int(parent.stdout.readline())
            assert query(folder, "PRAGMA user_version") == [(1 if code else VERSION,)]
            Store.open(folder).close()
            assert contents(folder) == before
            assert query(folder, "SELECT sql FROM sqlite_master") == tables
            if code != -9:
                break
    assert (code, statements > 20) == (0, True)


OPENS_ON_CUE = """
import sys, ebbing.store
for folder in sys.stdin:
    with ebbing.store.Store.open(folder.strip()) as store:
        store.write(sys.argv[1], "", [0, 1])
    print(flush=True)
"""


def test_several_processes_upgrade_one_store_at_once(tmp_path):
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", OPENS_ON_CUE, key], stdin=PIPE, stdout=PIPE, text=True
                )
            )
            for key in "abcd"
        ]
        for attempt in range(10):
            folder = tmp_path / str(attempt)
            folder.mkdir()
            shutil.copy(VERSION_1, folder / FILE_NAME)
            for worker in workers:
                print(folder, file=worker.stdin, flush=True)
            assert [worker.stdout.readline() for worker in workers] == ["\n"] * 4
            with Store.open(folder) as store:
                assert set(keys(store)) == {"read", *"abcd"}


def test_writes_by_a_process_that_opened_version_1_are_seen_after_the_upgrade(tmp_path):
    shutil.copy(VERSION_1, tmp_path / FILE_NAME)
    with closing(connect(tmp_path / FILE_NAME)) as old:
        (last_seen,) = old.execute("SELECT max(number) FROM changes").fetchone()
        with Store.open(tmp_path) as store:
            assert keys(store) == ["read"]
            old.execute(
                "INSERT INTO memories (address, client, memory_type, tier, created_at, updated_at,"
                " text, embedding) VALUES ('default/k', 'default', 'fact', 'x', 2e9, 2e9, '', ?)",
                [struct.pack("<2f", 1, 0)],
            )
            assert set(keys(store)) == {"k", "read"}
            old.execute("UPDATE memories SET completed_at = 2e9 WHERE address = 'default/k'")
            assert keys(store) == ["read"]
            (read,) = old.execute("SELECT id FROM memories WHERE address = 'default/read'")
            store.forget("read")
        assert read in old.execute("SELECT memory_id FROM changes WHERE number > ?", [last_seen])


def test_a_store_that_a_later_release_upgrades_meanwhile_is_refused(store, tmp_path):
    query(tmp_path, f"PRAGMA user_version = {VERSION + 1}")
    for call in (lambda: keys(store), lambda: store.write("k", "", [1, 0]), store.run_forget_sweep):
        with pytest.raises(ValueError, match="from a newer Ebbing"):
            call()


def test_a_read_only_store_of_version_1_says_that_it_needs_an_upgrade(tmp_path, monkeypatch):
    shutil.copy(VERSION_1, tmp_path / FILE_NAME)
    query(tmp_path, "PRAGMA journal_mode = WAL")
    open_read_only(monkeypatch)
    with pytest.raises(PermissionError, match="open it once with write access"):
        Store.open(tmp_path)


def test_a_closed_store_leaves_one_file_and_refuses_calls(store, tmp_path):
    store.write("k", "text", [1, 0])
    store.explain("k")
    store.close()
    assert [file.name for file in tmp_path.iterdir()] == [FILE_NAME]
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        keys(store)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (None, "no SQLite database"),
        ("CREATE TABLE memories (id)", "some other SQLite database"),
        (f"PRAGMA user_version = {VERSION + 1}", "from a newer Ebbing"),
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
        store.run_forget_sweep(apply=True, max_evict_fraction=1)
"""


def test_kill_9_during_writes_and_sweeps_loses_nothing_acknowledged(tmp_path):
    rng, acknowledged = random.Random(0), []
    for attempt in range(8):
        command = [sys.executable, "-c", WORKER, tmp_path, str(attempt)]
        with subprocess.Popen(command, stdout=PIPE, text=True) as worker:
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
