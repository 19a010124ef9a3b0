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
    cdef object committing  # held throughout a commit, so that readers can wait for its end
    cdef object __weakref__
    # These change only in a critical section, which does nothing where there is a GIL.
    cdef bint is_closed  # to new readers, by a commit
    cdef dict readers  # each reader's thread, and an object that stands for its reading
    cdef object wake_up  # None, or a held lock on which a commit waits for the last reader

    def __cinit__(self):
        self.writing = Lock()
        self.committing = Lock()
        self.readers = {}
        _locks.add(self)

    cdef forget_other_threads(self):
        """A forked child has only the thread that forked, so no other will give anything back."""
        cdef long this_thread = PyThread_get_thread_ident()
        if self.writer != this_thread:
            self.writing, self.writer, self.is_closed = Lock(), 0, False
        if not self.is_closed:
            self.committing = Lock()
        for thread in self.readers.keys() - {this_thread}:
            self.leave(thread)

    cdef bint is_held_by(self, thread) except -1:
        """Whether this thread is already inside a call, as it can be in a signal handler."""
        return <long>thread == self.writer or thread in self.readers

    cdef bint try_to_enter(self, thread) except -1:
        with cython.critical_section(self):
            if self.is_closed:
                return False
            self.readers[thread] = object()
        return True

    cdef leave(self, thread):
        with cython.critical_section(self):
            self.readers.pop(thread, None)
            if self.wake_up is None or self.readers:
                return
            wake_up, self.wake_up = self.wake_up, None
        wake_up.release()

    def read(self, action, /, *args):
        cdef object thread = PyThread_get_thread_ident()
        if self.is_held_by(thread):
            return action(*args)
        try:
            if not self.try_to_enter(thread):
                with self.committing:  # with no commit under way, this cannot fail
                    self.try_to_enter(thread)
            return action(*args)
        finally:
            self.leave(thread)

    def share(self, action, /):
        thread = PyThread_get_thread_ident()
        return partial(self._read_for, thread, self.readers.get(thread), action)

    def _read_for(self, owner, reading, action, /, *args):
        cdef object thread = PyThread_get_thread_ident()
        if self.is_held_by(thread):
            return action(*args)
        with cython.critical_section(self):
            if self.readers.get(owner) is not reading:
                return None
            self.readers[thread] = reading
        try:
            return action(*args)
        finally:
            self.leave(thread)

    def read_as_writer(self, action, /, *args):
        if self.is_held_by(PyThread_get_thread_ident()):
            return action(*args)
        return self.write(action, *args)

    def write(self, action, /, *args):
        if self.is_held_by(PyThread_get_thread_ident()):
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
        with self.committing:
            try:
                self.shut_out_readers()
                return _gate.run(action, *args)
            finally:
                with cython.critical_section(self):
                    self.is_closed, self.wake_up = False, None

    cdef shut_out_readers(self):
        wake_up = Lock()
        while True:
            wake_up.acquire()  # at once the first time, and then when the last reader has left
            with cython.critical_section(self):
                self.is_closed = True
                if not self.readers:
                    return
                self.wake_up = wake_up
