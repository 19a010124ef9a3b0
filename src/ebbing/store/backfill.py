"""Writes a version that is dated before its key's last write."""

from sqlite3 import Cursor
from typing import Any

from ebbing.store.records import OWN_EXPIRY, every_version

# What must differ for a write to make a version.
_CONTENT = "memory_type, tier, text, embedding"


def kept_type(given: str) -> str:
    """Return SQL for a row's type after a write: the one given, or else the one that it has."""
    return f"coalesce(nullif({given}, ''), memory_type)"


def is_repeated_by(prefix: str) -> str:
    """Return SQL for whether a write repeats a row. The names of its values start with `prefix`."""
    given = f"{kept_type(prefix + 'memory_type')}, {prefix}tier, {prefix}text, {prefix}embedding"
    return f"({_CONTENT}) = ({given})"


def backfill(db: Cursor, values: dict[str, Any]) -> None:
    """Put a version in its place in the history, unless the history has it there already.

    `values` holds its address, `created_at` and content.
    """
    values["id"], current, current_since = db.execute(
        "SELECT id, version, created_at FROM memories WHERE address = :address", values
    ).fetchone()
    revive = f"UPDATE memories SET evicted_at = NULL, expires_at = {OWN_EXPIRY} WHERE id = :id"
    db.execute(revive, values)
    if (before := _version_before(db, values)) is None:
        return
    if not values["memory_type"]:  # it takes the type of the version before it, or of the first
        types = every_version("version, memory_type")
        query = f"SELECT memory_type FROM ({types}) WHERE version = :of"
        (values["memory_type"],) = db.execute(query, values | {"of": max(before, 1)}).fetchone()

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
        f"INSERT INTO ancestors (memory_id, version, created_at, {_CONTENT})"
        " VALUES (:id, :version, :created_at, :memory_type, :tier, :text, :embedding)",
    ):
        db.execute(statement, values)


def _version_before(db: Cursor, values: dict[str, Any]) -> int | None:
    """Return the version just before this date (0 if none), or None if a neighbour is identical."""
    columns = f"version, created_at, {is_repeated_by(':')}"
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
