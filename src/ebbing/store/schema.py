"""The store's file: its tables, and opening it safely."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FILE_NAME = "ebbing.sqlite3"
APPLICATION_ID = 0x45424247  # "EBBG"
VERSION = 1
_LOCK_WAIT_SECONDS = 60

# Times are epoch seconds. `memories` holds the current version of each key and is the table that
# is swept; all else about a memory cascades from it. Its large columns come last, so that a sweep
# never has to read past them.
_SCHEMA = [
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE clients (name TEXT PRIMARY KEY, dim INTEGER, decay_overrides TEXT)",
    """CREATE TABLE memories (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        address TEXT NOT NULL UNIQUE,
        client TEXT NOT NULL,
        version INTEGER NOT NULL DEFAULT 1,
        memory_type TEXT NOT NULL,
        tier TEXT NOT NULL,
        created_at REAL NOT NULL,
        updated_at REAL NOT NULL,
        access_count INTEGER NOT NULL DEFAULT 0,
        distinct_actors INTEGER NOT NULL DEFAULT 0,
        last_accessed_at REAL,
        salience REAL,
        pinned INTEGER NOT NULL DEFAULT 0,
        completed_at REAL,
        due_at REAL,
        evicted_at REAL,
        eviction TEXT,
        text TEXT NOT NULL,
        embedding BLOB NOT NULL
    )""",
    "CREATE INDEX memories_due ON memories (due_at)",
    "CREATE INDEX memories_by_type ON memories (client, memory_type, created_at)",
    "CREATE INDEX memories_done ON memories (client, completed_at) WHERE completed_at IS NOT NULL",
    """CREATE TABLE ancestors (
        memory_id INTEGER NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
        version INTEGER NOT NULL,
        memory_type TEXT NOT NULL,
        tier TEXT NOT NULL,
        created_at REAL NOT NULL,
        text TEXT NOT NULL,
        embedding BLOB NOT NULL,
        PRIMARY KEY (memory_id, version)
    )""",
    """CREATE TABLE accesses (
        memory_id INTEGER NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
        actor TEXT NOT NULL,
        last_at REAL NOT NULL,
        PRIMARY KEY (memory_id, actor)
    ) WITHOUT ROWID""",
    # Tells every process which rows to refresh in its indexes. New rows need no entry: their ids
    # only rise.
    "CREATE TABLE changes (number INTEGER PRIMARY KEY AUTOINCREMENT, memory_id INTEGER NOT NULL)",
    """CREATE TRIGGER keep_ancestor AFTER UPDATE OF version ON memories
    WHEN new.version != old.version BEGIN
        INSERT INTO ancestors VALUES (
            old.id, old.version, old.memory_type, old.tier, old.created_at, old.text, old.embedding
        );
    END""",
    """CREATE TRIGGER note_change AFTER UPDATE OF version, evicted_at, completed_at ON memories
    BEGIN
        INSERT INTO changes (memory_id) VALUES (new.id);
    END""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
]


def connect(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        file, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        # A commit reaches the disk before it returns, and what is purged is overwritten.
        for pragma in ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        connection.execute(f"BEGIN {mode}")
        yield connection
        connection.commit()
    finally:
        connection.rollback()


def open_file(file: Path) -> sqlite3.Connection:
    """Open a store, making it if there is none. Any other file is refused untouched."""
    connection = None
    try:
        connection = connect(file)
        connection.execute("PRAGMA page_size = 16384")  # for a new file: several vectors to a page
        with transaction(connection, "DEFERRED"):
            is_new = _is_new(connection, file)
        if is_new:
            with transaction(connection, "IMMEDIATE"):
                for statement in _SCHEMA if _is_new(connection, file) else ():
                    connection.execute(statement)
        _use_write_ahead_log(connection)
        # Up to 32 MB, so that a bulk write does not push its own indexes out to the log.
        connection.execute("PRAGMA cache_size = -32768")
        connection.execute("PRAGMA temp_store = MEMORY")
    except BaseException as error:
        if connection is not None:
            connection.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise ValueError(f"{file} is not an Ebbing store: it is no SQLite database") from None
        raise
    return connection


def _is_new(connection: sqlite3.Connection, file: Path) -> bool:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0):
        return True
    if application != APPLICATION_ID:
        raise ValueError(f"{file} is not an Ebbing store: it is some other SQLite database")
    if version > VERSION:
        raise ValueError(
            f"{file} has schema version {version}, from a newer Ebbing; this one reads up to "
            f"version {VERSION}. Upgrade to open it"
        )
    return False


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this takes, and several processes may start together.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
