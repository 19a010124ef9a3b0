"""Ctrl-C at any line of an applied sweep, or of a restore, leaves whole batches and no lock."""

from pathlib import Path

import pytest
import sqlalchemy as sa

from ebbing import sql, sweep
from ebbing.testing.rows import row, tombstone
from tests.interrupts import at_every_line

pytestmark = pytest.mark.one_level

ROWS = [row(1), row(2), tombstone(3), tombstone(4), row(5, pinned=True)]
BEFORE, EVICTED, SWEPT = ([1, 2, 5], [3, 4]), ([5], [1, 2, 3, 4]), ([5], [1, 2])
WRITING = (
    *[str(Path(sweep.__file__).with_name(name)) for name in ("run", "apply", "by_hand")],
    *[
        str(Path(sql.__file__).parent / name)
        for name in ("table", "backend", "writing", "database", "dialects")
    ],
)


@pytest.fixture
def fresh(db):
    db.create([])
    db.run("CREATE TABLE files (id INTEGER)")

    def fresh():
        # This would wait, and fail, behind a transaction that an interrupt had left open.
        limit = "PRAGMA busy_timeout = 5000" if db.is_sqlite else "SET lock_timeout = '5s'"
        db.run(limit, "DELETE FROM memories", "DELETE FROM files")
        db.insert(ROWS)
        db.run("INSERT INTO files SELECT id FROM memories")
        return db.engine

    if db.is_sqlite:
        sa.event.listen(db.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = 0"))
        db.engine.dispose()
    return fresh


def test_an_interrupted_sweep_keeps_the_table_and_the_hook_in_step(db, fresh):
    def forget_files(ids, connection):
        connection.execute(sa.text("DELETE FROM files WHERE id = :id"), [{"id": id} for id in ids])

    def run(engine):
        sql.sweep(engine, "memories", apply=True, on_purge=forget_files)

    states = []
    for engine in at_every_line(fresh, run, within=WRITING):
        assert [id for (id,) in db.run("SELECT id FROM files ORDER BY id")] == db.ids()
        if (state := db.state()) not in states:
            states.append(state)
            run(engine)
            assert db.state() == SWEPT
    assert states == [BEFORE, EVICTED, SWEPT]


def test_an_interrupted_restore_brings_a_row_back_whole_or_not_at_all(db, fresh):
    states = {
        db.run("SELECT evicted_at IS NULL, updated_at > '2001-01-01' FROM memories WHERE id = 3")[0]
        for _ in at_every_line(
            lambda: (fresh(), db.run("UPDATE memories SET updated_at = '2000-01-01'"))[0],
            lambda engine: sql.restore(engine, "memories", [3]),
            within=WRITING,
        )
    }
    assert states == {(False, False), (True, True)}
