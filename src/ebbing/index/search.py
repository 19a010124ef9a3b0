"""Runs the search kernel over an index's rows. The caller holds the lock for reading."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.index.arguments import SearchOptions
from ebbing.index.storage import Storage
from ebbing.inputs.errors import refusal, shown
from ebbing.kernels import threads
from ebbing.kernels.interface import BadRow, Booleans, Integers, Ranking
from ebbing.ranking.baseline import baseline_of_vectors
from ebbing.ranking.top import best_of

# Queries in one pass over the rows; their 8-bit copies then stay in the second-level cache.
_BATCH = 256


def search_many(storage: Storage, queries: NDArray[Any], options: SearchOptions) -> list[Ranking]:
    return [
        ranking
        for first in range(0, len(queries), _BATCH)
        for ranking in search(storage, queries[first : first + _BATCH], options, first)
    ]


def search(
    storage: Storage, queries: NDArray[Any], options: SearchOptions, first_query: int = 0
) -> list[Ranking]:
    """Answer one query, or some rows of a matrix of them, in one pass."""
    stored, size = storage.stored, len(storage.ids)
    rows = _matching_rows(storage, options)
    baselines = _baselines(storage, queries, options)
    kernel = partial(kernels.active.search_stored, stored, size, rows, queries, baselines, options)
    work = (size if rows is None else len(rows)) * (queries.size + 7 * storage.dim + 512) // 400
    work //= 1 if stored.basis is None else 3
    try:
        parts = threads.run(
            kernel if options.workers == 1 else storage.lock.share(kernel), work, options.workers
        )
    except BadRow as bad:
        if bad.constraint.argument == "query":
            bad.row += first_query
            raise refusal(bad, query=queries) from None
        (key,) = storage.ids.ids_of(np.array([bad.row]))
        raise ValueError(
            f"this Blend has an importance_weight, but id {shown(key)} has no importance"
        ) from None
    rankings = []
    for baseline, *selections in zip(baselines, *parts, strict=True):
        ranking = best_of(selections, options.k, stored.arrays.order)
        ranking.ids = storage.ids.ids_of(ranking.ids)
        ranking.baseline = baseline
        rankings.append(ranking)
    return rankings


def _baselines(storage: Storage, queries: NDArray[Any], options: SearchOptions) -> list[float]:
    directions = storage.directions
    if options.baseline is not None or directions is None:
        return [options.baseline or 0.0] * (queries.size // storage.dim)
    are_identical = directions.are_identical(storage.stored, len(storage.ids))
    return [
        baseline_of_vectors(directions.count, mean_cosine, mean_log_scale, are_identical)
        for mean_cosine, mean_log_scale in directions.means(queries)
    ]


def _matching_rows(storage: Storage, options: SearchOptions) -> Integers | Booleans | None:
    """List or flag the rows that the filters by id and type keep, or None if there is neither."""
    rows = None if options.ids is None else storage.ids.rows_of(options.ids)
    if (wanted := options.types) is None:
        return rows
    stored = storage.stored
    codes = stored.arrays.type_codes[slice(len(storage.ids)) if rows is None else rows]
    known = stored.code_of_type
    kept = [known[name] for name in wanted if name in known] + [-1] * ("" in wanted)
    keep = np.isin(codes, np.array(kept, np.int32), kind="sort")  # the default is slow for a few
    if rows is not None:
        return rows.compress(keep)
    # With flags a scan reads adjacent rows in place. A list is quicker if few rows are kept.
    return keep if 8 * np.count_nonzero(keep) > len(keep) else np.flatnonzero(keep)
