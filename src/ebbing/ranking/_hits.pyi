import dataclasses
from typing import Any, final

from ebbing.kernels.interface import Floats, Ranking
from ebbing.ranking.scoring import Scoring

@final
@dataclasses.dataclass(frozen=True)
class Hit:
    item: Any
    similarity: float
    adjusted_similarity: float
    age_days: float
    def to_dict(self) -> dict[str, Any]: ...
    def explain(self) -> str: ...

def hits_of(items: list[Any] | dict[int, Any], ranking: Ranking, scoring: Scoring, /) -> list[Hit]:
    """Make a hit of each ranked row. `items` is indexed by row."""

def dropped_items(items: list[Any], standing: Floats, /) -> list[Any]: ...
