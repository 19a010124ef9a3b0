"""Records accesses in one statement, for the rows whose values leave no doubt about the rule.

The rule is `due_accesses`. Any other row, such as one that is locked or holds a zero time, is left
for the backend to read and judge by that function.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from ebbing.inputs.fields import Columns
from ebbing.inputs.stamps import write_time
from ebbing.kernels.interface import YEAR_1971
from ebbing.sql.catalog import Catalog
from ebbing.sql.constraints import has_unique_ids
from ebbing.sql.dialects.base import Condition, Expression, Raw
from ebbing.sql.match import Match
from ebbing.sql.target import Target
from ebbing.sql.time_column import TimeColumn
from ebbing.sweep.accesses import MICROS_BETWEEN_ACCESSES

# Text in this form, if its zone is UTC, sorts as its times do.
_SORTABLE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(?P<zone>Z|\+00:00)?")
_WHOLE_SECONDS = len("2026-01-31T09:30:00")
_ZERO, _ONE = sa.literal_column("0", sa.Integer), sa.literal_column("1", sa.Integer)


class Recorded(NamedTuple):
    counted: list[Any]
    in_doubt: list[Any]


class AccessStatement:
    """It is built once for a table and a shape of `match`, and holds no connection."""

    def __init__(self, target: Target, example: Any) -> None:
        """`example` is a time in the form of `last_accessed_at`."""
        self._example, self._columns = example, target.options.columns
        (id,) = target.ids.columns
        self._id_name = id.name
        table, scope = target.catalog.table, target.scope
        last, count = target.column["last_accessed_at"], target.column.get("access_count")
        now, cutoff = (sa.bindparam(name, type_=Raw()) for name in ("ebbing_now", "ebbing_cutoff"))

        is_time = _is_time(last, example, self._columns)
        is_too_soon = is_time & (last > cutoff)
        if not target.dialect.enforces_types and not isinstance(example, str):
            is_too_soon &= last < ""  # SQLite may hold text too, which sorts after any number
        is_due, is_first = is_time & (last <= cutoff), last.is_(None)
        values: dict[Any, Any] = {last: now}
        if count is not None:
            is_count = count >= 0
            if not target.dialect.enforces_types:
                is_count &= sa.func.typeof(count) == "integer"
            is_due &= count.is_(None) | is_count
            is_first &= sa.func.coalesce(count, _ZERO) == _ZERO  # type: ignore[assignment]
            values[count] = (
                sa.func.coalesce(count, sa.case((last.is_(None), _ZERO), else_=_ONE)) + _ONE
            )
        due: list[Condition] = [is_due | is_first]
        if "evicted_at" in target.column:
            due.append(target.column["evicted_at"].is_(None))

        given = [*scope, _is_given(target, id)]
        update = sa.update(table).values(values).returning(target.selected[id.name])
        others = sa.select(target.selected[id.name]).where(*given, is_too_soon.is_not(sa.true()))
        self._update: sa.Executable
        self._others: sa.Executable | None = None
        if target.dialect.enforces_types:
            free = sa.select(id).where(*given, *due).correlate(None)
            free = free.with_for_update(key_share=True, skip_locked=True)
            is_free = id == sa.any_(sa.func.array(free.scalar_subquery()))
            done = update.where(*scope, is_free).cte("ebbing_done")
            # The outer query sees the rows as they were before the update.
            self._update = others.add_columns(id.in_(sa.select(*done.c))).order_by(id)
        else:
            self._update, self._others = update.where(*given, *due), others

    def run(self, catalog: Catalog, match: Match, ids: list[Any], now: float) -> Recorded:
        if not set(map(type, ids)) <= {int, str, UUID}:
            return Recorded([], ids)
        if (listed := _listed(catalog, self._id_name, ids)) is None:
            return Recorded([], ids)
        parameters = match.parameters | {
            "ebbing_ids": listed,
            "ebbing_now": write_time(now, self._example, self._columns),
            "ebbing_cutoff": write_time(
                now - MICROS_BETWEEN_ACCESSES, self._example, self._columns
            ),
        }
        connection = catalog.dialect.connection
        rows = connection.execute(self._update, parameters).all()
        if self._others is None:
            return Recorded(
                [id for id, done in rows if done], [id for id, done in rows if not done]
            )
        counted = [id for (id,) in rows]
        if len(counted) == len(ids):
            return Recorded(counted, [])
        return Recorded(counted, list(connection.scalars(self._others, parameters)))


def record_plain_accesses(
    catalog: Catalog, match: Match, target: Callable[[], Target], ids: list[Any], now: float
) -> Recorded:
    """Count the accesses that one statement can. `target` is called only to build it."""
    key = (AccessStatement, match.shape)
    if key not in catalog.statements:
        catalog.statements[key] = _build(target())
    statement: AccessStatement | None = catalog.statements[key]
    return Recorded([], ids) if statement is None else statement.run(catalog, match, ids, now)


def _build(target: Target) -> AccessStatement | None:
    """Return None if the table's types or indexes do not allow one statement."""
    catalog, dialect, column = target.catalog, target.dialect, target.column
    is_suited = (
        dialect.connection.dialect.update_returning
        and not isinstance(target.options.columns.id, tuple)
        and has_unique_ids(target)
        and target.location.keys() - column.keys() <= {"updated_at", "created_at"}
        and ("access_count" not in column or _is_a(catalog, column["access_count"], sa.Integer))
        and (not dialect.enforces_types or _array_type(catalog, target.ids.columns[0].name))
    )
    if not is_suited:
        return None
    last, is_utc = column["last_accessed_at"], target.options.columns.zone is UTC
    example = TimeColumn(target, "last_accessed_at").example
    if isinstance(example, datetime):
        is_ordered = is_utc or example.tzinfo is not None
    elif isinstance(example, str):
        form = None if dialect.enforces_types else _SORTABLE.fullmatch(example)
        is_ordered = form is not None and (is_utc or form["zone"] is not None)
    else:
        is_ordered = isinstance(example, int | float) and not _is_a(catalog, last, sa.String)
    return AccessStatement(target, example) if is_ordered else None


