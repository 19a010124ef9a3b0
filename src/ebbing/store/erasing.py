"""Deletes memories, and then every copy of their bytes in the file and its write-ahead log."""

import logging
import math
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from ebbing.store import full_disk, records, schema
from ebbing.store._connections import Connections, call_on_new_thread

# Emptying the log waits this long for readers of older snapshots, and writers wait with it.
READER_WAIT_SECONDS = 5

log = logging.getLogger("ebbing.store")


def delete(db: sqlite3.Cursor, client: str, key: records.KeyOrKeys) -> None:
    for each in [key] if isinstance(key, str) else dict.fromkeys(key):
        db.execute("DELETE FROM memories WHERE id = ?", [records.id_of(db, client, each)])


def delete_client(db: sqlite3.Cursor, client: str) -> int:
    deleted = db.execute("DELETE FROM memories WHERE client = ?", [client]).rowcount
    db.execute("DELETE FROM clients WHERE name = ?", [client])
    return deleted


def erase(connections: Connections) -> None:
    """Rewrite the file if anything has been deleted since it was last rewritten.

    SQLite's `secure_delete` is not enough. When it moves a row between pages it can leave a copy
    in the spare room of the old one, and deleting the row later does not find that copy.
    """
    query = "SELECT value FROM settings WHERE name = 'unerased'"
    if mark := connections.read(lambda db: db.execute(query).fetchone()):
        call_on_new_thread(lambda: _rewrite(connections.file))
        done = "DELETE FROM settings WHERE name = 'unerased' AND value = ?"
        with suppress(sqlite3.OperationalError):  # the mark then only costs one more rewrite
            connections.write(lambda db: db.execute(done, mark))


def erase_or_warn(connections: Connections) -> None:
    try:
        erase(connections)
    except OSError as error:
        log.warning("%s", error)


def _rewrite(file: Path) -> None:
    try:
        with closing(schema.connect(file)) as connection:
            _empty_log(connection, file)  # fail now if blocked, before VACUUM fills the log
            connection.executescript("PRAGMA temp_store = FILE; VACUUM")
            _empty_log(connection, file)
    except sqlite3.OperationalError as error:
        cause = f"the file could not be rewritten ({error})"
        if full_disk.is_full(error):
            full_disk.free_log(file)
            cause += (
                f". That needs up to {math.ceil(file.stat().st_size / 1e6):,} MB free beside it, "
                "and as much again in SQLite's temporary folder"
            )
        raise OSError(_not_erased(file, cause)) from error


def _not_erased(file: Path, cause: str) -> str:
    return (
        f"the memories are deleted, but their text is still in {file} or its log, since {cause}. "
        "Once that is put right, the next forget, forget_client or applied sweep erases it"
    )


def _empty_log(connection: sqlite3.Connection, file: Path) -> None:
    deadline = time.monotonic() + READER_WAIT_SECONDS
    connection.execute(f"PRAGMA busy_timeout = {int(READER_WAIT_SECONDS * 1000)}")
    # SQLite does not wait if another connection is also running a checkpoint, so try again.
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise TimeoutError(_not_erased(file, "another connection has a transaction open"))
        time.sleep(0.01)
    connection.execute(f"PRAGMA busy_timeout = {schema.LOCK_WAIT_SECONDS * 1000}")
