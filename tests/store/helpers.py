import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from ebbing import DecayParams
from ebbing.store.schema import FILE_NAME
from ebbing.testing.rows import START

AT_ONCE = DecayParams(hard_delete_after_days=0)
VERSION_1 = Path(__file__).with_name("version_1.sqlite3")


def keys(store, **options):
    return [hit.key for hit in store.search([1, 0], **{"now": START} | options)]


def texts(store, key, **options):
    return [version.text for version in store.versions(key, **options)]


def connect(file, options=""):
    """Another program's connection, which never waits for a lock."""
    return sqlite3.connect(f"{file.as_uri()}?{options}", uri=True, isolation_level=None, timeout=0)


def open_read_only(monkeypatch):
    """Permissions would not stop a test that runs as root."""

    def read_only(file, connect=sqlite3.connect, **options):
        return connect(f"{file.as_uri()}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)


def query(folder, statement):
    with closing(connect(folder / FILE_NAME)) as db:
        return db.execute(statement).fetchall()


def on_disk(folder):
    """Another process reads the files: closing one here would drop this process's locks on it."""
    code = "import sys; [sys.stdout.buffer.write(open(f, 'rb').read()) for f in sys.argv[1:]]"
    return subprocess.check_output([sys.executable, "-S", "-c", code, *folder.iterdir()])
