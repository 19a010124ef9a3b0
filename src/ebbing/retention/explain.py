"""Why a memory scores what it does, and how long it has left."""

import dataclasses
import math
from typing import Any

from ebbing.inputs.hints import Days, Number
from ebbing.inputs.parameters import without_non_finite
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, read_memories, retention_score


@dataclasses.dataclass(frozen=True)
class Explanation:
    """One memory's score, with its terms. Print it, or call `to_dict`.

    Attributes
    ----------
    score, salience_term, access_term : float
        The score is the sum of the two terms.
    cold : bool
    days_until_cold : float
        If nothing touches the memory: 0 when it is cold now, infinity when it never will be.
    age_days, access_count, days_since_access, salience, distinct_actors, params
        What was scored, with nulls filled in as the score fills them.
    """

    score: float
    salience_term: float
    access_term: float
    cold: bool
    days_until_cold: float
    age_days: float
    access_count: float
    days_since_access: float | None
    salience: float
    distinct_actors: float
    params: DecayParams

    def to_dict(self) -> dict[str, Any]:
        """Return data that is valid JSON, in which a number that is not finite is None."""
        values: dict[str, Any] = without_non_finite(dataclasses.asdict(self))
        return values

    def __str__(self) -> str:
        if self.cold:
            outlook = "cold"
        elif self.days_until_cold == math.inf:
            outlook = "never goes cold"
        else:
            outlook = f"cold in {self.days_until_cold:.1f} days if nothing touches it"
        if self.days_since_access is None:
            accesses = "never accessed"
        else:
            accesses = f"count {self.access_count:g}, last {self.days_since_access:.1f} days ago"
            if self.params.breadth_weight:
                accesses += f", actors {self.distinct_actors:g}"
        return (
            f"score {self.score:.3f} against a threshold of {self.params.cold_threshold:g}: "
            f"{outlook}\n"
            f"  {self.salience_term:.3f} from salience {self.salience:g}, "
            f"updated {self.age_days:.1f} days ago\n"
            f"  {self.access_term:.3f} from accesses: {accesses}"
        )


def explain(
    age_days: Days,
    access_count: Number | None = 0,
    days_since_access: Days | None = None,
    salience: Number | None = None,
    *,
    distinct_actors: Number | None = 0,
    params: DecayParams = DecayParams(),
    workers: int = 1,
) -> Explanation:
    """Answer "why was this forgotten?" and "when will it be?" for one memory.

    The arguments are those of `retention_score`, as single values.
    """
    given = read_memories(age_days, access_count, days_since_access, salience, distinct_actors)
    values: list[float] = []
    for name, value in given.items():
        if value is not None and not isinstance(value, float):
            raise TypeError(f"{name} is a column; explain takes one memory at a time")
        values.append(math.nan if value is None else value)
    age, count, since, weight, actors = values
    score = retention_score(
        age, count, since, weight, distinct_actors=actors, params=params, workers=workers
    )
    was_accessed = not math.isnan(since)
    return Explanation(
        score=score,
        salience_term=retention_score(age, salience=weight, params=params),
        access_term=retention_score(age, count, since, 0, distinct_actors=actors, params=params),
        cold=score < params.cold_threshold,
        days_until_cold=days_until_cold(
            age, count, since, weight, distinct_actors=actors, params=params
        ),
        age_days=max(age, 0.0),
        access_count=float(was_accessed) if math.isnan(count) else count,
        days_since_access=max(since, 0.0) if was_accessed else None,
        salience=params.salience_default if math.isnan(weight) else weight,
        distinct_actors=0.0 if math.isnan(actors) else actors,
        params=params,
    )
