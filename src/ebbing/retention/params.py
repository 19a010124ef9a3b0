"""The parameters of the retention score."""

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from ebbing.inputs.parameters import DAYS_OR_NEVER, WEIGHT, Parameters
from ebbing.kernels.interface import Weights


@dataclasses.dataclass(frozen=True)
class DecayParams(Parameters):
    """The weights of the retention score, and when a sweep acts on it.

    Parameters
    ----------
    lambda_ : float
        How fast salience fades, per day since the last update.
    sigma : float
        The weight of accesses.
    mu : float
        How fast accesses fade, per day since the last one.
    salience_default : float
        The salience of a memory that has none.
    cold_threshold : float
        A memory is cold when its score is strictly below this.
    hard_delete_after_days : float
        How long a tombstone can be restored before a sweep purges it. Infinity is never.
    breadth_weight : float
        The weight of having been read by several actors.
    """

    lambda_: float = 0.02
    sigma: float = 0.6
    mu: float = 0.04
    salience_default: float = 1.0
    cold_threshold: float = 0.5
    hard_delete_after_days: float = 30.0
    breadth_weight: float = 0.0

    if TYPE_CHECKING:
        weights: Weights = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        ranges = dict.fromkeys(self.to_dict(), WEIGHT) | {"hard_delete_after_days": DAYS_OR_NEVER}
        self._check(**ranges)
        self._set(weights=Weights(**self.to_dict()))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make one from plain data. JSON has no infinity, so a null wait is an endless one."""
        if isinstance(values, Mapping) and values.get("hard_delete_after_days", 0) is None:
            values = {**values, "hard_delete_after_days": math.inf}
        return super().from_dict(values)

    @classmethod
    def ai_memory(cls) -> Self:
        """Return the gentler values that ai-memory's source ships."""
        return cls(cold_threshold=0.2, hard_delete_after_days=180)


def weights_of(params: object) -> Weights:
    if not isinstance(params, DecayParams):
        raise TypeError(f"params is {params!r}; it must be a DecayParams")
    return params.weights
