"""Turns a log's batches into a table of hits, and works out the chance that each had."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.backtest.log_format import HIT, NEED, NO_MEMORY, SEARCH, SHOWN, WEIGHT, Batch
from ebbing.inputs.names import TypeCodes
from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Integers
from ebbing.ranking.baseline import baseline_of_scores
from ebbing.ranking.exploring import best_under
from ebbing.ranking.policy import Decay, decay_from_dict

# Embedding services give one text slightly different vectors, so repeats differ by up to this.
_SAME_SIMILARITY = 1e-3
# A tiny stability can put an age beyond any date. This is a thousand years.
_MAX_DAYS = 365_000


class LoggedHits(NamedTuple):
    """What a log holds.

    Attributes
    ----------
    hits : dict of arrays
        A row for each candidate of each search for which `needed` was called. The fields are
        `query`, `question` (which repeats share), `asked_at`, `asked_by`, `baseline`,
        `similarity`, `created_at`, `memory_type`, `weight`, `shown`, `chance` and `needed`.
        Pins and stability are already in `created_at`, and dropped hits are left out.
    served : decay or None
        That of the latest search.
    k : int
        The most common.
    searches : int
        All that the log holds, with or without a call of `needed`.
    unmatched : int
        The ids given to `needed` that their search did not show. They are ignored.
    """

    hits: dict[str, NDArray[Any]]
    served: Decay
    k: int
    searches: int
    unmatched: int


class _Setting(NamedTuple):
    k: int
    decays: list[Decay]  # the served one first
    chances: list[float]


class _Search(NamedTuple):
    row: Any  # a SEARCH
    setting: _Setting
    hits: NDArray[Any]
    names: NDArray[Any]
    types: TypeCodes
    weight: Floats
    shown: NDArray[Any]


def logged_hits(batches: list[Batch], name: str) -> LoggedHits:
    """Join needs to searches by id, since either may have been written first."""
    needs = defaultdict(set)
    for search_id, memory in np.frombuffer(b"".join(b.needs for b in batches), NEED).tolist():
        needs[search_id].add(memory)
    searches = [search for batch in batches if batch.searches for search in _searches(batch)]
    if not searches:
        raise ValueError(f"{name} holds no searches; pass log= and k= to each search")
    labelled = [search for search in searches if search.row["id"].item() in needs]
    if not labelled:
        raise ValueError(
            f"{name} holds {len(searches):,} searches but no needs; call log.needed(hits, ids)"
        )

    parts, unmatched = [], 0
    for search in labelled:
        wanted = needs[search.row["id"].item()] - {NO_MEMORY}
        unmatched += len(wanted.difference(search.shown["memory"].tolist()))
        parts.append(_hits_of(search, wanted))
    hits = {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}
    if unmatched and not hits["needed"].any():
        raise ValueError(
            f"none of the ids given to needed is that of a hit that was shown, in {name}; "
            "pass the hits' own ids, and name their field in Columns(id=...)"
        )
    rows = np.array([search.row for search in labelled])
    query = np.arange(len(rows)).repeat([len(part["shown"]) for part in parts])
    best = np.array([search.hits["similarity"].max(initial=-1e300) for search in labelled])
    asked_at = rows["asked_at"][query]
    hits |= {
        "query": query,
        "question": _questions(rows, best)[query],
        "asked_by": rows["owner"].astype(np.int64)[query],
        "asked_at": asked_at / 1e6,
        "created_at": (asked_at - np.minimum(hits.pop("days"), _MAX_DAYS) * MICROS_PER_DAY) / 1e6,
    }
    ((k, _),) = Counter(search.setting.k for search in labelled).most_common(1)
    return LoggedHits(hits, searches[-1].setting.decays[0], k, len(searches), unmatched)


def _searches(batch: Batch) -> Iterator[_Search]:
    settings = [
        _Setting(each["k"], [d and decay_from_dict(d) for d in each["decays"]], each["chances"])
        for each in json.loads(batch.settings)
    ]
    hits, shown = np.frombuffer(batch.hits, HIT), np.frombuffer(batch.shown, SHOWN)
    weight = np.frombuffer(batch.weights, WEIGHT) if batch.weights else np.ones(len(hits))
    labels = [name or None for name in json.loads(batch.types)]
    names, types = np.array(labels, object)[hits["type"]], TypeCodes(labels)[hits["type"]]
    first_hit = first_shown = 0
    for row in np.frombuffer(batch.searches, SEARCH):
        own = slice(first_hit, first_hit := first_hit + int(row["hits"]))
        own_shown = shown[first_shown : (first_shown := first_shown + int(row["shown"]))]
        setting = settings[row["setting"]]
        yield _Search(row, setting, hits[own], names[own], types[own], weight[own], own_shown)


def _hits_of(search: _Search, wanted: set[int]) -> dict[str, NDArray[Any]]:
    similarity, days = search.hits["similarity"].astype(float), search.hits["days"].astype(float)
    if math.isnan(baseline := float(search.row["baseline"])):
        baseline = baseline_of_scores(np.sort(similarity)[::-1])
    shown, needed = np.zeros((2, len(days)), np.bool_)
    for row, memory in search.shown.tolist():
        shown[row], needed[row] = True, memory in wanted

    counts = ~np.isnan(days)
    similarity, days, weight = similarity[counts], days[counts], search.weight[counts]
    (k, decays, chances), types = search.setting, search.types[counts]
    chance, cuts = np.zeros(len(days)), weight if (weight < 1).any() else None
    for decay, share in zip(decays, chances, strict=True):
        best = best_under(decay, k, baseline, similarity, days, types=types, weight=cuts)
        chance[best.ids] += share
    # An index may round a near tie the other way, but what it showed did have a chance.
    chance[shown[counts] & (chance == 0)] = max(chances)
    return {
        "similarity": similarity,
        "days": days,
        "memory_type": search.names[counts],
        "weight": weight,
        "baseline": np.full(len(days), baseline),
        "shown": shown[counts],
        "chance": chance.round(12),  # the shares of every decay add up to exactly 1
        "needed": needed[counts],
    }


def _questions(rows: NDArray[Any], best_similarity: Floats) -> Integers:
    """Give one number to an owner's searches whose closest memory is the same, and as close."""
    order = np.lexsort((best_similarity, rows["closest"], rows["owner"]))
    is_new = np.diff(best_similarity[order]) > _SAME_SIMILARITY
    for field in ("closest", "owner"):
        is_new |= np.diff(rows[field][order]) != 0
    question = np.empty(len(rows), np.int64)
    question[order] = np.append(0, is_new.cumsum())
    return question
