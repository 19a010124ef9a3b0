"""The payloads of a Qdrant collection. A write selects its points by a filter on what they held."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qdrant_client import QdrantClient, models

from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Change, Entries, Entry, Keys, value_under

# A float may come back from the server's JSON with its last digit changed.
_FLOAT_SLACK = 1e-14


class QdrantPayloads:
    def __init__(self, client: QdrantClient, name: str) -> None:
        self.name = name
        self._client = client

    def pages(self, within: Any) -> Iterator[Entries]:
        offset = None
        while True:
            points, offset = self._client.scroll(
                self.name, scroll_filter=within, limit=_metadata.PAGE_ROWS, offset=offset
            )
            yield Entries([point.id for point in points], [point.payload or {} for point in points])
            if offset is None:
                return

    def read(self, ids: list[Any]) -> list[Entry]:
        return [Entry(p.id, p.payload or {}) for p in self._client.retrieve(self.name, ids)]

    def write(self, changes: list[Change]) -> list[Any]:
        alike: dict[tuple[Any, ...], list[Change]] = defaultdict(list)
        for change in changes:
            alike[tuple(change.values.items())].append(change)
        self._client.batch_update_points(
            self.name, [operation for some in alike.values() for operation in _operations(some)]
        )
        if not any(change.relied_on for change in changes):
            return [change.entry.id for change in changes]
        # Qdrant does not say which points passed a filter.
        wanted = {change.entry.id: change.values for change in changes}
        return [
            entry.id
            for entry in self.read(list(wanted))
            if all(_holds(entry, keys, value) for keys, value in wanted[entry.id].items())
        ]

    def delete(self, changes: list[Change]) -> list[Any]:
        ids = [change.entry.id for change in changes]
        self._client.delete(self.name, _as_they_were(changes, written={}))
        left = {point.id for point in self._client.retrieve(self.name, ids, with_payload=False)}
        return [id for id in ids if id not in left]


def _operations(changes: list[Change]) -> Iterator[models.SetPayloadOperation]:
    """Yield what gives some points the same values: one operation for each dict to merge into."""
    parents: dict[Keys, dict[str, Any]] = defaultdict(dict)
    for keys, value in changes[0].values.items():
        parents[keys[:-1]][keys[-1]] = value
    written: dict[Keys, Any] = {}
    for parent, payload in parents.items():
        operation = models.SetPayload(payload=payload, key=_path(parent) or None)
        if changes[0].relied_on:
            operation.filter = _as_they_were(changes, written)
        else:
            operation.points = [change.entry.id for change in changes]
        yield models.SetPayloadOperation(set_payload=operation)
        written |= {(*parent, key): value for key, value in payload.items()}


def _as_they_were(changes: list[Change], written: Mapping[Keys, Any]) -> models.Filter:
    each: list[models.Condition] = [
        models.Filter(
            must=[
                models.HasIdCondition(has_id=[change.entry.id]),
                *[_equals(_path(keys), v) for keys, v in {**change.relied_on, **written}.items()],
            ]
        )
        for change in changes
    ]
    # The list of ids lets Qdrant pass over all other points at once.
    ids = models.HasIdCondition(has_id=[change.entry.id for change in changes])
    return models.Filter(must=[ids], should=each)


def _equals(key: str, value: Any) -> models.Condition:
    is_empty = models.IsEmptyCondition(is_empty=models.PayloadField(key=key))
    if value is None or value == []:
        return is_empty
    if isinstance(value, str | int):
        return models.FieldCondition(key=key, match=models.MatchValue(value=value))
    if isinstance(value, float):
        slack = abs(value) * _FLOAT_SLACK
        return models.FieldCondition(
            key=key, range=models.Range(gte=value - slack, lte=value + slack)
        )
    return models.Filter(must_not=[is_empty])  # Qdrant cannot compare lists or dicts


def _holds(entry: Entry, keys: Keys, value: Any) -> bool:
    held = value_under(entry.record, keys)
    if isinstance(value, float) and isinstance(held, float):
        return abs(held - value) <= abs(value) * _FLOAT_SLACK
    return bool(held == value)


def _path(keys: Keys) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"' for key in keys)
