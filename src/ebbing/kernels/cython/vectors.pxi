# The similarity of two vectors. `search` and `Index` both use this code, so they agree to the bit.
#
# A vector is float32 components and a float64 gain. Sums run in 32 fixed lanes, so they do not
# depend on where a row lies, and identical vectors tie. They are fused where the CPU allows, so
# the last bits differ between levels. That halves the work, and spares real embeddings, which
# hold components near 1e-33, the slow path for a product that underflows.
#
# Needs: convert.pxi, reader.pxi

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, fabs, frexp, ldexp, log2, sqrt, sqrtf
from libc.stdint cimport uint16_t
from libc.string cimport memmove

from ebbing.kernels import interface
from ebbing.kernels.cython.arrays cimport Layout, aligned, data_of, is_packed, layout_of, single_of
from ebbing.kernels.cython.fastmath cimport BLOCK, at_least, at_most, fill
from ebbing.kernels.cython.lanes cimport (
    LANE_COUNT, SINGLE_COUNT, Bits, LaneMask, Lanes, Singles, add_halves, broadcast, choose,
    from_int64, groups, is_less, lane_bits, lanes_of, load_lanes, load_singles, maximum, minimum,
    multiply_add_singles, prefetch, zero_singles,
)
from ebbing.kernels.cython.limits cimport is_outside
from ebbing.kernels.cython.walk cimport Walk, in_order, next_block


cdef Constraint COMPONENT = Constraint(interface.COMPONENT)
cdef Constraint QUERY = Constraint(interface.QUERY)
cdef object CosineTotals = interface.CosineTotals

cdef enum:
    LANES = 32
    REGISTERS = LANES // SINGLE_COUNT
    PARTIALS = 8
    MAX_DIM = 4096
    # How far ahead of the arithmetic memory is asked for, in bytes.
    LOOK_AHEAD = 4096

cdef struct Vector:
    const float* values
    double gain
    double length  # of `values`


cdef inline void reduce_lanes(Singles* sums, float* out) noexcept nogil:
    """Reduce 32 sums to 8: add lane j + 16 to lane j, and then lane j + 8 to lane j."""
    cdef Py_ssize_t j
    for j in range(REGISTERS // 2):
        sums[j] += sums[j + REGISTERS // 2]
    add_halves(sums, out)


cdef inline void partial_sums(
    const float* row, const float* query, Py_ssize_t dim, const char* ahead,
    float* products_out, float* squares_out,
) noexcept nogil:
    """Write PARTIALS sums of row * query and, unless `squares_out` is NULL, of row * row."""
    cdef Singles[REGISTERS] products
    cdef Singles[REGISTERS] squares
    cdef Singles x, y
    cdef Py_ssize_t j, done = 0
    for j in range(REGISTERS):
        products[j] = squares[j] = zero_singles()
    while done + LANES <= dim:
        prefetch(ahead + 4 * done)
        prefetch(ahead + 4 * done + 64)
        for j in range(REGISTERS):
            x = load_singles(row + done + j * SINGLE_COUNT)
            y = load_singles(query + done + j * SINGLE_COUNT)
            products[j] = multiply_add_singles(x, y, products[j])
            squares[j] = multiply_add_singles(x, x, squares[j])
        done += LANES
    reduce_lanes(products, products_out)
    for j in range(dim - done):
        products_out[j % PARTIALS] += row[done + j] * query[done + j]
    if squares_out != NULL:
        reduce_lanes(squares, squares_out)
        for j in range(dim - done):
            squares_out[j % PARTIALS] += row[done + j] * row[done + j]


cdef inline float sum_partials(const float* p) noexcept nogil:
    return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]))


cdef inline float product_of(
    const float* row, const float* query, Py_ssize_t dim, const void* ahead
) noexcept nogil:
    cdef float[PARTIALS] products
    partial_sums(row, query, dim, <const char*>ahead, products, NULL)
    return sum_partials(products)


