"""A SQL table as a backend of the sweep, and of accesses."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeAlias

from ebbing.inputs.documents import changes_for, patch_of
from ebbing.inputs.errors import shown
from ebbing.inputs.stamps import time_for
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.unreadable import parse_json
from ebbing.kernels.sweep_fields import FIELDS, Kind
from ebbing.kernels.verdicts import Verdict
from ebbing.sql.due import Part, due_rows, is_in_none
from ebbing.sql.json_text import dump_like, load_exactly
from ebbing.sql.summing import can_sum_up, sum_up
from ebbing.sql.target import Target
from ebbing.sql.time_column import EXAMPLES, TimeColumn
from ebbing.sql.writing import LockedRow, Writer
from ebbing.sweep.accesses import due_accesses
from ebbing.sweep.backend import Backend, BeforeCommit, Row, RowsByField, Spared, UnreadGroups

# New values by field. A time is an instant, and None clears a field.
Values: TypeAlias = Mapping[str, float | None]

# An access to a row that is locked, or was just changed, is tried again for this long.
_ACCESS_SECONDS, _PAUSE_SECONDS = 0.25, 0.01
_BARRED = "a row's JSON, a trigger or a row security policy does not allow the change"
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


class SqlBackend(Backend):
    log = logging.getLogger("ebbing.sql")

    def __init__(self, target: Target, to_read: Callable[[Target], list[Part]] = due_rows) -> None:
        """`pages` yields the rows in `to_read` if the others can be summed up, and else all."""
        self._to_read = to_read
        self.name = target.name
        self._target = target
        self._writer = Writer(target)
        self._time_columns: dict[str, TimeColumn] = {}
        self._json_times: dict[object, Any] = {}
        # Times that were read anyway. Asking a mostly null column for examples could take a scan.
        self._seen: dict[str, list[Any]] = {}

    def pages(self) -> Iterator[RowsByField]:
        times = self._seen.setdefault("evicted_at", [])
        parts = [self._target.pages(part.where, first_by=part.first_by) for part in self._parts]
        for page in chain(*parts) if parts else self._target.pages():
            times += islice(filter(None, page.get("evicted_at", ())), EXAMPLES - len(times))
            yield page
        # A wrong path would make all the rows one owner, and leave each tenant unguarded.
        self._target.documents.refuse_near_misses(required=["owner"])

    def unread(self) -> UnreadGroups | None:
        return sum_up(self._target, is_in_none(self._parts)) if self._parts else None

    def guessed_owner(self) -> list[str]:
        return self._target.guessed_owner()

    def rows(self, ids: Sequence[Any]) -> list[Row]:
        target, step, rows = self._target, self._target.ids.most_ids, []
        for start in range(0, len(ids), step):
            query = target.select.where(target.ids.given(ids[start : start + step]))
            rows += target.as_rows(target.dialect.fetch(query.order_by(*target.ids.columns)))
        return rows

    def clock(self) -> float:
        return self._target.dialect.clock()

    def update(self, rows: list[Row], values: Values, before_commit: BeforeCommit) -> Spared:
        target = self._target
        generated = {
            field
            for field in values.keys() & target.column.keys()
            if target.catalog.is_generated(target.column[field].name)
        }
        if "evicted_at" in generated:
            raise ValueError("evicted_at is a generated column; it must be one that can be written")
        values = {field: value for field, value in values.items() if field not in generated}
        if "expires_at" in generated:  # only a restore writes it, and a restore has no hook
            before_commit = self._refuse_lasting_expiry
        if values.keys() <= target.column.keys():
            return self._writer.update_all(rows, self._new_columns(values), before_commit)
        return self._update_each(rows, {row["id"]: values for row in rows}, before_commit)

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        return self._writer.delete(rows, before_commit)

    def record_accesses(self, ids: list[Any]) -> list[Any]:
        """Count an access to each of these rows that is due one, and return their ids."""
        options, counted = self._target.options, []
        deadline, first_read = math.inf, dict[Any, Any]()
        while ids and time.monotonic() < deadline:
            # If another access lands while this one is being tried, that one counts instead.
            found = [
                row
                for row in self.rows(ids)
                if first_read.setdefault(row["id"], last := repr(row["last_accessed_at"])) == last
            ]
            accesses = due_accesses(found, options.now, options.columns)
            rows = [access.row for access in accesses]
            self._seen["last_accessed_at"] = [row["last_accessed_at"] for row in rows[:EXAMPLES]]
            values = {
                row["id"]: {"last_accessed_at": options.now}
                | ({"access_count": int(count) + 1} if "access_count" in row else {})
                for row, count in accesses
            }
            spared = self._update_each(rows, values, lambda ids: None) if rows else {}
            counted += [id for id in values if id not in spared]
            ids = [id for id, verdict in spared.items() if verdict is not Verdict.UNWRITABLE]
            if barred := len(spared) - len(ids):
                self.log.warning(
                    "%s: %d accesses were not recorded: %s", self.name, barred, _BARRED
                )
            deadline = min(deadline, time.monotonic() + _ACCESS_SECONDS)
            if ids:
                self._target.dialect.pause(_PAUSE_SECONDS)
        return counted

    @cached_property
    def _parts(self) -> list[Part]:
        parts = self._to_read(self._target)
        return parts if parts and can_sum_up(self._target) else []

    def _refuse_lasting_expiry(self, ids: list[Any]) -> None:
        """Undo a restore that left rows expired, since the next sweep would evict them again."""
        target = self._target
        query = target.select.where(target.ids.among(ids))
        rows, columns = target.as_rows(target.dialect.fetch_within(query)), target.options.columns
        expiries = read_expiry_instants([r["expires_at"] for r in rows], columns.unit, columns.zone)
        for row, expiry in zip(rows, expiries, strict=True):
            if expiry <= target.options.now:
                raise ValueError(
                    f"the row with the id {shown(row['id'])} has expired, and restoring cannot "
                    f"clear {columns.expires_at}, which is a generated column. To limit how long "
                    "rows are kept, leave expires_at out of Columns and sweep with max_age_days"
                )

    def _update_each(
        self, rows: list[Row], values: Mapping[Any, Values], before_commit: BeforeCommit
    ) -> Spared:
        """Give each row the values under its id."""
        # This may run a query of its own, so it must come before the write's transaction.
        new_columns = {id: self._new_columns(each) for id, each in values.items()}
        self._json_times.clear()

        def new_values(locked: LockedRow) -> dict[str, Any] | None:
            id = locked.row["id"]
            try:
                return new_columns[id] | self._new_json(locked, values[id])
            except (ValueError, RecursionError):  # the path runs through something not an object
                return None

        return self._writer.update_each(rows, new_values, before_commit)

    def _new_columns(self, values: Values) -> dict[str, Any]:
        """Return what to write, by column, for the fields that have columns of their own."""
        target, new = self._target, {}
        for field in sorted(values.keys() & target.column.keys()):
            value = values[field]
            if FIELDS[field] is Kind.TIME:
                if field not in self._time_columns:
                    self._time_columns[field] = TimeColumn(target, field, self._seen.get(field))
                times = self._time_columns[field]
                value = times.value_for_no_time() if value is None else times.value_for(value)
            new[target.column[field].name] = value
        return new

    def _new_json(self, locked: LockedRow, values: Values) -> dict[str, Any]:
        """Return what to write, by column, for the fields that are inside JSON."""
        target, columns = self._target, self._target.options.columns
        new = {field: value for field, value in values.items() if field not in target.column}
        if not new:
            return {}
        stored = locked.stored
        document = stored | {name: load_exactly(stored[name]) for name in target.json_columns}
        for field, value in new.items():
            if value is not None and FIELDS[field] is Kind.TIME:
                new[field] = self._json_time(value, locked, field)
        patch = patch_of(document, changes_for(document, columns, new))
        return {name: dump_like(value, stored[name]) for name, value in patch.items()}

    def _json_time(self, instant: float, locked: LockedRow, field: str) -> Any:
        """Write a time as the row's own are written. That is slow, so it is done once a form."""
        forms = [_form_of(locked.row.get(each)) for each in (field, "updated_at", "created_at")]
        if (key := (instant, field, *forms)) not in self._json_times:
            target, stored = self._target, locked.stored
            document = stored | {name: parse_json(stored[name]) for name in target.json_columns}
            self._json_times[key] = time_for(instant, document, target.options.columns, field)
        return self._json_times[key]


class ByHandBackend(SqlBackend):
    """For `evict` and `restore`, which would try a forbidden write again as if it were locked."""

    def update(self, rows: list[Row], values: Values, before_commit: BeforeCommit) -> Spared:
        spared = super().update(rows, values, before_commit)
        for id, verdict in spared.items():
            if verdict is Verdict.UNWRITABLE:
                raise PermissionError(f"{self.name}: the id {shown(id)} was left alone: {_BARRED}")
        return spared


def _form_of(time: Any) -> object:
    return time.translate(_DIGITS_ALIKE) if isinstance(time, str) else (type(time), bool(time))
