"""What the kernels take and raise. Every level, compiled or Python, shares these."""

import dataclasses
import math
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels._unpacked import CurveKind as CurveKind
from ebbing.kernels._unpacked import UnpackedPolicy, UnpackedShape, UnpackedWeights

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Booleans: TypeAlias = NDArray[np.bool_]


class Piece(NamedTuple):
    """Part of a caller's column, not copied. Its nulls are marked by a mask or a bitmap."""

    values: NDArray[Any]
    missing: Booleans | None = None
    present_bits: NDArray[np.uint8] | None = None
    first_bit: int = 0


class ChunkedArray:
    """Pieces end to end. A kernel reads each value as a float64 over `divisor`, a null as NaN."""

    __slots__ = ("divisor", "pieces")

    def __init__(self, *pieces: Piece, divisor: float = 1.0) -> None:
        self.pieces = pieces
        self.divisor = divisor

    def __len__(self) -> int:
        return sum([len(piece.values) for piece in self.pieces])


# A float stands for that value in every row, and None for a null in every row.
Source: TypeAlias = float | NDArray[Any] | ChunkedArray | None


class Names(NamedTuple):
    """A name for each row. A code that is null or outside `names` means no name."""

    codes: Source
    names: tuple[str, ...]


NO_NAMES = Names(None, ())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Weights(UnpackedWeights):
    """The numbers of `DecayParams`."""

    lambda_: float
    sigma: float
    mu: float
    salience_default: float
    cold_threshold: float
    hard_delete_after_days: float
    breadth_weight: float

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Weights, **vars(self)), ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shape(UnpackedShape):
    """One curve. `scale` is a line's rate and any other curve's half-life."""

    kind: CurveKind
    scale: float
    floor: float
    grace_days: float = 0.0
    exponent: float = 0.0
    stretch: float = 0.0
    lift: float = 0.0  # the curve runs from 1 down to this, in place of 0; a soft floor sets it


@dataclasses.dataclass(frozen=True, kw_only=True)
class BlendWeights:
    similarity: float
    recency: float
    importance: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy(UnpackedPolicy):
    """A curve for each memory type. With `weights`, a score is a sum in place of a product."""

    shapes: Mapping[str, Shape]
    fallback: Shape  # for a type that is not among `shapes`
    untyped: Shape  # for a null, or the empty name
    weights: BlendWeights | None = None


class Memories(NamedTuple):
    """The arguments of the retention score."""

    age_days: Source
    access_count: Source
    days_since_access: Source
    salience: Source
    distinct_actors: Source


class Constraint(NamedTuple):
    """The values that an argument may take."""

    argument: str
    low: float
    high: float
    nullable: bool

    def allows(self, value: float) -> bool:
        return self.nullable if math.isnan(value) else self.low <= value <= self.high


LARGEST = sys.float_info.max

AGE = Constraint("age_days", -math.inf, math.inf, nullable=False)
ACCESS_COUNT = Constraint("access_count", 0.0, LARGEST, nullable=True)
SALIENCE = Constraint("salience", 0.0, LARGEST, nullable=True)
DISTINCT_ACTORS = Constraint("distinct_actors", 0.0, LARGEST, nullable=True)
SIMILARITY = Constraint("similarity", -LARGEST, LARGEST, nullable=False)
IMPORTANCE = Constraint("importance", 0.0, 1.0, nullable=False)
# The product of two such vectors still fits a float64.
COMPONENT = Constraint("vectors", -1e150, 1e150, nullable=False)
QUERY = COMPONENT._replace(argument="query")


class BadRow(Exception):
    """The first row that breaks a constraint. The caller words the error."""

    def __init__(self, constraint: Constraint, row: int, value: float) -> None:
        self.constraint = constraint
        self.row = row
        self.value = value


# A time is whole microseconds since 1970 UTC in a float64, which is exact until the year 2255.
MICROS_PER_DAY = 86_400e6
YEAR_1 = -62_135_596_800e6
YEAR_1971 = 31_536_000e6
YEAR_10000 = 253_402_300_800e6
# Stands for a value that could not be read, where one bad row must not stop the others.
UNREADABLE = -math.inf


class Times(NamedTuple):
    """Ticks since 1970. Bare numbers are `epoch`, and must then fall in 1971 to 9999."""

    ticks: Source
    micros_per_tick: float = 1.0
    epoch: bool = False


@dataclasses.dataclass(slots=True, kw_only=True)
class Request:
    """What a top-k needs besides similarities. `where` keeps the rows in which it is over 0."""

    age_days: Source = None  # an index works them out as it goes
    types: Names
    importance: Source
    policy: Policy
    k: int
    where: Source = None
    min_similarity: float = -math.inf
    baseline: float = 0.0


class CosineTotals(NamedTuple):
    """Describes a query's cosines with some vectors. Zero vectors are left out."""

    vectors: int
    cosine_sum: float
    log_scale_sum: float  # of log2(similarity / cosine), which is 0 unless the metric is "dot"
    lowest: float
    highest: float


MAX_DIM = 4096

# An item for each match, in no order. Only the level that made it reads it, in `rank`.
Selection: TypeAlias = NDArray[Any]


@dataclasses.dataclass(slots=True, eq=False)
class Ranking:
    """The best matches, best first, as parallel arrays.

    Attributes
    ----------
    ids : ndarray
        Row numbers or, from an `Index`, your ids.
    similarity, adjusted_similarity, age_days : ndarray
    baseline : float
        Only the part of each similarity above this was decayed.
    """

    ids: NDArray[Any]
    similarity: Floats
    adjusted_similarity: Floats
    age_days: Floats
    baseline: float = 0.0

    def __len__(self) -> int:
        return len(self.ids)
