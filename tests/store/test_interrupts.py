"""Ctrl-C at every line of every public method, and signal handlers that use the store."""

import itertools
import shutil
import signal
import sqlite3
import sys
import sysconfig
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import ebbing.store
from ebbing import DecayParams
from ebbing.store import Memory, Store
from ebbing.store.schema import FILE_NAME
from tests.interrupts import PACKAGE, at_every_line, by_signals, without_hanging
from tests.store.helpers import VERSION_1, keys, on_disk, query

pytestmark = pytest.mark.one_level

NOW = 1_700_000_000
DAY = 86_400
STORE = str(Path(ebbing.store.__file__).parent)
MEMORY = ", ".join([*Memory._fields[1:], "address", "embedding"])
CALLS = {
    "write": lambda store: store.write("chat", "again", [1, 2], expires_at=NOW + DAY),
    "write_many": lambda store: store.write_many(
        ["new", "fact", "task"], list("abc"), [[2, 1]] * 3, now=[NOW, NOW, NOW - 50 * DAY]
    ),
    "search": lambda store: store.search([1, 0]),
    "search as an actor": lambda store: store.search([1, 0], k=2, actor="ann"),
    "search a new client": lambda store: store.search([1, 0], client="other"),
    "briefing": lambda store: store.briefing([1, 0]),
    "get": lambda store: store.get("chat"),
    "versions": lambda store: store.versions("fact"),
    "history": lambda store: store.history("fact", k=2),
    "tombstones": lambda store: store.tombstones(),
    "record_access": lambda store: store.record_access("chat"),
    "feedback": lambda store: store.feedback("chat", "wrong"),
    "evict": lambda store: store.evict("chat"),
    "pin": lambda store: store.pin("chat"),
    "unpin": lambda store: store.unpin("fact"),
    "complete": lambda store: store.complete("task"),
    "set_decay_overrides": lambda store: store.set_decay_overrides({"fact": {"floor": 0.9}}),
    "decay_overrides": lambda store: store.decay_overrides(),
    "params": lambda store: setattr(store, "params", DecayParams(store.params.lambda_ * 2)),
    "forget": lambda store: store.forget(["chat", "fact"]),
    "forget_client": lambda store: store.forget_client("default"),
    "run_forget_sweep": lambda store: store.run_forget_sweep(apply=True),
    "restore": lambda store: store.restore("tombstone"),
    "explain": lambda store: store.explain("tombstone"),
}


@pytest.fixture
def make(store, other, monkeypatch):
    """Puts the store back as it was, with an index that is loaded and is then out of date."""
    monkeypatch.setattr("time.time_ns", lambda: (NOW - 40 * DAY) * 10**9)
    store.write("tombstone", "", [1, 1], tier="episodic", now=NOW - 99 * DAY)
    store.run_forget_sweep(apply=True)
    monkeypatch.setattr("time.time_ns", lambda: NOW * 10**9)
    store.write("theirs", "", [1, 0], client="other")
    store.write_many(
        ["chat", "fact", "task", "done"],
        ["secret"] * 4,
        [[1, 0], [3, 1], [1, 3], [1, 4]],
        memory_type=["fact", "fact", "commitment", "commitment"],
        tier=["episodic"] + ["semantic"] * 3,
        now=NOW - 9 * DAY,
    )
    with closing(sqlite3.connect(":memory:")) as backup:
        other.backup(backup)
        other.execute("PRAGMA synchronous = OFF")

        def reset():
            backup.backup(other)
            keys(store, actor=None)
            other.executescript(
                "UPDATE memories SET pinned = true WHERE address = 'default/fact';"
                f"UPDATE memories SET completed_at = {NOW} WHERE address = 'default/done'"
            )
            return store

        yield reset


def saved(db):
    """All that is committed, apart from what is random."""
    return [
        db.execute(f"SELECT {rows}").fetchall()
        for rows in (
            f"id, {MEMORY} FROM memories WHERE client != 'handler'",
            "* FROM ancestors",
            "* FROM accesses",
            "name, dim, decay_overrides FROM clients WHERE name != 'handler'",
            "* FROM settings WHERE name = 'params'",
        )
    ]


def answers(store):
    return [store.search([1, 0], client=client, actor=None) for client in ("default", "other")]


def outcome(store, other):
    """Check that nothing is left held, and return what is saved and what a search then finds."""
    assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    found = saved(other), without_hanging(lambda: answers(store))
    without_hanging(lambda: store.write("k", "", [1], client="handler"))
    assert other.execute("SELECT 1 FROM memories WHERE address = 'handler/k'").fetchall()
    return found


def allowed(make, call, other, tmp_path):
    """Return the outcomes of no call and of a whole one, as a fresh opening finds them."""
    outcomes = []
    for action in (id, call):
        action(make())
        with Store.open(tmp_path) as fresh:
            outcomes.append((saved(other), answers(fresh)))
    return outcomes


