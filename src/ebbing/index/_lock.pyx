"""A lock that many readers share with one writer, who shuts them out only to commit.

It is compiled because Python code can be interrupted between taking a lock and arranging to give
it back. Here a signal is handled only inside the action, or during a wait.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from functools import partial
from threading import Lock

from ebbing.index._forks import ForkGate, WeakList


def _free_all_locks(_):
    for lock in _locks.alive():
        (<ReadWriteLock>lock).forget_other_threads()


cdef object _locks = WeakList()
# Only a commit leaves an index half changed. It waits for nothing, so a fork can wait for it.
cdef object _gate = ForkGate(float("inf"), in_child=_free_all_locks)


@cython.final
cdef class ReadWriteLock:
    cdef object writing
    cdef long writer  # its thread, or 0
    cdef object entry_lock  # a reader takes it briefly to start; a commit holds it throughout
    cdef dict readers  # each reader's thread, and a lock that it holds while it reads
    cdef object __weakref__

    def __cinit__(self):
        self.writing = Lock()
        self.entry_lock = Lock()
        self.readers = {}
        _locks.add(self)

    cdef forget_other_threads(self):
        """A forked child has only the thread that forked, so no other will give anything back."""
        cdef long this_thread = PyThread_get_thread_ident()
        self.entry_lock = Lock()
        if self.writer != this_thread:
            self.writing, self.writer = Lock(), 0
        for thread in self.readers.keys() - {this_thread}:
            self.readers.pop(thread).release()

    cdef bint is_held_here(self) except -1:
        """Whether this thread is already inside a call, as it can be in a signal handler."""
        cdef long thread = PyThread_get_thread_ident()
        return thread == self.writer or thread in self.readers

    def read(self, action, /, *args):
        if self.is_held_here():
            return action(*args)
        thread, reading = PyThread_get_thread_ident(), Lock()
        with reading:
            try:
                with self.entry_lock:
                    self.readers[thread] = reading
                return action(*args)
            finally:
                self.readers.pop(thread, None)

    def share(self, action, /):
        thread = PyThread_get_thread_ident()
        return partial(self._read_for, thread, self.readers.get(thread), action)

    def _read_for(self, owner, owners_lock, action, /, *args):
        if self.is_held_here():
            return action(*args)
        thread, reading = PyThread_get_thread_ident(), Lock()
        with reading:
            try:
                self.readers[thread] = reading
                return action(*args) if self.readers.get(owner) is owners_lock else None
            finally:
                self.readers.pop(thread, None)

    def read_as_writer(self, action, /, *args):
        return action(*args) if self.is_held_here() else self.write(action, *args)

    def write(self, action, /, *args):
        if self.is_held_here():
            raise RuntimeError(
                "a signal handler cannot change an Index during a call to it; "
                "raise an exception from the handler, and make the change where that is caught"
            )
        with self.writing:
            self.writer = PyThread_get_thread_ident()
            try:
                return action(*args)
            finally:
                self.writer = 0

    def commit(self, action, /, *args):
        with self.entry_lock:
            while self.readers:
                for reading in self.readers.copy().values():
                    with reading:
                        pass
            return _gate.run(action, *args)
