"""SQLite's binary JSON. Python's own SQLite may be too old for it, so these use APSW's."""

import json

import apsw
import pytest
import sqlalchemy as sa

from ebbing import Columns, sql
from ebbing.testing.rows import ago

pytestmark = pytest.mark.one_level


class Connection:
    """As much of a sqlite3 connection under autocommit as SQLAlchemy and Ebbing use."""

    isolation_level = None

    def __init__(self, path):
        self._own = apsw.Connection(str(path))
        self.close = self._own.close

    in_transaction = property(lambda self: self._own.in_transaction)

    def create_function(self, *_, **__):
        pass

    def cursor(self):
        return Cursor(self._own)

    def commit(self):
        self._own.execute("COMMIT" * self.in_transaction)

    def rollback(self):
        self._own.execute("ROLLBACK" * self.in_transaction)


class Cursor:
    description = lastrowid = None

    def __init__(self, connection):
        self._own = connection

    def execute(self, statement, values=()):
        self.executemany(statement, [values])

    def executemany(self, statement, rows):
        def describe(cursor, *_):
            self.description = cursor.description or None
            return True

        before, cursor = self._own.total_changes(), self._own.cursor()
        cursor.exec_trace = describe
        self._rows = iter(list(cursor.executemany(statement, rows)))
        self.rowcount = self._own.total_changes() - before

    def fetchone(self):
        return next(self._rows, None)

    def fetchall(self):
        return list(self._rows)

    def close(self):
        pass


def test_binary_json_is_read_matched_and_written_back_in_each_row_s_own_form(tmp_path):
    own = apsw.Connection(str(tmp_path / "m.db"))
    own.execute("CREATE TABLE m (id INTEGER PRIMARY KEY, doc JSONB)")
    text = json.dumps({"updated_at": ago(100).isoformat(), "tenant": "a", "name": "é"})
    for id, form in enumerate(["jsonb(?)", "jsonb(?)", "?", "CAST(? AS BLOB)"]):
        own.execute(f"INSERT INTO m VALUES ({id}, {form})", [text])
    engine = sa.create_engine(
        "sqlite://", creator=lambda: Connection(tmp_path / "m.db"), poolclass=sa.NullPool
    )
    engine.connect().close()
    engine.dialect.server_version_info = tuple(map(int, apsw.sqlite_lib_version().split(".")))
    fields = ("updated_at", "access_count", "last_accessed_at", "evicted_at")
    columns = Columns.only(**{field: f"doc.{field}" for field in fields})
    table, match = sql.Table(engine, "m", columns=columns), {"doc.tenant": "a"}

    assert table.record_access([0], match=match).tolist() == [0]
    plan = table.sweep(apply=True, match=match, idle_days=None, max_evict_fraction=1)
    assert plan.evict.tolist() == [1, 2, 3]
    stored = own.execute(
        "SELECT typeof(doc), json_valid(doc, 8), doc ->> 'evicted_at' IS NOT NULL, doc ->> 'name'"
        " FROM m ORDER BY id"
    )
    assert stored.fetchall() == [
        ("blob", 1, 0, "é"),
        ("blob", 1, 1, "é"),
        ("text", 0, 1, "é"),
        ("blob", 0, 1, "é"),
    ]
    assert table.restore([1]).tolist() == [1]
