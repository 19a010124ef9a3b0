"""`WrappedStore`: gives any `MetadataStore` the one form that the rest of the package calls."""

from collections.abc import Callable, Iterator
from typing import Any

from ebbing.backend.awaiting import blocking
from ebbing.backend.metadata import WRITE_ROWS, Edit, MetadataStore, StoredMemory
from ebbing.inputs.parameters import read_count

_METHODS = ("pages", "read", "write", "delete")


class WrappedStore:
    """Its calls block, its batches fit the store, and its pages give each memory once."""

    def __init__(self, store: MetadataStore) -> None:
        if absent := [name for name in _METHODS if not callable(getattr(store, name, None))]:
            raise TypeError(
                f"{type(store).__name__} has no method {absent[0]}; "
                f"a store needs these: {', '.join(_METHODS)}"
            )
        self._store = blocking(store)
        self.name: str = getattr(store, "name", type(store).__name__)

    def __getattr__(self, name: str) -> Any:
        if name == "_store":  # it is not yet set while the object is being copied
            raise AttributeError(name)
        return getattr(self._store, name)

    def normalize_ids(self, ids: list[Any]) -> list[Any]:
        return list(getattr(self._store, "normalize_ids", list)(ids))

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        seen: set[Any] = set()
        for page in self._store.pages(within):
            unseen = {memory.id: memory for memory in page if memory.id not in seen}
            seen.update(unseen)
            yield list(unseen.values())

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        return self._in_batches(self._store.read, ids, "read must return a list of memories")

    def write(self, edits: list[Edit]) -> list[Any]:
        return self._in_batches(self._store.write, edits, "write must return the ids it changed")

    def delete(self, edits: list[Edit]) -> list[Any]:
        return self._in_batches(self._store.delete, edits, "delete must return the ids it deleted")

    def _in_batches(self, call: Callable[..., Any], items: list[Any], rule: str) -> list[Any]:
        size = read_count(getattr(self._store, "batch_size", WRITE_ROWS), "batch_size", least=1)
        results: list[Any] = []
        for start in range(0, len(items), size):
            if (result := call(items[start : start + size])) is None:
                raise TypeError(f"{self.name}: {rule}, but it returned None")
            results.extend(result)
        return results
