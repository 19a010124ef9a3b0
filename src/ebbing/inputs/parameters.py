"""What parameter objects share: checking their numbers, and going to and from plain dicts."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from ebbing.inputs.errors import listed, shown
from ebbing.inputs.names import normalize_name
from ebbing.inputs.numbers import read_numbers


class Range(NamedTuple):
    """The values that a parameter may take, and how to say so."""

    low: float
    high: float
    words: str


# No sum or product of weights this large can overflow and give a NaN.
WEIGHT = Range(0.0, 1e100, "0 or more, and at most 1e100")
POSITIVE = Range(math.ulp(0.0), math.nextafter(math.inf, 0), "above 0 and finite")
NOT_NEGATIVE = Range(0.0, POSITIVE.high, "0 or more, and finite")
DAYS_OR_NEVER = Range(0.0, math.inf, "0 or more")
FRACTION = Range(0.0, 1.0, "between 0 and 1")
ANY_NUMBER = Range(-math.inf, math.inf, "a number")


def read_number(value: Any, name: str, allowed: Range) -> float:
    """Read one number. If `name` says that it is in days, it may be a timedelta."""
    number = (
        value if type(value) is float else read_numbers(value, name, days=name.endswith("_days"))
    )
    if not isinstance(number, float) or isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {shown(value)}; it must be a number")
    if not allowed.low <= number <= allowed.high:
        raise ValueError(f"{name} is {shown(value)}; it must be {allowed.words}")
    return number


def read_count(value: Any, name: str, least: int = 0) -> int:
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise TypeError(f"{name} is {shown(value)}; it must be a whole number")
    count = int(value)
    if count < least:
        raise ValueError(f"{name} is {count}; it must be {least} or more")
    return count


def read_choice(value: Any, name: str, choices: Iterable[str]) -> str:
    """Match one of a few names, whatever its letter case, or suggest the nearest."""
    valid = list(choices)
    if (choice := normalize_name(value)) in valid:
        return choice
    from difflib import get_close_matches  # slow to import

    nearest = get_close_matches(choice, valid, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"unknown {name} {shown(value)}.{hint} Valid: {listed(valid)}")


def without_non_finite(data: Any) -> Any:
    """Return plain data with None for each infinity and NaN, since JSON has neither."""
    if isinstance(data, dict):
        return {key: without_non_finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(without_non_finite, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data


def read_keys(values: Any, name: str, valid: Iterable[str]) -> dict[str, Any]:
    """Return a mapping with each key as `read_choice` reads it."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{shown(values)} must be a mapping of each {name} to its value")
    choices = list(valid)
    result = {}
    for key, value in values.items():
        if (choice := read_choice(key, name, choices)) in result:
            raise ValueError(f"the {name} {choice!r} is given twice")
        result[choice] = value
    return result


@dataclasses.dataclass(frozen=True)
class Parameters:
    """A frozen dataclass that is checked when made, and is pickled as its plain dict."""

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` turns into an equal object."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make one from plain data. An unknown key is refused."""
        fields = dataclasses.fields(cls)
        given = read_keys(values, f"{cls.__name__} key", [field.name for field in fields])
        if missing := [
            field.name
            for field in fields
            if field.name not in given
            and field.default is field.default_factory is dataclasses.MISSING
        ]:
            raise TypeError(f"{cls.__name__} needs a value for: {listed(missing)}")
        return cls(**given)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _check(self, **ranges: Range) -> None:
        """Make each named field a float, or report all the bad ones in one error."""
        errors: list[Exception] = []
        for name, allowed in ranges.items():
            try:
                self._set(**{name: read_number(getattr(self, name), name, allowed)})
            except (TypeError, ValueError) as error:
                errors.append(error)
        if errors:
            raise type(errors[0])(f"{type(self).__name__}: " + ". ".join(map(str, errors)))
