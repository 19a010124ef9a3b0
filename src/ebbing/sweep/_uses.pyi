from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Floats

SPAN: np.dtype[Any]

def spans_of_use(
    owners: NDArray[np.int32] | None, days: Floats, idle_days: float, /
) -> list[NDArray[Any]]:
    """Return the fields of `Uses`, merging uses of one owner within one period of `idle_days`."""