def test_every_public_method_is_tried():
    public = {name for name in vars(Store) if not name.startswith("_")}
    assert public - CALLS.keys() == {"open", "close"}


@pytest.mark.parametrize("name", CALLS)
def test_an_interrupt_at_any_line_leaves_all_or_nothing(make, other, tmp_path, name):
    outcomes = allowed(make, CALLS[name], other, tmp_path)
    # A search is the only call that changes anything outside the store's own code: its index.
    within = (STORE, str(Path(PACKAGE, "index", "storage.py"))) if name == "search" else STORE
    for store in at_every_line(make, CALLS[name], within=within):
        assert outcome(store, other) in outcomes
        store.search([1, 0], client="nobody")  # saves any access that was left waiting


def test_a_forget_that_was_interrupted_is_finished_by_the_next(make, tmp_path):
    for store in at_every_line(make, CALLS["forget_client"], within=STORE):
        store.forget_client("default")
        assert b"secret" not in on_disk(tmp_path)


def test_an_interrupt_at_any_line_of_opening_or_closing_leaves_the_file_free(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def old_store():
        (folder := next(folders)).mkdir()
        shutil.copy(VERSION_1, folder / FILE_NAME)
        return folder

    for folder in at_every_line(old_store, lambda path: Store.open(path).close(), within=STORE):
        assert query(folder, "BEGIN IMMEDIATE") == []
        with Store.open(folder) as store:
            assert keys(store) == ["read"]


@pytest.mark.parametrize("name", ["write_many", "search", "forget", "run_forget_sweep", "restore"])
def test_a_real_ctrl_c_leaves_all_or_nothing(make, other, tmp_path, name):
    outcomes = allowed(make, CALLS[name], other, tmp_path)
    for store in by_signals(make, CALLS[name], tries=30):
        assert outcome(store, other) in outcomes
        store.search([1, 0], client="nobody")


def handle(store, other):
    """What a signal handler might do. Its write must be on disk before it goes on."""
    store.write("note", "", [1], client="handler")
    assert other.execute("SELECT 1 FROM memories WHERE address = 'handler/note'").fetchall()
    assert "theirs" not in keys(store, actor=None)


def with_a_handler_at(line, handler, call, within=STORE):
    """Run the handler between two lines, as a signal would. Returns whether there was that line."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(within):
            return None
        if event == "line" and next(lines) == line:
            handler()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return next(lines) > line


@pytest.mark.parametrize("name", ["write", "search", "feedback", "forget", "restore"])
def test_a_handler_may_write_and_search_at_any_line_and_the_call_goes_on(
    make, other, tmp_path, name
):
    _, whole = allowed(make, CALLS[name], other, tmp_path)
    for line in itertools.count():
        store = make()
        if not with_a_handler_at(line, lambda: handle(store, other), lambda: CALLS[name](store)):  # noqa: B023
            break
        assert outcome(store, other) == whole
    assert line > 20


def test_a_handler_may_write_while_a_write_is_in_the_standard_library(store):
    """Python code that the compiled part calls, such as a path's hash, can run a handler too."""
    store.write("k", "", [1, 0])
    pin = partial(store.pin, "k")
    for line in itertools.count():
        if not with_a_handler_at(line, pin, pin, within=sysconfig.get_path("stdlib")):
            break
    assert store.get("k").pinned


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this platform has no timer signals")
def test_a_signal_that_keeps_coming_does_not_starve_a_long_write_or_sweep(store, tmp_path):
    written, names = [], list(map(str, range(8000)))

    def on_signal(number, frame):
        written.append(str(len(written)))
        second.write(written[-1], "", [1, 0], client="handler")
        signal.setitimer(signal.ITIMER_REAL, 0.002)

    before = signal.signal(signal.SIGALRM, on_signal)
    with Store.open(tmp_path) as second:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            store.write_many(names, names, [[1, 0]] * 8000, tier="episodic", now=NOW)
            plan = store.run_forget_sweep(apply=True, max_evict_fraction=1, idle_days=None)
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
    assert len(plan.evict) == len(store.tombstones()) == 8000
    assert len(keys(store, client="handler", k=10**6)) == len(written) > 1


def test_ctrl_c_stops_a_sweep_before_its_next_batch(store, monkeypatch):
    names = list(map(str, range(9)))
    store.write_many(names, names, [[1, 0]] * 9, tier="episodic", now=NOW)
    monkeypatch.setattr("ebbing.sweep.apply.BATCH_ROWS", 1)
    clock, main = time.time_ns, threading.get_ident()

    def interrupt_after_three():
        if threading.get_ident() != main and len(store.tombstones(now=NOW)) == 3:
            signal.pthread_kill(main, signal.SIGINT)
            time.sleep(0.2)
        return clock()

    monkeypatch.setattr("time.time_ns", interrupt_after_three)
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            store.run_forget_sweep(apply=True)
    finally:
        signal.signal(signal.SIGINT, before)
    assert 3 <= len(store.tombstones()) < 9
