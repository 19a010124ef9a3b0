"""The error for a field that no row has, which says what may have been meant."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ebbing.inputs.errors import listed
from ebbing.inputs.fields import Columns
from ebbing.inputs.near_miss import near_miss, unclaimed


@dataclasses.dataclass(eq=False)
class AbsentFields(ValueError):
    """Some fields that a call uses are in no row.

    `add_evicted_at` says how to add that field, as in "run ALTER TABLE ...". `near_misses` has
    the names whose values are known to fit a field, and these are proposed before any other.
    """

    absent: list[str]
    columns: Columns
    names: Sequence[Any]
    add_evicted_at: str = "give the rows a new field of that name, null in every one"
    near_misses: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def guesses(self) -> dict[str, Any]:
        """Return the name to try for each field, or "..." where there is none."""
        from difflib import get_close_matches  # slow to import

        spare = unclaimed(self.names, self.columns)
        # A sweep deletes the rows in which evicted_at is set, so no guess at it is safe.
        return {
            field: self.near_misses.get(field)
            or near_miss(str(getattr(self.columns, field)), spare)
            or next(iter(get_close_matches(field, spare, 1)), "...")
            for field in self.absent
            if field != "evicted_at"
        }

    def message(self, how_to_name: str, nothing: str) -> str:
        """Word the error for Python, or for a settings file.

        `how_to_name` tells the reader how to apply `guesses`, and `nothing` is how they write None.
        """
        looked_for = [
            f"{field} (looked for {getattr(self.columns, field)!r})" for field in self.absent
        ]
        sentences = [
            f"no row has: {', '.join(looked_for)}",
            f"The fields there are: {listed(self.names)}",
        ]
        if self.absent != ["evicted_at"]:
            sentences.append(
                f"{how_to_name}, with {nothing} for a field that really does not exist"
            )
        if "evicted_at" in self.absent:
            sentences.append(
                "evicted_at marks the rows that a sweep will delete, so it must be a field of its "
                f"own: {self.add_evicted_at}. To do without tombstones, set it to {nothing}"
            )
        return ". ".join(sentences)

    def __str__(self) -> str:
        named = dataclasses.replace(self.columns, **self.guesses())
        return self.message(f"Pass columns={named!r}", nothing="None")
