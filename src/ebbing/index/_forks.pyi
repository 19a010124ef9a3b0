from collections.abc import Callable
from typing import Any, Self, TypeVar, TypeVarTuple, final

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")

@final
class WeakList:
    """Unlike `WeakSet`, it runs no Python code when an item dies, where Ctrl-C would be lost."""

    def add(self, item: object, /) -> None: ...
    def alive(self) -> list[Any]: ...

@final
class ForkGate:
    """Makes each fork wait up to `wait_seconds` for the actions that other threads are running.

    If none is left, `when_idle` is called just before the fork. `in_child` is told whether that
    was so. A gate lasts as long as the process.
    """

    def __new__(
        cls,
        wait_seconds: float,
        *,
        in_child: Callable[[bool], object],
        when_idle: Callable[[], object] | None = None,
    ) -> Self: ...
    def run(self, action: Callable[[*_Args], _T], /, *args: *_Args) -> _T:
        """Run an action, once no fork is under way."""
