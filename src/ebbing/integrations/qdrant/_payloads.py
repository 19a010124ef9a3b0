"""The payloads of a Qdrant collection. A write's filter skips the points that have changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from qdrant_client import AsyncQdrantClient, QdrantClient, models

from ebbing.backend import metadata as _metadata
from ebbing.backend.awaiting import blocking
from ebbing.backend.metadata import Edit, StoredMemory
from ebbing.inputs.documents import Keys, value_under
from ebbing.integrations.qdrant._conditions import key_of, read_filter
from ebbing.integrations.qdrant._guards import FLOAT_SLACK, Guards
from ebbing.integrations.qdrant._settings import read_settings

# Each replica applies a write's filter for itself, so all must see the writes in one order. Both
# orderings go through the shard's leader, but a medium one goes on while that leader is down.
_GUARDED_ORDERING = models.WriteOrdering.STRONG
PLAIN_ORDERING = models.WriteOrdering.MEDIUM
_MAJORITY = models.ReadConsistencyType.MAJORITY


class QdrantPayloads:
    """A memory's `version` is its point's shard key, which a write must name if there is one."""

    def __init__(self, client: QdrantClient | AsyncQdrantClient, name: str) -> None:
        self.name = name
        self._client = blocking(client)

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        limit = min(_metadata.PAGE_ROWS, read_settings(self._client, self.name).max_query_limit)
        within, offset = read_filter(within, "within"), None
        while True:
            points, offset = self._client.scroll(
                self.name, scroll_filter=within, limit=limit, offset=offset
            )
            yield memories_of(points)
            if offset is None:
                return

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return memories_of(self._client.retrieve(self.name, ids, consistency=_MAJORITY))

    def write(self, edits: list[Edit]) -> list[Any]:
        if not any(edit.expected for edit in edits):
            return self._write_by_id(edits)
        guards = self._guards()
        operations = [each for group in _alike(edits) for each in _guarded_sets(group, guards)]
        self._client.batch_update_points(self.name, operations, ordering=_GUARDED_ORDERING)
        # Qdrant does not say which points passed the filter, so read them back.
        wanted = {edit.memory.id: edit.values for edit in edits}
        return [
            memory.id
            for memory in self.read(list(wanted))
            if all(_has_value(memory, keys, value) for keys, value in wanted[memory.id].items())
        ]

    def delete(self, edits: list[Edit]) -> list[Any]:
        guards = self._guards()
        for group in _alike(edits):
            for unchanged in guards.filters({edit.memory.id: edit.expected for edit in group}):
                self._client.delete(
                    self.name,
                    unchanged,
                    ordering=_GUARDED_ORDERING,
                    shard_key_selector=group[0].memory.version,
                )
        left = self._existing_ids(edits)
        return [edit.memory.id for edit in edits if edit.memory.id not in left]

    def normalize_ids(self, ids: list[Any]) -> list[Any]:
        return [str(id) if isinstance(id, UUID) else id for id in ids]

    def vectors(self, ids: list[Any], using: str = "") -> list[Any]:
        """Return each point's vector of this name. The name of an unnamed one is empty."""
        points = self._client.retrieve(
            self.name, ids, with_payload=False, with_vectors=[using] if using else True
        )
        by_id = {
            p.id: p.vector.get(using) if isinstance(p.vector, dict) else p.vector for p in points
        }
        return list(map(by_id.get, ids))

    def _guards(self) -> Guards:
        return Guards(read_settings(self._client, self.name))

    def _write_by_id(self, edits: list[Edit]) -> list[Any]:
        """Write with no filter, which needs no index and, in local mode, no scan."""
        while edits:
            operations = [
                _set(group[0], parent, payload, points=[edit.memory.id for edit in group])
                for group in _alike(edits)
                for parent, payload in _by_parent(group[0].values).items()
            ]
            try:
                self._client.batch_update_points(self.name, operations, ordering=PLAIN_ORDERING)
                break
            # A point that was just deleted stops the batch, with an error that differs by protocol.
            except Exception:
                left = self._existing_ids(edits)
                if all(edit.memory.id in left for edit in edits):
                    raise
                edits = [edit for edit in edits if edit.memory.id in left]
        return [edit.memory.id for edit in edits]

    def _existing_ids(self, edits: list[Edit]) -> set[Any]:
        ids = [edit.memory.id for edit in edits]
        points = self._client.retrieve(self.name, ids, with_payload=False, consistency=_MAJORITY)
        return {point.id for point in points}


def memories_of(points: list[Any]) -> list[StoredMemory]:
    return [StoredMemory(point.id, point.payload or {}, point.shard_key) for point in points]


def _alike(edits: list[Edit]) -> list[list[Edit]]:
    """Group the edits that set the same values under the same shard key."""
    groups: dict[tuple[Any, ...], list[Edit]] = defaultdict(list)
    for edit in edits:
        groups[edit.memory.version, *edit.values.items()].append(edit)
    return list(groups.values())


def _by_parent(values: Mapping[Keys, Any]) -> dict[Keys, dict[str, Any]]:
    """Each nested dict needs an operation of its own."""
    parents: dict[Keys, dict[str, Any]] = defaultdict(dict)
    for keys, value in values.items():
        parents[keys[:-1]][keys[-1]] = value
    return parents


def _guarded_sets(edits: list[Edit], guards: Guards) -> Iterator[models.SetPayloadOperation]:
    """Set the same values in some points. An operation expects what the earlier ones wrote."""
    written: dict[Keys, Any] = {}
    for parent, payload in _by_parent(edits[0].values).items():
        expected = {edit.memory.id: {**edit.expected, **written} for edit in edits}
        for unchanged in guards.filters(expected):
            yield _set(edits[0], parent, payload, filter=unchanged)
        written |= {(*parent, key): value for key, value in payload.items()}


def _set(
    edit: Edit, parent: Keys, payload: dict[str, Any], **selector: Any
) -> models.SetPayloadOperation:
    return models.SetPayloadOperation(
        set_payload=models.SetPayload(
            payload=payload, key=key_of(parent) or None, shard_key=edit.memory.version, **selector
        )
    )


def _has_value(memory: StoredMemory, keys: Keys, value: Any) -> bool:
    held = value_under(memory.metadata, keys)
    if isinstance(value, float) and isinstance(held, float):
        return abs(held - value) <= abs(value) * FLOAT_SLACK
    return bool(held == value)
