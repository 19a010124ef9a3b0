"""Tools for the few places where a framework offers no public way to do what an adapter needs."""

from importlib.metadata import version
from types import MethodType
from typing import Any


def require_names(package: str, owner: Any, *names: str) -> None:
    """Check for private attributes when an adapter is made, rather than halfway through a purge."""
    # Asking the class first avoids running a property, which may open a connection.
    missing = [name for name in names if not (hasattr(type(owner), name) or hasattr(owner, name))]
    if missing:
        owner_name = getattr(owner, "__name__", type(owner).__name__)
        raise RuntimeError(
            f"Ebbing needs {owner_name}.{missing[0]}, which {package} {version(package)} does not "
            f"have; upgrade Ebbing, or install a version of {package} that has it"
        )


class Overlay:
    """Stands in for an object with some attributes replaced. Its own methods see the new ones.

    The object itself is not changed, so other threads can go on using it.
    """

    def __init__(self, target: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _target=target)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._target)  # so that `super()` works in a subclass's methods

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        is_method = isinstance(value, MethodType) and value.__self__ is self._target
        return MethodType(value.__func__, self) if is_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)
