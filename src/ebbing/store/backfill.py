"""Writes a version that is dated before its key's last write."""

from sqlite3 import Cursor
from typing import Any

from ebbing.store.records import every_version

# What must differ for a write to make a version.
CONTENT = "memory_type, tier, text, embedding"


def backfill(db: Cursor, values: dict[str, Any]) -> None:
    """Put a version in its place in the history, unless the history has it there already.

    `values` holds its address, `created_at` and content.
    """
    values["id"], current, current_since = db.execute(
        "SELECT id, version, created_at FROM memories WHERE address = :address", values
    ).fetchone()
    db.execute("UPDATE memories SET evicted_at = NULL WHERE id = :id", values)
    if (before := _version_before(db, values)) is None:
        return

    # Whenever `version` rises, a trigger copies the current version to `ancestors`.
    if current_since <= values["created_at"]:
        # The current text was written before this one and repeated after it: split it in two.
        split = "UPDATE memories SET version = version + 1, created_at = repeated_at WHERE id = :id"
        db.execute(split, values)
        current += 1
    values |= {"current": current, "version": before + 1}
    for statement in (
        "UPDATE memories SET version = version + 1 WHERE id = :id",
        "DELETE FROM ancestors WHERE memory_id = :id AND version = :current",
        # Renumber through negative numbers, since SQLite checks uniqueness after each row.
        "UPDATE ancestors SET version = -version WHERE memory_id = :id AND version >= :version",
        "UPDATE ancestors SET version = 1 - version WHERE memory_id = :id AND version < 0",
        f"INSERT INTO ancestors (memory_id, version, created_at, {CONTENT})"
        " VALUES (:id, :version, :created_at, :memory_type, :tier, :text, :embedding)",
    ):
        db.execute(statement, values)


def _version_before(db: Cursor, values: dict[str, Any]) -> int | None:
    """Return the version just before this date (0 if none), or None if a neighbour is identical."""
    columns = f"version, created_at, ({CONTENT}) = (:memory_type, :tier, :text, :embedding)"
    db.execute(f"{every_version(columns)} DESC", values)
    before, is_repeat = 0, False
    for version, created_at, is_same in db:
        if created_at > values["created_at"]:
            is_repeat = is_same
        elif not before or created_at == values["created_at"]:  # several may share its moment
            before, is_repeat = before or version, is_repeat or is_same
        else:
            break
    return None if is_repeat else before