cdef inline bint needs_scaling(float squares) noexcept nogil:
    """Whether float32 products with a vector could overflow or lose digits, or it is no number."""
    return not ((squares > <float>1e-24) & (squares < <float>1e24))


cdef inline double gain_of(float squares, bint cosine) noexcept nogil:
    return <float>1.0 / sqrtf(squares) if cosine else 1.0


cdef inline double similarity_of(
    double product, double row_gain, double query_gain, bint cosine
) noexcept nogil:
    cdef double value = product * row_gain * query_gain
    return at_most(at_least(value, -1.0), 1.0) if cosine else value


cdef inline double max_similarity_of(Vector vector, bint cosine) noexcept nogil:
    return 1.0 if cosine else vector.length * vector.gain


@cython.final
@cython.no_gc
@cython.internal
cdef class Matrix:
    """Reads the rows of a caller's matrix as Vectors."""

    cdef cnp.ndarray array
    cdef Layout layout
    cdef Py_ssize_t rows
    cdef Py_ssize_t dim
    cdef Py_ssize_t row_stride
    cdef bint cosine
    cdef Reader faults  # holds the first bad row
    cdef bytes scratch
    cdef float* rounded

    cdef inline const char* address(self, Py_ssize_t row) noexcept nogil:
        return self.layout.data + row * self.row_stride

    cdef void to_float32(self, Py_ssize_t row, int exponent) noexcept nogil:
        """Round a row, times 2^-exponent, to float32."""
        cdef double[BLOCK] block
        cdef Layout layout = self.layout
        cdef float* out = self.rounded
        cdef Py_ssize_t i, start, n, dim = self.dim
        layout.data = self.address(row)
        if exponent == 0 and is_packed(&layout, b"f", 8):
            for start in range(0, dim * 8, 64):
                prefetch(layout.data + LOOK_AHEAD + start)
            for i in range(dim):
                out[i] = <float>(<const double*>layout.data)[i]
            return
        if exponent == 0 and is_packed(&layout, b"f", 2):
            for i in range(dim):
                out[i] = single_of((<const uint16_t*>layout.data)[i])
            return
        cdef Walk walk = in_order(dim, 0, 1)
        while next_block(&walk):
            start, n = walk.start, walk.n
            convert(&layout, start, n, block)
            if exponent:
                for i in range(n):
                    block[i] = ldexp(block[i], -exponent)
            for i in range(n):
                out[start + i] = <float>block[i]

    cdef double largest(self, Py_ssize_t row) noexcept nogil:
        """Return the size of a row's largest component. A bad row is noted, and gives 0."""
        cdef double[BLOCK] block
        cdef Layout layout = self.layout
        cdef double size = 0.0
        cdef Py_ssize_t i
        layout.data = self.address(row)
        cdef Walk walk = in_order(self.dim, 0, 1)
        while next_block(&walk):
            convert(&layout, walk.start, walk.n, block)
            for i in range(walk.n):
                if is_outside(self.faults.constraint.limits, block[i]):
                    self.faults.note_bad_row(row, block[i])
                    return 0.0
                size = at_least(fabs(block[i]), size)
        return size

    cdef inline const float* float32_row(self, Py_ssize_t row) noexcept nogil:
        if is_packed(&self.layout, b"f", 4):
            return <const float*>self.address(row)
        self.to_float32(row, 0)
        return self.rounded

    cdef Vector read(self, Py_ssize_t row) noexcept nogil:
        """Read a row. Its values last until the next read."""
        cdef const float* values = self.float32_row(row)
        cdef float squares = product_of(values, values, self.dim, self.address(row) + LOOK_AHEAD)
        cdef double size, gain = 1.0
        cdef int exponent
        if needs_scaling(squares):
            size = self.largest(row)
            if size == 0.0:
                return Vector(values, 0.0, 0.0)
            frexp(size, &exponent)
            self.to_float32(row, exponent)
            values = self.rounded
            squares = product_of(values, values, self.dim, values)
            gain = ldexp(1.0, exponent)
        return Vector(values, gain_of(squares, True) if self.cosine else gain, sqrt(squares))

    cdef Vector read_query(self, Py_ssize_t row) noexcept nogil:
        """Read a row into aligned memory."""
        cdef Vector query = self.read(row)
        memmove(self.rounded, query.values, self.dim * sizeof(float))
        query.values = self.rounded
        return query

    cdef void similarities(
        self, Vector query, const Py_ssize_t* rows, Py_ssize_t n, bint adjacent, double* out,
        double* max_similarity,
    ) noexcept nogil:
        """Score up to BLOCK rows, and write the most that a unit query could score with each.

        The last steps of the rows' sums are done together, for speed.
        """
        cdef float[BLOCK * PARTIALS] products
        cdef float[BLOCK * PARTIALS] squares
        cdef float[BLOCK] square
        cdef Py_ssize_t i, at, dim = self.dim
        cdef const char* ahead
        cdef bint cosine = self.cosine
        cdef int unusual = 0
        cdef Vector row
        for i in range(n):
            at = rows[i]
            ahead = self.address(at) + LOOK_AHEAD if adjacent else self.address(rows[i + 1])
            partial_sums(
                self.float32_row(at), query.values, dim,
                ahead, &products[i * PARTIALS], &squares[i * PARTIALS],
            )
        for i in range(n):
            square[i] = sum_partials(&squares[i * PARTIALS])
            unusual |= -1 if needs_scaling(square[i]) else 0
        for i in range(n):
            out[i] = similarity_of(
                sum_partials(&products[i * PARTIALS]), gain_of(square[i], cosine),
                query.gain, cosine,
            )
        if cosine:
            fill(max_similarity, n, 1.0)
        else:
            for i in range(n):
                max_similarity[i] = sqrt(square[i])
        for i in range(n if unusual else 0):
            if needs_scaling(square[i]):
                row = self.read(rows[i])
                max_similarity[i] = max_similarity_of(row, cosine) if row.gain else 0.0
                out[i] = similarity_of(
                    product_of(row.values, query.values, dim, row.values),
                    row.gain, query.gain, cosine,
                )


