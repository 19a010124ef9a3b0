# An index's 8-bit copy of its vectors, and the bound on a similarity that it gives.
#
# Some models give every vector a large part in common, which would drown the small differences
# between them. So a unit vector's length along the index's axis is kept in full: ax for a row x,
# and aq for a query q. Only what is left is rounded: u to u' and v to v', with errors of length eu
# and ev. With no axis, ax and aq are 0.
#
#     x . q  =  ax aq  +  u' . v'  +  (u - u') . v'  +  u . (v - v')
#           <=  ax aq  +  u' . v'  +  eu (|v| + ev)  +  ev
#
# by Cauchy-Schwarz, and u' . v' is an exact sum of integers times the two steps. The high four
# bits of every component are stored separately from the low four. Alone they give a coarser u',
# with its own eu, that rules out most rows for an eighth of the bytes of float32.
#
# Needs: reader.pxi, vectors.pxi

cimport numpy as cnp
from libc.math cimport fabsf, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from ebbing.kernels.cython.arrays cimport SingleWord, data_of
from ebbing.kernels.cython.groups cimport GROUP, Group
from ebbing.kernels.cython.lanes cimport multiply_add, prefetch
from ebbing.kernels.cython.walk cimport part_start


cdef extern from "nibbles.h" nogil:
    ctypedef struct ByteSums "eb_sums":
        pass
    enum:
        WIDTH "EB_WIDTH"
        BATCH_ROWS "EB_BATCH_ROWS"
    ByteSums no_sums "eb_zero"()
    ByteSums add_products "eb_dot"(ByteSums sums, const uint8_t* row, const int8_t* query)
    void write_totals "eb_totals"(ByteSums a, ByteSums b, ByteSums c, ByteSums d, int32_t* out)

cdef extern from *:
    # Covers the float32 rounding of the bound and of the full score. Each of their few sums has
    # at most MAX_DIM / LANES + LANES + 5 terms in a row, and so is off by under 1e-5 of its size.
    const double SLACK "1e-4"
    # A row's byte is its number of steps plus 128. Unread, its low four bits count as 7.5.
    const double FINE_ZERO "128.0"
    const double COARSE_ZERO "120.5"

cdef enum:
    QUERY_BATCH = 4  # queries that share one unpacking of a row

# The memory of a stored.RowArrays, and of its axis. An array that is None is NULL.
cdef struct Arrays:
    Py_ssize_t dim
    Py_ssize_t width  # bytes in a row of `high`, and half the components in a rounded vector
    float* vectors
    double* gain
    double* max_similarity
    uint8_t* high
    uint8_t* low
    float* step
    float* coarse_error
    float* fine_error
    const float* axis
    float* along_axis
    int64_t* order
    double* created
    int32_t* type_codes
    double* importance
    uint8_t* pinned
    double* expires

# One 4-bit copy of the rows, with the numbers that `max_cosine` needs for each.
cdef struct Copy:
    const uint8_t* nibbles
    Py_ssize_t width  # bytes in a row
    const float* step
    const float* error
    const float* rest  # a length that was not rounded; NULL if it is 0 for all

cdef struct Rounding:
    double step
    double fine_error
    double coarse_error

# A unit vector, as its length along an axis and the rounding of what is left.
cdef struct Direction:
    double along_axis
    double left  # the length of what is left
    Rounding rounding

# A query in 8-bit steps, with the numbers that `max_cosine` needs for one rounded copy of the rows.
cdef struct RoundedQuery:
    int8_t* steps
    float zero  # the product of `steps` with a row of zeros
    float step
    float error_weight
    float rest_weight
    float constant


cdef inline void* optional_data_of(array, int dtype, Py_ssize_t size) except? NULL:
    if array is None:
        return NULL
    return data_of(array, dtype, size)


