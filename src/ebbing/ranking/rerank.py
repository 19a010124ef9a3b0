"""Reranks a backend's hits, as it returned them."""

import math

import numpy as np

from ebbing import kernels
from ebbing.inputs.column import ColumnData, value_at
from ebbing.inputs.errors import bad_value
from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Days, Table, Time
from ebbing.inputs.names import read_names
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.tables import Frame, Records, as_table, find_fields
from ebbing.kernels.hit_fields import HitFacts
from ebbing.kernels.interface import NO_NAMES, BadRow, Floats, Ranking, Request
from ebbing.ranking._hits import Hit, hits_of
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import Baseline, baseline_of_scores
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.judging import judge_hits, read_facts
from ebbing.ranking.options import Options
from ebbing.ranking.policy import Decay
from ebbing.ranking.scores import read_similarities
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import read_k

REQUIRED_FIELDS = ("similarity", "created_at", "importance")


class Reranked(list[Hit]):
    """Hits, best first.

    Attributes
    ----------
    exact : bool
        Whether no row that the store left unfetched could change this result, given that the hits
        were its best. It is false if they did not come best first.
    baseline : float
        Only the part of each similarity above this was decayed.
    """

    __slots__ = ("baseline", "exact")
    exact: bool
    baseline: float


def rerank(
    hits: Table,
    *,
    k: int | None = None,
    now: Time | None = None,
    decay: Decay = DecayTable(),
    baseline: Baseline = "auto",
    columns: Columns = Columns(),
    distance: str | None = None,
    normalize: str | None = None,
    min_similarity: float | None = None,
    missing_age_days: Days | None = None,
    since: Time | None = None,
    until: Time | None = None,
) -> Reranked:
    """Order a backend's hits by adjusted similarity, and return its own objects.

    Tombstones are dropped, and pinned hits do not decay. Where `columns` names those fields, a
    hit is also dropped if it has expired, is superseded, or shares its subject with a newer hit.

    Parameters
    ----------
    hits : table
        A list of dicts or objects, a dict of arrays or a data frame, whose rows come back as
        dicts. It needs `similarity` and `created_at`.
    k : int, optional
        How many to return; by default, all. Every filter comes before this cut.
    now : time, optional
    decay : curve, DecayTable, Blend or None
    baseline : float or "auto"
        What an unrelated memory scores. Only the part of a score above it decays. By default it
        is estimated from the hits, and is 0 unless their scores are crowded.
    columns : Columns
        Where the fields are.
    distance : {"cosine", "l2", "squared_l2", "negative"}, optional
        Declares that the `similarity` field holds this distance. The two L2 distances suit unit
        vectors; ``"negative"`` is any score with its sign reversed.
    normalize : {"sigmoid", "max", "rank"}, optional
        Brings logits between 0 and 1, divides BM25 scores by the best of them, or replaces RRF
        scores with ``1 / (2 + rank)``.
    min_similarity : float, optional
        Drops hits whose similarity before decay is lower.
    missing_age_days : float, optional
        The age of hits that have no date. Without it they are refused.
    since, until : time, optional
        Keeps the hits created from `since`, up to and including `until`.
    """
    options = Options(
        now=now,
        decay=decay,
        baseline=baseline,
        columns=columns,
        distance=distance,
        normalize=normalize,
        min_similarity=min_similarity,
        missing_age_days=missing_age_days,
        since=since,
        until=until,
    )
    return rank_table(as_table(hits), None if k is None else read_k(k), options)


def rank_table(
    table: Records | Frame, k: int | None, options: Options, *, is_whole: bool = False
) -> Reranked:
    """Rerank with checked options. `is_whole` says that the store has no other rows."""
    if not isinstance(table, Fetched):
        fields = find_fields(table, options.columns, options.fields, REQUIRED_FIELDS)
        return _rank(table, fields, k, options, is_whole)
    fields = table.read(options)
    try:
        return _rank(table, fields, k, options, is_whole)
    except (TypeError, ValueError):
        fields = table.mend(fields, options)
    return _rank(table, fields, k, options, is_whole)


def _rank(
    table: Records | Frame,
    fields: dict[str, ColumnData],
    k: int | None,
    options: Options,
    is_whole: bool,
) -> Reranked:
    similarity, is_best_first = read_similarities(
        fields["similarity"], options.distance, options.normalize
    )
    facts = read_facts(fields, options.columns, len(similarity))
    judged = judge_hits(facts, similarity, options, fields, options.columns)
    baseline = options.baseline
    if baseline is None:
        baseline = baseline_of_scores(similarity if is_best_first else np.sort(similarity)[::-1])
    types, importance = fields.get("memory_type"), fields.get("importance")
    request = Request(
        age_days=judged.scored_age_days,
        types=NO_NAMES if types is None else read_names(types, "memory_type"),
        importance=None if importance is None else read_number_field(importance),
        policy=options.policy,
        k=len(similarity) if k is None else k,
        where=judged.standing,
        baseline=baseline,
    )
    try:
        selection = kernels.active.select(similarity, len(similarity), request, 0, 1)
    except BadRow as bad:
        name = bad.constraint.argument
        raise bad_value(name, bad.row, value_at(fields[name], bad.row)) from None
    best = kernels.active.rank(selection, request.k, None)
    if is_whole or not is_best_first or not is_scored_by_store(table, options):
        exact = is_whole and is_best_first
    else:
        exact = _is_settled(best, request.k, similarity, facts, options)

    if isinstance(table, Records):
        result = Reranked(hits_of(table.items, best, judged.age_days))
    else:
        rows, best.ids = best.ids, np.arange(len(best))
        result = Reranked(hits_of(table.rows(rows.tolist()), best, judged.age_days[rows]))
    result.exact, result.baseline = exact, baseline
    return result


def is_scored_by_store(table: Records | Frame, options: Options) -> bool:
    """A function may give any score to a row that was not fetched, however weak its match."""
    return not callable(options.columns.similarity) or isinstance(table, Fetched)


def _is_settled(
    best: Ranking, k: int, similarity: Floats, facts: HitFacts, options: Options
) -> bool:
    """Whether no row that is less similar than the last hit could change the best k."""
    if not len(similarity):
        return False
    if facts.subject is not None and any(map(math.isfinite, facts.subject[best.ids].tolist())):
        return False  # any row at all could be the replacement of a hit that has a subject
    least_fetched = similarity.item(-1)
    if k == 0 or least_fetched < options.min_similarity:
        return True
    if len(best.ids) < k:
        return False
    # No row, pinned or not, scores more than a brand-new one of full importance. Without a
    # Blend, that is its similarity.
    best_unfetched = least_fetched
    if options.policy.weights is not None:
        best_unfetched = adjusted_similarity(
            least_fetched, 0.0, decay=options.decay, importance=1.0
        )
    return best.adjusted_similarity.item(-1) >= best_unfetched
