"""`Blend`, and everything else that `decay=` takes."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from ebbing.inputs.names import normalize_name
from ebbing.inputs.parameters import WEIGHT
from ebbing.kernels.interface import BlendWeights, Policy
from ebbing.ranking.curves import Curve, HasPolicy, Linear
from ebbing.ranking.table import DecayTable


@dataclasses.dataclass(frozen=True)
class Blend(HasPolicy):
    """A weighted sum of similarity, recency and importance, in place of the product.

    Parameters
    ----------
    curve_or_table : curve or DecayTable
        Gives the recency, which is the curve's factor at the memory's age.
    similarity_weight, recency_weight, importance_weight : float
        Each 0 or more. Importance lies between 0 and 1.
    """

    curve_or_table: Curve | DecayTable
    _: dataclasses.KW_ONLY
    similarity_weight: float
    recency_weight: float
    importance_weight: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.curve_or_table, Curve | DecayTable):
            raise TypeError(f"Blend: {self.curve_or_table!r} must be a curve or a DecayTable")
        self._check(similarity_weight=WEIGHT, recency_weight=WEIGHT, importance_weight=WEIGHT)
        weights = BlendWeights(
            similarity=self.similarity_weight,
            recency=self.recency_weight,
            importance=self.importance_weight,
        )
        self._set(policy=dataclasses.replace(self.curve_or_table.policy, weights=weights))

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` turns into an equal object."""
        return super().to_dict() | {"curve_or_table": self.curve_or_table.to_dict()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make a blend from plain data. An unknown key is refused."""
        return super().from_dict(
            {
                k: decay_from_dict(v) if normalize_name(k) == "curve_or_table" else v
                for k, v in values.items()
            }
        )


Decay: TypeAlias = Curve | DecayTable | Blend | None

NO_DECAY = Linear(rate=1.0, floor=1.0).policy


def policy_of(decay: object) -> Policy:
    if decay is None:
        return NO_DECAY
    if not isinstance(decay, HasPolicy):
        raise TypeError(f"decay is {decay!r}; it must be a curve, a DecayTable, a Blend or None")
    return decay.policy


def needs_importance(policy: Policy) -> bool:
    return policy.weights is not None and policy.weights.importance > 0


def decay_from_dict(values: Mapping[str, Any]) -> Curve | DecayTable | Blend:
    """Read what any decay's `to_dict` gave."""
    keys = set(map(normalize_name, values))
    if any(key.endswith("_weight") for key in keys):
        return Blend.from_dict(values)
    is_table = keys & {"curves", "fallback", "untyped", "untyped_names"}
    return DecayTable.from_dict(values) if is_table else Curve.from_dict(values)
