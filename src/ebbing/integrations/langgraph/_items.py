"""LangGraph's items as records, in memory and in stores of which only the interface is known.

`put` is never used on a memory: it would bump `updated_at`, reset the TTL, embed again or drop the
vector, and overwrite a concurrent edit.
"""

import hashlib
import json
from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime
from itertools import count
from threading import Lock
from typing import Any, TypeAlias, TypeVar, cast

from langgraph.store.base import BaseStore, GetOp, Item, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

from ebbing.inputs.errors import shown
from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Change, Entries, Entry, Record, patch_of, patched

Namespace: TypeAlias = tuple[str, ...]
Id: TypeAlias = tuple[Namespace, str]
SomeItem = TypeVar("SomeItem", bound=Item)

NOTES = ("ebbing_notes",)
OWNER = "namespace"


def is_namespace(value: Any) -> bool:
    """In a table, a label with a dot would stand for two, and so for another's namespace."""
    is_labels = isinstance(value, tuple | list) and all(isinstance(each, str) for each in value)
    return is_labels and all(label and "." not in label for label in value)


def read_prefix(within: Any) -> Namespace:
    if within is not None and not is_namespace(within):
        raise TypeError(f'within is {shown(within)}; it must be a namespace such as ("users",)')
    return tuple(within or ())


def record_of(namespace: Namespace, value: Record, created_at: Any, updated_at: Any) -> Record:
    """Times in the value win over the store's, so that imported memories keep their age."""
    return {"created_at": created_at, "updated_at": updated_at, **value, OWNER: namespace}


def records_of(items: list[SomeItem]) -> list[Record]:
    return [
        record_of(item.namespace, item.value, item.created_at, item.updated_at)
        if item.updated_at.tzinfo
        else record_of(item.namespace, item.value, _utc(item.created_at), _utc(item.updated_at))
        for item in items
    ]


def split_patch(value: Record, patch: Record) -> tuple[Record, datetime | None]:
    """Return a patch for a value and, when restoring, a new `updated_at` for the item itself.

    In the value it would outlast the next edit, and make that look old.
    """
    if "updated_at" not in patch or "updated_at" in value:
        return patch, None
    others = dict(patch)
    return others, datetime.fromisoformat(others.pop("updated_at"))


def _apply_patch(item: Item, patch: Record) -> None:
    patch, updated_at = split_patch(item.value, patch)
    item.value, item.updated_at = patched(item.value, patch), updated_at or item.updated_at


class Items:
    """What `DecayStore` asks of every kind of store, beyond `MetadataStore`."""

    def __init__(self, store: BaseStore) -> None:
        self.name = type(store).__name__
        self.store = store

    def search(self, op: SearchOp) -> Result:
        return self.store.batch([op])[0]

    async def asearch(self, op: SearchOp) -> Result:
        return (await self.store.abatch([op]))[0]

    def distance(self) -> str | None:
        """Return None if scores are similarities, or else the distance that they negate."""
        return None

    def _get(self, ids: list[Id]) -> list[Item]:
        found = self.store.batch([GetOp(*id, refresh_ttl=False) for id in ids])
        return [cast("Item", item) for item in found if item is not None]


class MemoryItems(Items):
    """Changes an item in place. A concurrent `put` replaces the item, and so always wins."""

    store: InMemoryStore
    _writing = Lock()

    def pages(self, within: Any) -> Iterator[Entries]:
        prefix = read_prefix(within)
        # Paging through `search` would start again from the first item for each page.
        items = [
            item
            for namespace, by_key in list(self.store._data.items())
            if namespace[: len(prefix)] == prefix
            for item in list(by_key.values())
        ]
        for start in range(0, len(items), _metadata.PAGE_ROWS):
            yield entries_of(items[start : start + _metadata.PAGE_ROWS])

    def read(self, ids: list[Id]) -> list[Entry]:
        with self._writing:
            items = [item for item in map(self._item, ids) if item is not None]
            return list(map(Entry, *entries_of(items), [item.value for item in items]))

    def write(self, changes: list[Change]) -> list[Id]:
        done = []
        for change in changes:
            with self._writing:
                if item := self._unchanged(change.entry):
                    _apply_patch(item, patch_of(item.value, change.values))
                    done.append(change.entry.id)
        return done

    def delete(self, changes: list[Change]) -> list[Id]:
        done = []
        for change in changes:
            if self._unchanged(change.entry):
                self.store.delete(*change.entry.id)
                done.append(change.entry.id)
        return done

    def _item(self, id: Id) -> Item | None:
        namespace, key = id
        return self.store._data.get(namespace, {}).get(key)  # `get` would add the namespace

    def _unchanged(self, entry: Entry) -> Item | None:
        item = self._item(entry.id)
        return item if item is not None and item.value is entry.version else None


class NotedItems(Items):
    """Keeps an item's changes in a note of its own, which holds until the item is put again."""

    def pages(self, within: Any) -> Iterator[Entries]:
        prefix, size = read_prefix(within), _metadata.PAGE_ROWS
        for offset in count(0, size):
            found = self.search(SearchOp(prefix, None, size, offset, refresh_ttl=False))
            items = cast("list[Item]", found)
            yield entries_of(self.with_notes(items))
            if len(items) < size:
                return

    def read(self, ids: list[Id]) -> list[Entry]:
        items = self._get(ids)
        notes = self._notes(items)
        versions = list(zip(map(_digest, items), notes, strict=True))
        return list(map(Entry, *entries_of(list(map(_noted, items, notes))), versions))

    def write(self, changes: list[Change]) -> list[Id]:
        puts = []
        for change in changes:
            digest, patch = change.entry.version
            patch = patch | patch_of(change.entry.record, change.values)
            note = {"digest": digest, "patch": patch}
            puts.append(PutOp(NOTES, _note_key(change.entry.id), note, index=False))
        self.store.batch(puts)
        return [change.entry.id for change in changes]

    def delete(self, changes: list[Change]) -> list[Id]:
        ids = [change.entry.id for change in changes]
        deletions = [PutOp(namespace, key, None) for namespace, key in ids]
        self.store.batch([*deletions, *map(drop_note, ids)])
        return ids

    def with_notes(self, items: list[SomeItem]) -> list[SomeItem]:
        """Return the memories among some items, each with the changes in its note."""
        items = [item for item in items if item.namespace != NOTES]
        return list(map(_noted, items, self._notes(items)))

    def _notes(self, items: list[SomeItem]) -> list[Record]:
        keys = [_note_key((item.namespace, item.key)) for item in items]
        notes = {note.key: note.value for note in self._get([(NOTES, key) for key in keys])}
        return [
            notes[key]["patch"] if key in notes and notes[key]["digest"] == _digest(item) else {}
            for key, item in zip(keys, items, strict=True)
        ]


def drop_note(id: Id) -> PutOp:
    return PutOp(NOTES, _note_key(id), None)


def _note_key(id: Id) -> str:
    return json.dumps(id)


def _digest(item: Item) -> str:
    text = json.dumps([item.updated_at, item.value], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _noted(item: SomeItem, patch: Record) -> SomeItem:
    if patch:
        item = copy(item)
        _apply_patch(item, patch)
    return item


def entries_of(items: list[SomeItem]) -> Entries:
    return Entries([(item.namespace, item.key) for item in items], records_of(items))


def _utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC)  # SQLite's times are in UTC, whatever `Columns.tz` is