cdef Arrays arrays_of(stored, Py_ssize_t rows, Py_ssize_t dim) except *:
    arrays = stored.arrays
    vectors = arrays.vectors
    if cnp.PyArray_DIM(vectors, 1) != dim:
        raise ValueError("a kernel was given vectors of different dimensions")
    cdef Py_ssize_t width = (dim + 127) // 128 * 64
    return Arrays(
        dim=dim,
        width=width,
        vectors=<float*>data_of(vectors, cnp.NPY_FLOAT32, rows * dim),
        gain=<double*>data_of(arrays.gain, cnp.NPY_FLOAT64, rows),
        max_similarity=<double*>data_of(arrays.max_similarity, cnp.NPY_FLOAT64, rows),
        high=<uint8_t*>data_of(arrays.high, cnp.NPY_UINT8, rows * width),
        low=<uint8_t*>data_of(arrays.low, cnp.NPY_UINT8, rows * width),
        step=<float*>data_of(arrays.step, cnp.NPY_FLOAT32, rows),
        coarse_error=<float*>data_of(arrays.coarse_error, cnp.NPY_FLOAT32, rows),
        fine_error=<float*>data_of(arrays.fine_error, cnp.NPY_FLOAT32, rows),
        axis=<float*>optional_data_of(stored.axis, cnp.NPY_FLOAT32, dim),
        along_axis=<float*>optional_data_of(arrays.along_axis, cnp.NPY_FLOAT32, rows),
        order=<int64_t*>data_of(arrays.order, cnp.NPY_INT64, rows),
        created=<double*>data_of(arrays.created, cnp.NPY_FLOAT64, rows),
        type_codes=<int32_t*>data_of(arrays.type_codes, cnp.NPY_INT32, rows),
        importance=<double*>data_of(arrays.importance, cnp.NPY_FLOAT64, rows),
        pinned=<uint8_t*>optional_data_of(arrays.pinned, cnp.NPY_BOOL, rows),
        expires=<double*>optional_data_of(arrays.expires, cnp.NPY_FLOAT64, rows),
    )


cdef inline Copy high_bits_of(const Arrays* arrays) noexcept nogil:
    return Copy(
        nibbles=arrays.high, width=arrays.width, step=arrays.step, error=arrays.coarse_error,
        rest=arrays.along_axis,
    )


cdef inline double length_of(const float* values, Py_ssize_t dim) noexcept nogil:
    return sqrt(product_of(values, values, dim, values))


cdef inline float largest_of(const float* values, Py_ssize_t dim) noexcept nogil:
    cdef SingleWord word
    cdef uint32_t largest = 0
    cdef Py_ssize_t i
    for i in range(dim):
        word.real = fabsf(values[i])
        largest = word.bits if word.bits > largest else largest
    word.bits = largest
    return word.real


cdef inline float round_float(float x) noexcept nogil:
    return (x + <float>12582912.0) - <float>12582912.0  # adding 1.5 * 2^23 drops the fraction


cdef Rounding round_vector(const float* values, Py_ssize_t dim, int8_t* out) noexcept nogil:
    """Round values to steps from -127 to 127, and pad with zeros to a whole line."""
    cdef float[MAX_DIM] fine
    cdef float[MAX_DIM] coarse
    cdef Py_ssize_t i
    cdef int32_t steps
    cdef float scaled, rounded, largest = largest_of(values, dim)
    memset(out, 0, (dim + 127) & ~127)
    if largest < 1e-20:  # far less than SLACK
        return Rounding(step=0.0, fine_error=0.0, coarse_error=0.0)

    cdef float scale = 127 / largest
    for i in range(dim):
        scaled = values[i] * scale
        rounded = round_float(scaled)
        steps = <int32_t>rounded
        out[i] = <int8_t>steps
        fine[i] = scaled - rounded
        coarse[i] = scaled - (<float>(steps & ~15) + <float>(FINE_ZERO - COARSE_ZERO))
    cdef double step = 1.0 / scale
    return Rounding(
        step=step,
        fine_error=step * length_of(fine, dim),
        coarse_error=step * length_of(coarse, dim),
    )


