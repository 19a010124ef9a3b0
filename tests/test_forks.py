"""A child that is forked while other threads use an `Index` or a `Store` can use it too."""

import os

import pytest

from tests.helpers import python

pytestmark = [
    pytest.mark.one_level,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork"),
]

PRELUDE = """
import itertools, os, signal, sys, threading, time, traceback
import numpy as np

def keep_calling(*actions):
    def repeat(action):
        for count in itertools.count():
            action(count)
    for action in actions:
        threading.Thread(target=repeat, args=[action], daemon=True).start()

def fork(check):
    if not (child := os.fork()):
        signal.alarm(20)  # ends a child that hangs
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child

def wait_for(child):
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
"""

INDEX = """
from ebbing import Index

rng = np.random.default_rng(0)
vectors, index = rng.normal(size=(20_000, 64)), Index(64)
index.add(np.arange(20_000), vectors, rng.uniform(1e9, 1.7e9, 20_000))

def replace_some(_):  # which has the rows sorted again
    ids = rng.choice(20_000, 1000, replace=False)
    index.add(ids, vectors[ids], rng.uniform(1e9, 1.7e9, 1000))

def check():
    ids = np.arange(0, 20_000, 400)
    found = index.search_batch(vectors[ids], k=1, decay=None)
    assert [each.ids[0] for each in found] == ids.tolist()
    index.add(-1, vectors[0], 1e9)
    assert (index.remove([0]), len(index)) == (1, 20_000)

keep_calling(lambda _: index.search_batch(vectors[:8]), replace_some)
for _ in range(15):
    time.sleep(0.005)
    wait_for(fork(check))
"""

STORE = """
from ebbing.store import Store

store = Store.open(sys.argv[1])
def put(key, on=store):
    on.write(key, "text", [1.0, 0.0])
"""

BUSY_STORE = """
def check():
    put(f"child {os.getpid()}")
    assert store.search([1.0, 0.0])
    with Store.open(sys.argv[1]) as own:
        put("own", own)

put("first")
keep_calling(lambda n: put(f"parent {n % 9}"), lambda _: store.search([1.0, 0.0]))
for _ in range(10):
    time.sleep(0.005)
    wait_for(child := fork(check))
    assert store.get(f"child {child}")
"""

PARENT_CLOSES = """
def write_after_the_parent_has_closed():
    put("before")
    os.write(ready[1], b".")
    os.read(closed[0], 1)
    put("after")

put("first")
store.run_forget_sweep()
ready, closed = os.pipe(), os.pipe()
child = fork(write_after_the_parent_has_closed)
os.read(ready[0], 1)
store.close()
os.write(closed[1], b".")
wait_for(child)
assert Store.open(sys.argv[1]).get("after")
"""

INDEX_IN_A_TRANSACTION = """
from ebbing import Index

started = threading.Event()
def update_an_index(db):
    started.set()
    time.sleep(0.2)  # until the fork is waiting
    Index(2).add(1, [1.0, 0.0], 1e9)

threading.Thread(target=store._connections.read, args=[update_an_index]).start()
started.wait()
wait_for(fork(lambda: put("child")))
"""

INSIDE_A_CALL = """
def check():
    for call in (lambda: put("child"), lambda: Store.open(sys.argv[1])):
        try:
            call()
        except RuntimeError as error:
            assert "forked while a call" in str(error)
        else:
            raise AssertionError("the child used the file")

wait_for(store._connections.write(lambda db: fork(check)))
put("parent")
"""


def run(code, *arguments):
    result = python(f"{PRELUDE}{code}os._exit(0)", *arguments)
    assert result.returncode == 0, result.stderr


def test_an_index_is_whole_and_free_in_the_child():
    run(INDEX)


def test_a_child_writes_to_a_store_that_threads_were_using(tmp_path):
    run(STORE + BUSY_STORE, tmp_path)


def test_a_child_s_write_survives_its_parent_s_close(tmp_path):
    run(STORE + PARENT_CLOSES, tmp_path)


def test_a_child_that_is_forked_inside_a_transaction_is_refused(tmp_path):
    run(STORE + INSIDE_A_CALL, tmp_path)


def test_a_waiting_fork_lets_a_search_update_its_index(tmp_path):
    run(STORE + INDEX_IN_A_TRANSACTION, tmp_path)
