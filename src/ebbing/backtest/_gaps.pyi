import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Floats, Integers

def idle_gaps(
    created: Floats,
    rows: Integers,
    times: Floats,
    is_new_actor: NDArray[np.uint8],
    period: float,
    protect_days: float,
    last_sweep: float,
    /,
) -> Floats:
    """Return a row for each gap between a memory's uses that a sweep finds unprotected.

    It holds the memory, the gap's start, its last sweep, and the accesses and actors so far.
    """
