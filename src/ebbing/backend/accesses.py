"""Records accesses in a store's metadata."""

from collections.abc import Callable, Mapping
from typing import Any

from ebbing.backend.metadata import (
    WRITE_ROWS,
    Edit,
    Metadata,
    MetadataStore,
    StoredMemory,
    id_batches,
)
from ebbing.inputs.column import to_list
from ebbing.inputs.documents import Keys, changes_for, value_of
from ebbing.inputs.fields import Columns
from ebbing.inputs.stamps import time_for
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.times import instants_of
from ebbing.sweep._rows import as_rows
from ebbing.sweep.accesses import ACCESS_FIELDS, Access, due_accesses

_WRITTEN_FIELDS = ("access_count", "last_accessed_at")
_READ_FIELDS = tuple(field for field in ACCESS_FIELDS if field != "id")
# A memory that changes between being read and being written is tried this many times.
_TRIES = 3
_ZEROED = str.maketrans("123456789", "0" * 9)


def due_hits(hits: list[Metadata], columns: Columns, now: float) -> list[int]:
    """Return the positions of the hits that are due an access."""
    return [access.row["id"] for access in _due(hits, columns, now, needs_tier=True)]


def record(store: MetadataStore, ids: list[Any], columns: Columns, now: float) -> list[Any]:
    """Write an access to each of the memories that is due one, and return their ids."""
    return _edit(store, ids, lambda memories: _access_edits(memories, columns, now))


def record_hits(
    store: MetadataStore, hits: list[StoredMemory], columns: Columns, now: float
) -> None:
    """Write the accesses of a search. Only a hit that the store says has changed is read again."""
    edits = _access_edits(hits, columns, now, needs_tier=True)
    for at in range(0, len(edits), WRITE_ROWS):
        batch = edits[at : at + WRITE_ROWS]
        if changed := {edit.memory.id for edit in batch}.difference(store.write(batch)):
            record(store, list(changed), columns, now)


def recorded_in(metadata: Metadata, columns: Columns) -> dict[str, Any]:
    """Return a memory's count of accesses and the time of the last, if it has them."""
    values = {field: value_of(metadata, columns, field) for field in _WRITTEN_FIELDS}
    return {field: value for field, value in values.items() if value is not None}


def are_lost(before: dict[str, Any], metadata: Metadata, columns: Columns) -> bool:
    """Whether a new value needs the accesses that `recorded_in` found in the one that it replaces.

    A new value keeps its own accesses, unless they are a copy from before the latest one.
    """
    own = recorded_in(metadata, columns)
    times = [before.get("last_accessed_at"), own.get("last_accessed_at")]
    old_time, new_time = instants_of(times, columns.unit, columns.zone)
    return not own or bool(new_time < old_time)


def carry_over(
    store: MetadataStore, before: Mapping[Any, dict[str, Any]], columns: Columns
) -> None:
    """Write back what `recorded_in` found before some memories were replaced."""

    def edits_for(memories: list[StoredMemory]) -> list[Edit]:
        lost = [each for each in memories if are_lost(before[each.id], each.metadata, columns)]
        return [
            Edit(each, changes_for(each.metadata, columns, before[each.id]), {}) for each in lost
        ]

    _edit(store, list(before), edits_for)


def _edit(
    store: MetadataStore, ids: list[Any], edits_for: Callable[[list[StoredMemory]], list[Edit]]
) -> list[Any]:
    """Read some memories, write the edits that they need, and return the ids that were written."""
    written: list[Any] = []
    for waiting in id_batches(ids):
        for _ in range(_TRIES):
            edits = edits_for(store.read(waiting))
            done = store.write(edits) if edits else []
            written += done
            if not (waiting := list({edit.memory.id for edit in edits}.difference(done))):
                break
    return written


def _access_edits(
    memories: list[StoredMemory], columns: Columns, now: float, needs_tier: bool = False
) -> list[Edit]:
    """Finding a memory's keys and its form of time is slow, so memories that are alike share it."""
    paths = [columns.paths_to(field) for field in _READ_FIELDS]
    is_flat = all(len(path) == 1 for each in paths for path in each)
    by_layout: dict[object, tuple[dict[Keys, Any], list[Keys]]] = {}
    edits = []
    for access in _due([each.metadata for each in memories], columns, now, needs_tier):
        memory = memories[access.row["id"]]
        metadata = memory.metadata
        layout = _layout(metadata, access.row) if is_flat else access.row["id"]
        if layout not in by_layout:
            time = {"last_accessed_at": time_for(now, metadata, columns, "last_accessed_at")}
            count = {} if columns.access_count is None else {"access_count": 0}
            count_keys = list(changes_for(metadata, columns, count))
            by_layout[layout] = changes_for(metadata, columns, time), count_keys
        time_change, count_keys = by_layout[layout]
        count_change = dict.fromkeys(count_keys, int(access.count_so_far) + 1)
        edits.append(Edit(memory, time_change | count_change, {}))
    return edits


def _layout(metadata: Metadata, row: Mapping[str, Any]) -> object:
    """Return a memory's keys, and the form of each of its times."""
    times = [row.get(field) for field in ("last_accessed_at", "updated_at", "created_at")]
    forms = [time.translate(_ZEROED) if isinstance(time, str) else type(time) for time in times]
    return frozenset(metadata), tuple(forms)


def _due(documents: list[Metadata], columns: Columns, now: float, needs_tier: bool) -> list[Access]:
    """Return the accesses that are due. The id of each one's row is its document's position.

    A search needs a hit to have a tier, so that nothing is written to a store whose memories were
    never meant to fade. Any tier will do, since an access runs the owner's clock.
    """
    needs_tier &= columns.tier is not None
    fields = ("tier", *_READ_FIELDS) if needs_tier else _READ_FIELDS
    found = find_fields(Records(documents), columns, fields)
    positions = list(range(len(documents)))
    rows = as_rows({"id": positions} | {k: to_list(v) for k, v in found.items()}, positions)
    if needs_tier:
        rows = [row for row in rows if row.get("tier")]
    return due_accesses(rows, now, columns) if rows else []