cdef Matrix matrix_of(cnp.ndarray array, bint cosine):
    """Read a matrix, or one vector as a matrix of one row."""
    cdef Matrix self = Matrix.__new__(Matrix)
    cdef int axes = cnp.PyArray_NDIM(array)
    if not (1 <= axes <= 2 and 1 <= cnp.PyArray_DIM(array, axes - 1) <= MAX_DIM):
        raise ValueError("a kernel was given a matrix of the wrong shape")
    self.array = array
    self.layout = layout_of(array)
    self.rows = cnp.PyArray_DIM(array, 0) if axes == 2 else 1
    self.dim = cnp.PyArray_DIM(array, axes - 1)
    self.row_stride = cnp.PyArray_STRIDE(array, 0)
    self.cosine = cosine
    self.faults = reader_of(None, 0, COMPONENT)
    self.scratch = PyBytes_FromStringAndSize(NULL, self.dim * sizeof(float) + 64)
    self.rounded = <float*>aligned(<char*>self.scratch)
    return self


# An interface.CosineTotals in each lane, whose logarithms are of the rows' lengths alone.
cdef struct LaneTotals:
    Lanes vectors
    Lanes cosine_sum
    Lanes log_length_sum
    Lanes lowest
    Lanes highest


cdef inline void add_to_totals(
    LaneTotals* totals, const double* similarity, const double* max_similarity, Py_ssize_t n,
    double query_length, bint cosine,
) noexcept nogil:
    """Count up to BLOCK rows, leaving out zero vectors."""
    cdef Lanes value, length, zero = broadcast(0.0), one = broadcast(1.0), fractions = one
    cdef LaneMask counts
    cdef Bits bits
    cdef Py_ssize_t i
    for i in range(groups(n)):
        value, length = load_lanes(similarity, i, n), load_lanes(max_similarity, i, n)
        counts = is_less(zero, length * query_length)
        if not cosine:
            value /= length * query_length
            # Adding exponents and multiplying fractions leaves one logarithm for a whole block.
            bits = lane_bits(choose(counts, length, one))
            totals.log_length_sum += from_int64(bits >> 52) - 1023.0
            fractions *= lanes_of(bits << 12 >> 12 | lane_bits(one))
        totals.vectors += choose(counts, one, zero)
        totals.cosine_sum += choose(counts, value, zero)
        totals.lowest = minimum(choose(counts, value, broadcast(INFINITY)), totals.lowest)
        totals.highest = maximum(choose(counts, value, broadcast(-INFINITY)), totals.highest)
    for i in range(0 if cosine else LANE_COUNT):
        totals.log_length_sum += log2(lane(&fractions, i)) * (1.0 / LANE_COUNT)


