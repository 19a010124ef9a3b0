"""The k best rows, from similarities or straight from vectors."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ebbing import kernels
from ebbing.inputs.column import shared_length
from ebbing.inputs.errors import refusal
from ebbing.inputs.hints import Days, Many, Number
from ebbing.inputs.names import TypeCodes, read_names
from ebbing.inputs.numbers import read_mask, read_numbers
from ebbing.inputs.parameters import ANY_NUMBER, read_count, read_number
from ebbing.inputs.vectors import read_matrix, read_metric, read_query
from ebbing.kernels import threads
from ebbing.kernels.interface import (
    NO_NAMES,
    BadRow,
    CosineTotals,
    Ranking,
    Request,
    Source,
)
from ebbing.ranking.adjusted import read_importance
from ebbing.ranking.baseline import (
    SAMPLE_SCORES,
    Baseline,
    baseline_of_scores,
    baseline_of_vectors,
    read_baseline,
    uses_baseline,
)
from ebbing.ranking.policy import NO_DECAY, Decay, policy_of
from ebbing.ranking.table import DecayTable

# More than any table has rows, and small enough for a kernel to double.
_MAX_K = 2**56


def top_k(
    similarity: Number | Many,
    age_days: Days | Many,
    memory_type: str | Many | TypeCodes | None = None,
    *,
    k: int = 10,
    decay: Decay = DecayTable(),
    baseline: Baseline = "auto",
    importance: Number | Many | None = None,
    where: Many | None = None,
    min_similarity: float | None = None,
    workers: int = 1,
) -> Ranking:
    """Return the k rows with the highest `adjusted_similarity`. Ties go to the earlier row.

    Parameters
    ----------
    k : int
        Fewer matches give a shorter result.
    baseline : float or "auto"
        As in `rerank`. It is estimated from the rows that `where` keeps.
    where : boolean column, optional
        Keeps the rows in which it is true; a null is false.
    min_similarity : float, optional
        Keeps the rows whose raw similarity is at least this.

    Filters apply before the cut to k. The other arguments are those of `adjusted_similarity`.
    """
    raw = read_numbers(similarity, "similarity")
    request = _request(age_days, memory_type, k, decay, importance, where, min_similarity)
    rows = _rows(request, similarity=raw)
    given = read_baseline(baseline)
    try:
        if uses_baseline(request.policy):
            request.baseline = _estimate(raw, rows, request, workers) if given is None else given
        return _select(raw, rows, request, workers)
    except BadRow as bad:
        raise _refusal(bad, request, similarity=raw) from None


def _select(similarity: Source, rows: int, request: Request, workers: int) -> Ranking:
    kernel = partial(kernels.active.select, similarity, rows, request)
    parts = threads.run(kernel, rows // 2, workers)
    selection = parts[0] if len(parts) == 1 else np.concatenate(parts)
    best = kernels.active.rank(selection, request.k, None)
    best.baseline = request.baseline
    return best


def _estimate(similarity: Source, rows: int, request: Request, workers: int) -> float:
    """Find the best similarities before decay, and estimate the baseline from them."""
    undecayed = Request(
        age_days=0.0,
        types=NO_NAMES,
        importance=None,
        policy=NO_DECAY,
        k=SAMPLE_SCORES,
        where=request.where,
    )
    try:
        return baseline_of_scores(_select(similarity, rows, undecayed, workers).similarity)
    except BadRow:  # the selection that follows reports the first bad row, of any argument
        return 0.0


def search(
    vectors: Many,
    query: Many,
    age_days: Days | Many,
    memory_type: str | Many | TypeCodes | None = None,
    *,
    metric: str = "cosine",
    k: int = 10,
    decay: Decay = DecayTable(),
    baseline: Baseline = "auto",
    importance: Number | Many | None = None,
    where: Many | None = None,
    min_similarity: float | None = None,
    workers: int = 1,
) -> Ranking:
    """Return the exact `top_k` of a matrix's rows for a query. The matrix is not copied.

    Parameters
    ----------
    vectors : array of shape (rows, dim)
        float32, float64 or float16, with `dim` up to 4,096; memory-mapped or read-only too.
    query : array of shape (dim,)
    metric : {"cosine", "dot"}
        A zero vector has cosine 0.
    baseline : float or "auto"
        "auto" comes from the query's mean cosine with the rows that `where` keeps.

    The other arguments are those of `top_k`.
    """
    cosine = read_metric(metric) == "cosine"
    asked = read_query(query)
    matrix = read_matrix(vectors, "vectors", len(asked))
    request = _request(age_days, memory_type, k, decay, importance, where, min_similarity)
    _rows(request, vectors=matrix)
    given = read_baseline(baseline)
    raw = np.empty(len(matrix))
    kernel = partial(kernels.active.similarities, matrix, asked, cosine, request.where, raw)
    try:
        parts = threads.run(kernel, matrix.size // 16 + 4 * len(matrix), workers)
        if uses_baseline(request.policy):
            request.baseline = _estimate_from_cosines(parts) if given is None else given
        return _select(raw, len(raw), request, workers)
    except BadRow as bad:
        raise _refusal(bad, request, vectors=matrix, query=asked) from None


def _estimate_from_cosines(parts: Sequence[CosineTotals]) -> float:
    count, cosine_sum, log_scale_sum, lowest, highest = 0, 0.0, 0.0, math.inf, -math.inf
    for part in parts:
        count += part.vectors
        cosine_sum += part.cosine_sum
        log_scale_sum += part.log_scale_sum
        lowest, highest = min(part.lowest, lowest), max(part.highest, highest)
    if count == 0:
        return 0.0
    return baseline_of_vectors(count, cosine_sum / count, log_scale_sum / count, lowest == highest)


def read_k(k: object) -> int:
    return k if type(k) is int and 0 <= k <= _MAX_K else min(read_count(k, "k"), _MAX_K)


def read_min_similarity(value: object) -> float:
    return -math.inf if value is None else read_number(value, "min_similarity", ANY_NUMBER)


def _request(
    age_days: Any,
    memory_type: Any,
    k: int,
    decay: Decay,
    importance: Any,
    where: Any,
    min_similarity: float | None,
) -> Request:
    policy = policy_of(decay)
    return Request(
        age_days=read_numbers(age_days, "age_days", days=True),
        types=read_names(memory_type, "memory_type"),
        importance=read_importance(importance, policy),
        policy=policy,
        k=read_k(k),
        where=None if where is None else read_mask(where, "where"),
        min_similarity=read_min_similarity(min_similarity),
    )


def _rows(request: Request, **first: Source) -> int:
    rows = shared_length(
        **first,
        age_days=request.age_days,
        memory_type=request.types.codes,
        importance=request.importance,
        where=request.where,
    )
    return 1 if rows is None else rows


def _refusal(bad: BadRow, request: Request, **others: Source) -> ValueError:
    return refusal(bad, age_days=request.age_days, importance=request.importance, **others)
