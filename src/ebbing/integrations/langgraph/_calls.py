"""Blocking and awaited calls to a LangGraph store, so one coroutine serves `batch` and `abatch`."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar, cast

from langgraph.store.base import BaseStore, Op

from ebbing.integrations.langgraph._items import Items, MemoryItems, NotedItems

T = TypeVar("T")


class Calls:
    """Calls that block and never suspend, so a coroutine that awaits them needs no loop."""

    def __init__(self, items: Items) -> None:
        self._items = items

    async def batch(self, ops: Iterable[Op], store: BaseStore | None = None) -> list[Any]:
        return (self._items.store if store is None else store).batch(ops)

    async def call(self, function: Callable[[], T]) -> T:
        return function()

    async def with_notes(self, found: list[Any]) -> list[Any]:
        """Return the items that were found, with any edits that are kept in notes."""
        items = [item for item in found if item is not None]
        if items and isinstance(noted := self._items, NotedItems):
            return await self.call(lambda: noted.with_notes(items))
        return items


class AsyncCalls(Calls):
    def __init__(self, items: Items) -> None:
        super().__init__(items)
        # An async store may need the loop's default threads, so waiting for it on those could hang.
        self._threads = ThreadPoolExecutor(thread_name_prefix="ebbing-langgraph")

    async def batch(self, ops: Iterable[Op], store: BaseStore | None = None) -> list[Any]:
        return await (self._items.store if store is None else store).abatch(ops)

    async def call(self, function: Callable[[], T]) -> T:
        if isinstance(self._items, MemoryItems):  # it never waits, and is not thread-safe
            return function()
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, copy_context().run, function)


def run_without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast("T", stop.value)
    raise AssertionError("a blocking call suspended")
