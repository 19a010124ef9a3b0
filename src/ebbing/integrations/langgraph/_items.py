"""The metadata of LangGraph's items, in `InMemoryStore` and in stores of an unknown kind.

`put` is never used on a memory: it would bump `updated_at`, reset the TTL, embed again or drop the
vector, and overwrite a concurrent edit.
"""

import hashlib
import json
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from itertools import compress
from threading import Lock
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    Op,
    PutOp,
    SearchItem,
    SearchOp,
    ensure_embeddings,
    get_text_at_path,
)
from langgraph.store.memory import InMemoryStore

from ebbing.backend import metadata as _metadata
from ebbing.backend.awaiting import is_awaited, wait
from ebbing.backend.metadata import Edit, Metadata, StoredMemory
from ebbing.backend.search import no_vectors
from ebbing.inputs.documents import Keys, patch_of, patched
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.times import instants_of
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations._embed_once import embed_once
from ebbing.integrations._private import Overlay, require_names

Namespace: TypeAlias = tuple[str, ...]
Id: TypeAlias = tuple[Namespace, str]
SomeItem = TypeVar("SomeItem", bound=Item)

NOTES = ("ebbing_notes",)
OWNER = "namespace"
# After a short page, the store is asked for this many times as much.
GROWTH = 4
# Search engines often refuse a larger limit.
_LARGEST_LIMIT = 10_000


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


class Scope(NamedTuple):
    """What a fetch needs beyond its `SearchOp`."""

    columns: Columns
    window: Window = ALL_TIME  # items that were created outside it may be left out
    embedder: Embeddings | None = None


class Items(ABC):
    """What `DecayStore` asks of every kind of store, beyond `MetadataStore`."""

    takes_window = True  # whether `search` heeds its scope's window

    def __init__(self, store: BaseStore) -> None:
        self.name = type(store).__name__
        self.store = store

    @abstractmethod
    def search(self, op: SearchOp, scope: Scope) -> list[SearchItem]:
        """Return the first `op.limit` items. There are fewer only if the store has no more."""

    def batch(self, ops: Iterable[Op], **replaced: Any) -> list[Any]:
        """Run operations on the store, with any of its attributes replaced that are not None."""
        replaced = {name: value for name, value in replaced.items() if value is not None}
        store: Any = Overlay(self.store, **replaced) if replaced else self.store
        if is_awaited():
            with suppress(NotImplementedError):  # as from SqliteStore
                return list(wait(store.abatch, ops))
        return list(store.batch(ops))

    def peek(self, ids: list[Id]) -> list[Item]:
        """Read those of the items that exist, with no effect on their time to live."""
        found = self.batch([GetOp(*id, refresh_ttl=False) for id in ids]) if ids else []
        return [item for item in found if item is not None]

    def query_embedder(self) -> Embeddings | None:
        """Return a model for one search. The SQL stores embed a query as a document."""
        model = getattr(self.store, "embeddings", None)
        if not isinstance(model, Embeddings):
            return None
        embedder: Embeddings = embed_once(model, "embed_query", "embed_documents")
        return embedder

    def with_notes(self, items: list[SomeItem]) -> list[SomeItem]:
        """Return the memories among some items, each with any edits that are kept apart."""
        return items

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


def probe_after(op: SearchOp, count: int) -> SearchOp:
    """Return a search that embeds nothing, and is empty unless over `count` items pass `op`."""
    return op._replace(query=None, offset=count, limit=1)


class MemoryItems(Items):
    """Changes an item in place. A concurrent `put` replaces the item, and so always wins."""

    store: InMemoryStore
    _writing = Lock()

    def __init__(self, store: InMemoryStore) -> None:
        super().__init__(store)
        require_names("langgraph-checkpoint", store, "_data", "_vectors", "_filter_items")

    def search(self, op: SearchOp, scope: Scope) -> list[SearchItem]:
        def within_window(op: SearchOp) -> list[tuple[Item, Any]]:
            found = self.store._filter_items(op._replace(limit=sys.maxsize))
            columns, records = scope.columns, Records([item_metadata(item) for item, _ in found])
            if not (fields := find_fields(records, columns, ("created_at",))):
                return found
            times = instants_of(fields["created_at"], columns.unit, columns.zone)
            is_outside = (times < scope.window.since) | (times > scope.window.until)
            return list(compress(found, ~(is_outside & np.isfinite(times))))

        filter_items = None if scope.window == ALL_TIME else within_window
        (found,) = self.batch([op], embeddings=scope.embedder, _filter_items=filter_items)
        return list(found)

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
        def delete() -> list[Id]:
            return self._if_unchanged(edits, lambda item, _: self.store.delete(*id_of(item)))

        async def delete_on_loop() -> list[Id]:
            """The store's searches run on the loop, and fail if a thread removes an item."""
            return delete()

        return list(wait(delete_on_loop if is_awaited() else delete))

    def _field_vectors(self, items: list[Item], index: Any) -> Iterable[tuple[Id, Any]]:
        for item in items:
            by_field = self.store._vectors.get(item.namespace, {}).get(item.key, {})
            yield from [(id_of(item), vector) for vector in list(by_field.values())]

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

    takes_window = False

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        op = SearchOp(read_prefix(within), limit=_metadata.PAGE_ROWS, refresh_ttl=False)
        seen: set[Id] = set()
        while items := _unseen(page := self.batch([op])[0], seen):
            yield list(map(memory_of, self.with_notes(items)))
            op = op._replace(offset=op.offset + len(page))

    def search(self, op: SearchOp, scope: Scope) -> list[SearchItem]:
        """A short page may have been capped, or cut by a limit that counts vectors."""
        seen: set[Id] = set()
        found: list[SearchItem] = []
        wanted = op.limit
        while items := _unseen(self.batch([op], embeddings=scope.embedder)[0], seen):
            found += items
            if len(found) >= wanted or not self.batch([probe_after(op, len(found))])[0]:
                break
            limit = max(min(GROWTH * op.limit, _LARGEST_LIMIT), wanted)
            op = op._replace(offset=len(found), limit=limit)
        return found[:wanted]

    def read(self, ids: list[Id]) -> list[StoredMemory]:
        items = self.peek(ids)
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
        self.batch(puts)
        return [edit.memory.id for edit in edits]

    def delete(self, edits: list[Edit]) -> list[Id]:
        ids = [edit.memory.id for edit in edits]
        deletions = [PutOp(namespace, key, None) for namespace, key in ids]
        self.batch([*deletions, *map(drop_note, ids)])
        return ids

    def with_notes(self, items: list[SomeItem]) -> list[SomeItem]:
        items = [item for item in items if item.namespace != NOTES]
        return list(map(_noted, items, self._notes(items)))

    def _notes(self, items: list[SomeItem]) -> list[Metadata]:
        keys = [_note_key(id_of(item)) for item in items]
        notes = {note.key: note.value for note in self.peek([(NOTES, key) for key in keys])}
        return [
            notes[key]["patch"] if key in notes and notes[key]["digest"] == _digest(item) else {}
            for key, item in zip(keys, items, strict=True)
        ]


def _unseen(page: list[SomeItem], seen: set[Id]) -> list[SomeItem]:
    """Paging by offset repeats an item if another is added before it."""
    items = {id: item for item in page if (id := id_of(item)) not in seen}
    seen.update(items)
    return list(items.values())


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
