"""Tests of PostgreSQL times that leave a row out of a search only when ranking would drop it."""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from ebbing.inputs.fields import Columns
from ebbing.inputs.times import MICROS_PER_UNIT, as_datetime
from ebbing.inputs.window import Window
from ebbing.kernels.interface import MICROS_PER_DAY, YEAR_1971, YEAR_10000
from ebbing.sql.catalog import Catalog, Location
from ebbing.sql.dialects.base import Condition, Expression, Raw

# Times outside these may be missing or unreadable, and ranking then looks for another.
REAL_TIMES = Window(YEAR_1971 + MICROS_PER_DAY, YEAR_10000 - 3 * MICROS_PER_DAY)

_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
_ZONE = "Z|[+-](0[0-9]|1[0-4])(:[0-5][0-9])?"
_ISO = f"^[0-9]{{4}}-({_DAY})([T ]{_CLOCK}({_ZONE})?)?$"
_EPOCH = "^[1-9][0-9]{8,18}([.][0-9]+)?$"  # eight digits could be a date


def may_be_within(catalog: Catalog, at: Location, window: Window, columns: Columns) -> Condition:
    """Pass every row but those whose time is real and surely lies outside the window."""
    stored, kind = catalog.value_at(at), sa.Text() if at.path else catalog.kind(at.column)
    # Without a zone a time is off by under a day, and a number may have been rounded.
    margin = 1e3 if isinstance(kind, sa.DateTime) and kind.timezone else MICROS_PER_DAY
    ends = [REAL_TIMES.since, window.since - margin, window.until + margin, REAL_TIMES.until]
    ends = [min(max(end, REAL_TIMES.since), REAL_TIMES.until) for end in ends]
    times = [as_datetime(end) for end in ends]
    ticks = [sa.cast(_bound(end / MICROS_PER_UNIT[columns.unit]), sa.Double) for end in ends]
    if isinstance(kind, sa.DateTime | sa.Date):
        return _passes(stored, [_bound(_as_kind(time, kind)) for time in times])
    if isinstance(kind, sa.Integer | sa.Numeric | sa.Float):
        return _passes(stored, ticks)
    if not isinstance(kind, sa.String) or isinstance(kind, sa.Enum):
        return sa.true()
    day = sa.collate(sa.func.left(stored, sa.literal_column("10")), "C")
    days = [sa.cast(_bound(time.date().isoformat()), sa.Text) for time in times]
    return sa.case(
        (stored.regexp_match(_bound(_ISO)), _passes(day, days)),
        (stored.regexp_match(_bound(_EPOCH)), _passes(sa.cast(stored, sa.Double), ticks)),
        else_=sa.true(),
    )


def _passes(time: Expression, ends: Sequence[Expression]) -> Condition:
    """Each alternative can be served by an index on the column."""
    first_real, since, until, last_real = ends
    return time.between(since, until) | time.is_(None) | (time < first_real) | (time > last_real)


def _bound(value: object) -> Expression:
    return sa.bindparam(None, value, Raw())


def _as_kind(time: datetime, kind: sa.DateTime | sa.Date) -> object:
    if isinstance(kind, sa.Date):
        return time.date()
    return time.replace(tzinfo=UTC if kind.timezone else None)
