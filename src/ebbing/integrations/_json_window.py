"""A window of time as a condition in SQL, on a table that holds a JSON document for each memory.

A row is left out only if its time is in a form that the database and Ebbing are sure to read alike:
an epoch number, or ISO 8601 as programs write it. Every other row comes, and Ebbing judges it.
"""

import re
from collections.abc import Callable
from datetime import UTC
from typing import NamedTuple

from ebbing.inputs.fields import Columns
from ebbing.inputs.times import MICROS_PER_UNIT
from ebbing.inputs.window import Window

# Ebbing takes a time outside this range of epoch seconds for a mistake, or comes close to it.
_EARLIEST, _LATEST = 1e8, 1e11
_DAY_SECONDS = 86_400

# PostgreSQL raises an error for a day that does not exist, so this matches none, nor 29 February.
_DATE = (
    "[12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])"
    "|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
)
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?"
_ZONE = "(Z|[+-](0[0-9]|1[0-4]):[0-5][0-9])"


class StoredTime(NamedTuple):
    document: str  # the column of JSON
    key: str
    seconds_per_unit: float  # of a number
    own_column: str  # the time of a document that lacks the key, or NULL


def within_sql(
    seconds_of: Callable[[StoredTime], str],
    window: Window,
    columns: Columns,
    document: str,
    own_columns: dict[str, str],
) -> str:
    """Return a condition with no parameters. `own_columns` stand in for missing keys."""
    key = columns.created_at
    if not (isinstance(key, str) and re.fullmatch(r"\w+", key, re.ASCII)):
        return "TRUE"
    scale = MICROS_PER_UNIT[columns.unit] / 1e6
    seconds = seconds_of(StoredTime(document, key, scale, own_columns.get(key, "NULL")))
    # A time with no zone is read here as UTC, which is under a day from any other zone.
    slack = 1 if columns.zone is UTC else _DAY_SECONDS
    since = max(window.since / 1e6 - slack, _EARLIEST)
    until = min(window.until / 1e6 + slack, _LATEST)
    return (
        f"coalesce((SELECT seconds NOT BETWEEN {_EARLIEST} AND {_LATEST}"
        f" OR seconds BETWEEN {since:f} AND {until:f}"
        f" FROM (SELECT {seconds} AS seconds) AS times), TRUE)"
    )


def postgres_seconds(time: StoredTime) -> str:
    value, text = f"({time.document}->'{time.key}')", f"({time.document}->>'{time.key}')"
    return (
        f"CASE WHEN {value} IS NULL THEN extract(epoch FROM {time.own_column}::timestamptz)"
        f" WHEN jsonb_typeof({value}) = 'number' THEN {text}::numeric * {time.seconds_per_unit}"
        f" WHEN {text} ~ '^{_DATE}{_CLOCK}{_ZONE}$' THEN extract(epoch FROM {text}::timestamptz)"
        f" WHEN {text} ~ '^{_DATE}({_CLOCK})?$' THEN extract(epoch FROM {text}::timestamp) END"
    )


def sqlite_seconds(time: StoredTime) -> str:
    place = f"CAST({time.document} AS TEXT), '$.{time.key}'"
    # SQLite reads more than Ebbing does, such as 30 February and 24:00, and else gives NULL.
    is_usual = (
        "date(substr(stated, 1, 10), '+0 days') = substr(stated, 1, 10)"
        " AND (length(stated) = 10 OR substr(stated, 11) GLOB '[T ][0-9][0-9]:??:??*'"
        " AND substr(stated, 12, 2) < '24' AND substr(stated, 20) NOT GLOB '*[^0-9.:+Z-]*')"
    )
    return (
        f"(SELECT CASE WHEN kind IS NULL THEN strftime('%s', {time.own_column}) + 0"
        f" WHEN kind IN ('integer', 'real') THEN stated * {time.seconds_per_unit}"
        f" WHEN {is_usual} THEN strftime('%s', stated) + 0 END"
        f" FROM (SELECT json_type({place}) AS kind, json_extract({place}) AS stated))"
    )
