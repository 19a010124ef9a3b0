"""Refuses `due_at` on a table where writing it would make a row look newly updated."""

import sqlalchemy as sa

from ebbing.sql.target import Target
from ebbing.sql.time_column import EXAMPLES, TimeColumn
from ebbing.sql.writing import LOCK_TIMEOUT


class _Undo(Exception):
    """Rolls the trial's transaction back."""


def refuse_refreshing_trigger(target: Target) -> None:
    if not {"due_at", "updated_at"} <= target.column.keys():
        return
    due, updated = target.column["due_at"].name, target.column["updated_at"].name
    if target.dialect.may_have_trigger(target.catalog.table_name, updated) and _trial(target):
        raise ValueError(
            f"a trigger on {target.name} changes {updated} whenever {due} is written, so keeping "
            f"{due} filled in would stop every row from going cold. Limit the trigger to the "
            "columns that an edit changes (UPDATE OF ...), or sweep without due_at"
        )


def _trial(target: Target) -> bool:
    """Write one row's `due_at`, see whether its `updated_at` moves, and roll back."""
    dialect, due = target.dialect, target.column["due_at"]
    rows = target.as_rows(dialect.fetch(target.select.limit(EXAMPLES)))
    if not rows:
        return False
    # A trigger may stamp whole seconds, and would then not move a time from this very second.
    now = dialect.clock()
    if (now - target.instants([row["updated_at"] for row in rows]) < 1e6).all():
        dialect.pause(1)
    these_rows = *target.scope, target.ids.among([row["id"] for row in rows])
    stamp = TimeColumn(target, "due_at").value_for(now)
    locked = target.select.where(*these_rows).with_for_update(key_share=True, skip_locked=True)
    has_moved = False
    try:
        with dialect.transaction():
            dialect.set_local({"lock_timeout": LOCK_TIMEOUT})
            before = target.as_rows(dialect.fetch_within(locked))
            if before:
                times = target.instants([row["updated_at"] for row in before])
                row = before[times.argmin()]
                this_row = *target.scope, target.ids.among([row["id"]])
                dialect.connection.execute(
                    sa.update(target.catalog.table).where(*this_row).values({due: stamp})
                )
                after = target.as_rows(dialect.fetch_within(target.select.where(*this_row)))
                has_moved = any(each["updated_at"] != row["updated_at"] for each in after)
            raise _Undo
    except _Undo:
        return has_moved
    except sa.exc.DBAPIError:  # read-only or locked: a preview must still work
        return False