cdef Direction round_direction(
    const float* values, double length, const Arrays* arrays, int8_t* out
) noexcept nogil:
    cdef float[MAX_DIM] left
    cdef const float* axis = arrays.axis
    cdef Py_ssize_t i, dim = arrays.dim
    cdef float along = 0.0, per_length = 1.0 / length if length else 0.0
    cdef double left_length = 1.0 if length else 0.0
    for i in range(dim):
        left[i] = values[i] * per_length
    if axis != NULL:
        along = product_of(left, axis, dim, axis)
        for i in range(dim):
            left[i] -= along * axis[i]
        left_length = length_of(left, dim)
    return Direction(along_axis=along, left=left_length, rounding=round_vector(left, dim, out))


cdef inline void split_bytes(
    const int8_t* steps, Py_ssize_t width, uint8_t* high, uint8_t* low
) noexcept nogil:
    cdef Py_ssize_t line, i
    cdef uint8_t first, second
    for line in range(0, width, 64):
        for i in range(64):
            first = <uint8_t>steps[2 * line + i] ^ 128
            second = <uint8_t>steps[2 * line + 64 + i] ^ 128
            high[line + i] = first >> 4 | second & 0xF0
            low[line + i] = first & 0x0F | second << 4


def store(vectors, stored, Py_ssize_t first_row, Py_ssize_t part, Py_ssize_t parts):
    cdef Matrix matrix = matrix_of(vectors, stored.cosine)
    cdef Arrays arrays = arrays_of(stored, first_row + matrix.rows, matrix.dim)
    cdef Py_ssize_t i, row, dim = arrays.dim
    cdef Vector vector
    with nogil:
        for i in range(
            part_start(matrix.rows, part, parts), part_start(matrix.rows, part + 1, parts)
        ):
            row = first_row + i
            vector = matrix.read(i)
            memcpy(arrays.vectors + row * dim, vector.values, dim * sizeof(float))
            arrays.gain[row] = vector.gain
            arrays.max_similarity[row] = max_similarity_of(vector, matrix.cosine)
    raise_first_bad((matrix.faults,))


def round_rows(stored, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t part, Py_ssize_t parts):
    cdef Arrays arrays = arrays_of(stored, stop, stored.arrays.vectors.shape[1])
    cdef Py_ssize_t row, count = stop - start, dim = arrays.dim, width = arrays.width
    cdef int8_t[MAX_DIM] steps
    cdef const float* values
    cdef double length
    cdef Direction direction
    with nogil:
        for row in range(
            start + part_start(count, part, parts), start + part_start(count, part + 1, parts)
        ):
            values = arrays.vectors + row * dim
            length = sqrt(product_of(values, values, dim, <const char*>values + LOOK_AHEAD))
            direction = round_direction(values, length, &arrays, steps)
            split_bytes(steps, width, arrays.high + row * width, arrays.low + row * width)
            arrays.step[row] = direction.rounding.step
            arrays.coarse_error[row] = direction.rounding.coarse_error
            arrays.fine_error[row] = direction.rounding.fine_error
            if arrays.along_axis != NULL:
                arrays.along_axis[row] = direction.along_axis