def _is_a(catalog: Catalog, column: sa.ColumnClause[Any], kind: type) -> bool:
    return isinstance(catalog.kind(column.name), kind)


def _is_time(column: Expression, example: Any, columns: Columns) -> Condition:
    """Test for a real time, in the form of `example`."""
    is_time = column >= sa.bindparam(None, write_time(YEAR_1971, example, columns), Raw())
    if not isinstance(example, str):
        return is_time
    start, zone = re.fullmatch(r"(.*?)(Z|\+00:00)?", example).groups("")  # type: ignore[union-attr]
    clock = sa.func.substr(column, 1, _WHOLE_SECONDS)
    # Adding nothing turns a date such as 30 February into another one.
    is_real = sa.func.datetime(clock, "+0 days") == sa.func.replace(clock, "T", " ")
    return is_time & column.bool_op("GLOB")(re.sub(r"\d", "[0-9]", start) + zone) & is_real


def _array_type(catalog: Catalog, name: str) -> str | None:
    """Name the PostgreSQL array that compares with a column of ids, if there is a plain one."""
    kind = catalog.kind(name)
    if isinstance(kind, sa.Integer):
        return "bigint[]"
    if isinstance(kind, sa.Uuid):
        return "uuid[]"
    return "text[]" if type(kind) in {sa.TEXT, sa.VARCHAR} else None


def _is_given(target: Target, id: sa.ColumnClause[Any]) -> Condition:
    """Test for the ids, which are all in one parameter so that the statement is always the same."""
    if target.dialect.enforces_types:
        array = f"CAST(CAST(:ebbing_ids AS text) AS {_array_type(target.catalog, id.name)})"
        return id == sa.func.any(sa.text(array))
    # The plus has SQLite convert each id to the column's type.
    return id.in_(sa.text("SELECT +value FROM json_each(:ebbing_ids)").columns(sa.column("value")))


def _listed(catalog: Catalog, name: str, ids: list[Any]) -> str | None:
    """Return the parameter of `_is_given`, or None if it cannot hold these ids."""
    if catalog.dialect.enforces_types:
        texts = [str(id).replace("\\", "\\\\").replace('"', '\\"') for id in ids]
        return "{" + ",".join([f'"{text}"' for text in texts]) + "}"
    forms = [
        form for id in ids for form in ([id] if type(id) is int else catalog.spellings(name, id))
    ]
    return None if bytes in map(type, forms) else json.dumps(forms)
