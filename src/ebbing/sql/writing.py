"""The one conditional write: lock a batch, read it again, and write the rows that are unchanged."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from ebbing.inputs.errors import shown
from ebbing.kernels.verdicts import Verdict
from ebbing.sql.constraints import is_needed
from ebbing.sql.dialects.base import Condition, Expression, Raw
from ebbing.sql.target import Target
from ebbing.sweep.backend import BeforeCommit, RepeatedIds, Row, Spared, is_unchanged

# PostgreSQL looks for a deadlock after one second, and may then cancel the application's
# transaction. So a batch, whose rows the application may be waiting for, gives up well before.
LOCK_TIMEOUT = "50ms"
_HOOK_LOCK_TIMEOUT = "250ms"
_STATEMENT_TIMEOUT = "350ms"
# A batch of this size or less has no time limit, since halving it further would not help.
_FEWEST_TIMED = 8
# The time limit is for each statement, so a batch with a statement for each row is kept small.
_MOST_ONE_BY_ONE = 500
# After this many waits the lock must be on more than a few rows, and whole batches are spared.
_MOST_WAITS = 60

# SQLSTATE codes. After a serialisation failure or a deadlock, the transaction can be run again.
_INTEGRITY, _NOT_AVAILABLE, _TIMED_OUT = "23", "55P03", "57014"
_TRY_AGAIN = {"40001", "40P01"}
_TRIES = 20


class LockedRow(NamedTuple):
    row: Row
    stored: dict[str, Any]  # by column, with whole JSON texts whose other keys may be newly edited


# Writes to some rows, and returns how many the database changed.
_Write: TypeAlias = Callable[[list[LockedRow]], int]


class Obstacle(Enum):
    KEY = auto()  # a foreign key that does not cascade points at some row
    LOCK = auto()  # on the table, or on a row that a cascade or a trigger reaches
    TIME = auto()


class Writer:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._dialect = target.dialect
        self._most_rows = target.ids.most_ids
        self._lock_waits = 0

    def update_all(
        self, rows: list[Row], values: Mapping[str, Any], before_commit: BeforeCommit
    ) -> Spared:
        """Give every row the same values, which are by column."""
        table = self._target.catalog.table
        statement = sa.update(table).values({table.c[name]: v for name, v in values.items()})
        return self._write(partial(self._at_once, statement), rows, before_commit)

    def update_each(
        self,
        rows: list[Row],
        values_for: Callable[[LockedRow], Mapping[str, Any] | None],
        before_commit: BeforeCommit,
    ) -> Spared:
        """Give each row its own values for the same columns. None marks it as unwritable."""
        table = self._target.catalog.table

        def write(locked: list[LockedRow]) -> int:
            new = {each.row["id"]: values for each in locked if (values := values_for(each))}
            names = {
                name: f"ebbing_new_{at}" for at, name in enumerate(next(iter(new.values()), ()))
            }
            marks = {table.c[name]: self._new_value(name, mark) for name, mark in names.items()}
            bound = {id: {names[name]: v for name, v in each.items()} for id, each in new.items()}
            return self._one_by_one(sa.update(table).values(marks), bound) if new else 0

        self._most_rows = min(self._most_rows, _MOST_ONE_BY_ONE)
        return self._write(write, rows, before_commit)

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        statement, needed = sa.delete(self._target.catalog.table), self._is_needed

        def write(locked: list[LockedRow]) -> int:
            if needed is None:
                return self._at_once(statement, locked)
            # Deleting one row may free the next, so each is tested just before its own deletion.
            return self._one_by_one(statement.where(~needed), {e.row["id"]: {} for e in locked})

        return self._write(write, rows, before_commit, is_deletion=True)

    @cached_property
    def _is_needed(self) -> Condition | None:
        return is_needed(self._target)

    def _new_value(self, name: str, mark: str) -> Expression:
        value = sa.bindparam(mark, type_=Raw())
        if name not in self._target.json_columns:
            return value
        return self._dialect.json_like(self._target.catalog.table.c[name], value)

    def _at_once(self, statement: sa.Update | sa.Delete, locked: list[LockedRow]) -> int:
        these_rows = self._target.ids.among([each.row["id"] for each in locked])
        return self._dialect.connection.execute(
            statement.where(*self._target.scope, these_rows)
        ).rowcount

    def _one_by_one(
        self, statement: sa.Update | sa.Delete, bound: dict[Any, dict[str, Any]]
    ) -> int:
        """Run a statement for each id in `bound`, with the parameters that are under that id."""
        ids = self._target.ids
        marks = {f"ebbing_id_{at}": column for at, column in enumerate(ids.columns)}
        this_row = [column == sa.bindparam(mark, type_=Raw()) for mark, column in marks.items()]
        values = [each | dict(zip(marks, ids.split(id), strict=True)) for id, each in bound.items()]
        statement = statement.where(*self._target.scope, *this_row)
        return self._dialect.connection.execute(statement, values).rowcount

    def _write(
        self,
        write: _Write,
        rows: list[Row],
        before_commit: BeforeCommit,
        *,
        is_deletion: bool = False,
    ) -> Spared:
        """Write a batch. If something blocks it, halve it until the rows at fault are found."""
        if len(rows) <= self._most_rows:
            outcome = self._attempt(write, rows, before_commit, is_deletion=is_deletion)
            if not isinstance(outcome, Obstacle):
                return outcome
            self._lock_waits += outcome is Obstacle.LOCK
            if outcome is Obstacle.TIME:
                self._most_rows = len(rows) // 2
            elif outcome is Obstacle.KEY and len(rows) == 1:
                return {rows[0]["id"]: Verdict.NEEDED}
            elif outcome is Obstacle.LOCK and (len(rows) == 1 or self._lock_waits > _MOST_WAITS):
                return {row["id"]: Verdict.LOCKED for row in rows}
        spared: Spared = {}
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            spared |= self._write(write, half, before_commit, is_deletion=is_deletion)
        return spared

    def _attempt(
        self, write: _Write, rows: list[Row], before_commit: BeforeCommit, *, is_deletion: bool
    ) -> Spared | Obstacle:
        """Change a batch in one transaction, all or nothing."""
        dialect, is_timed = self._dialect, len(rows) > _FEWEST_TIMED
        snapshot = is_deletion and self._is_needed is not None
        timed = {"statement_timeout": _STATEMENT_TIMEOUT} if is_timed else {}
        tries_left = _TRIES
        while True:
            is_final = False
            try:
                with dialect.transaction(snapshot=snapshot):
                    settings = dialect.set_local({"lock_timeout": LOCK_TIMEOUT, **timed})
                    spared = self._write_unchanged(write, rows, is_deletion=is_deletion)
                    dialect.set_local(settings | {"lock_timeout": _HOOK_LOCK_TIMEOUT})
                    is_final = True  # from here on an error is the caller's or the commit's
                    if done := [row["id"] for row in rows if row["id"] not in spared]:
                        before_commit(done)
                return spared
            except sa.exc.DBAPIError as error:
                state = "" if is_final else _sqlstate(error)
                tries_left -= 1
                if state.startswith(_INTEGRITY) and is_deletion:
                    return Obstacle.KEY
                if state == _TIMED_OUT and is_timed:
                    return Obstacle.TIME
                if state == _NOT_AVAILABLE or (state in _TRY_AGAIN and not tries_left):
                    return Obstacle.LOCK
                if state not in _TRY_AGAIN:
                    raise

    def _write_unchanged(self, write: _Write, rows: list[Row], *, is_deletion: bool) -> Spared:
        query = self._target.select.with_for_update(key_share=not is_deletion, skip_locked=True)
        locked = self._still_as_read(rows, query)
        spared: Spared = {}
        if others := [row for row in rows if row["id"] not in locked]:
            spared = {row["id"]: Verdict.CHANGED for row in others}
            skipped = self._still_as_read(others, self._target.select)
            spared |= dict.fromkeys(skipped, Verdict.LOCKED)
            barred = self._barred([each.row for each in skipped.values()])
            spared |= dict.fromkeys(barred, Verdict.UNWRITABLE)
        count = write(list(locked.values())) if locked else 0
        if count > len(locked):
            raise ValueError("a row was duplicated during the write; ids must be unique")
        if count < len(locked):  # others depend on some, or a trigger, policy or odd JSON kept them
            kept = self._still_as_read([each.row for each in locked.values()], self._target.select)
            spared |= dict.fromkeys(kept, Verdict.NEEDED if is_deletion else Verdict.UNWRITABLE)
        return spared

    def _barred(self, rows: list[Row]) -> list[Any]:
        """Of rows that could be read but not locked, return the ids that row security kept back."""
        target = self._target
        if not rows or not self._dialect.has_row_security(target.catalog.table_name):
            return []
        try:
            with self._dialect.connection.begin_nested():
                query = target.select.with_for_update(key_share=True, nowait=True)
                allowed = self._still_as_read(rows, query)
        except sa.exc.DBAPIError as error:
            if _sqlstate(error) == _NOT_AVAILABLE:  # some really are locked
                return []
            raise
        others = [row for row in rows if row["id"] not in allowed]
        return list(self._still_as_read(others, target.select)) if others else []

    def _still_as_read(self, rows: list[Row], query: sa.Select[Any]) -> dict[Any, LockedRow]:
        """Return, by id, those of the rows that the query finds unchanged."""
        target = self._target
        found = self._dialect.fetch_within(query.where(target.ids.among([r["id"] for r in rows])))
        now: dict[Any, LockedRow] = {}
        for row, fetched in zip(target.as_rows(found), found, strict=True):
            if row["id"] in now:
                raise RepeatedIds(f"the id {shown(row['id'])}")
            now[row["id"]] = LockedRow(row, dict(zip(target.selected, fetched, strict=True)))
        return {
            row["id"]: now[row["id"]]
            for row in rows
            if row["id"] in now and is_unchanged(row, now[row["id"]].row)
        }


def can_run_again(error: sa.exc.DBAPIError) -> bool:
    return _sqlstate(error) in _TRY_AGAIN


def _sqlstate(error: sa.exc.DBAPIError) -> str:
    """Each driver keeps the code somewhere else, and SQLite has none."""
    cause: Any = error.orig
    fields = cause.args[0] if cause.args and isinstance(cause.args[0], dict) else {}
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or fields.get("C")
    return state or (_INTEGRITY if isinstance(error, sa.exc.IntegrityError) else "")
