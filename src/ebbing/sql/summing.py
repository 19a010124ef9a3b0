"""Sums up the rows that are not read, in one query, for the owners' clocks and the brakes.

A clock needs only the first and the last of uses that lie within `idle_days` of each other. So
rows are grouped by owner, by `evicted_at` and by a period of use that is no longer than that.
"""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from ebbing.inputs._records import transpose
from ebbing.inputs.times import MICROS_PER_UNIT
from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.kernels.sweep_fields import CLOCK_SKEW_MICROS
from ebbing.sql.dialects.base import Condition, Expression, Raw
from ebbing.sql.target import Target
from ebbing.sql.time_column import TimeColumn
from ebbing.sweep.backend import UnreadGroups
from ebbing.sweep.owners import OWNER_NAMES

# A period is a little under `idle_days`, since a local day can have 25 hours.
_PERIOD_SHARE = 0.95
_DIGITS = ".0123456789"
_ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?P<separator>[T ])\d\d:\d\d:\d\d(?P<fraction>[.\d]*)(?P<zone>Z|[-+:\d]*)"
)


def can_sum_up(target: Target) -> bool:
    """Return whether `sum_up` tells a sweep all that reading the rows would."""
    idle_days = target.options.idle_days
    needed = {"owner", "evicted_at", *_use_fields(target)} & target.location.keys()
    return (
        (idle_days is None or idle_days >= 1)  # times that are kept as text are grouped by day
        and needed <= target.column.keys()
        and not _may_have_owner_in_json(target)
    )


def sum_up(target: Target, where: Condition) -> UnreadGroups:
    catalog, dialect = target.catalog, target.dialect
    evicted_at = target.column.get("evicted_at")
    names = target.owner_columns + ([] if evicted_at is None else [evicted_at.name])
    keys = [key for name in target.owner_columns for key in _exact_keys(target, name)]
    shown = [target.selected[name] for name in names]
    uses = _uses(target)
    for time, kind in uses:
        shown += [
            dialect.readable(end(time), kind, is_key=False) for end in (sa.func.min, sa.func.max)
        ]
        if target.options.idle_days is not None:
            keys.append(_period(target, time, kind, target.options.idle_days))
    if evicted_at is not None:
        keys += _exact_keys(target, evicted_at.name)
    if target.options.writes_are_uses:
        # Only Python can tell an eviction's own write, or the later of two unlike times.
        doubts: list[Condition] = [] if evicted_at is None else [evicted_at.is_not(None)]
        if len(uses) > 1:
            doubts.append(sa.and_(*[time.is_not(None) for time, _ in uses]))
        keys += [sa.case((sa.or_(*doubts), time)) for time, _ in uses if doubts]

    query = sa.select(sa.func.count(), *shown).select_from(catalog.table)
    groups = dialect.fetch_groups(query.where(*target.scope, where).group_by(*keys))
    rows, *values = transpose(groups, 1 + len(shown))
    stored = {name: catalog.plain(name, values.pop(0)) for name in names}
    nulls = [None] * len(rows)
    return UnreadGroups(
        owner=target.owners(stored) if target.owner_columns else nulls,
        rows=rows,
        evicted_at=nulls if evicted_at is None else stored[evicted_at.name],
        uses=[_latest(target, *values[end::2]) for end in (0, 1) if values],
    )


def _exact_keys(target: Target, name: str) -> list[Expression]:
    return target.dialect.exact_keys(target.catalog.table.c[name], target.catalog.kind(name))


def _use_fields(target: Target) -> tuple[str, ...]:
    return ("updated_at", "created_at") if target.options.writes_are_uses else ("last_accessed_at",)


def _uses(target: Target) -> list[tuple[Expression, Any]]:
    """Return one or two times, each with its type. A row's use is the later."""
    columns = [target.column[field] for field in _use_fields(target) if field in target.column]
    kinds = [target.catalog.kind(column.name) for column in columns]
    times: list[Expression] = [*columns]
    if len(times) > 1 and repr(kinds[0]) == repr(kinds[1]):
        updated, created = times
        updated_form, created_form = (
            target.dialect.by_storage(
                time, kinds[0], text=_form_of_text(time), other=sa.literal("")
            )
            for time in times
        )
        is_not_later = (updated_form == created_form) & (created <= updated)
        times[1] = sa.case((is_not_later, sa.null()), else_=created)
    return list(zip(times, kinds, strict=True))