cdef inline double lane(const Lanes* x, Py_ssize_t i) noexcept nogil:
    return (<const double*>x)[i]


cdef joined_totals(const LaneTotals* totals, double query_length):
    cdef double count = 0.0, cosine_sum = 0.0, log_sum = 0.0, lowest = INFINITY, highest = -INFINITY
    cdef Py_ssize_t i
    for i in range(LANE_COUNT):
        count += lane(&totals.vectors, i)
        cosine_sum += lane(&totals.cosine_sum, i)
        log_sum += lane(&totals.log_length_sum, i)
        lowest = at_most(lane(&totals.lowest, i), lowest)
        highest = at_least(lane(&totals.highest, i), highest)
    return CosineTotals(
        vectors=<Py_ssize_t>count, cosine_sum=cosine_sum, lowest=lowest, highest=highest,
        log_scale_sum=log_sum + count * log2(query_length) if count else 0.0,
    )


def similarities(
    vectors, query, bint cosine, where, cnp.ndarray result, Py_ssize_t part, Py_ssize_t parts
):
    cdef Matrix matrix = matrix_of(vectors, cosine), queries = matrix_of(query, cosine)
    if queries.dim != matrix.dim:
        raise ValueError("a kernel was given vectors of different dimensions")
    queries.faults.constraint = QUERY
    cdef Vector asked = queries.read_query(0)
    raise_first_bad((queries.faults,))

    cdef double* out = <double*>data_of(result, cnp.NPY_FLOAT64, matrix.rows)
    cdef Reader kept = reader_of(1.0 if where is None else where, matrix.rows, ANY)
    cdef Walk walk = in_order(matrix.rows, part, parts)
    cdef Py_ssize_t[BLOCK + 1] rows
    cdef double[BLOCK] found
    cdef double[BLOCK] max_similarity
    cdef const double* keep
    cdef Py_ssize_t i, n
    cdef double query_length = max_similarity_of(asked, cosine)
    cdef LaneTotals totals
    totals.vectors = totals.cosine_sum = totals.log_length_sum = broadcast(0.0)
    totals.lowest, totals.highest = broadcast(INFINITY), broadcast(-INFINITY)
    with nogil:
        while next_block(&walk):
            keep, n = kept.read(walk.start, walk.n), 0
            for i in range(walk.n):
                rows[n] = walk.start + i
                n += keep[i] > 0.0
            rows[n] = walk.start + walk.n
            matrix.similarities(asked, rows, n, n == walk.n, found, max_similarity)
            if n < walk.n:
                fill(out + walk.start, walk.n, 0.0)
            for i in range(n):
                out[rows[i]] = found[i]
            add_to_totals(&totals, found, max_similarity, n, query_length, cosine)
    raise_first_bad((matrix.faults,))
    return joined_totals(&totals, query_length)
