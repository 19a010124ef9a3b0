# Reports the bounds that a scan works with, so that tests can hold them to python/bounds.py.
#
# Needs: compact.pxi, queries.pxi, refine.pxi, sketch.pxi, stored_decay.pxi, vectors.pxi

from libc.stdint cimport int32_t

from ebbing.kernels.cython.groups cimport GROUP, Group
from ebbing.kernels.cython.runs cimport Summary, summarise


def bounds_of_run(stored, Py_ssize_t first_row, vector, double baseline, options):
    cdef Matrix asked = matrix_of(vector, stored.cosine)
    cdef Refiner refiner = refiner_of(stored, first_row + GROUP, asked.dim, [baseline], options)
    cdef Sketches sketches = sketches_of(stored, first_row + GROUP, asked.dim)
    cdef Arrays* rows = &refiner.arrays
    cdef Group run = Group(count=GROUP, listed=NULL, first=first_row)
    cdef Query* query
    _memory = read_queries(asked, sketches.size, 0, &query)
    round_query(query.vector, rows, &query.coarse, &query.fine)
    sketch_query(query.vector, asked.dim, &sketches, &query.sketch)

    cdef int32_t[GROUP] high, low, sketch
    products_with_one(rows.high, rows.width, &run, query.coarse.steps, high)
    products_with_one(rows.low, rows.width, &run, query.fine.steps, low)
    products_with_one(sketches.nibbles, sketches.size // 2, &run, query.sketch.steps, sketch)

    cdef double[GROUP] decay
    cdef Summary summary = summarise(first_row, rows.created, rows.type_codes, rows.pinned, NULL)
    refiner.decay.prepare_bounds()
    cdef SharedBound shared = refiner.decay.bound_of_run(&summary)
    refiner.decay.bounds(&run, shared.band, decay)
    cdef TermBuffers buffers
    cdef Terms of_sketch, of_high_bits
    read_terms(&of_sketch, copy_of(&sketches), &run, &buffers)
    read_terms(&of_high_bits, high_bits_of(rows), &run, &buffers)
    return [
        {
            "sketch": cosine_at(&of_sketch, sketch, i, &query.sketch),
            "high_bits": cosine_at(&of_high_bits, high, i, &query.coarse),
            "all_bits": cosine_from_all_bits(rows, row, high[i], low[i], &query.fine),
            "quick_score": quick_score_bound(
                cosine_at(&of_high_bits, high, i, &query.coarse), factor_of(shared.score), baseline
            ),
            "row_decay": decay[i],
            "run_decay": shared.score,
        }
        for i, row in enumerate(range(first_row, first_row + GROUP))
    ]
