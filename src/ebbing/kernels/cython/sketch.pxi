# A row's sketch, and the bound on a similarity that it gives for a third of the bytes of `high`.
#
# The orthonormal directions P of a Basis split a unit vector x into coordinates Px and a rest at
# right angles to them, of length rx. Px is rounded to x', in 4-bit steps from the centre, with an
# error of length ex. A query's Pq is rounded to q', in 8-bit steps, with an error of length eq.
#
#     x . q  <=  Px . Pq  +  rx rq  <=  x' . q'  +  ex |q'|  +  eq  +  rx rq
#
# That holds for any orthonormal P, so a Basis that no longer suits the rows costs only time.
#
# Needs: compact.pxi, vectors.pxi

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t

from ebbing.kernels.cython.arrays cimport data_of
from ebbing.kernels.cython.fastmath cimport at_least


cdef extern from *:
    # The step, in standard deviations, at which 16 levels lose least of a normal distribution.
    const double BEST_STEP "0.335"
    # The levels lie evenly on both sides of the centre.
    const double MIDDLE_LEVEL "7.5"

# The memory of a stored.Basis, and of the rows' sketches in it.
cdef struct Sketches:
    Py_ssize_t size  # coordinates in a sketch; 0 if there are none
    const float* directions
    const float* centre
    uint8_t* nibbles
    float* step
    float* error
    float* rest
    double slack  # the length by which computed coordinates can be off


cdef Sketches sketches_of(stored, Py_ssize_t rows, Py_ssize_t dim) except *:
    basis, arrays = stored.basis, stored.arrays
    cdef Py_ssize_t size = len(basis.centre)
    if size % 128 or size > dim:
        raise ValueError("a kernel was given a basis of the wrong size")
    return Sketches(
        size=size,
        directions=<float*>data_of(basis.directions, cnp.NPY_FLOAT32, size * dim),
        centre=<float*>data_of(basis.centre, cnp.NPY_FLOAT32, size),
        nibbles=<uint8_t*>data_of(arrays.sketch, cnp.NPY_UINT8, rows * size // 2),
        step=<float*>data_of(arrays.sketch_step, cnp.NPY_FLOAT32, rows),
        error=<float*>data_of(arrays.sketch_error, cnp.NPY_FLOAT32, rows),
        rest=<float*>data_of(arrays.sketch_rest, cnp.NPY_FLOAT32, rows),
        # A coordinate is a float32 sum of `dim` terms in any order, on a rounded direction.
        slack=sqrt(size) * (dim + 4) * 2.0 ** -24 + SLACK,
    )


cdef inline Copy copy_of(const Sketches* sketches) noexcept nogil:
    return Copy(
        nibbles=sketches.nibbles, width=sketches.size // 2, step=sketches.step,
        error=sketches.error, rest=sketches.rest,
    )


cdef inline double rest_of(const float* coordinates, const Sketches* sketches) noexcept nogil:
    """The most of a unit vector's length that can lie outside the basis."""
    cdef double inside = at_least(length_of(coordinates, sketches.size) - sketches.slack, 0.0)
    return sqrt(at_least(1.0 - inside * inside, 0.0))


cdef inline void write_sketch(
    const Sketches* sketches, Py_ssize_t row, const float* products, float per_length
) noexcept nogil:
    cdef float[MAX_DIM] values
    cdef uint8_t[MAX_DIM] levels
    cdef Py_ssize_t i, line, size = sketches.size
    cdef uint8_t* nibbles = sketches.nibbles + row * size // 2
    cdef float level, middle = MIDDLE_LEVEL
    for i in range(size):
        values[i] = products[i] * per_length
    sketches.rest[row] = rest_of(values, sketches)

    for i in range(size):
        values[i] -= sketches.centre[i]
    cdef float step = at_least(BEST_STEP * length_of(values, size) / sqrt(size), 1e-9)
    cdef float per_step = 1 / step
    for i in range(size):
        level = round_float(values[i] * per_step + middle)
        level = level if level > <float>0.0 else <float>0.0
        level = level if level < <float>15.0 else <float>15.0
        levels[i] = <uint8_t><int32_t>level
        values[i] -= (level - middle) * step
    for line in range(0, size // 2, 64):
        for i in range(64):
            nibbles[line + i] = levels[2 * line + i] | levels[2 * line + 64 + i] << 4
    sketches.step[row] = step
    sketches.error[row] = length_of(values, size) + sketches.slack


def store_sketches(products, stored, Py_ssize_t first_row):
    cdef Py_ssize_t i, row, count = len(products), dim = stored.arrays.vectors.shape[1]
    cdef Arrays arrays = arrays_of(stored, first_row + count, dim)
    cdef Sketches sketches = sketches_of(stored, first_row + count, dim)
    cdef const float* values = <float*>data_of(products, cnp.NPY_FLOAT32, count * sketches.size)
    cdef double gain
    with nogil:
        for i in range(count):
            row = first_row + i
            gain = arrays.gain[row]
            # Under either metric `max_similarity` is the row's length times its gain.
            write_sketch(
                &sketches, row, values + i * sketches.size,
                gain / arrays.max_similarity[row] if gain else 0.0,
            )


cdef void sketch_query(
    Vector query, Py_ssize_t dim, const Sketches* sketches, RoundedQuery* rounded
) noexcept nogil:
    cdef float[MAX_DIM] coordinates
    cdef const float* direction
    cdef Py_ssize_t i, size = sketches.size
    cdef double at_centre = 0.0, per_length = 1.0 / query.length if query.length else 0.0
    for i in range(size):
        direction = sketches.directions + i * dim
        coordinates[i] = product_of(direction, query.values, dim, direction + dim) * per_length
    cdef Rounding rounding = round_vector(coordinates, size, rounded.steps)
    for i in range(size):
        at_centre += <double>sketches.centre[i] * rounded.steps[i]
    rounded.zero = MIDDLE_LEVEL * sum_of(rounded.steps, size)
    rounded.step = rounding.step
    rounded.error_weight = length_of(coordinates, size) + rounding.fine_error
    rounded.rest_weight = rest_of(coordinates, sketches)
    rounded.constant = at_centre * rounding.step + rounding.fine_error + sketches.slack + SLACK
