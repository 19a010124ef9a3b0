"""Says what became of a write for which the disk had no room."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ebbing.store import schema

# SQLite reports a quota or a limit on a file's size as an error of I/O.
_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}


def is_full(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", None) in _NO_ROOM


def reword(error: BaseException, file: Path, outcome: str) -> None:
    """Give the error of a full disk the file's name and the outcome. Any other is left as it is."""
    if is_full(error):
        error.args = (f"{file} cannot be written ({error}): its disk is probably full. {outcome}",)


def free_log(file: Path) -> None:
    """Give back the space that an undone write took in the log, unless that would mean waiting."""
    with suppress(sqlite3.Error), closing(schema.connect(file)) as connection:
        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
