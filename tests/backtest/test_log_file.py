"""The log's file: many writers, a bounded size, and faults that no search notices."""

import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ebbing.backtest import Log, log_writer
from tests.backtest.test_log import HITS, NOW, search

pytestmark = pytest.mark.one_level

PROGRAM = """
import multiprocessing, os, sys
import ebbing

log = ebbing.backtest.Log(sys.argv[1], explore=0.5)

def work(count):
    for _ in range(count):
        hits = ebbing.rerank([{"id": 1, "similarity": 1, "created_at": 1.7e9}], k=1, log=log)
        log.needed(hits, 1)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a log?#%20.sqlite3"


def run(code, *arguments):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def work(log, count=1, hits=HITS[:1], **options):
    for _ in range(count):
        found = search(log, hits, **options)
        log.needed(found, found[0].item["id"])
    return found


def counts(path):
    read = Log(path).read()
    return read.searches, read.hits["needed"].sum()


def test_threads_lose_nothing(path):
    log = Log(path, explore=0.5)

    def flushing(_):
        work(log, 50)
        log.flush()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(flushing, range(12)))
    assert counts(path) == (600, 600)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_forked_processes_write_their_own_searches_once_and_at_exit(path):
    code = """
def child():
    for _ in range(10):
        work(4)
        log.flush()
    work(10)

work(7)
children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(4)]
for each in children:
    each.start()
for each in children:
    each.join()
work(3)
"""
    run(code, path)
    assert counts(path) == (210, 210)


def test_a_need_from_another_process_may_reach_the_file_before_its_search(path, monkeypatch):
    monkeypatch.setattr(log_writer.Writer, "start", lambda _: None)
    log = Log(path)
    hits = search(log)
    run("log.needed(sys.argv[2], 'new'); os._exit(0)", path, hits.search_id)
    assert counts(path) == (1, 1)


def test_searches_are_written_unasked_and_then_the_thread_ends(path, monkeypatch):
    monkeypatch.setattr(log_writer, "_GATHER_SECONDS", 0.01)
    before = set(threading.enumerate())
    work(Log(path))
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    assert path.exists()
    assert counts(path) == (1, 1)


def test_the_file_keeps_to_its_size_by_dropping_the_oldest(path, caplog):
    for first, max_bytes in [(0, 300_000), (400, 100_000)]:
        log = Log(path, max_bytes=max_bytes)
        for second in range(first, first + 400):
            work(log, hits=HITS[:60], now=NOW + second)
            if second % 50 == 49:
                log.flush()
                assert path.stat().st_size <= max_bytes
        assert path.stat().st_size > 0.7 * max_bytes
        kept = sorted(set(log.read().hits["asked_at"] - NOW))
        assert kept == list(range(first + 400 - len(kept), first + 400))
    work(log, hits=sorted(HITS * 10, key=lambda hit: -hit["similarity"]))
    assert sorted(set(log.read().hits["asked_at"] - NOW)) == kept
    assert "a search was left out" in caplog.text
    assert list(path.parent.iterdir()) == [path]


def test_a_locked_file_holds_up_no_search_and_loses_none(path, monkeypatch, caplog):
    log = Log(path)
    work(log)
    log.flush()
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        work(log)
        waiting = threading.Thread(target=log.flush)
        waiting.start()
        time.sleep(0.1)
        work(log, 20)
        assert waiting.is_alive()
    waiting.join()
    assert counts(path) == (22, 22)
    assert not caplog.messages

    monkeypatch.setattr(log_writer, "_MAX_UNSAVED_BYTES", 1)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        work(log)
        log._writer.flush(wait=0)
    assert counts(path) == (22, 22)
    assert "locked" in caplog.text


def test_a_deleted_file_is_made_again(path):
    log = Log(path)
    work(log, 3)
    log.flush()
    path.unlink()
    work(log, 2)
    assert counts(path) == (2, 2)


def corrupt(path):
    path.write_bytes(b"not a database " * 500)


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE memories (text)")


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


def read_only(path):
    """Root ignores permissions, but SQLite never writes if this byte of the header is over 2."""
    with path.open("r+b") as file:
        file.seek(18)
        file.write(b"\3")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (corrupt, "not a database"),
        (foreign, "some other database"),
        (newer, "version 2"),
        (read_only, "readonly"),
    ],
)
def test_an_unusable_file_is_left_alone_and_stops_exploring_until_it_is_mended(
    path, caplog, spoil, cause
):
    log = Log(path, explore=1)
    work(log)
    log.flush()
    spoil(path)
    before = path.read_bytes()
    for _ in range(3):
        hits = work(log)
        log.flush()
    assert not hits.explored
    assert [cause in message for message in caplog.messages] == [True]
    assert path.read_bytes() == before
    if spoil is read_only:
        assert counts(path) == (1, 1)
    else:
        with pytest.raises(ValueError, match=cause):
            log.read()

    path.unlink()
    work(log)
    log.flush()
    assert work(log).explored
    assert counts(path) == (2, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_full_disk_fails_no_search_and_spoils_nothing(path):
    code = """
import logging, resource
logging.disable()
work(5)
log.flush()
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]),) * 2)
ebbing.backtest.log_writer._GATHER_SECONDS = 60
work(2000)
log.flush()
assert log._writer.is_failing
"""
    run(code, path)
    searches, needs = counts(path)
    assert 5 <= needs <= searches < 2000
