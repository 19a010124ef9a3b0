"""Serves awaited calls.

A blocking engine is used in a thread. An asynchronous one cannot leave its event loop, so it is
used there, in one of SQLAlchemy's greenlets, and a thread judges the rows that it reads.
"""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.util import await_only

from ebbing.backend.awaiting import blocking, in_thread, is_awaited, wait
from ebbing.sweep.backend import Backend, RowsByField

T = TypeVar("T")


def run_over(backend: Backend, connection: sa.Connection, logic: Callable[[Backend], T]) -> T:
    """Return ``logic(backend)``, without letting it compute or sleep on an event loop."""
    if not connection.dialect.is_async:
        return logic(blocking(backend) if is_awaited() else backend)  # stops if it is cancelled

    requests: asyncio.Queue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = asyncio.Queue()

    def ask(request: Callable[[], Any]) -> Any:
        async def send() -> Any:
            answer = asyncio.get_running_loop().create_future()
            requests.put_nowait((request, answer))
            return await answer

        return wait(send)

    task = asyncio.ensure_future(in_thread(partial(logic, cast("Backend", _Remote(backend, ask)))))
    task.add_done_callback(lambda _: requests.put_nowait(None))
    try:
        while waiting := await_only(requests.get()):
            request, answer = waiting
            try:
                answer.set_result(request())
            except Exception as error:  # noqa: BLE001
                answer.set_exception(error)
        return task.result()
    finally:
        task.cancel()


def with_connection(
    hook: Callable[[list[T], Any], object] | None, connection: sa.Connection
) -> Callable[[list[T]], object] | None:
    """Bind a hook to its connection, which is an AsyncConnection if both are asynchronous."""
    if hook is None:
        return None
    if not connection.dialect.is_async:
        return lambda done: wait(hook, done, connection)
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine  # needs greenlet

    given: Any = connection
    if iscoroutinefunction(hook):
        given = AsyncConnection(AsyncEngine(connection.engine), connection)
    return lambda done: await_only(result) if isawaitable(result := hook(done, given)) else None


class _Remote:
    """A backend as a thread sees it. `ask` has the connection's own greenlet make each call."""

    def __init__(self, backend: Backend, ask: Callable[[Callable[[], Any]], Any]) -> None:
        self._backend, self._ask = backend, ask

    def pages(self) -> Iterator[RowsByField]:
        pages = iter(self._backend.pages())
        while (page := self._ask(partial(next, pages, None))) is not None:
            yield page

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._backend, name)
        if not callable(attribute):
            return attribute
        return lambda *arguments: self._ask(partial(attribute, *arguments))
