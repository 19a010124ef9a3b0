"""The metadata of LangGraph's items, in `InMemoryStore` and in stores of an unknown kind.

`put` is never used on a memory: it would bump `updated_at`, reset the TTL, embed again or drop the
vector, and overwrite a concurrent edit.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from datetime import UTC, datetime
from itertools import count
from threading import Lock
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    PutOp,
    SearchOp,
    ensure_embeddings,
    get_text_at_path,
)
from langgraph.store.memory import InMemoryStore

from ebbing.backend import metadata as _metadata
from ebbing.backend.metadata import Edit, Metadata, StoredMemory
from ebbing.backend.search import no_vectors
from ebbing.inputs.documents import Keys, patch_of, patched
from ebbing.inputs.errors import shown
from ebbing.integrations._private import require_names

Namespace: TypeAlias = tuple[str, ...]
Id: TypeAlias = tuple[Namespace, str]
SomeItem = TypeVar("SomeItem", bound=Item)

NOTES = ("ebbing_notes",)
OWNER = "namespace"


def is_namespace(value: Any) -> bool:
    """A table joins labels with dots, so a label with a dot could name another's namespace."""
    is_labels = isinstance(value, tuple | list) and all(isinstance(each, str) for each in value)
    return is_labels and all(label and "." not in label for label in value)


def read_prefix(within: Any) -> Namespace:
    if within is not None and not is_namespace(within):
        raise TypeError(f'within is {shown(within)}; it must be a namespace such as ("users",)')
    return tuple(within or ())


def metadata_of(
    namespace: Namespace, value: Metadata, created_at: Any, updated_at: Any
) -> Metadata:
    """Times in the value win over the store's, so that imported memories keep their age."""
    return {"created_at": created_at, "updated_at": updated_at, **value, OWNER: namespace}


def id_of(item: Item) -> Id:
    return item.namespace, item.key


def own_time_of(item: Item) -> datetime:
    return _with_zone(item.created_at)


def item_metadata(item: Item) -> Metadata:
    return metadata_of(item.namespace, item.value, own_time_of(item), _with_zone(item.updated_at))


def memory_of(item: Item, version: Any = None) -> StoredMemory:
    return StoredMemory(id_of(item), item_metadata(item), version)


def item_patch(document: Metadata, values: Mapping[Keys, Any]) -> tuple[Metadata, datetime | None]:
    """Return a patch for an item's value and, when restoring, a new `updated_at` for the item.

    If that time were put in the value, it would outlast the next edit and make it look old.
    """
    patch = patch_of(document, values)
    if "updated_at" in patch and "updated_at" not in document:
        return patch, datetime.fromisoformat(patch.pop("updated_at"))
    return patch, None


def _apply(item: Item, values: Mapping[Keys, Any]) -> None:
    patch, updated_at = item_patch(item.value, values)
    item.value, item.updated_at = patched(item.value, patch), updated_at or item.updated_at


class Items:
    """What `DecayStore` asks of every kind of store, beyond `MetadataStore`."""

    def __init__(self, store: BaseStore) -> None:
        self.name = type(store).__name__
        self.store = store

    def deepened(self, rows: int) -> Any:
        """Return the store, set up so that a search of it can find this many rows."""
        return self.store

    def distance(self) -> str | None:
        """Return None if scores are similarities, or else the distance that they negate."""
        return None

    def vectors(self, items: list[Item]) -> list[Any]:
        """Return each item's vector, or the mean if several of its fields are indexed."""
        if not (index := getattr(self.store, "index_config", None)):
            raise no_vectors(f"this {self.name}, with no index_config,")
        by_id = defaultdict(list)
        for id, vector in self._field_vectors(items, index):
            by_id[id].append(vector)
        return [np.mean(by_id[id], axis=0) if id in by_id else None for id in map(id_of, items)]

    def _field_vectors(self, items: list[Item], index: Any) -> Iterable[tuple[Id, Any]]:
        """`BaseStore` gives no way to its vectors, so by default the texts are embedded again."""
        ids, texts = [], []
        for item in items:
            for field in index.get("fields") or ["$"]:
                for text in get_text_at_path(item.value, field):
                    ids.append(id_of(item))
                    texts.append(text)
        vectors = ensure_embeddings(index.get("embed")).embed_documents(texts) if texts else []
        return zip(ids, vectors, strict=True)