cdef inline int32_t sum_of(const int8_t* steps, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t total = 0
    for i in range(dim):
        total += steps[i]
    return total


cdef void round_query(
    Vector query, const Arrays* arrays, RoundedQuery* coarse, RoundedQuery* fine
) noexcept nogil:
    """Round a query for the bounds from all bits and from the high bits. They share `steps`."""
    cdef Direction direction = round_direction(query.values, query.length, arrays, fine.steps)
    cdef Rounding rounding = direction.rounding
    cdef double total = sum_of(fine.steps, arrays.dim)
    fine.zero = FINE_ZERO * total
    fine.step = rounding.step
    fine.error_weight = direction.left + rounding.fine_error
    fine.rest_weight = direction.along_axis
    fine.constant = rounding.fine_error + SLACK
    coarse[0] = fine[0]
    coarse.zero = COARSE_ZERO * total / 16
    coarse.step = 16 * rounding.step


cdef inline float max_cosine(
    int32_t product, float step, float error, float rest, const RoundedQuery* rounded
) noexcept nogil:
    """A cosine that a row cannot exceed, given the product of the rounded vectors in steps."""
    return multiply_add(
        <float>product - rounded.zero, rounded.step * step,
        multiply_add(
            error, rounded.error_weight, multiply_add(rest, rounded.rest_weight, rounded.constant)
        ),
    )


cdef inline float cosine_from_all_bits(
    const Arrays* arrays, Py_ssize_t row, int32_t high, int32_t low, const RoundedQuery* fine
) noexcept nogil:
    cdef float along = 0.0 if arrays.along_axis == NULL else arrays.along_axis[row]
    return max_cosine(16 * high + low, arrays.step[row], arrays.fine_error[row], along, fine)


cdef inline void nibble_products(
    const uint8_t* nibbles, Py_ssize_t width, const Group* group, bint is_run,
    const int8_t* queries, int query_count, int32_t* out,
) noexcept nogil:
    """Multiply a group's rows by a constant number of adjacent queries, up to QUERY_BATCH.

    Rows are read four at a time, even past the group's end. Each query has GROUP places in `out`.
    """
    cdef ByteSums[QUERY_BATCH][4] sums
    cdef const uint8_t* rows[4]
    cdef const int32_t* listed = group.listed
    cdef Py_ssize_t i, j, q, at, line, piece, turn, first = group.first
    cdef Py_ssize_t together = 4 if query_count == 1 else BATCH_ROWS
    for i in range(0, GROUP if is_run else group.count, 4):
        for j in range(4):
            for q in range(query_count):
                sums[q][j] = no_sums()
            rows[j] = nibbles + (first + i + j if is_run else listed[i + j]) * width
        for turn in range(4 // together):
            for line in range(0, width, 64):
                for j in range(4 if is_run and query_count == 1 else 0):
                    prefetch(rows[j] + line + 2 * LOOK_AHEAD)
                for piece in range(64 // WIDTH):
                    at = line + piece * WIDTH
                    for j in range(turn * together, (turn + 1) * together):
                        for q in range(query_count):
                            sums[q][j] = add_products(
                                sums[q][j], rows[j] + at, queries + 2 * q * width + line + at
                            )
        for q in range(query_count):
            write_totals(sums[q][0], sums[q][1], sums[q][2], sums[q][3], out + q * GROUP + i)


cdef void products_with_one(
    const uint8_t* nibbles, Py_ssize_t width, const Group* group, const int8_t* query, int32_t* out
) noexcept nogil:
    # Each call compiles to its own loop, which does not test the arguments that are constants.
    if group.listed != NULL:
        nibble_products(nibbles, width, group, False, query, 1, out)
    elif width == 64:  # the query then stays in registers
        nibble_products(nibbles, 64, group, True, query, 1, out)
    else:
        nibble_products(nibbles, width, group, True, query, 1, out)


cdef const int32_t* products_with(
    const uint8_t* nibbles, Py_ssize_t width, const Group* group, const int8_t* steps,
    Py_ssize_t query, Py_ssize_t query_count, int32_t* buffer,
) noexcept nogil:
    """Return a group's products with one query. Ask in order, since one pass serves several."""
    if query >= query_count - query_count % QUERY_BATCH:
        products_with_one(nibbles, width, group, steps, buffer)
        return buffer
    if query % QUERY_BATCH == 0:
        nibble_products(nibbles, width, group, group.listed == NULL, steps, QUERY_BATCH, buffer)
    return buffer + query % QUERY_BATCH * GROUP
