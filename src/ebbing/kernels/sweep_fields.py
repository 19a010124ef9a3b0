"""The table of the sweep's fields, and the records that its kernel reads and fills."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Source, Times, Weights


class Kind(Enum):
    TIME = auto()  # the kernel is given Times; for every other kind, a Source
    AMOUNT = auto()  # finite, and 0 or more
    FLAG = auto()  # 0 or 1
    TIER = auto()  # a code into `Criteria.tiers`


# Each is a field of `Columns`, and may be null. Of a row's bad values, the first listed is named.
FIELDS = {
    "updated_at": Kind.TIME,
    "created_at": Kind.TIME,
    "last_accessed_at": Kind.TIME,
    "evicted_at": Kind.TIME,
    "expires_at": Kind.TIME,
    "due_at": Kind.TIME,
    "access_count": Kind.AMOUNT,
    "salience": Kind.AMOUNT,
    "distinct_actors": Kind.AMOUNT,
    "pinned": Kind.FLAG,
    "superseded": Kind.FLAG,
    "tier": Kind.TIER,
}
FIELD_CODES = {name: code for code, name in enumerate(FIELDS)}
Sources = dict[str, Times | Source]

# Times that one write sets may differ by this much: a trigger that stamps every write moves
# `updated_at` a moment past the eviction, and a column may round the eviction's own time down.
GRACE_MICROS = 60e6
# A time further ahead than this is a mistake, and would pass for a recent use until it came.
CLOCK_SKEW_MICROS = MICROS_PER_DAY

# In place of a position in `Criteria.weights`.
KEPT_TIER = -1
UNREADABLE_TIER = -2


class Criteria(NamedTuple):
    """The time and the parameters by which a sweep judges rows."""

    now: float
    protect_days: float
    max_age_days: float
    writes_are_uses: bool  # there is no field for the time of an access
    weights: tuple[Weights, ...]
    tiers: tuple[int, ...]  # for each tier code and then for a null, its place in `weights`


class ScoreArguments(NamedTuple):
    """What the retention score was given, for a run of rows."""

    age_days: Floats
    access_count: Floats
    days_since_access: Floats
    salience: Floats
    distinct_actors: Floats | None

    def take(self, rows: NDArray[np.intp]) -> "ScoreArguments":
        return self._replace(**{name: values.take(rows) for name, values in self.given().items()})

    def given(self) -> dict[str, Any]:
        return {name: values for name, values in self._asdict().items() if values is not None}


class Findings(NamedTuple):
    """The kernel's output, for a run of rows."""

    verdicts: NDArray[np.uint8]
    # The row's place in `Criteria.weights` (0 if it has none) or, if unreadable, the field's code.
    details: NDArray[np.uint8]
    arguments: ScoreArguments
    use_days: Floats  # since the use that moves the owner's clock; NaN if the row shows none
    tombstone_days: Floats  # since the eviction, and negative if that is ahead; NaN if it expired
