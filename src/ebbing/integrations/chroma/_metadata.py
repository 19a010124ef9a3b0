"""The metadata of a Chroma collection. Chroma merges an update, and has no conditional write."""

from collections.abc import Iterator
from typing import Any

from ebbing.backend import metadata as _metadata
from ebbing.backend.awaiting import blocking
from ebbing.backend.metadata import Edit, StoredMemory
from ebbing.integrations.chroma._quota import Quota

_LEAST_CAP = 50


class ChromaMetadata:
    def __init__(self, collection: Any) -> None:
        self.name: str = collection.name
        self._collection = blocking(collection)
        self._quota = Quota()

    def normalize_ids(self, ids: list[Any]) -> list[str]:
        return list(map(str, ids))

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        """A server may cut a page short, so only an empty one is the end."""
        offset = 0

        def get(limit: int) -> Any:
            return self._collection.get(
                where=within or None, limit=limit, offset=offset, include=["metadatas"]
            )

        while (found := self._quota.ask(get, _metadata.PAGE_ROWS)[0])["ids"]:
            yield list(map(_memory, found["ids"], found["metadatas"]))
            offset += len(found["ids"])

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return [_memory(*row) for row in self.rows(ids, "metadatas")]

    def rows(self, ids: list[Any], *include: str) -> Iterator[tuple[Any, ...]]:
        """Yield the id and the included values of each of these rows that exists."""

        def get(count: int) -> Any:
            return self._collection.get(ids=ids[:count], include=list(include))

        while ids:
            found, asked = self._quota.ask(get, len(ids))
            yield from zip(found["ids"], *[found[name] for name in include], strict=True)
            if may_be_cut(len(found["ids"]), asked):
                given = set(found["ids"])
                ids = [id for id in ids if id not in given]
            else:
                ids = ids[asked:]

    def write(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        self._collection.update(ids=ids, metadatas=list(map(flat_values, edits)))
        return ids

    def delete(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        self._collection.delete(ids=ids)
        return ids

    def vectors(self, ids: list[Any]) -> list[Any]:
        return list(map(dict(self.rows(ids, "embeddings")).get, ids))


def flat_values(edit: Edit) -> dict[str, Any]:
    """Chroma has no nested metadata, so a path is one key with dots in it."""
    return {".".join(keys): value for keys, value in edit.values.items()}


def may_be_cut(given: int, asked: int) -> bool:
    """Whether a server may have cut its answer short. Checking costs a trip, and caps are large."""
    return _LEAST_CAP <= given < asked


def _memory(id: str, metadata: Any) -> StoredMemory:
    return StoredMemory(id, metadata or {})
