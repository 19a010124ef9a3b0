"""Runs the search kernel over an index's rows. The caller holds the lock for reading.

It is compiled because the interpreter would spend a tenth of a small search here.
"""

cimport numpy as cnp

from functools import partial

import numpy as np

from ebbing import kernels
from ebbing.inputs.errors import refusal, shown
from ebbing.kernels import threads
from ebbing.kernels.interface import BadRow

cnp.import_array()

cdef enum:
    # Queries in one pass over the rows; their 8-bit copies then stay in the second-level cache.
    BATCH = 256


def search(storage, cnp.ndarray queries, options, /):
    if cnp.PyArray_NDIM(queries) == 1:
        return search_in_one_pass(storage, queries, options, 0)
    return [
        ranking
        for first in range(0, len(queries), BATCH)
        for ranking in search_in_one_pass(storage, queries[first:first + BATCH], options, first)
    ]


cdef list search_in_one_pass(storage, cnp.ndarray queries, options, Py_ssize_t first_query):
    ids, stored, directions = storage.ids, storage.stored, storage.directions
    active, baseline, workers = kernels.active, options.baseline, options.workers
    cdef Py_ssize_t i, size = len(ids), dim = storage.dim, count = cnp.PyArray_SIZE(queries) // dim
    rows = None if options.ids is None else ids.rows_of(options.ids)
    if options.types is not None:
        rows = rows_of_types(stored, size, rows, options.types)
    cdef list baselines
    if baseline is None and directions is not None:
        baselines = directions.baselines(queries, stored, size)
    else:
        baselines = [baseline or 0.0] * count

    kernel = partial(active.search_stored, stored, size, rows, queries, baselines, options)
    cdef long long work = size if rows is None else len(rows)
    work = work * ((count + 7) * dim + 512) // (400 if stored.basis is None else 1200)
    cdef list parts
    try:
        parts = threads.run(kernel if workers == 1 else storage.lock.share(kernel), work, workers)
    except BadRow as bad:
        if bad.constraint.argument == "query":
            bad.row += first_query
            raise refusal(bad, query=queries) from None
        (key,) = ids.ids_of(np.array([bad.row]))
        raise ValueError(
            f"this Blend has an importance_weight, but id {shown(key)} has no importance"
        ) from None

    rankings = []
    for i in range(count):
        selection = parts[0][i] if len(parts) == 1 else np.concatenate([part[i] for part in parts])
        ranking = active.rank(selection, options.k, stored.arrays.order)
        ranking.ids = ids.ids_of(ranking.ids)
        ranking.baseline = baselines[i]
        rankings.append(ranking)
    return rankings


cdef rows_of_types(stored, size, rows, wanted):
    """List or flag the rows of the wanted types, among `rows` or else among the first `size`."""
    codes = stored.arrays.type_codes[slice(size) if rows is None else rows]
    known = stored.code_of_type
    kept = [known[name] for name in wanted if name in known] + [-1] * ("" in wanted)
    keep = np.isin(codes, np.array(kept, np.int32), kind="sort")  # the default is slow for a few
    if rows is not None:
        return rows.compress(keep)
    # With flags a scan reads adjacent rows in place. A list is quicker if few rows are kept.
    return keep if 8 * np.count_nonzero(keep) > len(keep) else np.flatnonzero(keep)
