"""`Backend`: all that the sweep asks of a place where memories are kept."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from logging import Logger
from typing import Any, NamedTuple, Protocol, TypeAlias

from ebbing.kernels.verdicts import Verdict

# One row as the backend read it, keyed by the names of the fields in `Columns`. It has the fields
# in `SweepOptions.fields`, except any that no row has.
Row: TypeAlias = dict[str, Any]
RowsByField: TypeAlias = Mapping[str, list[Any]]
# A hook that is called with the ids that a write changes, while the write can still be undone.
BeforeCommit: TypeAlias = Callable[[list[Any]], object]
# The ids that a write left alone, each with a verdict whose action is "spare".
Spared: TypeAlias = dict[Any, Verdict]


class UnreadGroups(NamedTuple):
    """The rows that `pages` left out, in groups. Each list has one value, as stored, for a group.

    A group's rows share an owner, and are all tombstones or all not. Their uses should lie within
    one day, since the owner's clock learns of only the uses that are listed here.
    """

    owner: list[Any]
    rows: list[int]
    evicted_at: list[Any]  # the latest
    # Columns of times: the first and the last `last_accessed_at` or, without that field, write.
    uses: list[list[Any]]


class RepeatedIds(ValueError):
    """More than one row has the id that `found` describes."""

    def __init__(self, found: str) -> None:
        super().__init__(found)
        self.found = found

    def message(self, *, id_with_parts: str, match: str) -> str:
        return (
            f"more than one row has {self.found}; ids must be unique. If they repeat across "
            f"tenants, make the tenant part of the id, as in {id_with_parts}, or sweep one at a "
            f"time, with {match}"
        )

    def __str__(self) -> str:
        return self.message(
            id_with_parts='Columns(id=("tenant", "id"))', match='match={"tenant": ...}'
        )


class Backend(Protocol):
    """Reads and writes rows. It decides nothing: every rule is the sweep's."""

    name: str  # for errors and the log
    log: Logger

    def pages(self) -> Iterable[RowsByField]:
        """Yield each row once, in pages of bounded size."""

    def unread(self) -> UnreadGroups | None:
        """If `pages` left out some rows, sum those up for the clocks and the brakes."""
        return None

    def guessed_owner(self) -> list[str]:
        """Return the fields that stood in for an unnamed owner in `pages`."""
        return []

    def rows(self, ids: Sequence[Any]) -> list[Row]:
        """Return the rows that have these ids, as they are now."""

    def clock(self) -> float:
        """Return the backend's own time, as an instant."""

    def update(
        self, rows: list[Row], values: Mapping[str, float | None], before_commit: BeforeCommit
    ) -> Spared:
        """Set some fields in those of the rows that still are as they were read.

        A time is given as an instant, and is to be saved in the backend's own form.
        """

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        """Delete those of the rows that still are as they were read."""


def is_unchanged(was: Row, now: Row | None) -> bool:
    return was == now or repr(was) == repr(now)  # a NaN is not equal to itself


def by_field(rows: Sequence[Row]) -> RowsByField:
    """Turn rows, of which there is at least one, into a list of values for each field."""
    return {field: [row[field] for row in rows] for field in rows[0]}
