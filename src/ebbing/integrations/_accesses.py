"""Counts accesses in a store's metadata."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

from ebbing.inputs.column import to_list
from ebbing.inputs.fields import Columns
from ebbing.inputs.flags import read_flags
from ebbing.inputs.names import normalize_name
from ebbing.inputs.tables import Records, read_fields
from ebbing.integrations._backend import batches
from ebbing.integrations._metadata import (
    Change,
    Entries,
    Entry,
    Keys,
    MetadataStore,
    Record,
    keys_to,
    stamp,
    value_under,
    writable_keys,
)
from ebbing.sweep._rows import as_rows
from ebbing.sweep.accesses import ACCESS_FIELDS, Access, due_accesses

_WRITTEN_FIELDS = ("access_count", "last_accessed_at")
_READ_FIELDS = tuple(field for field in ACCESS_FIELDS if field != "id")
# A record that changes between its reading and its writing is read again, this often at most.
_TRIES = 3


def can_be_swept(records: list[Record], columns: Columns, tiers: Container[str]) -> list[int]:
    """Return the positions of the records whose tier decays, and which are not pinned."""
    fields = read_fields(Records(records), columns, ("tier", "pinned"), ("tier", "pinned"))
    rows = list(range(len(records)))
    if columns.tier is not None:
        names = to_list(fields.get("tier", []))
        rows = [row for row, name in enumerate(names) if name and normalize_name(name) in tiers]
    if rows and "pinned" in fields:
        pinned, _ = read_flags(fields["pinned"])
        rows = [row for row in rows if pinned.item(row) != 1]
    return rows


def that_count(records: list[Record], columns: Columns, now: float) -> list[Access]:
    """Return the accesses that would count now. A row's id is its position."""
    fields = read_fields(Records(records), columns, _READ_FIELDS, optional=_READ_FIELDS)
    by_field = {field: to_list(column) for field, column in fields.items()}
    positions = list(range(len(records)))
    return due_accesses(as_rows({"id": positions} | by_field, positions), now, columns)


def record(store: MetadataStore, ids: list[Any], columns: Columns, now: float) -> list[Any]:
    """Write each access that counts, and return those ids."""
    counted: list[Any] = []
    for waiting in batches(ids):
        for _ in range(_TRIES):
            changes = _changes(store.read(waiting), columns, now)
            done = store.write(changes) if changes else []
            counted += done
            if len(done) == len(changes):
                break
            waiting = list({change.entry.id for change in changes}.difference(done))
    return counted


def recorded_in(entries: Entries, columns: Columns) -> dict[Any, dict[Keys, Any]]:
    """Return the keys and values of the accesses, by id, for the records that hold any."""
    places = [getattr(columns, field) for field in _WRITTEN_FIELDS]
    recorded: dict[Any, dict[Keys, Any]] = defaultdict(dict)
    for id, each in zip(entries.ids, entries.records, strict=True):
        for keys in [keys_to(each, place) for place in places if isinstance(place, str)]:
            if (value := value_under(each, keys)) is not None:
                recorded[id][keys] = value
    return recorded


def carry_over(store: MetadataStore, recorded: Mapping[Any, Mapping[Keys, Any]]) -> None:
    """Write accesses back into the records that have been replaced by ones with none."""
    for ids in batches(list(recorded)):
        if changes := [
            Change(entry, recorded[entry.id], relied_on={})
            for entry in store.read(ids)
            if all(value_under(entry.record, keys) is None for keys in recorded[entry.id])
        ]:
            store.write(changes)


def _changes(entries: list[Entry], columns: Columns, now: float) -> list[Change]:
    records = [entry.record for entry in entries]
    # Refuse near misses: a field that was written beside one would hide it from every sweep.
    read_fields(Records(records), columns, _WRITTEN_FIELDS, sparse=_WRITTEN_FIELDS)
    changes = []
    for access in that_count(records, columns, now):
        entry = entries[access.row["id"]]
        at = stamp(now, entry.record, columns, "last_accessed_at")
        values = {writable_keys(entry.record, columns, "last_accessed_at"): at}
        if columns.access_count is not None:
            count = int(access.count_so_far) + 1
            values[writable_keys(entry.record, columns, "access_count")] = count
        changes.append(Change(entry, values, relied_on={}))
    return changes
