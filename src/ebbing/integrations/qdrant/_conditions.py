"""What Qdrant's filters have in common: their keys, their size, and the indexes that they need."""

import re
from functools import lru_cache
from typing import Any

from qdrant_client import models

from ebbing.backend.sweeping import log
from ebbing.inputs.documents import Keys
from ebbing.inputs.fields import Columns


def key_of(keys: Keys) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"' for key in keys)


def time_key(columns: Columns) -> str | None:
    """Return the key of `created_at`, or None if a function gives it."""
    place = columns.created_at
    return key_of(tuple(place.split("."))) if isinstance(place, str) else None


def read_filter(filter: Any, name: str) -> Any:
    """Turn a dict into a Filter. A server takes either, but the client's local mode does not."""
    if not isinstance(filter, dict):
        return filter
    if unknown := filter.keys() - {"must", "must_not", "should", "min_should"}:
        raise TypeError(
            f"{name} has the key {min(unknown)!r}; it must be a Qdrant Filter, such as "
            "Filter(must=[FieldCondition(key=..., match=MatchValue(value=...))])"
        )
    return models.Filter(**filter)


def listed_clause(clause: Any) -> list[Any]:
    """Wherever Qdrant takes a list of conditions or prefetches, it also takes one or None."""
    return [] if clause is None else clause if isinstance(clause, list) else [clause]


def count_conditions(filter: models.Filter) -> int:
    """Count as `filter_max_conditions` does, with the conditions of inner filters."""
    clauses = [filter.must, filter.must_not, filter.should]
    clauses.append(filter.min_should.conditions if filter.min_should else None)
    count = 0
    for condition in [each for clause in clauses for each in listed_clause(clause)]:
        is_nested = isinstance(condition, models.NestedCondition)
        inner = condition.nested.filter if is_nested else condition
        count += 1 + (count_conditions(inner) if isinstance(inner, models.Filter) else 0)
    return count


def has_ranges(index: models.PayloadIndexInfo) -> bool:
    """Whether an index can find numbers in a range. An integer index may be made without that."""
    is_numeric = index.data_type in ("integer", "float")
    return is_numeric and getattr(index.params, "range", None) is not False


@lru_cache(256)
def warn_once(collection: str, message: str) -> None:
    log.warning("%s: %s", collection, message)
