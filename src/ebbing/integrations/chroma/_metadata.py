"""The metadata of a Chroma collection. Chroma merges an update, and has no conditional write."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from ebbing.integrations import _metadata
from ebbing.integrations._metadata import Change, Entries, Entry


class ChromaMetadata:
    def __init__(self, collection: Any) -> None:
        self.name: str = collection.name
        self._collection = collection

    def pages(self, within: Any) -> Iterator[Entries]:
        size = _metadata.PAGE_ROWS
        for offset in count(0, size):
            page = self._get(where=within, limit=size, offset=offset)
            yield page
            if len(page.ids) < size:
                return

    def read(self, ids: list[Any]) -> list[Entry]:
        return list(map(Entry, *self._get(ids=ids)))

    def write(self, changes: list[Change]) -> list[Any]:
        ids = [change.entry.id for change in changes]
        flat = [{".".join(keys): v for keys, v in change.values.items()} for change in changes]
        self._collection.update(ids=ids, metadatas=flat)
        return ids

    def delete(self, changes: list[Change]) -> list[Any]:
        ids = [change.entry.id for change in changes]
        self._collection.delete(ids=ids)
        return ids

    def _get(self, **which: Any) -> Entries:
        found = self._collection.get(include=["metadatas"], **which)
        return Entries(found["ids"], [metadata or {} for metadata in found["metadatas"]])
