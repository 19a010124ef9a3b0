from typing import Any, final

from numpy.typing import NDArray

from ebbing.index._directions import DirectionSum
from ebbing.kernels.interface import Integers
from ebbing.kernels.stored import Stored

@final
class IdTable:
    @property
    def nbytes(self) -> int: ...
    def __len__(self) -> int: ...
    def accepts(self, ids: NDArray[Any], /) -> bool:
        """Return whether ids are of the kind that the table holds, if it holds any."""

    def rows_of(self, ids: NDArray[Any], /) -> Integers:
        """Return the distinct rows of those ids that are known, in order."""

    def ids_of(self, row_array: Integers, /) -> NDArray[Any]: ...
    def insert(self, ids: NDArray[Any], stored: Stored, directions: DirectionSum | None, /) -> None:
        """Take in distinct ids, whose rows are staged just past those in use.

        A known id's staged row replaces its old one, but keeps its `order`.
        """

    def remove(self, ids: NDArray[Any], stored: Stored, directions: DirectionSum | None, /) -> int:
        """Forget ids, move the last rows into the holes left, and return how many were known."""

    def reorder(self, source_array: Integers, stored: Stored, /) -> None:
        """Move the rows about, in place. `source_array` says where each now comes from."""
