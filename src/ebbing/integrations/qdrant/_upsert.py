"""Upserts points with the payloads that keep their accesses, date them and revive them."""

from collections.abc import Iterable
from copy import copy
from typing import Any
from uuid import UUID

from qdrant_client import models

from ebbing.backend.awaiting import wait
from ebbing.backend.metadata import WRITE_ROWS, StoredMemory
from ebbing.backend.upserting import upsert_edits
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.integrations.qdrant._conditions import time_key
from ebbing.integrations.qdrant._payloads import PLAIN_ORDERING, QdrantPayloads
from ebbing.integrations.qdrant._settings import Settings

# A time of the type that each index holds. With no such index, a new time is ISO 8601 text.
_TIME_EXAMPLES = {"integer": 0, "float": 0.0}


class _OldPayloads(QdrantPayloads):
    """Finds a point however its UUID is spelt, and even while its replicas disagree about it."""

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        found = {_normalized(p.id): p.payload or {} for p in self._client.retrieve(self.name, ids)}
        return [StoredMemory(id, found[key]) for id in ids if (key := _normalized(id)) in found]


def upsert_points(
    client: Any,
    points: Any,
    settings: Settings,
    columns: Columns,
    now: float,
    keywords: dict[str, Any],
) -> None:
    points, store = _read_points(points), _OldPayloads(client, settings.collection)
    index = settings.indexes.get(time_key(columns) or "")
    example = _TIME_EXAMPLES.get(index.data_type.value) if index else None
    # An access between a batch's read and its write is lost, so batches are small.
    size = min(WRITE_ROWS, settings.max_upsert_points)
    for start in range(0, len(points), size):
        batch = list(map(copy, points[start : start + size]))
        memories = [StoredMemory(point.id, point.payload or {}) for point in batch]
        edits = upsert_edits(store, memories, columns, now, time_example=example)
        for point, edit in zip(batch, edits, strict=True):
            point.payload = edit.apply_to(edit.memory.metadata)
        wait(client.upsert, settings.collection, batch, **{"ordering": PLAIN_ORDERING} | keywords)


def _read_points(points: Any) -> list[models.PointStruct]:
    if isinstance(points, models.Batch):
        return _unbatched(points)
    is_many = isinstance(points, Iterable) and not isinstance(points, models.PointStruct | dict)
    given = list(points) if is_many else [points]
    found = [models.PointStruct(**each) if isinstance(each, dict) else each for each in given]
    for point in found:
        if not isinstance(point, models.PointStruct):
            raise TypeError(f"points holds {shown(point)}; pass a list of PointStruct, or a Batch")
    return found


def _unbatched(batch: models.Batch) -> list[models.PointStruct]:
    by_name: dict[str, Any] = batch.vectors if isinstance(batch.vectors, dict) else {}
    payloads = batch.payloads or [{}] * len(batch.ids)
    if any(
        len(each) != len(batch.ids) for each in [payloads, *(by_name.values() or [batch.vectors])]
    ):
        raise ValueError("a Batch must have as many vectors and payloads as ids")
    vectors: Any = batch.vectors
    if by_name:
        vectors = [
            {name: each[at] for name, each in by_name.items()} for at in range(len(payloads))
        ]
    return [
        models.PointStruct(id=id, vector=vector, payload=payload)
        for id, vector, payload in zip(batch.ids, vectors, payloads, strict=True)
    ]


def _normalized(id: Any) -> Any:
    return id if isinstance(id, int) else UUID(str(id))
