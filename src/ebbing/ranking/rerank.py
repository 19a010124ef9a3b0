"""Reranks a backend's hits, as it returned them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Days, Number, Period, Table, Time
from ebbing.inputs.tables import Frame, Records, as_table
from ebbing.kernels.interface import Ranking
from ebbing.ranking._hits import Hit, hits_of
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import Baseline
from ebbing.ranking.explaining import Dropped, dropped_hits
from ebbing.ranking.exploring import log_search
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.fusion import Fused
from ebbing.ranking.limiting import Limiter
from ebbing.ranking.options import DEFAULT_COLUMNS, Options
from ebbing.ranking.policy import Decay
from ebbing.ranking.scoring import Scoring, score_hits, take
from ebbing.ranking.search_log import SearchLog
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import read_k


class Reranked(list[Hit]):
    """Hits, best first.

    Attributes
    ----------
    exact : bool
        Whether no row that the store left unfetched could change this result, given that the hits
        were its best. It is false if they did not come best first.
    baseline : float
        Only the part of each similarity above this was decayed.
    search_id : str or None
        What `Log.needed` knows this search by, if it was logged.
    explored : bool
        Whether the log had it ranked by another decay, which each hit's `explain()` names.
    """

    __slots__ = ("_dropped", "baseline", "exact", "explored", "search_id")
    exact: bool
    baseline: float
    search_id: str | None
    explored: bool
    _dropped: Iterable[Dropped]

    @property
    def dropped(self) -> list[Dropped]:
        """The `item` and `reason` of each hit that a rule removed. The cut to k is not a rule."""
        return list(self._dropped)


def rerank(
    hits: Table,
    *,
    k: int | None = None,
    now: Time | None = None,
    decay: Decay = DecayTable(),
    baseline: Baseline = "auto",
    columns: Columns = DEFAULT_COLUMNS,
    distance: str | None = None,
    normalize: str | None = None,
    min_similarity: float | None = None,
    missing_age_days: Days | None = None,
    since: Time | None = None,
    until: Time | None = None,
    around: Period | None = None,
    as_of: Time | None = None,
    max_per_group: int | None = None,
    max_overlap: float | None = None,
    budget: Number | None = None,
    cost: Callable[[Any], Number] | None = None,
    log: SearchLog | None = None,
) -> Reranked:
    """Order a backend's hits by adjusted similarity, and return its own objects.

    Tombstones are dropped, and pinned hits do not decay. Where `columns` names those fields, a
    hit is also dropped if it has expired, is superseded, or shares its subject with a newer hit.

    Parameters
    ----------
    hits : table
        A list of dicts or objects, what `fuse` gave, or a dict of arrays or a data frame, whose
        rows come back as dicts. It needs `similarity` and `created_at`.
    k : int, optional
        How many to return; by default, all. Every filter comes before this cut.
    now : time, optional
    decay : curve, DecayTable, Blend or None
    baseline : float or "auto"
        What an unrelated memory scores. Only the part of a score above it decays. By default it
        is estimated from the hits, and is 0 unless their scores are crowded.
    columns : Columns
        Where the fields are. Fused hits default to the columns that `fuse` was given.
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
    around : time or (start, end), optional
        A hit fades with its distance from this period, in place of its age.
    as_of : time, optional
        Answers with what was true then. It takes the place of `now`.
    max_per_group : int, optional
        Keeps at most this many hits of each ``Columns(group=...)``.
    max_overlap : float, optional
        Drops a hit whose ``Columns(embedding=...)`` has a higher cosine with a better hit's.
    budget : float, optional
        Keeps the best hits whose costs add up to at most this. One that does not fit is skipped.
    cost : function of a hit's item, optional
        Such as its number of tokens.
    log : backtest.Log, optional
        Keeps the search for a backtest, and has a share of searches rank by another decay.
    """
    if columns is DEFAULT_COLUMNS and isinstance(hits, Fused):
        columns = hits.columns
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
        around=around,
        as_of=as_of,
        max_per_group=max_per_group,
        max_overlap=max_overlap,
        budget=budget,
        cost=cost,
        log=log,
    )
    return rank_table(as_table(hits), None if k is None else read_k(k), options)


def rank_table(
    table: Records | Frame,
    k: int | None,
    options: Options,
    *,
    is_whole: bool = False,
    is_final: Callable[[Reranked], bool] | None = None,
) -> Reranked:
    """Rerank with checked options. `is_whole` says that the store has no other rows.

    A caller that may go on to fetch more says by `is_final` which result it will keep. Only that
    one is logged, and perhaps explored, so the depth of a fetch never depends on the log's draw.
    """
    if options.limits is None:
        best, scoring = score_hits(table, k, options)
        is_full = len(best.ids) == k
    else:
        ranked, scoring = score_hits(table, None, options)
        limiter = Limiter(table, options.limits, options.columns, scoring.judged.standing)
        best = take(ranked, limiter.first_admitted(ranked.ids.tolist(), k))
        is_full = len(best.ids) == k or limiter.is_spent
    result = _result(table, best, scoring, is_full, is_whole)
    if options.log is not None and (is_final is None or is_final(result)):
        search_id, shown, scoring = log_search(options.log, table, k, best, scoring)
        if shown is not best:
            result = _result(table, shown, scoring, is_full, is_whole)
            result.explored = True
        result.search_id = search_id
    return result


def _result(
    table: Records | Frame, best: Ranking, scoring: Scoring, is_full: bool, is_whole: bool
) -> Reranked:
    options = scoring.options
    if isinstance(table, Records):
        result = Reranked(hits_of(table.items, best, scoring))
    else:
        rows = best.ids.tolist()
        result = Reranked(hits_of(dict(zip(rows, table.rows(rows), strict=True)), best, scoring))
    result.exact = scoring.is_best_first and (
        is_whole or (is_scored_by_store(table, options) and _is_settled(best, is_full, scoring))
    )
    result.baseline, result.search_id, result.explored = scoring.baseline, None, False
    result._dropped = dropped_hits(table, scoring.judged.standing)  # noqa: SLF001
    return result


def is_scored_by_store(table: Records | Frame, options: Options) -> bool:
    """A function or a fusion may give any score to a row that was not fetched."""
    if isinstance(table, Fused):
        return False
    return not callable(options.columns.similarity) or isinstance(table, Fetched)


def _is_settled(best: Ranking, is_full: bool, scoring: Scoring) -> bool:
    """Whether no row that is less similar than the last hit could change the result."""
    similarity, subject, options = scoring.similarity, scoring.facts.subject, scoring.options
    if not len(similarity):
        return False
    if subject is not None and any(map(math.isfinite, subject[best.ids].tolist())):
        return False  # any row at all could be the replacement of a hit that has a subject
    least_fetched = similarity.item(-1)
    if least_fetched < options.min_similarity:
        return True
    if not is_full or not len(best.ids):
        return is_full
    # No row, pinned or not, scores more than a brand-new one of full importance. Without a
    # Blend, that is its similarity.
    best_unfetched = least_fetched
    if options.policy.weights is not None:
        best_unfetched = adjusted_similarity(
            least_fetched, 0.0, decay=options.decay, importance=1.0
        )
    return best.adjusted_similarity.item(-1) >= best_unfetched
