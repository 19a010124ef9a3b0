"""`ranking`: replays queries under each candidate decay, and fits one to them."""

import dataclasses
from collections.abc import Iterable
from datetime import UTC, tzinfo
from typing import Any, Literal, cast

import numpy as np

from ebbing.backtest import validation
from ebbing.backtest.history import History
from ebbing.backtest.log import Log
from ebbing.backtest.logged_history import LoggedHistory
from ebbing.backtest.ranking_replay import exposure, replay
from ebbing.backtest.ranking_report import Findings, RankingReport
from ebbing.backtest.table_fit import TableFit
from ebbing.backtest.vector_history import VectorHistory
from ebbing.inputs.fields import Columns, Place, require_columns
from ebbing.inputs.hints import Days, Many, Table, Time
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.parameters import read_choice, read_count
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import Baseline, read_baseline
from ebbing.ranking.curves import Exponential
from ebbing.ranking.options import Options
from ebbing.ranking.policy import Blend, Decay, policy_of
from ebbing.ranking.table import DecayTable

_HALF_LIVES = (365, 90, 30, 7)
_FLOORS = (0.9, 0.7, 0.5, 0.0)
# A decay is taken as the served one if it gives the likeliest hits of this share of the queries.
_SHARE_TO_MATCH = 0.9


def ranking(
    vectors: Log | Many | Table,
    created_at: Many | None = None,
    queries: Many | Place = None,
    asked_at: Time | Many | Place = None,
    needed: Iterable[Any] | Place = None,
    *,
    memory_type: str | Many | TypeCodes | None = None,
    candidates: Iterable[Decay] | None = None,
    fit: bool | None = None,
    served: Decay | Literal["auto"] = "auto",
    k: int | None = None,
    baseline: Baseline = "auto",
    importance: Many | None = None,
    owner: Many | None = None,
    asked_by: Many | Place = None,
    shown: Place = None,
    chance: Place = None,
    metric: str = "cosine",
    unit: str = "s",
    tz: tzinfo | str = UTC,
    columns: Columns | None = None,
    distance: str | None = None,
    normalize: str | None = None,
    min_similarity: float | None = None,
    missing_age_days: Days | None = None,
) -> RankingReport:
    """Fit a decay to what past queries needed, and say whether to leave the served one for it.

    Pass a `Log`, vectors as below, or a table of logged hits. The table has a row for each hit,
    with `query`, `asked_at`, `score`, `created_at`, `needed` and perhaps `memory_type` and `owner`.
    If a need could be recorded only for a hit that was shown, it must also have `shown` and
    `chance`. `queries`, `asked_at`, `needed`, `asked_by`, `shown` and `chance` can name those
    fields, and `columns` the others. Each query's hits are ranked as `rerank` would rank them.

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
    served : decay or "auto"
        The decay in use, from which gains are measured. By default it is the one that a `Log`
        served last, or the one that explains a table's `shown`, or else None.
    baseline : float or "auto"
        What an unrelated memory scores. By default each query gets the baseline that `rerank`
        would estimate from its hits, or `search` from the vectors. A `Blend` has none.
    owner, asked_by : columns, optional
        For each memory and each query, whose it is. A query then sees only its owner's memories.
    k : int, optional
        By default that of a `Log`, or else 10.
    metric, unit, tz
        As in `search` and `days_since`.
    columns, distance, normalize, min_similarity, missing_age_days
        For logged hits, as in `rerank`.
    """
    if isinstance(served, str):
        read_choice(served, "served", ["auto"])
        served = "auto"
    if isinstance(vectors, Log):
        named = {"created_at": created_at, "columns": columns}
        _refuse(named | {"distance": distance, "normalize": normalize}, "does not go with a Log")
        log = vectors.read()
        vectors, columns, unit = log.hits, Columns(weight="weight"), "s"
        k, served = log.k if k is None else k, log.served if served == "auto" else served
    k = read_count(10 if k is None else k, "k", least=1)
    decays = _read_candidates(candidates)
    if not isinstance(served, str):
        decays = _read_candidates([*decays, served])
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
    exposed = {"shown": shown, "chance": chance}
    if created_at is None and not (isinstance(vectors, np.ndarray) and vectors.ndim == 2):
        _refuse(memories, "goes with vectors; name a field of logged hits in columns=")
        options = _read_options(_with_times(columns, unit, tz), bool(blends), rerank_options)
        history = LoggedHistory(cast(Table, vectors), options, searches | exposed, given)
        given = history.fixed_baseline
    else:
        _refuse(
            {"columns": columns, **rerank_options, **exposed}, "goes with logged hits, not vectors"
        )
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
    if isinstance(served, str):
        served = None if history.needs.chance is None else _infer_served(history, decays, k)
    findings = _test(history, decays, served, k, fit=candidates is None if fit is None else fit)
    return RankingReport(history, findings, k, given)


def _infer_served(history: History, candidates: list[Decay], k: int) -> Decay:
    decays = list(dict.fromkeys([*candidates, DecayTable(), *DecayTable().curves.values()]))
    shares = [exposure(history, each, _depth(history, k)).is_likeliest.mean() for each in decays]
    if max(shares) < _SHARE_TO_MATCH:
        raise ValueError(
            "this log cannot tell which decay was served, as no candidate gives the hits that it "
            "showed; pass served=, and the k and baseline that you ranked with"
        )
    return decays[int(np.argmax(shares))]


def _depth(history: History, k: int) -> int:
    return min(k, max(history.max_hits, 1))


def _test(history: History, decays: list[Decay], served: Decay, k: int, *, fit: bool) -> Findings:
    """Fit a decay, and compare it and the best of `decays` with `served` on held-out questions."""
    depth, left_out, explored = _depth(history, k), 0, None
    if isinstance(history, LoggedHistory) and history.needs.chance is not None:
        # Where the served decay's own hits could not be shown, any other would seem to beat it.
        seen = exposure(history, served, depth)
        if not seen.could_be_shown.any():
            raise ValueError(
                f"this log cannot tell: none of its searches could show the served decay's top {k};"
                " pass the served=, k= and baseline= that you ranked with"
            )
        history.keep_only(seen.could_be_shown)
        left_out = int(np.count_nonzero(~seen.could_be_shown))
        explored = float(seen.chance_of_others[seen.could_be_shown].clip(0, 1).sum())

    is_enough = history.question.max() + 1 >= validation.MIN_QUESTIONS
    folds = validation.folds_of(history)
    fits: list[Decay] = []  # to all the queries, and then without each fold
    if fit and is_enough:
        everything = np.ones(len(history.question), np.bool_)
        fits = list(map(TableFit(history, depth).fit, [everything, *folds.training_sets()]))
    ranks = replay(history, [*decays, served, *fits], depth)
    judge = validation.Validation(history, folds, served, ranks)
    fitted = judge.trial(fits[0], fits[1:]) if fits else None
    # The served decay comes first, so that it wins ties.
    best = judge.best_candidate(list(dict.fromkeys([served, *decays]))) if is_enough else None
    return Findings(
        served=served,
        ranks={decay: ranks[decay] for decay in [*decays, served, *fits[:1]]},
        folds=folds,
        fitted=fitted,
        best_candidate=best,
        chosen=judge.recommend(fitted, best) if best else None,
        possible_gain=max(judge.possible_gain(decays), fitted.recall_gain.high if fitted else 0),
        left_out=left_out,
        explored=explored,
    )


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
