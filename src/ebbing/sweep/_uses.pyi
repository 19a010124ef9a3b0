from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Floats

SPAN: np.dtype[Any]

def spans_of_use(
    owners: NDArray[np.int32] | None, days: Floats, idle_days: float, /
) -> list[NDArray[Any]]:
    """Return the fields of `Uses`, merging uses of one owner within one period of `idle_days`."""

def rows_older_than(
    rows: NDArray[np.intp],
    owners: NDArray[np.int32] | None,
    age_days: NDArray[np.float64],
    days_since_access: NDArray[np.float64],
    days_by_owner: NDArray[np.float64],
    /,
) -> NDArray[np.intp]: ...
def days_in_stretches(
    owners: NDArray[np.int32],
    days: NDArray[np.float64],
    first_stretch: NDArray[np.intp],
    ends: NDArray[np.float64],
    starts: NDArray[np.float64],
    days_after: NDArray[np.float64],
    /,
) -> NDArray[np.float64]: ...
