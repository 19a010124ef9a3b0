"""The four decay curves."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ebbing.inputs.names import normalize_name
from ebbing.inputs.parameters import (
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    Parameters,
    Range,
    read_choice,
)
from ebbing.kernels.interface import CurveKind, Policy, Shape

_RANGES = {
    "rate": POSITIVE,
    "half_life_days": POSITIVE,
    "exponent": Range(0.01, 10.0, "between 0.01 and 10"),
    "floor": FRACTION,
    "grace_days": NOT_NEGATIVE,
}


class HasPolicy(Parameters):
    """Something that `decay=` takes. `policy` is the same thing, as the kernels take it."""

    policy: Policy


@dataclasses.dataclass(frozen=True, repr=False)
class Curve(HasPolicy):
    """The share of its similarity that a memory keeps as it ages.

    It is 1 for the first `grace_days`, and never falls below `floor`. The curve is cut off there
    or, with `soft_floor`, is scaled to approach it: ``floor + (1 - floor) * curve``.
    """

    kind_name: ClassVar[str]

    def __post_init__(self) -> None:
        is_soft = vars(self)["soft_floor"]
        if not isinstance(is_soft, int | float) or is_soft not in {0, 1}:
            raise TypeError(f"soft_floor is {is_soft!r}; it must be True or False")
        self._set(soft_floor=bool(is_soft))
        self._check(**{name: _RANGES[name] for name in vars(self) if name in _RANGES})
        shape = self._shape()
        if is_soft and shape.floor < 1:  # with a lift of 1, an infinite age would give NaN
            shape = dataclasses.replace(shape, lift=shape.floor)
        self._set(policy=Policy(shapes={}, fallback=shape, untyped=shape))

    def _shape(self) -> Shape:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` turns into an equal object."""
        values = {"curve": self.kind_name, **super().to_dict()}
        return {name: value for name, value in values.items() if value is not False}

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self.to_dict().items() if name != "curve"]
        return f"{type(self).__name__}({', '.join(given)})"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make a curve from plain data, in which the key ``curve`` names its kind."""
        if not isinstance(values, Mapping):
            raise TypeError(f"{values!r} is not a curve, such as {Linear(1, 0.5).to_dict()}")
        kinds = (
            {kind.kind_name: kind for kind in cls.__subclasses__()}
            if cls is Curve
            else {cls.kind_name: cls}
        )
        named = next(
            (v for key, v in values.items() if normalize_name(key) == "curve"),
            getattr(cls, "kind_name", None),
        )
        numbers = {key: value for key, value in values.items() if normalize_name(key) != "curve"}
        return super(Curve, kinds[read_choice(named, "curve", kinds)]).from_dict(numbers)


@dataclasses.dataclass(frozen=True, repr=False)
class Linear(Curve):
    """``1 - age_days / 365 * rate``, down to `floor`."""

    kind_name = "linear"
    rate: float
    floor: float
    grace_days: float = 0.0
    soft_floor: bool = dataclasses.field(default=False, kw_only=True)

    def _shape(self) -> Shape:
        return Shape(
            kind=CurveKind.LINEAR, scale=self.rate, floor=self.floor, grace_days=self.grace_days
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Exponential(Curve):
    """``0.5 ** (age_days / half_life_days)``, down to `floor`."""

    kind_name = "exponential"
    half_life_days: float
    floor: float
    grace_days: float = 0.0
    soft_floor: bool = dataclasses.field(default=False, kw_only=True)

    def _shape(self) -> Shape:
        return Shape(
            kind=CurveKind.EXPONENTIAL,
            scale=self.half_life_days,
            floor=self.floor,
            grace_days=self.grace_days,
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Gaussian(Curve):
    """``0.5 ** ((age_days / half_life_days) ** 2)``, down to `floor`."""

    kind_name = "gaussian"
    half_life_days: float
    floor: float
    grace_days: float = 0.0
    soft_floor: bool = dataclasses.field(default=False, kw_only=True)

    def _shape(self) -> Shape:
        return Shape(
            kind=CurveKind.GAUSSIAN,
            scale=self.half_life_days,
            floor=self.floor,
            grace_days=self.grace_days,
        )


@dataclasses.dataclass(frozen=True, repr=False)
class PowerLaw(Curve):
    """``(1 + (2 ** (1 / exponent) - 1) * age_days / half_life_days) ** -exponent``, to `floor`."""

    kind_name = "power_law"
    half_life_days: float
    exponent: float
    floor: float
    grace_days: float = 0.0
    soft_floor: bool = dataclasses.field(default=False, kw_only=True)

    def _shape(self) -> Shape:
        return Shape(
            kind=CurveKind.HYPERBOLIC if self.exponent == 1 else CurveKind.POWER_LAW,
            scale=self.half_life_days,
            floor=self.floor,
            grace_days=self.grace_days,
            exponent=self.exponent,
            stretch=2 ** (1 / self.exponent) - 1,
        )
