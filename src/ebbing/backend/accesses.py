"""Records accesses in a store's metadata."""

from collections.abc import Callable, Mapping
from typing import Any

from ebbing.backend.metadata import Edit, Metadata, MetadataStore, StoredMemory, id_batches
from ebbing.inputs.column import to_list
from ebbing.inputs.documents import changes_for, value_of
from ebbing.inputs.fields import Columns
from ebbing.inputs.stamps import time_for
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.times import instants_of
from ebbing.sweep._rows import as_rows
from ebbing.sweep.accesses import ACCESS_FIELDS, due_accesses

_WRITTEN_FIELDS = ("access_count", "last_accessed_at")
_READ_FIELDS = tuple(field for field in ACCESS_FIELDS if field != "id")
# A memory that changes between being read and being written is tried this many times.
_TRIES = 3


def due_hits(hits: list[Metadata], columns: Columns, now: float) -> list[int]:
    """Return the positions of the hits that are due an access.

    A hit that no sweep would evict gets one too, since that runs its owner's clock. A hit with no
    tier gets none, so that nothing is written to a store whose memories were never meant to fade.
    """
    rows = _read_rows(hits, columns, ("tier", *_READ_FIELDS))
    if columns.tier is not None:
        rows = [row for row in rows if row.get("tier")]
    return [access.row["id"] for access in due_accesses(rows, now, columns)] if rows else []


def record(store: MetadataStore, ids: list[Any], columns: Columns, now: float) -> list[Any]:
    """Write an access to each of the memories that is due one, and return their ids."""

    def edits_for(memories: list[StoredMemory]) -> list[Edit]:
        rows = _read_rows([each.metadata for each in memories], columns, _READ_FIELDS)
        edits = []
        for access in due_accesses(rows, now, columns):
            memory = memories[access.row["id"]]
            values = {
                "last_accessed_at": time_for(now, memory.metadata, columns, "last_accessed_at")
            }
            if columns.access_count is not None:
                values["access_count"] = int(access.count_so_far) + 1
            edits.append(Edit(memory, changes_for(memory.metadata, columns, values), {}))
        return edits

    return _edit(store, ids, edits_for)


def recorded_in(metadata: Metadata, columns: Columns) -> dict[str, Any]:
    """Return a memory's count of accesses and the time of the last, if it has them."""
    values = {field: value_of(metadata, columns, field) for field in _WRITTEN_FIELDS}
    return {field: value for field, value in values.items() if value is not None}


def carry_over(
    store: MetadataStore, before: Mapping[Any, dict[str, Any]], columns: Columns
) -> None:
    """Write back what `recorded_in` found before some memories were replaced.

    A new value keeps its own accesses, unless they are a copy from before the latest one.
    """

    def is_lost(memory: StoredMemory) -> bool:
        old, new = before[memory.id], recorded_in(memory.metadata, columns)
        times = [old.get("last_accessed_at"), new.get("last_accessed_at")]
        old_time, new_time = instants_of(times, columns.unit, columns.zone)
        return not new or bool(new_time < old_time)

    def edits_for(memories: list[StoredMemory]) -> list[Edit]:
        lost = filter(is_lost, memories)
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


def _read_rows(
    documents: list[Metadata], columns: Columns, fields: tuple[str, ...]
) -> list[dict[str, Any]]:
    """Return each document's fields, with its position as its id."""
    found = find_fields(Records(documents), columns, fields)
    positions = list(range(len(documents)))
    return as_rows({"id": positions} | {k: to_list(v) for k, v in found.items()}, positions)
