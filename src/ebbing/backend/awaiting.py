"""Lets blocking code serve asynchronous callers and clients, so that no logic is written twice.

An awaited call runs its blocking twin in a thread. Whenever that thread needs an asynchronous
client, it hands the request back to the caller's event loop and waits for the answer.
"""

import asyncio
import dataclasses
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent import futures
from contextvars import copy_context
from functools import cache
from inspect import isawaitable, iscoroutine
from typing import Any, TypeVar

T = TypeVar("T")

# This many calls can be awaited at once, and others queue. A thread starts only when it is needed.
MAX_THREADS = 128


@dataclasses.dataclass
class _Caller:
    loop: asyncio.AbstractEventLoop
    is_cancelled: bool = False
    request: futures.Future[Any] | None = None  # what the thread is waiting for


class _ThisThread(threading.local):
    caller: _Caller | None = None


_this_thread = _ThisThread()


@cache
def _threads() -> futures.ThreadPoolExecutor:
    """A client may need the loop's default threads, so waiting for it on those could hang."""
    return futures.ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="ebbing")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)


async def in_thread(function: Callable[[], T]) -> T:
    """Await a blocking function. If this is cancelled, the function stops at its next `wait`."""
    caller = _Caller(asyncio.get_running_loop())

    def run() -> T:
        _this_thread.caller = caller
        try:
            return function()
        finally:
            _this_thread.caller = None

    try:
        return await caller.loop.run_in_executor(_threads(), copy_context().run, run)
    except asyncio.CancelledError:
        caller.is_cancelled = True
        if (request := caller.request) is not None:
            request.cancel()
        raise


def is_awaited() -> bool:
    """Whether this thread is running a function for `in_thread`."""
    return _this_thread.caller is not None


def wait(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a blocking or an asynchronous function, and return its result."""
    caller = _this_thread.caller
    if caller is not None and caller.is_cancelled:
        raise asyncio.CancelledError
    result = function(*arguments, **keywords)
    if not isawaitable(result):
        return result
    if caller is None:
        if iscoroutine(result):
            result.close()
        raise TypeError(
            f"{getattr(function, '__qualname__', 'the function')} is asynchronous, so await the "
            "method whose name starts with a, such as asearch or asweep"
        )
    request = caller.request = asyncio.run_coroutine_threadsafe(_result(result), caller.loop)
    if caller.is_cancelled:
        request.cancel()
    try:
        return request.result()
    except futures.CancelledError:
        raise asyncio.CancelledError from None


def blocking(client: Any) -> Any:
    """Wrap a blocking or an asynchronous client, so that the same plain code can use either.

    Each method returns its result, and an asynchronous iterator becomes a plain one. With an
    asynchronous client, that works within an `Adapter`'s awaited calls, such as `asweep`.
    """
    return client if isinstance(client, _Blocking) else _Blocking(client)


class _Blocking:
    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        if name == "_client":  # it is not yet set while the object is being copied
            raise AttributeError(name)
        attribute = getattr(self._client, name)
        if not callable(attribute):
            return attribute

        def call(*arguments: Any, **keywords: Any) -> Any:
            result = wait(attribute, *arguments, **keywords)
            return _each(result) if isinstance(result, AsyncIterator) else result

        return call


async def _result(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _each(items: AsyncIterator[T]) -> Iterator[T]:
    end = object()
    while (item := wait(anext, items, end)) is not end:
        yield item
