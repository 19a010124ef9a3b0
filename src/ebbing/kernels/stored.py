"""What an index's kernels fill and search."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Booleans, Floats, Integers, Policy

# A rounded copy packs this many components, of four bits each, into a cache line of 64 bytes.
LINE_COMPONENTS = 128
# A scan takes rows in runs of this many.
RUN_ROWS = 256
_SUMMARY_FIELDS = 5  # cython/runs.pxd names them


class RowArrays(NamedTuple):
    """Each array has a row for each vector, and may have spare rows. None means no row needs it."""

    vectors: NDArray[np.float32]
    gain: Floats  # turns a product with `vectors` into a similarity
    max_similarity: Floats  # the most that a unit query can score
    high: NDArray[np.uint8]  # the direction, less `along_axis`, in 8-bit steps: the high four bits
    low: NDArray[np.uint8]  # and the low four
    step: NDArray[np.float32]
    coarse_error: NDArray[np.float32]  # the length of what is lost by reading `high` alone
    fine_error: NDArray[np.float32]  # and by reading both
    order: Integers  # breaks ties
    created: Floats
    type_codes: NDArray[np.int32]  # -1 for no type
    importance: Floats
    pinned: Booleans | None = None
    expires: Floats | None = None  # NaN for never
    along_axis: NDArray[np.float32] | None = None  # the direction's product with `Stored.axis`
    sketch: NDArray[np.uint8] | None = None  # the direction's coordinates in a Basis, in 4 bits
    sketch_step: NDArray[np.float32] | None = None
    sketch_error: NDArray[np.float32] | None = None  # the length of what that rounding loses
    sketch_rest: NDArray[np.float32] | None = None  # and of what lies outside the Basis


class Basis(NamedTuple):
    """A few directions that hold most of the length of an index's vectors."""

    directions: NDArray[np.float32]  # orthonormal rows, a multiple of LINE_COMPONENTS of them
    centre: NDArray[np.float32]  # the mean coordinates, which are taken off before rounding


class Stored(NamedTuple):
    """The parts of an index that must agree, so that one assignment replaces them together."""

    arrays: RowArrays
    summaries: Floats  # of each run; a change forgets one, and the next scan works it out again
    cosine: bool
    code_of_type: dict[str, int]  # numbered from 0, in order
    axis: NDArray[np.float32] | None = None  # a unit vector along which most rows lean
    basis: Basis | None = None  # there if the sketches are


class ScanOptions(Protocol):
    """What a search of stored rows asks for. Times are instants; an open bound is infinite."""

    policy: Policy
    k: int
    min_similarity: float
    now: float
    since: float
    until: float


def unknown_summaries(capacity: int) -> Floats:
    return np.full((capacity // RUN_ROWS + 1, _SUMMARY_FIELDS), np.nan)
