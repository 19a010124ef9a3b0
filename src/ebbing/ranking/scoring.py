"""Scores a table of hits: their similarity, decay and weight."""

import dataclasses
import math

import numpy as np

from ebbing import kernels
from ebbing.inputs.column import ColumnData, to_floats, value_at
from ebbing.inputs.errors import bad_value
from ebbing.inputs.names import read_names
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.parameters import FRACTION, Range
from ebbing.inputs.tables import Frame, Records, find_fields
from ebbing.inputs.window import Window
from ebbing.kernels.hit_fields import HitFacts, JudgedHits
from ebbing.kernels.interface import (
    MICROS_PER_DAY,
    NO_NAMES,
    BadRow,
    Floats,
    Integers,
    Ranking,
    Request,
)
from ebbing.ranking.baseline import baseline_of_scores
from ebbing.ranking.fetched import Fetched, refuse_value
from ebbing.ranking.fusion import Fused
from ebbing.ranking.judging import judge_hits, read_facts
from ebbing.ranking.options import Options
from ebbing.ranking.scores import read_similarities

REQUIRED_FIELDS = ("similarity", "created_at", "importance")

_FACTORS = {"weight": FRACTION, "stability": Range(math.ulp(0.0), math.inf, "a number above 0")}


@dataclasses.dataclass(slots=True)
class Scoring:
    """What went into the scores. Each array has an entry for every row of the table."""

    options: Options
    similarity: Floats
    is_best_first: bool
    baseline: float
    facts: HitFacts
    judged: JudgedHits
    types: ColumnData | None
    days: Floats  # at which each row's curve is read
    stability: Floats | None = None
    weight: Floats | None = None


def score_hits(table: Records | Frame, k: int | None, options: Options) -> tuple[Ranking, Scoring]:
    """Return the best k rows that count, or all of them, and how every row was scored."""
    if isinstance(table, Fused):
        return _score(table, table.read(options), k, options)
    if not isinstance(table, Fetched):
        wanted = ("similarity", *options.fields)
        fields = find_fields(table, options.columns, wanted, REQUIRED_FIELDS)
        return _score(table, fields, k, options)
    fields = table.read(options)
    try:
        return _score(table, fields, k, options)
    except (TypeError, ValueError):
        fields = table.mend(fields, options)
    return _score(table, fields, k, options)


def take(ranking: Ranking, positions: Integers | list[int]) -> Ranking:
    return Ranking(
        ids=ranking.ids[positions],
        similarity=ranking.similarity[positions],
        adjusted_similarity=ranking.adjusted_similarity[positions],
        age_days=ranking.age_days[positions],
    )


def _score(
    table: Records | Frame, fields: dict[str, ColumnData], k: int | None, options: Options
) -> tuple[Ranking, Scoring]:
    similarity, is_best_first = read_similarities(
        fields["similarity"], options.distance, options.normalize
    )
    rows = len(similarity)
    facts = read_facts(fields, options.columns, rows)
    judged = judge_hits(facts, similarity, options, fields, options.columns)
    baseline = options.baseline
    if baseline is None:
        baseline = baseline_of_scores(similarity if is_best_first else np.sort(similarity)[::-1])
    types, importance = fields.get("memory_type"), fields.get("importance")
    days = judged.scored_age_days
    scoring = Scoring(options, similarity, is_best_first, baseline, facts, judged, types, days)
    if options.around is not None:
        scoring.days = _days_outside(options.around, facts.created_at, options)
    if "stability" in fields:
        scoring.stability = read_factor(table, fields, "stability", judged.standing)
        with np.errstate(over="ignore"):
            scoring.days = days / scoring.stability
    if "weight" in fields:
        scoring.weight = read_factor(table, fields, "weight", judged.standing)

    request = Request(
        age_days=scoring.days,
        types=NO_NAMES if types is None else read_names(types, "memory_type"),
        importance=None if importance is None else read_number_field(importance),
        policy=options.policy,
        k=rows if k is None or scoring.weight is not None else k,
        where=judged.standing,
        baseline=baseline,
    )
    try:
        selection = kernels.active.select(similarity, rows, request, 0, 1)
    except BadRow as bad:
        name = bad.constraint.argument
        raise bad_value(name, bad.row, value_at(fields[name], bad.row)) from None
    best = kernels.active.rank(selection, request.k, None)
    if scoring.weight is not None:
        scores = weighted(best.adjusted_similarity, scoring.weight[best.ids], baseline)
        best.adjusted_similarity = scores
        best = take(best, np.lexsort((best.ids, -scores))[:k])
    return best, scoring


def weighted(scores: Floats, weight: Floats, baseline: float | Floats) -> Floats:
    """Multiply the part of each score that is above the baseline."""
    is_cut = (scores > baseline) & (weight < 1)
    return np.where(is_cut, baseline + (scores - baseline) * weight, scores)


def read_factor(
    table: Records | Frame, fields: dict[str, ColumnData], field: str, standing: Floats
) -> Floats:
    """Read `weight` or `stability`. A null is 1, and only the hits that count are checked."""
    allowed = _FACTORS[field]
    numbers = to_floats(read_number_field(fields[field]))
    is_good = (numbers >= allowed.low) & (numbers <= allowed.high)
    if is_good.all():
        return numbers
    for row in np.flatnonzero(~is_good & ~np.isnan(numbers) & (standing > 0)).tolist():
        refuse_value(table, field, row, value_at(fields[field], row), allowed.words)
    return np.where(is_good, numbers, 1.0)


def _days_outside(period: Window, created_at: Floats, options: Options) -> Floats:
    assumed = options.now - options.missing_age_days * MICROS_PER_DAY
    created = np.where(np.isfinite(created_at), created_at, assumed)
    days: Floats = np.abs(created - created.clip(period.since, period.until)) / MICROS_PER_DAY
    return days
