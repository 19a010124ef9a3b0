"""Runs functions in transactions, so that no signal can leave one open or a lock held.

It is compiled because Python code can be interrupted between starting something and arranging to
end it. Here a signal is handled only inside the caller's function, or during a wait.
"""

cimport cython

import logging  # no-cython-lint
from _thread import start_new_thread
from functools import partial
from sqlite3 import OperationalError, ProgrammingError
from threading import Lock, RLock, get_ident

from ebbing.index import _lock  # no-cython-lint
from ebbing.index._forks import ForkGate, WeakList
from ebbing.store import full_disk, schema

# The cursor of each write that is under way, by its thread and the name of its file. The name is
# text because hashing a Path runs Python code, where a signal handler could find a transaction
# open but not yet listed here, and wait for it in vain.
cdef dict _writes = {}
cdef object _UNDONE = object()  # the result of a write that a signal handler rolled back
cdef object _OUTDATED = object()  # the result of a read that found another version of the schema

# A fork waits this long for calls to end. A sweep may take minutes, and most children use no store.
cdef double _FORK_WAIT_SECONDS = 5
cdef object _stores = WeakList()
cdef set _forked_in_use = set()  # the names of the files that this process cannot use


def _close_all_idle():
    """SQLite would let a child believe that it holds the locks of its parent's connections."""
    for store in _stores.alive():
        store._close_idle()


def _start_afresh(was_idle):
    cdef Connections store
    for store in _stores.alive():
        store.write_lock, store.search_lock = RLock(), RLock()
        if not was_idle and not store.is_closed:
            _forked_in_use.add(store.file_name)


# A fork runs the latest hook first. The hooks of `logging` and `_lock` would stall the calls that
# this one waits for, so those modules are imported above, to register theirs earlier.
cdef object _gate = ForkGate(_FORK_WAIT_SECONDS, when_idle=_close_all_idle, in_child=_start_afresh)


@cython.final
cdef class Connections:
    cdef readonly object file
    cdef str file_name
    cdef list idle
    cdef bint is_closed
    cdef object write_lock  # without it, threads would poll SQLite's lock and some would starve
    cdef readonly object search_lock
    cdef object __weakref__

    def __cinit__(self, file):
        self.file = file
        self.file_name = str(file)
        self.write_lock, self.search_lock = RLock(), RLock()
        self.idle = []
        self.run_reading(self._open, ())
        try:
            self.read(lambda db: None)  # any call first makes or upgrades the tables
        except BaseException as error:
            self.close()
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
                raise PermissionError(
                    f"{file} is read-only, but must be upgraded to schema version "
                    f"{schema.VERSION}; open it once with write access, or open a copy"
                ) from None
            raise

    def _open(self):
        self.require_usable()
        self.idle.append(schema.open_file(self.file))
        _stores.add(self)

    def close(self):
        self.is_closed = True
        _gate.run(self._close_idle)

    def _close_idle(self):
        while self.idle:
            self.idle.pop().close()

    def read(self, action, /, *args):
        result = self.run_reading(self._read, (action, args))
        return self.write(action, *args) if result is _OUTDATED else result

    cdef run_reading(self, action, tuple args):
        try:
            return _gate.run(action, *args)
        except OperationalError as error:  # the first connection makes a small file
            full_disk.reword(error, self.file, "Even reading needs a little space, so free some")
            raise

    def _read(self, action, args):
        connection = self.take()
        db = connection.cursor()
        try:
            db.execute("BEGIN")
            if self.is_current(db):
                return action(db, *args)
        finally:
            self.give_back(connection, db)
        return _OUTDATED

    def write(self, action, /, *args, wait=schema.LOCK_WAIT_SECONDS, durable=True):
        self.undo_interrupted_write()
        lock = self.write_lock  # a fork replaces it
        has_turn = lock.acquire(timeout=wait)
        try:
            result = _gate.run(self._attempt, action, args, wait, durable)
            if result is _UNDONE:  # retry on a thread that no signal handler can interrupt
                return call_on_new_thread(partial(self._attempt, action, args, wait, durable))
            return result
        except OperationalError as error:
            if full_disk.is_full(error):
                _gate.run(full_disk.free_log, self.file)
            full_disk.reword(error, self.file, "Nothing was changed; free some space and try again")
            raise
        finally:
            if has_turn:
                lock.release()

    def undo_interrupted_write(self):
        self.require_usable()
        db = _writes.pop((get_ident(), self.file_name), None)
        if db is not None:
            db.close()
            db.connection.rollback()

    def _attempt(self, action, args, wait, durable):
        writer = get_ident(), self.file_name
        is_default = durable and wait == schema.LOCK_WAIT_SECONDS
        connection = self.take()
        db = connection.cursor()
        try:
            if not is_default:
                _configure(connection, wait, durable)
            db.execute("BEGIN IMMEDIATE")
            _writes[writer] = db
            try:
                if not self.is_current(db):
                    schema.upgrade(db, self.file)
                result = action(db, *args)
            except ProgrammingError:
                if writer in _writes:
                    raise
            if writer not in _writes:
                return _UNDONE
            db.execute("COMMIT")
            return result
        finally:
            _writes.pop(writer, None)
            self.give_back(connection, db, is_default)

    cdef bint is_current(self, db) except -1:
        """A restored backup, or a later release, can change the schema of an open file."""
        return db.execute("PRAGMA user_version").fetchall() == [(schema.VERSION,)]

    cdef require_usable(self):
        if self.file_name in _forked_in_use:
            raise RuntimeError(
                f"this process cannot use {self.file}: it was forked while a call to a store "
                "was under way; fork between calls, or start the process with the spawn method"
            )

    cdef take(self):
        self.require_usable()
        if self.is_closed:
            raise ProgrammingError("this store is closed")
        try:
            return self.idle.pop()
        except IndexError:
            return schema.connect(self.file)

    cdef give_back(self, connection, db, bint is_default=True):
        db.close()  # a query that was not read to its end would keep its snapshot
        connection.rollback()
        if not is_default:
            _configure(connection, schema.LOCK_WAIT_SECONDS, True)
        if self.is_closed:
            connection.close()
        else:
            self.idle.append(connection)


cdef _configure(connection, wait, bint durable):
    connection.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")


def call_with_lock(lock, action, /, *args):
    with lock:
        return action(*args)


def call_on_new_thread(action, /, cancel=None):
    results, errors, running = [], [], Lock()

    def work():
        try:
            results.append(_gate.run(action))
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    running.acquire()
    start_new_thread(work, ())
    try:
        with running:
            pass
    except BaseException:
        if cancel is not None:
            cancel()
        with running:
            raise
    if errors:
        raise errors.pop()
    return results[0]
