"""`ranking`: replays queries under each candidate decay, and fits one to them."""

import dataclasses
from collections.abc import Iterable
from datetime import UTC, tzinfo
from typing import Any, cast

import numpy as np

from ebbing.backtest import validation
from ebbing.backtest.history import History
from ebbing.backtest.logged_history import LoggedHistory
from ebbing.backtest.ranking_report import RankingReport
from ebbing.backtest.table_fit import TableFit
from ebbing.backtest.vector_history import VectorHistory
from ebbing.inputs.fields import Columns, Place, require_columns
from ebbing.inputs.hints import Days, Many, Table, Time
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.parameters import read_count
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import Baseline, read_baseline
from ebbing.ranking.curves import Exponential
from ebbing.ranking.options import Options
from ebbing.ranking.policy import Blend, Decay, policy_of
from ebbing.ranking.table import DecayTable

_HALF_LIVES = (365, 90, 30, 7)
_FLOORS = (0.9, 0.7, 0.5, 0.0)


def ranking(
    vectors: Many | Table,
    created_at: Many | None = None,
    queries: Many | Place = None,
    asked_at: Time | Many | Place = None,
    needed: Iterable[Any] | Place = None,
    *,
    memory_type: str | Many | TypeCodes | None = None,
    candidates: Iterable[Decay] | None = None,
    fit: bool | None = None,
    k: int = 10,
    baseline: Baseline = "auto",
    importance: Many | None = None,
    owner: Many | None = None,
    asked_by: Many | Place = None,
    metric: str = "cosine",
    unit: str = "s",
    tz: tzinfo | str = UTC,
    columns: Columns | None = None,
    distance: str | None = None,
    normalize: str | None = None,
    min_similarity: float | None = None,
    missing_age_days: Days | None = None,
) -> RankingReport:
    """Fit a decay to what past queries needed, and recommend it, a candidate or none.

    Pass vectors, as below, or one table of logged hits: ``ranking(hits)``. It has a row for each
    hit, with `query`, `asked_at`, `score`, `created_at`, `needed` and perhaps `memory_type` and
    `owner`. Then `queries`, `asked_at`, `needed` and `asked_by` can name those fields, and
    `columns` the others. Each query's hits are ranked as `rerank` would have ranked them then.

    Parameters
    ----------
    vectors, created_at, memory_type, importance
        The memories. A query sees only those that existed when it was asked. With types the fit
        is a `DecayTable`, and without them a curve.
    queries, asked_at
    needed : for each query, the row numbers of the memories that it needed
    candidates : decays, optional
        By default a grid of half-lives and floors, and the default table. None is always one.
    fit : bool, optional
        Whether to fit a decay too. By default it does unless `candidates` are given.
    baseline : float or "auto"
        What an unrelated memory scores. By default each query gets the baseline that `rerank`
        would estimate from its hits, or `search` from the vectors. A `Blend` has none.
    owner, asked_by : columns, optional
        For each memory and each query, whose it is. A query then sees only its owner's memories.
    k, metric, unit, tz
        As in `search` and `days_since`.
    columns, distance, normalize, min_similarity, missing_age_days
        For logged hits, as in `rerank`.
    """
    k = read_count(k, "k", least=1)
    decays = _read_candidates(candidates)
    blends = [decay for decay in decays if isinstance(decay, Blend)]
    given = read_baseline(baseline)
    searches: dict[str, Any]
    searches = {"queries": queries, "asked_at": asked_at, "needed": needed, "asked_by": asked_by}
    memories = {"memory_type": memory_type, "importance": importance, "owner": owner}
    rerank_options: dict[str, Any] = {
        "distance": distance,
        "normalize": normalize,
        "min_similarity": min_similarity,
        "missing_age_days": missing_age_days,
    }
    history: History
    if created_at is None and not (isinstance(vectors, np.ndarray) and vectors.ndim == 2):
        _refuse(memories, "goes with vectors; name a field of logged hits in columns=")
        options = _read_options(_with_times(columns, unit, tz), bool(blends), rerank_options)
        history = LoggedHistory(cast(Table, vectors), options, searches, given)
    else:
        _refuse({"columns": columns, **rerank_options}, "goes with logged hits, not vectors")
        if any(each is None for each in (created_at, queries, asked_at, needed)):
            raise TypeError("with vectors, pass created_at, queries, asked_at and needed")
        history = VectorHistory(
            vectors,
            created_at,
            **searches,
            **memories,
            metric=metric,
            baseline=given,
            unit=unit,
            tz=tz,
        )
    for blend in blends:
        # This raises an error that names a bad importance's row in the caller's data.
        adjusted_similarity(1.0, 0.0, decay=blend, importance=history.importance)
    return _report(history, decays, k, given, fit=candidates is None if fit is None else fit)


def _report(
    history: History, decays: list[Decay], k: int, baseline: float | None, *, fit: bool
) -> RankingReport:
    count, depth = len(history.asked_by), min(k, max(history.max_hits, 1))
    is_enough = count >= validation.MIN_QUERIES
    folds = validation.folds_of(history.asked_by)
    fits: list[Decay] = []  # to all the queries, and then without each fold
    if fit and is_enough:
        fitter = TableFit(history, depth)
        fits = list(map(fitter.fit, [np.ones(count, np.bool_), *folds.training_sets()]))
    ranks = validation.replay(history, [*decays, *fits], depth)

    trials = {}
    if fits:
        trials["fitted"] = validation.cross_validate(history, folds, fits[0], fits[1:], ranks)
    if is_enough:
        given = {decay: ranks[decay] for decay in decays}
        trials["best_candidate"] = validation.best_candidate(history, folds, given)
    reported = {decay: ranks[decay] for decay in [*decays, *fits[:1]]}
    return RankingReport(history, reported, k, baseline, folds, trials)


def _read_candidates(candidates: Iterable[Decay] | None) -> list[Decay]:
    if candidates is None:
        grid = [Exponential(days, floor) for floor in _FLOORS for days in _HALF_LIVES]
        candidates = [DecayTable(), *grid]
    decays = [None, *(candidates if isinstance(candidates, Iterable) else [candidates])]
    for decay in decays:
        policy_of(decay)
    return list(dict.fromkeys(decays))


def _read_options(columns: Columns, has_blend: bool, others: dict[str, Any]) -> Options:
    """Check `rerank`'s options, under a decay that lets them name every field that is read."""
    if columns.importance is not None and not has_blend:
        raise ValueError(
            "Columns(importance=...) counts only in a Blend; pass candidates=[Blend(..., "
            "importance_weight=...)], or leave importance out"
        )
    decay = Blend(DecayTable(), similarity_weight=1, recency_weight=1)
    return Options(decay=decay, columns=columns, **others)


def _with_times(columns: Columns | None, unit: str, tz: tzinfo | str) -> Columns:
    """Let `unit` and `tz` be given either on their own or in `columns`."""
    columns = Columns() if columns is None else require_columns(columns)
    return dataclasses.replace(
        columns, unit=columns.unit if unit == "s" else unit, tz=columns.tz if tz is UTC else tz
    )


def _refuse(arguments: dict[str, Any], reason: str) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise TypeError(f"{name}= {reason}")