def _latest(target: Target, times: list[Any], others: list[Any] | None = None) -> list[Any]:
    if others is None:
        return times
    instants = target.instants(times)
    is_other = np.isnan(instants) | (target.instants(others) > instants)
    return [b if flag else a for a, b, flag in zip(times, others, is_other.tolist(), strict=True)]


def _period(target: Target, time: Expression, kind: Any, idle_days: float) -> Expression:
    """Return a key that only times within `idle_days` share, and under which they sort by time."""
    columns = target.options.columns
    # Periods are counted back from the latest use that a sweep believes, so none straddles it.
    end, length = target.options.now + CLOCK_SKEW_MICROS, idle_days * _PERIOD_SHARE * MICROS_PER_DAY
    ticks, per_tick = time, MICROS_PER_UNIT[columns.unit]
    if target.dialect.enforces_types:
        if isinstance(kind, sa.DateTime):
            ticks, per_tick = sa.func.date_part(sa.literal_column("'epoch'"), time), 1e6
            if not kind.timezone:
                local = datetime.fromtimestamp(end / 1e6, columns.zone)
                end = local.replace(tzinfo=UTC).timestamp() * 1e6
        elif not isinstance(kind, sa.String | sa.Integer | sa.Numeric | sa.Float):
            return time
    periods = (sa.literal(end / per_tick, sa.Double) - ticks) * sa.literal(per_tick / length)
    # The first 6 digits of an epoch, in any unit, fix it to within three hours.
    start = sa.case((_is_iso(time), sa.func.substr(time, 1, 10)), else_=sa.func.substr(time, 1, 6))
    day: Expression = sa.func.coalesce(start.concat(_form_of_text(time)), time, type_=Raw())
    if usual := _usual_time(target):
        # This is the same key, but one pattern is far quicker than finding each row's form.
        ending = re.sub(r"\d", "[0-9]", usual["fraction"]) + usual["zone"]
        has_usual_form = time.bool_op("GLOB")(f"????-??-??{usual['separator']}??:??:??{ending}")
        usual_day = sa.func.substr(time, 1, 10).concat(_form_of_text(sa.literal(usual.group())))
        day = sa.case((has_usual_form, usual_day), else_=day)
    return target.dialect.by_storage(time, kind, text=day, other=target.dialect.floor(periods))


def _usual_time(target: Target) -> re.Match[str] | None:
    """Return one time of use, if this is SQLite and it keeps them as ISO 8601 text."""
    if target.dialect.enforces_types:
        return None
    field = next(field for field in _use_fields(target) if field in target.column)
    return _ISO_TIME.fullmatch(str(TimeColumn(target, field).example))


def _is_iso(text: Expression) -> Condition:
    return text.like("____-__-__%")


def _form_of_text(text: Expression) -> Expression:
    """Return what times must share to sort as text. It is null for forms that never do."""
    length = sa.cast(sa.func.length(text), sa.Text)
    separator, zone = sa.func.substr(text, 11, 1), sa.func.ltrim(sa.func.substr(text, 20), _DIGITS)
    has_seconds = text.like("____-__-_____:__:__%")
    is_epoch = (sa.func.ltrim(text, _DIGITS) == "") & (sa.func.length(text) >= 10)
    return sa.case((has_seconds, length.concat(separator).concat(zone)), (is_epoch, length))


def _may_have_owner_in_json(target: Target) -> bool:
    """An unnamed owner may lie under a key in any letter case, which only Python can find."""
    if target.options.columns.owner is not None or not target.json_columns:
        return False
    table = target.catalog.table
    texts = [sa.func.lower(sa.cast(table.c[name], sa.Text)) for name in target.json_columns]
    mentions = sa.or_(*[text.like(f'%"{name}%') for text in texts for name in OWNER_NAMES])
    return bool(target.dialect.fetch(target.select.where(mentions).limit(1)))
