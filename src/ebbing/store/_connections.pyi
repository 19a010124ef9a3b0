from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from sqlite3 import Cursor
from typing import Any, Self, TypeVar, TypeVarTuple, final

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")

@final
class Connections:
    """A store's file, with a connection for each call that is under way.

    An action is given a cursor and its own arguments. It runs all its statements on that cursor.
    """

    def __new__(cls, file: Path) -> Self: ...
    @property
    def file(self) -> Path: ...
    @property
    def search_lock(self) -> AbstractContextManager[Any]:
        """The lock by which searches take turns. A forked child gets a new one."""

    def close(self) -> None:
        """Close each connection as soon as it is not in use."""

    def read(self, action: Callable[[Cursor, *_Args], _T], /, *args: *_Args) -> _T:
        """Run an action on one snapshot of the file."""

    def write(
        self,
        action: Callable[[Cursor, *_Args], _T],
        /,
        *args: *_Args,
        wait: float = ...,
        durable: bool = True,
    ) -> _T:
        """Run an action and commit it, waiting up to `wait` seconds for other writers.

        A commit that is not `durable` does not wait for the disk, so a power cut may undo it.
        The action may be run twice: see `undo_interrupted_write`.
        """

    def undo_interrupted_write(self) -> None:
        """If the caller is a signal handler that interrupted a write, roll that write back.

        The write has the lock that the handler needs. It starts again when the handler returns.
        """

def call_with_lock(
    lock: AbstractContextManager[Any], action: Callable[[*_Args], _T], /, *args: *_Args
) -> _T:
    """Run an action with a lock held. Unlike with Python's `with`, Ctrl-C cannot leak the lock."""

def call_on_new_thread(
    action: Callable[[], _T], /, cancel: Callable[[], object] | None = None
) -> _T:
    """Run an action on a thread of its own, where no signal is handled.

    An interrupt calls `cancel`, and is raised once the action has ended.
    """
