import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Booleans, Floats, Integers

def are_recorded(
    keys: Integers, times: Floats, opens_at: Floats, least_apart: float, /
) -> Booleans:
    """Tell which accesses come at least `least_apart` after the last recorded one of their key.

    One that comes before its key's `opens_at` is not recorded either.
    """

def idle_gaps(
    created: Floats,
    rows: Integers,
    times: Floats,
    is_new_actor: NDArray[np.uint8],
    period: float,
    protect_days: float,
    last_sweep: float,
    /,
) -> NDArray[np.void]:
    """Return a record for each gap between a memory's uses that a sweep finds unprotected.

    Its fields are the memory's `row`, `start`, `last_sweep`, and `accesses` and `actors` so far.
    """
