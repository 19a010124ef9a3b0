"""What the sweep's kernel reads, and the verdicts that it gives."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import Floats, Source, Times, Weights


class Verdict(IntEnum):
    """The order matters: rows at risk come first, and then the other live, current rows."""

    WARM = 0
    RECENT = 1
    NOT_DUE = 2
    NOT_EXPIRED = 3
    COLD = 4
    EXPIRED = 5
    OVER_LIMIT = 6
    TIER = 7
    PINNED = 8
    UNREADABLE = 9
    UNREADABLE_NOT_LIVE = 10
    SUPERSEDED = 11
    PINNED_TOMBSTONE = 12
    WAITING = 13
    TOUCHED = 14
    PURGE = 15
    # Only applying a plan gives these.
    CHANGED = 16
    NEEDED = 17


LAST_AT_RISK = Verdict.OVER_LIMIT
LAST_LIVE = Verdict.UNREADABLE

# A trigger that stamps every write moves `updated_at` a moment past the eviction itself.
TOUCH_GRACE_MICROS = 60e6

# In place of a position in `Rules.weights`.
KEPT_TIER = -1
UNREADABLE_TIER = -2


class Fields(NamedTuple):
    """A table's columns. A flag is 0, 1 or null, and anything else is unreadable."""

    updated_at: Times
    created_at: Times
    last_accessed_at: Times
    evicted_at: Times
    expires_at: Times
    due_at: Times
    access_count: Source
    salience: Source
    distinct_actors: Source
    pinned: Source
    superseded: Source
    tier: Source


class Rules(NamedTuple):
    now: float
    protect_days: float
    weights: tuple[Weights, ...]
    tiers: tuple[int, ...]  # for each tier code and then for a null, its place in `weights`


class Findings(NamedTuple):
    """The kernel's output, for a run of rows."""

    verdicts: NDArray[np.uint8]
    # The row's place in `Rules.weights` (0 if it has none) or, if unreadable, the field at fault.
    details: NDArray[np.uint8]
    # A row for each argument of the retention score; the last may be left out.
    arguments: Floats
