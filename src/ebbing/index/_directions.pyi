from typing import Any, Self, final

from numpy.typing import NDArray

from ebbing.kernels.stored import Stored

@final
class DirectionSum:
    def __new__(cls, stored: Stored, size: int) -> Self:
        """Sum the first `size` rows. `IdTable` then keeps the sum in step with them."""

    @property
    def nbytes(self) -> int: ...
    def baselines(self, queries: NDArray[Any], stored: Stored, size: int, /) -> list[float]:
        """Estimate each query's baseline from its mean cosine with the `size` rows summed."""
