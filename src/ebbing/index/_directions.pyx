"""The sum of an index's unit vectors, which gives a query's mean cosine without a pass over them.

The sums are integers. So taking a row out undoes adding it exactly, and they do not depend on the
order in which rows came and went. Zero vectors have no direction, and are left out.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport fabs, llround, log2, sqrt
from libc.stdint cimport int32_t, int64_t

from ebbing.kernels.cython.arrays cimport data_of
from ebbing.ranking.baseline import baseline_of_vectors

cnp.import_array()

# The integers that stand for 1. The sums of 2^31 rows still fit in 64 bits.
cdef double COMPONENT_UNIT = 1 << 30
cdef double LOG_UNIT = 1 << 21


cdef inline float steps_per_component(const VectorRows* rows, Py_ssize_t row) noexcept:
    # Under either metric `max_similarity` is the row's length times its gain.
    return rows.gain[row] / rows.max_similarity[row] * COMPONENT_UNIT


cdef struct Means:
    double cosine
    double log_scale  # as in an interface.CosineTotals


cdef inline Means means_of(DirectionSum rows, const cython.floating* query) noexcept:
    """Return the means over all rows for one query."""
    cdef double[4] products = [0, 0, 0, 0]  # four sums, so that no addition waits for the last
    cdef double[4] squares = [0, 0, 0, 0]
    cdef double value, largest = 1.0
    cdef Py_ssize_t i, j, dim = rows.dim
    if cython.floating is double:  # scaling keeps the squares from underflowing
        largest = 1e-300
        for i in range(dim):
            largest = max(fabs(query[i]), largest)
    cdef double per_largest = 1.0 / largest
    for i in range(0, dim, 4):
        for j in range(4):
            value = query[i + j] * per_largest if i + j < dim else 0.0
            products[j] += value * rows.components[i + j]
            squares[j] += value * value
    cdef double length = sqrt(squares[0] + squares[1] + squares[2] + squares[3])
    cdef double product = products[0] + products[1] + products[2] + products[3]
    if not (length > 0.0 and rows.count):
        return Means(cosine=0.0, log_scale=0.0)
    cdef Means means = Means(cosine=product / length / COMPONENT_UNIT / rows.count, log_scale=0.0)
    if not rows.cosine:
        means.log_scale = log2(length * largest) + rows.log_length_sum / LOG_UNIT / rows.count
    return means


@cython.final
cdef class DirectionSum:
    def __cinit__(self, stored, Py_ssize_t size):
        self.dim, self.cosine = stored.arrays.vectors.shape[1], stored.cosine
        self.components = <int64_t*>PyMem_Calloc(self.dim + 3, sizeof(int64_t))  # read in fours
        if self.components == NULL:
            raise MemoryError
        cdef VectorRows rows = self.rows_of(stored, size)
        cdef Py_ssize_t row
        for row in range(size):
            self.add(&rows, row, 1)

    def __dealloc__(self):
        PyMem_Free(self.components)

    @property
    def nbytes(self):
        return self.__sizeof__() + self.dim * sizeof(int64_t)

    cdef VectorRows rows_of(self, stored, Py_ssize_t rows) except *:
        arrays = stored.arrays
        return VectorRows(
            vectors=<float*>data_of(arrays.vectors, cnp.NPY_FLOAT32, rows * self.dim),
            gain=<double*>data_of(arrays.gain, cnp.NPY_FLOAT64, rows),
            max_similarity=<double*>data_of(arrays.max_similarity, cnp.NPY_FLOAT64, rows),
        )

    cdef void add(self, const VectorRows* rows, Py_ssize_t row, int sign) noexcept:
        """Add a row, or take it out if `sign` is -1."""
        if rows.gain[row] == 0.0:
            return
        cdef Py_ssize_t i, dim = self.dim
        cdef const float* values = rows.vectors + row * dim
        cdef int64_t* components = self.components
        cdef float steps = sign * steps_per_component(rows, row)
        for i in range(dim):
            components[i] += <int32_t>(values[i] * steps)
        self.count += sign
        if not self.cosine:
            self.log_length_sum += sign * llround(log2(rows.max_similarity[row]) * LOG_UNIT)

    cdef bint are_identical(self, stored, Py_ssize_t size) except -1:
        # The mean of unit vectors is as long as one of them only if they are all the same.
        cdef VectorRows rows = self.rows_of(stored, size)
        cdef Py_ssize_t i, row = 0
        if self.count == 0:
            return True
        while rows.gain[row] == 0.0:
            row += 1
        cdef const float* values = rows.vectors + row * self.dim
        cdef float steps = steps_per_component(&rows, row)
        for i in range(self.dim):
            if self.components[i] != <int64_t>self.count * <int32_t>(values[i] * steps):
                return False
        return True

    def baselines(self, cnp.ndarray queries, stored, Py_ssize_t size, /):
        cdef bint is_single = cnp.PyArray_TYPE(queries) == cnp.NPY_FLOAT32
        if not (is_single and cnp.PyArray_ISCARRAY_RO(queries)):
            is_single = False
            queries = cnp.PyArray_FROM_OTF(
                queries, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
            )
        cdef void* values = cnp.PyArray_DATA(queries)
        cdef bint are_identical = self.are_identical(stored, size)
        cdef Py_ssize_t i
        cdef Means means
        found = []
        for i in range(cnp.PyArray_SIZE(queries) // self.dim):
            if is_single:
                means = means_of(self, <const float*>values + i * self.dim)
            else:
                means = means_of(self, <const double*>values + i * self.dim)
            found.append(
                baseline_of_vectors(self.count, means.cosine, means.log_scale, are_identical)
            )
        return found
