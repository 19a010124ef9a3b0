from typing import Any, Self, final

from numpy.typing import NDArray

from ebbing.kernels.stored import Stored

@final
class DirectionSum:
    def __new__(cls, stored: Stored, size: int) -> Self:
        """Sum the first `size` rows. `IdTable` then keeps the sum in step with them."""

    @property
    def count(self) -> int:
        """How many of the vectors are not zero."""

    @property
    def nbytes(self) -> int: ...
    def are_identical(self, stored: Stored, size: int, /) -> bool:
        """Return whether the vectors all have the same direction."""

    def means(self, queries: NDArray[Any], /) -> list[tuple[float, float]]:
        """Return each query's mean cosine and mean log scale, as `CosineTotals` defines them."""
