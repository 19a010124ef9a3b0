from collections.abc import Mapping, Sequence
from typing import Any, Self, final

@final
class Finder:
    """Follows each field's paths through records, reading every record once."""

    def __new__(cls, paths: Mapping[Any, Sequence[tuple[Any, ...]]]) -> Self: ...
    def find(
        self, records: list[Any], seen: set[str] | None = None, prefix: str = "", /
    ) -> dict[Any, Any]:
        """Return a list for each field that some record has, with None for those that lack it.

        Each record takes the first of a field's paths that is not null. A record of broken JSON
        gives an `Unreadable` for every field. The dotted name of each key that is passed on the way
        is added to `seen`, after `prefix`.
        """

def fields_of(record: Any, /) -> dict[Any, Any]:
    """Return the values that a row or an object holds, by name, but for its private ones."""

def own_names(records: list[Any], /) -> dict[Any, bool]:
    """Return the names of the records' fields, and whether each may hold further fields."""

def starts_unreadable(column: object, /) -> bool:
    """Whether the first value that is not None is an `Unreadable`."""

def transpose(rows: list[Any], width: int, /) -> list[list[Any]]: ...
