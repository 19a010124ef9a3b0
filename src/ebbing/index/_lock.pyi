from collections.abc import Callable
from typing import TypeVar, TypeVarTuple, final

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")

@final
class ReadWriteLock:
    def read(self, action: Callable[[*_Args], _T], /, *args: *_Args) -> _T:
        """Run an action while no commit does."""

    def share(self, action: Callable[[*_Args], _T], /) -> Callable[[*_Args], _T]:
        """Within `read`, return an action for other threads to run as part of that reading.

        Should an interrupt end the reading, commits wait for the runs that have started, and
        later ones do nothing.
        """

    def read_as_writer(self, action: Callable[[*_Args], _T], /, *args: *_Args) -> _T:
        """Run a long read under the writers' lock, so that no waiting commit blocks searches."""

    def write(self, action: Callable[[*_Args], _T], /, *args: *_Args) -> _T:
        """Run an action while no other writer does. Readers go on."""

    def commit(self, action: Callable[[*_Args], _T], /, *args: *_Args) -> _T:
        """Within `write`, run an action while no reader does."""
