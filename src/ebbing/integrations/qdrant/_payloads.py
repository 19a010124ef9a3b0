"""The payloads of a Qdrant collection. A write's filter skips the points that have changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qdrant_client import QdrantClient, models

from ebbing.backend import metadata as _metadata
from ebbing.backend.metadata import Edit, StoredMemory
from ebbing.inputs.documents import Keys, value_under

# A float may come back from the server's JSON with its last digit changed.
_FLOAT_SLACK = 1e-14


class QdrantPayloads:
    def __init__(self, client: QdrantClient, name: str) -> None:
        self.name = name
        self._client = client

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        offset = None
        while True:
            points, offset = self._client.scroll(
                self.name, scroll_filter=within, limit=_metadata.PAGE_ROWS, offset=offset
            )
            yield _memories(points)
            if offset is None:
                return

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return _memories(self._client.retrieve(self.name, ids))

    def write(self, edits: list[Edit]) -> list[Any]:
        by_values: dict[tuple[Any, ...], list[Edit]] = defaultdict(list)
        for edit in edits:
            by_values[tuple(edit.values.items())].append(edit)
        self._client.batch_update_points(
            self.name,
            [operation for group in by_values.values() for operation in _operations(group)],
        )
        if not any(edit.expected for edit in edits):
            return [edit.memory.id for edit in edits]
        # Qdrant does not say which points passed the filter, so read them back.
        wanted = {edit.memory.id: edit.values for edit in edits}
        return [
            memory.id
            for memory in self.read(list(wanted))
            if all(_has_value(memory, keys, value) for keys, value in wanted[memory.id].items())
        ]

    def delete(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        self._client.delete(self.name, _unchanged_filter(edits, written={}))
        left = {point.id for point in self._client.retrieve(self.name, ids, with_payload=False)}
        return [id for id in ids if id not in left]

    def vectors(self, ids: list[Any], using: str = "") -> list[Any]:
        """Return each point's vector of this name. The name of an unnamed one is empty."""
        points = self._client.retrieve(
            self.name, ids, with_payload=False, with_vectors=[using] if using else True
        )
        by_id = {
            p.id: p.vector.get(using) if isinstance(p.vector, dict) else p.vector for p in points
        }
        return list(map(by_id.get, ids))


def _memories(points: list[models.Record]) -> list[StoredMemory]:
    return [StoredMemory(point.id, point.payload or {}) for point in points]


def _operations(edits: list[Edit]) -> Iterator[models.SetPayloadOperation]:
    """Set the same values in some points. Each nested dict needs an operation of its own."""
    parents: dict[Keys, dict[str, Any]] = defaultdict(dict)
    for keys, value in edits[0].values.items():
        parents[keys[:-1]][keys[-1]] = value
    written: dict[Keys, Any] = {}
    for parent, payload in parents.items():
        operation = models.SetPayload(payload=payload, key=_path(parent) or None)
        if edits[0].expected:
            operation.filter = _unchanged_filter(edits, written)
        else:
            operation.points = [edit.memory.id for edit in edits]
        yield models.SetPayloadOperation(set_payload=operation)
        written |= {(*parent, key): value for key, value in payload.items()}


def _unchanged_filter(edits: list[Edit], written: Mapping[Keys, Any]) -> models.Filter:
    """Match the points that still hold the expected values, or those `written` since."""
    each: list[models.Condition] = [
        models.Filter(
            must=[
                models.HasIdCondition(has_id=[edit.memory.id]),
                *[_equals(_path(keys), v) for keys, v in {**edit.expected, **written}.items()],
            ]
        )
        for edit in edits
    ]
    # The list of ids lets Qdrant pass over all other points at once.
    ids = models.HasIdCondition(has_id=[edit.memory.id for edit in edits])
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


def _has_value(memory: StoredMemory, keys: Keys, value: Any) -> bool:
    held = value_under(memory.metadata, keys)
    if isinstance(value, float) and isinstance(held, float):
        return abs(held - value) <= abs(value) * _FLOAT_SLACK
    return bool(held == value)


def _path(keys: Keys) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"' for key in keys)
