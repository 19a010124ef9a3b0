"""Says why a hit has its score, and why others were dropped. Nothing runs until it is asked for."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.column import value_at
from ebbing.inputs.errors import shown
from ebbing.inputs.names import normalize_name
from ebbing.inputs.tables import Frame, Records
from ebbing.kernels.hit_fields import Standing
from ebbing.kernels.interface import Floats
from ebbing.ranking._hits import Hit, dropped_items
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.curves import Curve
from ebbing.ranking.policy import Blend
from ebbing.ranking.scoring import Scoring
from ebbing.ranking.table import DecayTable


class Dropped(NamedTuple):
    """A hit that a rule removed."""

    item: Any
    reason: str


@dataclasses.dataclass(slots=True)
class _DroppedHits:
    """Lists the dropped hits, in the table's order, when it is iterated or pickled."""

    source: list[Any] | Frame  # the dropped items, or a frame whose rows are yet to be made
    standing: Floats

    def __iter__(self) -> Iterator[Dropped]:
        rows = np.flatnonzero(self.standing < 0).tolist()
        items = self.source.rows(rows) if isinstance(self.source, Frame) else self.source
        for row, item in zip(rows, items, strict=True):
            yield Dropped(item, Standing(int(self.standing[row])).name.lower())

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def dropped_hits(table: Records | Frame, standing: Floats) -> Iterable[Dropped]:
    """Pick out a list's dropped items now, since the caller may go on to change that list."""
    if not isinstance(table, Records):
        return _DroppedHits(table, standing)
    items = dropped_items(table.items, standing)
    return _DroppedHits(items, standing) if items else ()


def explain_hit(hit: Hit, scoring: Scoring | None, row: int) -> str:
    """A hit that was unpickled or made by hand has no `scoring`, and only its numbers to tell."""
    steps = [] if scoring is None else _steps(scoring, row)
    start = f"Similarity {hit.similarity:.3g}, {hit.age_days:.1f} days old."
    return " ".join([start, *steps, f"Adjusted similarity {hit.adjusted_similarity:.3g}."])


def _steps(scoring: Scoring, row: int) -> list[str]:
    decay, baseline = scoring.options.decay, scoring.baseline
    if isinstance(decay, Blend):
        steps = _decay_steps(decay.curve_or_table, scoring, row)
        steps.append(
            f"The Blend adds {decay.similarity_weight:g} of the similarity, "
            f"{decay.recency_weight:g} of that factor and "
            f"{decay.importance_weight:g} of the importance."
        )
    elif decay is None:
        steps = ["There is no decay."]
    else:
        steps = _decay_steps(decay, scoring, row)
    if scoring.weight is not None and scoring.weight[row] != 1:
        steps.append(f"Its weight is {scoring.weight[row]:.3g}.")
    if not isinstance(decay, Blend) and scoring.similarity[row] <= baseline:
        steps.append(f"It is not above the baseline, {baseline:.3g}, so it is left as it is.")
    elif baseline:
        steps.append(f"Only the part above the baseline, {baseline:.3g}, is multiplied.")
    return steps


def _decay_steps(decay: Curve | DecayTable, scoring: Scoring, row: int) -> list[str]:
    days, pinned, steps = scoring.days.item(row), scoring.facts.pinned, []
    if scoring.options.around is not None:
        steps.append(f"It lies {days:.1f} days outside the period of around.")
    elif pinned is not None and pinned[row] == 1:
        steps.append("It is pinned, so it counts as new.")
    elif scoring.stability is not None and scoring.stability[row] != 1:
        steps.append(f"Its stability is {scoring.stability[row]:.3g}, so that is {days:.1f} days.")

    name = "" if scoring.types is None else normalize_name(value_at(scoring.types, row))
    if not isinstance(decay, DecayTable):
        curve, which = decay, "The curve"
    elif name in decay.curves:
        curve, which = decay.curves[name], f"The {name} curve"
    elif not name or name in decay.untyped_names:
        curve, which = decay.untyped, "The untyped curve"
    else:
        curve = decay.curves[decay.fallback]
        which = f"The type {shown(name)} has no curve, so the {decay.fallback} curve"
    factor = adjusted_similarity(1.0, days, decay=curve)
    return [*steps, f"{which}, {curve!r}, gives a factor of {factor:.3g}."]
