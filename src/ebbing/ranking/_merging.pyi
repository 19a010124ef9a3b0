from typing import Any, Self, final

from ebbing.kernels.interface import Floats

@final
class Merger:
    """Adds up scaled scores by id. `capacity` is the number of hits in all the lists."""

    def __new__(cls, capacity: int) -> Self: ...
    def add(self, ids: list[Any], items: list[Any], scores: Floats, share: float, /) -> None: ...
    def sort(self) -> None:
        """Put the rows in order, best first. Call it once, after the last `add`."""

    @property
    def items(self) -> list[Any]:
        """The first hit of each id."""

    @property
    def scores(self) -> Floats: ...
    @property
    def repeats(self) -> list[Any]:
        """The later hits of any id."""

    @property
    def repeat_rows(self) -> list[int]:
        """For each of `repeats`, the row of its id in `items`."""
