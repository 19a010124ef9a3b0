"""Writes a time as text or as a number, matching the times that a backend already holds."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any

from ebbing.inputs.documents import Document, value_of
from ebbing.inputs.fields import Columns
from ebbing.inputs.times import MICROS_PER_UNIT, as_datetime, instants_of

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])[\d:]+(\.\d+)?\s*(Z|[+-][\d:]+|UTC)?)?", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(\.\d*)?")
_WHOLE_SECONDS = len("2026-01-31T09:30:00")


def write_time(instant: float, example: Any, columns: Columns) -> Any:
    """Return a time in the form of `example`: a datetime, a date, a number, or one as text.

    With None, or text in any other form, it is ISO 8601 text in UTC.
    """
    moment = as_datetime(instant)
    local = moment.astimezone(columns.zone).replace(tzinfo=None)
    ticks = instant / MICROS_PER_UNIT[columns.unit]
    if example is None:
        return moment.isoformat()
    if isinstance(example, datetime):
        return moment if example.tzinfo else local
    if isinstance(example, date):
        return _day_rounded_up(local)
    if not isinstance(example, str):
        return int(ticks) if isinstance(example, int) else ticks
    if _NUMBER.fullmatch(example):
        return str(ticks if "." in example else int(ticks))
    if not (iso := _ISO.fullmatch(example)):
        return moment.isoformat()
    separator, fraction, zone = iso.groups()
    if separator is None:
        return _day_rounded_up(local).isoformat()
    wall = (moment.replace(tzinfo=None) if zone else local).isoformat(separator, "microseconds")
    suffix = "" if not zone else "Z" if zone.upper() == "Z" else "+00:00"
    return wall[: _WHOLE_SECONDS + len(fraction or "")] + suffix


def time_for(instant: float, document: Document, columns: Columns, field: str) -> Any:
    """Return a time for a field, in the form that it has, or else that the document's dates have.

    The result is always text or a number, which any store can hold.
    """
    dates = [value_of(document, columns, other) for other in ("updated_at", "created_at")]
    # That a memory is dated by the day is no reason to round its accesses or its eviction.
    values = [value_of(document, columns, field), *[d for d in dates if not _is_bare_date(d)]]
    example = first_example(values, columns)
    return write_time(instant, None if isinstance(example, date) else example, columns)


def first_example(values: Iterable[Any], columns: Columns) -> Any:
    """Return the first value that is a time in a form that `write_time` can copy, or None."""
    forms = [
        value
        for value in values
        if isinstance(value, date | int | float)
        or (isinstance(value, str) and (_ISO.fullmatch(value) or _NUMBER.fullmatch(value)))
    ]
    instants = instants_of(forms, columns.unit, columns.zone)
    return next((v for v, at in zip(forms, instants, strict=True) if math.isfinite(at)), None)


def _is_bare_date(value: Any) -> bool:
    return isinstance(value, str) and len(value) == len("2026-01-31") and "-" in value


def _day_rounded_up(moment: datetime) -> date:
    """Round up, so that a column of dates never shortens the time left to restore."""
    return (moment + timedelta(days=1, microseconds=-1)).date()