class MemoryItems(Items):
    """Changes an item in place. A concurrent `put` replaces the item, and so always wins."""

    store: InMemoryStore
    _writing = Lock()

    def __init__(self, store: InMemoryStore) -> None:
        super().__init__(store)
        require_names("langgraph-checkpoint", store, "_data", "_vectors")

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        prefix = read_prefix(within)
        # `search` starts from the first item for each page, and fails if a thread adds one.
        items = [
            item
            for namespace, by_key in list(self.store._data.items())
            if namespace[: len(prefix)] == prefix
            for item in list(by_key.values())
        ]
        for start in range(0, len(items), _metadata.PAGE_ROWS):
            yield list(map(memory_of, items[start : start + _metadata.PAGE_ROWS]))

    def read(self, ids: list[Id]) -> list[StoredMemory]:
        with self._writing:
            return [memory_of(item, item.value) for item in map(self._item, ids) if item]

    def write(self, edits: list[Edit]) -> list[Id]:
        with self._writing:
            return self._if_unchanged(edits, lambda item, edit: _apply(item, edit.values))

    def delete(self, edits: list[Edit]) -> list[Id]:
        return self._if_unchanged(edits, lambda item, _: self.store.delete(*id_of(item)))

    def _field_vectors(self, items: list[Item], index: Any) -> Iterable[tuple[Id, Any]]:
        for item in items:
            by_field = self.store._vectors.get(item.namespace, {}).get(item.key, {})
            yield from [(id_of(item), vector) for vector in by_field.values()]

    def _if_unchanged(self, edits: list[Edit], change: Callable[[Item, Edit], None]) -> list[Id]:
        done = []
        for edit in edits:
            if (item := self._item(edit.memory.id)) and item.value is edit.memory.version:
                change(item, edit)
                done.append(edit.memory.id)
        return done

    def _item(self, id: Id) -> Item | None:
        namespace, key = id
        return self.store._data.get(namespace, {}).get(key)  # `get` would add the namespace


class NotedItems(Items):
    """Saves the edits to an item as a second item, its note, which a new `put` makes void."""

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        prefix, size = read_prefix(within), _metadata.PAGE_ROWS
        for offset in count(0, size):
            (found,) = self.store.batch([SearchOp(prefix, None, size, offset, refresh_ttl=False)])
            items = cast("list[Item]", found)
            yield list(map(memory_of, self.with_notes(items)))
            if len(items) < size:
                return

    def read(self, ids: list[Id]) -> list[StoredMemory]:
        items = self._get(ids)
        return [
            memory_of(_noted(item, patch), (_digest(item), patch))
            for item, patch in zip(items, self._notes(items), strict=True)
        ]

    def write(self, edits: list[Edit]) -> list[Id]:
        puts = []
        for edit in edits:
            digest, patch = edit.memory.version
            patch = patch | patch_of(edit.memory.metadata, edit.values)
            note = {"digest": digest, "patch": patch}
            puts.append(PutOp(NOTES, _note_key(edit.memory.id), note, index=False))
        self.store.batch(puts)
        return [edit.memory.id for edit in edits]

    def delete(self, edits: list[Edit]) -> list[Id]:
        ids = [edit.memory.id for edit in edits]
        deletions = [PutOp(namespace, key, None) for namespace, key in ids]
        self.store.batch([*deletions, *map(drop_note, ids)])
        return ids

    def with_notes(self, items: list[SomeItem]) -> list[SomeItem]:
        """Return the memories among some items, each with the edits in its note."""
        items = [item for item in items if item.namespace != NOTES]
        return list(map(_noted, items, self._notes(items)))

    def _notes(self, items: list[SomeItem]) -> list[Metadata]:
        keys = [_note_key(id_of(item)) for item in items]
        notes = {note.key: note.value for note in self._get([(NOTES, key) for key in keys])}
        return [
            notes[key]["patch"] if key in notes and notes[key]["digest"] == _digest(item) else {}
            for key, item in zip(keys, items, strict=True)
        ]

    def _get(self, ids: list[Id]) -> list[Item]:
        found = self.store.batch([GetOp(*id, refresh_ttl=False) for id in ids])
        return [cast("Item", item) for item in found if item is not None]


def drop_note(id: Id) -> PutOp:
    return PutOp(NOTES, _note_key(id), None)


def _note_key(id: Id) -> str:
    return json.dumps(id)


def _digest(item: Item) -> str:
    text = json.dumps([item.updated_at, item.value], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _noted(item: SomeItem, patch: Metadata) -> SomeItem:
    if patch:
        item = copy(item)
        _apply(item, {(key,): value for key, value in patch.items()})
    return item


def _with_zone(time: datetime) -> datetime:
    """SQLite gives its times with no zone. They are in UTC, whatever `Columns.tz` says."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)
