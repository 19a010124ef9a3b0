"""The metadata of a Chroma collection. Chroma merges an update, and has no conditional write."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from ebbing.backend import metadata as _metadata
from ebbing.backend.metadata import Edit, StoredMemory


class ChromaMetadata:
    def __init__(self, collection: Any) -> None:
        self.name: str = collection.name
        self._collection = collection

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        size = _metadata.PAGE_ROWS
        for offset in count(0, size):
            page = self._get(where=within, limit=size, offset=offset)
            yield page
            if len(page) < size:
                return

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return self._get(ids=ids)

    def write(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        flat = [{".".join(keys): value for keys, value in edit.values.items()} for edit in edits]
        self._collection.update(ids=ids, metadatas=flat)
        return ids

    def delete(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        self._collection.delete(ids=ids)
        return ids

    def vectors(self, ids: list[Any]) -> list[Any]:
        found = self._collection.get(ids=ids, include=["embeddings"])
        return list(map(dict(zip(found["ids"], found["embeddings"], strict=True)).get, ids))

    def _get(self, **which: Any) -> list[StoredMemory]:
        found = self._collection.get(include=["metadatas"], **which)
        return list(map(StoredMemory, found["ids"], [each or {} for each in found["metadatas"]]))
