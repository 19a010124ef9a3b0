"""What an adapter's `upsert` writes besides the metadata that it was given."""

import math
from typing import Any

from ebbing.backend.accesses import are_lost, recorded_in
from ebbing.backend.metadata import Edit, Metadata, MetadataStore, StoredMemory, id_batches
from ebbing.inputs.column import is_null
from ebbing.inputs.documents import changes_for, value_of
from ebbing.inputs.fields import Columns
from ebbing.inputs.stamps import first_example, time_for, write_time
from ebbing.inputs.state import read_expiry_instants


def upsert_edits(
    store: MetadataStore,
    memories: list[StoredMemory],
    columns: Columns,
    now: float,
    *,
    is_merged: bool = False,
    time_example: Any = None,
) -> list[Edit]:
    """Return, for each new memory, the edit that keeps its accesses, dates it and revives it.

    Parameters
    ----------
    is_merged : bool
        Says that the store keeps the old keys that an upsert leaves out. An edit's memory then
        has both the old keys and the new.
    time_example : optional
        A time in the form to write where a memory has no time to copy. The default is ISO 8601.
    """
    ids = [memory.id for memory in memories]
    stored = {each.id: each.metadata for batch in id_batches(ids) for each in store.read(batch)}
    edits = []
    for memory in memories:
        old = stored.get(memory.id)
        new = (old or {}) | memory.metadata if is_merged else memory.metadata
        values = _times(old, new, columns, now, time_example) | _kept(old or {}, new, columns, now)
        values = {f: v for f, v in values.items() if isinstance(getattr(columns, f), str)}
        edits.append(Edit(StoredMemory(memory.id, new), changes_for(new, columns, values), {}))
    return edits


def _times(
    old: Metadata | None, new: Metadata, columns: Columns, now: float, example: Any
) -> dict[str, Any]:
    """A time that the caller gave stands, unless it is a copy of the old `updated_at`."""
    created, updated = (value_of(new, columns, field) for field in ("created_at", "updated_at"))
    old_created, old_updated = (
        value_of(old or {}, columns, field) for field in ("created_at", "updated_at")
    )
    if first_example([updated, created], columns) is not None:
        stamp = time_for(now, new, columns, "updated_at")
    elif old and first_example([old_updated, old_created], columns) is not None:
        stamp = time_for(now, old, columns, "updated_at")
    else:
        stamp = write_time(now, example, columns)

    values = {}
    if is_null(created):
        # A memory that is imported with only the time of its last edit is not new.
        created = next(time for time in (old_created, updated, stamp) if not is_null(time))
        values["created_at"] = created
    if is_null(updated) or updated == old_updated:
        values["updated_at"] = created if old is None else stamp
    return values


def _kept(old: Metadata, new: Metadata, columns: Columns, now: float) -> dict[str, Any]:
    """Keep the old accesses, and clear the tombstone and an old expiry that has passed."""
    before = recorded_in(old, columns)
    values = before if are_lost(before, new, columns) else {}
    if value_of(new, columns, "evicted_at") is not None:
        values["evicted_at"] = None
    expiry = value_of(new, columns, "expires_at")
    if expiry is not None and expiry == value_of(old, columns, "expires_at"):
        (instant,) = read_expiry_instants([expiry], columns.unit, columns.zone)
        if -math.inf < instant <= now:
            values["expires_at"] = None
    return values
