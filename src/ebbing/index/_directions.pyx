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

cnp.import_array()

# The integers that stand for 1. The sums of 2^31 rows still fit in 64 bits.
cdef double COMPONENT_UNIT = 1 << 30
cdef double LOG_UNIT = 1 << 21


cdef inline float steps_per_component(const VectorRows* rows, Py_ssize_t row) noexcept:
    # Under either metric `max_similarity` is the row's length times its gain.
    return rows.gain[row] / rows.max_similarity[row] * COMPONENT_UNIT


@cython.final
cdef class DirectionSum:
    def __cinit__(self, stored, Py_ssize_t size):
        self.dim, self.cosine = stored.arrays.vectors.shape[1], stored.cosine
        self.components = <int64_t*>PyMem_Calloc(self.dim, sizeof(int64_t))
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

    def are_identical(self, stored, Py_ssize_t size, /):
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

    def means(self, queries, /):
        cdef cnp.ndarray array = cnp.PyArray_FROM_OTF(
            queries, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        cdef const double* query = <double*>cnp.PyArray_DATA(array)
        cdef Py_ssize_t i, dim = self.dim
        cdef double value, largest, per_largest, product, squares, cosine, log_scale
        means = []
        for _ in range(cnp.PyArray_SIZE(array) // dim):
            largest, product, squares, cosine, log_scale = 1e-300, 0.0, 0.0, 0.0, 0.0
            for i in range(dim):
                largest = max(fabs(query[i]), largest)
            per_largest = 1.0 / largest  # keeps the squares from underflowing
            for i in range(dim):
                value = query[i] * per_largest
                product += value * self.components[i]
                squares += value * value
            if squares > 0.0 and self.count:
                cosine = product / sqrt(squares) / COMPONENT_UNIT / self.count
                if not self.cosine:
                    log_scale = log2(sqrt(squares) * largest)
                    log_scale += self.log_length_sum / LOG_UNIT / self.count
            means.append((cosine, log_scale))
            query += dim
        return means
