import numpy as np
from numpy.typing import NDArray

def count_codes(codes: NDArray[np.uint8], /) -> dict[int, int]:
    """Return how often each code is there, for those that are."""

def add_by_owner(
    codes: NDArray[np.uint8],
    owners: NDArray[np.int32],
    by_code: NDArray[np.uint8],
    totals: NDArray[np.int64],
    /,
) -> None:
    """For each row, add its code's row of `by_code` to its owner's row of `totals`."""

def rows_of_owners(
    rows: NDArray[np.intp], owners: NDArray[np.int32] | None, is_wanted: NDArray[np.bool_], /
) -> NDArray[np.intp]: ...
