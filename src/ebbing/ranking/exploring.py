"""Hands a ranked table to `log=`, and ranks it again if the log draws another decay."""

import copy
import dataclasses
import math
from typing import Any

import numpy as np

from ebbing.inputs.column import to_list
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.tables import Frame, Records, find_fields
from ebbing.kernels.interface import Floats, Ranking
from ebbing.ranking.baseline import baseline_of_scores, uses_baseline
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.options import Options
from ebbing.ranking.policy import Blend, Decay, policy_of
from ebbing.ranking.scoring import Scoring, take, weighted
from ebbing.ranking.search_log import LoggedSearch, SearchLog
from ebbing.ranking.top import top_k

_FIELDS = ("id", "owner", "memory_type")


def best_under(
    decay: Decay,
    k: int,
    baseline: float,
    similarity: Floats,
    days: Floats,
    *,
    types: TypeCodes | None = None,
    weight: Floats | None = None,
    where: Any = None,
) -> Ranking:
    """Rank a search's candidates by some decay: to explore it, or to see what it would show."""
    depth = k if weight is None else len(days)
    best = top_k(similarity, days, types, k=depth, decay=decay, baseline=baseline, where=where)
    if weight is None:
        return best
    level = 0.0 if isinstance(decay, Blend) else baseline
    best.adjusted_similarity = weighted(best.adjusted_similarity, weight[best.ids], level)
    return take(best, np.lexsort((best.ids, -best.adjusted_similarity))[:k])


def log_search(
    log: SearchLog, table: Records | Frame, k: int | None, best: Ranking, scoring: Scoring
) -> tuple[str | None, Ranking, Scoring]:
    """Return the search's id, if it can be logged, with the hits to show and their scoring."""
    options, similarity = scoring.options, scoring.similarity
    if not k or options.limits is not None or options.around is not None:
        log.pass_over("they have no k, or have around, a budget, max_per_group or max_overlap")
        return None, best, scoring
    if "importance" in options.fields:
        log.pass_over("their Blend has an importance_weight")
        return None, best, scoring
    if not len(similarity):
        return None, best, scoring
    if (draw := log.draw(options.decay)) is None:
        return log.add(None), best, scoring
    closest = 0 if scoring.is_best_first else int(similarity.argmax())
    try:
        ids, types, owner = _identities(table, scoring, closest)
    except Exception as error:  # noqa: BLE001 - with no log, these fields would not have been read
        log.pass_over(f"reading an id, an owner or a type raised {type(error).__name__}")
        return None, best, scoring
    if ids is None:
        log.pass_over("their hits have no id; name its field in Columns(id=...)")
        return None, best, scoring

    baseline = scoring.baseline if uses_baseline(options.policy) else options.given_baseline
    standing, weight = scoring.judged.standing, scoring.weight
    if weight is not None and options.decay is None:  # weights need a baseline too
        baseline = scoring.baseline
    if draw.is_explored:
        if baseline is None:
            baseline = baseline_of_scores(np.sort(similarity)[::-1])
        best = best_under(
            draw.decay, k, baseline, similarity, scoring.days, weight=weight, where=standing > 0
        )
        explored = _with_decay(options, draw.decay)
        scoring = dataclasses.replace(scoring, options=explored, baseline=baseline)
    search = LoggedSearch(
        asked_at=options.now,
        served=options.decay,
        explore=draw.explore,
        k=k,
        baseline=math.nan if baseline is None else baseline,
        owner=owner,
        similarity=similarity.tobytes(),
        days=scoring.days.tobytes(),
        standing=standing.tobytes(),
        weight=None if weight is None else weight.tobytes(),
        types=types,
        shown_rows=best.ids.tobytes(),
        shown_ids=[ids[row] for row in best.ids.tolist()],
        closest_id=ids[closest],
    )
    return log.add(search), best, scoring


def _identities(
    table: Records | Frame, scoring: Scoring, closest: int
) -> tuple[list[Any] | None, list[Any] | None, Any]:
    """Return each hit's id and type, and the closest hit's owner. A fit may need the types."""
    wanted = _FIELDS if scoring.types is None else _FIELDS[:2]
    found: dict[str, Any] = find_fields(table, scoring.options.columns, wanted)
    types = found.get("memory_type", scoring.types)
    if isinstance(table, Frame):  # the caller may go on to change its lists
        found = {field: to_list(column) for field, column in found.items()}
        types = None if types is None else to_list(types).copy()
    ids = found.get("id")
    if isinstance(table, Fetched) and table.id_of and table.id_of(table.items[0]) is not None:
        ids = list(map(table.id_of, table.items))
    return ids, types, found["owner"][closest] if "owner" in found else None


def _with_decay(options: Options, decay: Decay) -> Options:
    changed = copy.copy(options)
    changed.decay, changed.policy = decay, policy_of(decay)
    return changed
