"""Carries searches and needs to the log's file, on a thread that lives only while there are any."""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from logging import getLogger
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from ebbing.backtest import log_format
from ebbing.backtest.log_format import Batch
from ebbing.ranking.search_log import LoggedSearch

T = TypeVar("T")

# A write has a fixed cost, so searches gather for this long.
_GATHER_SECONDS = 0.5
# A caller who asked for the write, or a process that is ending, waits this long for a locked file.
LOCK_WAIT_SECONDS = 5.0
# Past these, the oldest of what waits in memory is given up.
_MAX_WAITING = 100_000
_MAX_UNSAVED_BYTES = 2**25
# The oldest batch is deleted whole, so a batch fills only a small share of the file.
_BATCHES_PER_FILE = 16
_MAX_BATCH_BYTES = 2**18


class Writer:
    """Callers append to `searches` or `needs`, and then call `start` unless it `is_started`."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        self.is_failing = False
        self._warned: set[str] = set()
        self.reset()
        _WRITERS.add(self)

    def reset(self) -> None:
        """Start with nothing. After a fork, what was waiting is the parent's to write."""
        self.searches: deque[tuple[int, LoggedSearch]] = deque(maxlen=_MAX_WAITING)
        self.needs: deque[tuple[int, int]] = deque(maxlen=_MAX_WAITING)
        self.is_started = False
        self._unsaved: list[Batch] = []
        self._lock = threading.RLock()
        self._has_finalizer = False

    def start(self) -> None:
        self.is_started = True
        # A child of multiprocessing ends without running `atexit`.
        if not self._has_finalizer and (util := sys.modules.get("multiprocessing.util")):
            util.Finalize(None, flush_file, (self.path,), exitpriority=0)
            self._has_finalizer = True
        try:
            threading.Thread(target=self._run, name="ebbing-log", daemon=True).start()
        except RuntimeError:  # there is no thread to be had, as when Python is shutting down
            self.is_started = False

    def flush(self, wait: float) -> None:
        """Write what waits. It is kept if the file stays locked, and lost on any other failure."""
        with self._lock:
            try:
                self._encode()
                if self._unsaved:
                    patiently(
                        lambda: log_format.append(self.path, self._unsaved, self.max_bytes), wait
                    )
                    self.is_failing = False
            except Exception as error:  # noqa: BLE001
                if log_format.is_locked(error) and self._unsaved_bytes() < _MAX_UNSAVED_BYTES:
                    if wait:
                        self.warn("it is locked, so searches wait in memory")
                    return
                self.is_failing = True
                self.warn(f"searches were not saved: {error}")
            self._unsaved = []

    def warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < 100:
            self._warned.add(message)
            getLogger("ebbing.backtest").warning("the log %s: %s", self.path, message)

    def _run(self) -> None:
        while self.searches or self.needs or self._unsaved:
            time.sleep(_GATHER_SECONDS)
            self.flush(wait=0)
        self.is_started = False
        if self.searches or self.needs:  # it came just before `is_started` was cleared
            self.start()

    def _encode(self) -> None:
        batch_bytes = min(self.max_bytes // _BATCHES_PER_FILE, _MAX_BATCH_BYTES)
        ids, searches, size = [], [], 0
        for left in reversed(range(len(self.searches))):
            search_id, search = self.searches.popleft()
            ids.append(search_id)
            searches.append(search)
            size += 3 * len(search.similarity)  # about what its hits take in the file
            if size >= batch_bytes or not left:
                batch = log_format.batch_of_searches(ids, searches)
                if batch.size <= self.max_bytes // 2:
                    self._unsaved.append(batch)
                else:
                    self.warn("a search was left out, since it would fill half of max_bytes")
                ids, searches, size = [], [], 0
        needs = [self.needs.popleft() for _ in range(len(self.needs))]
        step = batch_bytes // log_format.NEED.itemsize
        for first in range(0, len(needs), step):
            self._unsaved.append(log_format.batch_of_needs(needs[first : first + step]))

    def _unsaved_bytes(self) -> int:
        return sum(batch.size for batch in self._unsaved)


def patiently(use_file: Callable[[], T], wait: float) -> T:
    """Call a function again while it finds the file locked, for up to `wait` seconds."""
    deadline = time.monotonic() + wait
    while True:
        try:
            return use_file()
        except Exception as error:
            if not log_format.is_locked(error) or time.monotonic() >= deadline:
                raise
        time.sleep(0.01)


def flush_file(path: Path) -> None:
    """Write what any log of this process holds for one file."""
    for writer in list(_WRITERS):
        if writer.path == path:
            writer.flush(LOCK_WAIT_SECONDS)


def _flush_all() -> None:
    for writer in list(_WRITERS):
        writer.flush(LOCK_WAIT_SECONDS)


def _reset_all() -> None:
    for writer in _WRITERS:
        writer.reset()


_WRITERS: WeakSet[Writer] = WeakSet()
atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
