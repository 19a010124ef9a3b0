"""Tables whose trigger stamps `updated_at` on every write."""

import pytest
import sqlalchemy as sa

from ebbing import Columns, sql
from ebbing.testing.rows import ago, row

pytestmark = pytest.mark.one_level

DUE = Columns(due_at="due_at")


def add_trigger(db, columns=""):
    if db.is_sqlite:
        db.run(
            f"CREATE TRIGGER bump AFTER UPDATE {columns} ON memories BEGIN"
            " UPDATE memories SET updated_at = CURRENT_TIMESTAMP WHERE id = new.id; END"
        )
    else:
        db.run(
            "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS"
            " 'BEGIN new.updated_at = now(); RETURN new; END'",
            f"CREATE TRIGGER bump BEFORE UPDATE {columns} ON memories"
            " FOR EACH ROW EXECUTE FUNCTION bump()",
        )


def test_it_does_not_block_the_purge(db):
    db.create([row(1), row(2)])
    add_trigger(db)
    assert sql.sweep(db.url, "memories", apply=True, now=ago(10)).evict.tolist() == [1, 2]
    assert sql.sweep(db.url, "memories", now=ago(-31)).purge.tolist() == [1, 2]


@pytest.mark.parametrize("is_filled_in", [False, True])
def test_due_at_is_refused_where_writing_it_would_renew_the_row(db, is_filled_in):
    db.create([row(1), row(2)])
    add_trigger(db)
    if is_filled_in:
        db.run(f"UPDATE memories SET due_at = '{ago(1)}'")
    before = db.run("SELECT * FROM memories ORDER BY id")
    for apply in (False, True):
        with pytest.raises(ValueError, match="changes updated_at whenever due_at is written"):
            sql.sweep(db.url, "memories", apply=apply, columns=DUE)
    assert db.run("SELECT * FROM memories ORDER BY id") == before


def test_due_at_works_once_the_trigger_is_limited_to_edits(db):
    db.create([row(1), row(2, 1)])
    add_trigger(db, "OF tier, salience")
    assert sql.sweep(db.url, "memories", apply=True, columns=DUE).evict.tolist() == [1]
    assert db.ids("due_at IS NULL") == [1, 2]


def test_a_preview_works_without_the_right_to_write(db):
    db.create([row(1)])
    add_trigger(db, "OF tier")
    if db.is_sqlite:
        engine = sa.create_engine(db.url.replace("///", "///file:") + "?mode=ro&uri=true")
    else:
        read_only = {"options": "-c default_transaction_read_only=on"}
        engine = sa.create_engine(db.url, connect_args=read_only)
    assert sql.sweep(engine, "memories", columns=DUE).evict.tolist() == [1]
    engine.dispose()
