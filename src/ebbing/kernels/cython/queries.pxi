# What a scan keeps for each of its queries.
#
# Needs: best.pxi, compact.pxi, reader.pxi, vectors.pxi

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int8_t, int32_t
from libc.string cimport memcpy

from ebbing.kernels._unpacked cimport Blend
from ebbing.kernels.cython.arrays cimport aligned
from ebbing.kernels.cython.candidates cimport Candidates
from ebbing.kernels.cython.groups cimport SPARE


cdef enum:
    # Rows queue for their low bits in small groups, since the k-th best cannot rise while they do.
    FINE_GROUP = 32

cdef struct Query:
    Vector vector
    double max_similarity
    Blend blend  # with this query's baseline
    RoundedQuery sketch
    RoundedQuery coarse
    RoundedQuery fine
    Best best
    Candidates candidates
    Py_ssize_t waiting  # how many rows are queued for their low bits
    int32_t[FINE_GROUP + SPARE] waiting_row
    int32_t[FINE_GROUP] high_product


cdef bytes read_queries(
    Matrix asked, Py_ssize_t sketch_size, Py_ssize_t max_candidates, Query** out
):
    """Read the queries, and return the memory that holds them. The caller then rounds them."""
    # Queries that are multiplied together must have their steps side by side.
    cdef Py_ssize_t i, count = asked.rows, size = (asked.dim + 127) & ~127
    cdef Py_ssize_t room = max_candidates + 64 if max_candidates else 0
    cdef bytes memory = PyBytes_FromStringAndSize(
        NULL, count * (6 * size + sizeof(Query) + 12 * room) + 128
    )
    cdef int8_t* steps = <int8_t*>aligned(<char*>memory)
    cdef int8_t* sketch_steps = steps + count * size
    cdef float* values = <float*>(sketch_steps + count * size)
    cdef Query* queries = <Query*>(values + count * size)
    cdef int32_t* rows = <int32_t*>(queries + count)
    cdef int32_t* products = rows + count * room
    cdef float* bounds = <float*>(products + count * room)
    cdef Query* query
    asked.faults.constraint = QUERY
    for i in range(count):
        query = queries + i
        query.vector = asked.read(i)
        memcpy(values + i * size, query.vector.values, asked.dim * sizeof(float))
        query.vector.values = values + i * size
        query.max_similarity = max_similarity_of(query.vector, asked.cosine)
        query.sketch.steps = sketch_steps + i * sketch_size
        query.fine.steps = steps + i * size
        query.candidates = Candidates(
            count=0, row=rows + i * room, high_product=products + i * room, bound=bounds + i * room
        )
        query.waiting = 0
    raise_first_bad((asked.faults,))
    out[0] = queries
    return memory
