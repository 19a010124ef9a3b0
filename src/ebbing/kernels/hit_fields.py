"""What `judge_hits` takes and gives. Every time is an instant, and a null is NaN."""

import dataclasses
import math
from enum import IntEnum

from ebbing.kernels.interface import Floats, Integers


@dataclasses.dataclass(slots=True)
class HitFacts:
    """What is stored about some hits. A field is None if no hit has it."""

    created_at: Floats
    evicted_at: Floats | None = None
    superseded: Floats | None = None
    expires_at: Floats | None = None
    pinned: Floats | None = None  # 1 or 0
    subject: Floats | None = None  # a number that the hits about one subject of one owner share

    def take(self, rows: Integers | slice) -> "HitFacts":
        columns = {name: getattr(self, name) for name in self.__slots__}
        return HitFacts(**{name: c[rows] for name, c in columns.items() if c is not None})


@dataclasses.dataclass(slots=True)
class HitRules:
    """What a search asks of its hits."""

    now: float
    since: float = -math.inf
    until: float = math.inf
    evicted_by: float = math.inf  # a hit that was evicted later than this still counts
    min_similarity: float = -math.inf
    missing_age_days: float = math.nan  # NaN refuses a hit that has no date


class Standing(IntEnum):
    """Whether a hit counts, or why not. Only COUNTS is above 0, so these serve as a `where`."""

    COUNTS = 1
    EVICTED = -1
    SUPERSEDED = -2
    EXPIRED = -3
    OUTSIDE_WINDOW = -4
    REPLACED = -5
    LOW_SIMILARITY = -6
    # These depend on which better hits were kept, so they are given after ranking.
    GROUP_FULL = -7
    OVERLAP = -8
    OVER_BUDGET = -9


@dataclasses.dataclass(slots=True)
class JudgedHits:
    standing: Floats  # a `Standing` for each hit
    age_days: Floats
    scored_age_days: Floats  # the age at which each hit is scored, which is 0 if it is pinned


class UnreadableHit(Exception):
    """A hit that would count has a field that could not be read. The caller words the error."""

    def __init__(self, field: str, row: int) -> None:
        self.field = field
        self.row = row
