"""Filters that let a write reach only the points that still hold the values that were read."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from qdrant_client import models

from ebbing.inputs.documents import Keys
from ebbing.integrations.qdrant._conditions import has_ranges, key_of, warn_once
from ebbing.integrations.qdrant._settings import Settings

# A float may come back from the server's JSON with its last digit changed.
FLOAT_SLACK = 1e-14
_MICROSECOND = timedelta(microseconds=1)
# Python and Qdrant read these spellings of a time alike.
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_INDEX_TYPES = {str: "keyword", bool: "bool", int: "float", float: "float"}


class Guards:
    """Leaves out, and logs, each comparison that the collection would refuse or get wrong."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._wanted_indexes: dict[str, str] = {}

    def filters(self, expected: Mapping[Any, Mapping[Keys, Any]]) -> list[models.Filter]:
        """Return filters that together match each id whose point holds its expected values."""
        guards = {id: self._conditions(values) for id, values in expected.items()}
        if self._wanted_indexes:
            wanted = [f"{key} ({kind})" for key, kind in sorted(self._wanted_indexes.items())]
            warn_once(
                self._settings.collection,
                "some keys were checked just before a write, and not as a part of it. For Qdrant "
                f"to check them too, create these payload indexes: {', '.join(wanted)}",
            )
        return list(map(_any_of, self._batches(guards)))

    def _batches(self, guards: dict[Any, list[Any]]) -> Iterator[dict[Any, list[Any]]]:
        settings = self._settings
        # `_any_of` adds two conditions for each point, and one for the list of ids.
        per_point = max(map(len, guards.values())) + 2
        size = max(min((settings.max_conditions - 1) // per_point, settings.max_condition_size), 1)
        ids = list(guards)
        for start in range(0, len(ids), size):
            yield {id: guards[id] for id in ids[start : start + size]}

    def _conditions(self, values: Mapping[Keys, Any]) -> list[Any]:
        found = [self._holds(key_of(keys), value) for keys, value in values.items()]
        conditions = [condition for condition in found if condition is not None]
        room = self._settings.max_conditions - 1  # the id takes one
        if len(conditions) > room:
            warn_once(
                self._settings.collection,
                "some keys were checked just before a write, and not as a part of it. For Qdrant "
                f"to check them too, raise filter_max_conditions to {len(values) + 1}",
            )
        return conditions[:room]

    def _holds(self, key: str, value: Any) -> Any:
        """Return the condition that a key holds a value, or None if Qdrant cannot check that."""
        index, is_strict = self._settings.indexes.get(key), self._settings.writes_need_indexes
        condition: Any = None
        if value is None or value == []:
            if index is not None or not is_strict:
                condition = models.IsEmptyCondition(is_empty=models.PayloadField(key=key))
        elif type(value) not in _INDEX_TYPES:
            return None  # Qdrant cannot compare lists or dicts
        elif index is not None:
            condition = _indexed_equals(key, value, index)
        elif not is_strict:
            condition = _near(key, value) if isinstance(value, float) else _match(key, value)
        if condition is None and self._wanted_indexes.get(key, "any type") == "any type":
            self._wanted_indexes[key] = _INDEX_TYPES.get(type(value), "any type")
        return condition


def _any_of(guards: dict[Any, list[Any]]) -> models.Filter:
    each: list[Any] = [
        models.Filter(must=[models.HasIdCondition(has_id=[id]), *conditions])
        for id, conditions in guards.items()
    ]
    if len(each) == 1:
        return models.Filter(must=each[0].must)
    # The list of ids lets Qdrant pass over all other points at once.
    ids = models.HasIdCondition(has_id=list(guards))
    return models.Filter(must=[ids], should=each if any(guards.values()) else None)


def _indexed_equals(key: str, value: Any, index: models.PayloadIndexInfo) -> Any:
    """An index leaves out values of other types, and no filter on its key then finds them."""
    kind = index.data_type
    if isinstance(value, bool):
        return _match(key, value) if kind == "bool" else None
    if isinstance(value, str):
        if kind == "datetime":
            return _at_time(key, value)
        is_indexed = kind == "keyword" or (kind == "uuid" and _UUID.fullmatch(value))
        return _match(key, value) if is_indexed else None
    if kind == "integer" and isinstance(value, float):
        return None
    if kind == "integer" and getattr(index.params, "lookup", None) is not False:
        return _match(key, value)
    return _near(key, value) if has_ranges(index) else None


def _match(key: str, value: str | int) -> models.FieldCondition:
    return models.FieldCondition(key=key, match=models.MatchValue(value=value))


def _near(key: str, value: float) -> models.FieldCondition:
    slack = abs(value) * FLOAT_SLACK
    return models.FieldCondition(key=key, range=models.Range(gte=value - slack, lte=value + slack))


def _at_time(key: str, text: str) -> models.FieldCondition | None:
    if not _RFC_3339.fullmatch(text):
        return None
    try:
        time = datetime.fromisoformat(text)
        around = models.DatetimeRange(gte=time - _MICROSECOND, lte=time + _MICROSECOND)
    except (ValueError, OverflowError):
        return None
    return models.FieldCondition(key=key, range=around)
