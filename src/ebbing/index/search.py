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
from ebbing.kernels.stored import Stored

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
    listed = None if options.ids is None else storage.ids.rows_of(options.ids)
    rows = listed if options.types is None else _rows_of_types(stored, size, listed, options.types)
    if options.baseline is None and storage.directions is not None:
        baselines = storage.directions.baselines(queries, stored, size)
    else:
        baselines = [options.baseline or 0.0] * (queries.size // storage.dim)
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
    for number, selection in enumerate(parts[0]):
        if len(parts) > 1:
            selection = np.concatenate([part[number] for part in parts])
        ranking = kernels.active.rank(selection, options.k, stored.arrays.order)
        ranking.ids = storage.ids.ids_of(ranking.ids)
        ranking.baseline = baselines[number]
        rankings.append(ranking)
    return rankings


def _rows_of_types(
    stored: Stored, size: int, rows: Integers | None, wanted: set[str]
) -> Integers | Booleans:
    """List or flag the rows of the wanted types, among `rows` or else among the first `size`."""
    codes = stored.arrays.type_codes[slice(size) if rows is None else rows]
    known = stored.code_of_type
    kept = [known[name] for name in wanted if name in known] + [-1] * ("" in wanted)
    keep = np.isin(codes, np.array(kept, np.int32), kind="sort")  # the default is slow for a few
    if rows is not None:
        return rows.compress(keep)
    # With flags a scan reads adjacent rows in place. A list is quicker if few rows are kept.
    return keep if 8 * np.count_nonzero(keep) > len(keep) else np.flatnonzero(keep)
