"""Makes a fork wait for work that a child could neither finish nor undo.

It is compiled for the same reason as the lock: a signal is handled only inside the action, or
during a wait.
"""

cimport cython

import os
from threading import RLock, get_ident
from time import monotonic, sleep
from weakref import ref


@cython.final
cdef class WeakList:
    cdef set references

    def __cinit__(self):
        self.references = set()

    def add(self, item, /):
        self.references.add(ref(item, self.references.discard))

    def alive(self):
        items = [reference() for reference in self.references.copy()]
        return [item for item in items if item is not None]


@cython.final
cdef class ForkGate:
    cdef object entry_lock  # taken briefly to start an action; a fork holds it throughout
    cdef set running  # the threads that are in an action
    cdef double wait_seconds
    cdef object when_idle, in_child
    cdef bint was_idle

    def __cinit__(self, wait_seconds, *, in_child, when_idle=None):
        self.entry_lock, self.running = RLock(), set()
        self.wait_seconds, self.when_idle, self.in_child = wait_seconds, when_idle, in_child
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self._reset
            )

    def run(self, action, /, *args):
        thread = get_ident()
        if thread in self.running:
            return action(*args)
        try:
            with self.entry_lock:
                self.running.add(thread)
            return action(*args)
        finally:
            self.running.discard(thread)

    def _close(self):
        self.entry_lock.acquire()
        self.was_idle = False
        deadline, this_thread = monotonic() + self.wait_seconds, {get_ident()}
        while self.running - this_thread and monotonic() < deadline:
            sleep(0.001)
        is_idle = not self.running
        if is_idle and self.when_idle is not None:
            self.when_idle()
        self.was_idle = is_idle

    def _open(self):
        self.entry_lock.release()

    def _reset(self):
        self.entry_lock = RLock()
        self.running &= {get_ident()}
        self.in_child(self.was_idle)
