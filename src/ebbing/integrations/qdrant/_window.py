"""Adds a search's time window to its filter, by naming only the times that are surely outside.

A point whose time is missing, or has a type that Qdrant's index leaves out, is therefore found.
"""

import math
from copy import copy
from datetime import UTC
from typing import Any

from qdrant_client import models

from ebbing.inputs.fields import Columns
from ebbing.inputs.times import MICROS_PER_UNIT, as_datetime
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations.qdrant._conditions import (
    count_conditions,
    has_ranges,
    listed_clause,
    time_key,
    warn_once,
)
from ebbing.integrations.qdrant._settings import Settings
from ebbing.kernels.interface import MICROS_PER_DAY, YEAR_1971, YEAR_10000

# The window is widened by this much, so that no rounding hides a point at its edge.
_MARGIN_MICROS = 1e6


def with_window(filter: Any, window: Window, columns: Columns, settings: Settings) -> Any:
    """Return the caller's filter, with as much of the window as the collection allows."""
    key = time_key(columns)
    if window == ALL_TIME or key is None:
        return filter
    if not isinstance(filter, models.Filter | None):  # a gRPC message
        return filter
    own = filter or models.Filter()
    room = max(settings.max_conditions - count_conditions(own), 0)
    if not (outside := _outside(key, window, columns, settings)[:room]):
        return filter
    narrowed = copy(own)
    narrowed.must_not = [*listed_clause(own.must_not), *outside]
    return narrowed


def _outside(
    key: str, window: Window, columns: Columns, settings: Settings
) -> list[models.FieldCondition]:
    index = settings.indexes.get(key)
    # An index of times serves its own type of range alone.
    if index is not None and index.data_type == "datetime":
        ranges: list[Any] = _text_ranges(window, columns)
    elif index is not None and has_ranges(index):
        ranges = _number_ranges(window, columns)
    else:
        ranges = [*_number_ranges(window, columns), *_text_ranges(window, columns)]
        if ranges and settings.reads_need_indexes:
            warn_once(
                settings.collection,
                f"a search's time window cannot reach Qdrant until {key} has a payload index: "
                "datetime if it holds text, or float if it holds numbers",
            )
            return []
    return [models.FieldCondition(key=key, range=each) for each in ranges]


def _number_ranges(window: Window, columns: Columns) -> list[models.Range]:
    tick = MICROS_PER_UNIT[columns.unit]
    return [
        models.Range(gte=math.ceil(span.since / tick), lte=math.floor(span.until / tick))
        for span in _spans_outside(window, _MARGIN_MICROS)
    ]


def _text_ranges(window: Window, columns: Columns) -> list[models.DatetimeRange]:
    # Qdrant reads a time with no zone as UTC, which is under a day from any other reading.
    margin = _MARGIN_MICROS if columns.zone is UTC else MICROS_PER_DAY
    return [
        models.DatetimeRange(gte=as_datetime(span.since), lte=as_datetime(span.until))
        for span in _spans_outside(window, margin)
    ]


def _spans_outside(window: Window, margin: float) -> list[Window]:
    """Stop short of the years that mean a missing time or a wrong unit: those points must come."""
    first, last = YEAR_1971 + MICROS_PER_DAY, YEAR_10000 - 2 * MICROS_PER_DAY
    before = Window(first, min(window.since - margin, last))
    after = Window(max(window.until + margin, first), last)
    return [span for span in (before, after) if span.since < span.until]
