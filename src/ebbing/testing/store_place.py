"""`StorePlace`: any `MetadataStore` as a place."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from ebbing.backend import Adapter, MetadataStore, StoredMemory
from ebbing.backend.awaiting import in_thread, is_awaited, wait
from ebbing.backend.wrapped import WrappedStore
from ebbing.testing.place import Place
from ebbing.testing.rows import Fields, as_payload


class StorePlace(Place):
    """The hooks are those of `StoreSuite`. With a `runner`, every call is awaited on its loop."""

    def __init__(
        self,
        store: MetadataStore,
        *,
        put: Callable[[Any, list[StoredMemory]], object],
        make_id: Callable[[int], Any],
        make_filter: Callable[[str, str], Any],
        has_conditional_write: bool,
        runner: asyncio.Runner | None,
    ) -> None:
        super().__init__()
        self.store = WrappedStore(store)
        self.make_filter = make_filter
        self.has_conditional_write = has_conditional_write
        self._bare_store, self._put, self._make_id, self._runner = store, put, make_id, runner
        self._numbers: dict[Any, int] = {}

    def _adapter(self, **options: Any) -> Adapter:
        return Adapter(self._bare_store, **options)

    def id(self, number: int) -> Any:
        id = self._make_id(number)
        self._numbers[id] = number
        return id

    def number(self, id: Any) -> int:
        assert id in self._numbers, f"the store gave the id {id!r}, which make_id never made"
        return self._numbers[id]

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        call = partial(wait, function, *arguments, **keywords)
        return call() if self._runner is None or is_awaited() else self._runner.run(in_thread(call))

    def put(self, rows: list[Fields]) -> None:
        memories = [StoredMemory(self.id(row["id"]), as_payload(row)) for row in rows]
        self.call(self._put, self._bare_store, memories)

    def overwrite(self, id: int, fields: Fields) -> None:
        memory = StoredMemory(self.id(id), self.stored(id) | fields)
        self.call(self._put, self._bare_store, [memory])

    def everything(self, within: Any = None) -> dict[int, Fields]:
        pages = self.call(lambda: list(self.store.pages(within)))
        return {self.number(memory.id): memory.metadata for page in pages for memory in page}

    def read(self, ids: list[int]) -> list[StoredMemory]:
        memories: list[StoredMemory] = self.call(self.store.read, self._ids(ids))
        return sorted(memories, key=lambda memory: self.number(memory.id))
