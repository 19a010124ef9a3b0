"""The store's file: its tables, their history, and opening it safely."""

import sqlite3
import time
from pathlib import Path

FILE_NAME = "ebbing.sqlite3"
APPLICATION_ID = 0x45424247  # "EBBG"
LOCK_WAIT_SECONDS = 60
# Large enough that a bulk write does not push its own indexes out to the log.
CACHE_KB = 32_768
# An index that has fallen further behind than this is loaded afresh.
_CHANGES_KEPT = 10_000

# Times are epoch seconds. `memories` holds the current version of each key and is the table that
# is swept; all else about a memory cascades from it. Its large columns come last, so that a sweep
# never has to read past them. An untyped memory has the empty text as its `memory_type`.
_VERSION_1 = [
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
]

# Triggers fill `changes` and `ancestors`, so that the sweep's plain SQL keeps them right too.
_SEARCHED = "{0}.version, {0}.evicted_at, {0}.completed_at, {0}.pinned, {0}.expires_at"
_VERSION_2 = [
    "ALTER TABLE memories ADD COLUMN expires_at REAL",
    # When the current version was last written again, unchanged.
    "ALTER TABLE memories ADD COLUMN repeated_at REAL",
    "CREATE INDEX memories_expiring ON memories (expires_at) WHERE expires_at IS NOT NULL",
    "CREATE INDEX memories_evicted ON memories (client, evicted_at) WHERE evicted_at IS NOT NULL",
    "CREATE INDEX memories_pinned ON memories (client, memory_type, created_at) WHERE pinned",
    # `changes` tells every process which rows to refresh in its indexes. A restored backup uses
    # ids and numbers over again, so each change also has a random stamp. A client has the stamp
    # of its last change. A change with no client may be anyone's.
    "ALTER TABLE changes ADD COLUMN client TEXT",
    "ALTER TABLE changes ADD COLUMN stamp INTEGER",
    "ALTER TABLE clients ADD COLUMN stamp INTEGER",
    "UPDATE clients SET stamp = random()",
    "DELETE FROM changes",
    "INSERT INTO changes (memory_id, stamp) VALUES (0, random())",  # `changes` is never empty
    f"""CREATE TRIGGER stamp_client AFTER INSERT ON changes BEGIN
        UPDATE clients SET stamp = new.stamp WHERE name = new.client;
        DELETE FROM changes WHERE number = new.number - {_CHANGES_KEPT};
    END""",
    # Calling random() here would double the time of a bulk write, since SQLite would then prepare
    # to undo each row separately. Instead, `writes.write` adds one random stamp at its end.
    """CREATE TRIGGER note_insert AFTER INSERT ON memories BEGIN
        INSERT INTO changes (memory_id, client, stamp) VALUES (new.id, new.client, new.id);
    END""",
    "DROP TRIGGER note_change",
    f"""CREATE TRIGGER note_change
    AFTER UPDATE OF version, evicted_at, completed_at, pinned, expires_at ON memories
    WHEN ({_SEARCHED.format("old")}) IS NOT ({_SEARCHED.format("new")}) BEGIN
        INSERT INTO changes (memory_id, client, stamp) VALUES (new.id, new.client, random());
    END""",
    # The setting `unerased` says that the file may still hold the bytes of something deleted.
    """CREATE TRIGGER note_delete AFTER DELETE ON memories BEGIN
        INSERT INTO changes (memory_id, client, stamp) VALUES (old.id, old.client, random());
        REPLACE INTO settings VALUES ('unerased', random());
    END""",
    """CREATE TRIGGER note_delete_client AFTER DELETE ON clients BEGIN
        UPDATE changes SET client = NULL WHERE client = old.name;
        REPLACE INTO settings VALUES ('unerased', random());
    END""",
    """CREATE TRIGGER clear_eviction AFTER UPDATE OF evicted_at ON memories
    WHEN new.evicted_at IS NULL AND new.eviction IS NOT NULL BEGIN
        UPDATE memories SET eviction = NULL, due_at = NULL WHERE id = new.id;
    END""",
]

# A new file takes every step too. A step that has been released never changes.
_STEPS = [_VERSION_1, _VERSION_2]
VERSION = len(_STEPS)


def connect(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        file, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.executescript(
            # A commit reaches the disk before it returns, and what is deleted is overwritten.
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -{CACHE_KB}; PRAGMA temp_store = MEMORY"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def open_file(file: Path) -> sqlite3.Connection:
    """Connect to a store, or to a file that is still empty. Any other is refused untouched."""
    connection = None
    try:
        connection = connect(file)
        _version_of(connection, file)
        connection.execute("PRAGMA page_size = 16384")  # for a new file: several vectors to a page
        _use_write_ahead_log(connection)
    except BaseException as error:
        if connection is not None:
            connection.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise ValueError(f"{file} is not an Ebbing store: it is no SQLite database") from None
        raise
    return connection


def upgrade(db: sqlite3.Cursor, file: Path) -> None:
    """Take the steps that a file lacks, within the caller's transaction."""
    for step in _STEPS[_version_of(db, file) :]:
        for statement in step:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {VERSION}")


def _version_of(db: sqlite3.Connection | sqlite3.Cursor, file: Path) -> int:
    ((application, version, tables),) = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchall()
    if application != APPLICATION_ID and (application, version, tables) != (0, 0, 0):
        raise ValueError(f"{file} is not an Ebbing store: it is some other SQLite database")
    if version > VERSION:
        raise ValueError(
            f"{file} has schema version {version}, from a newer Ebbing; this one reads up to "
            f"version {VERSION}. Upgrade to open it"
        )
    return int(version)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that this takes, and several processes may start together.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
