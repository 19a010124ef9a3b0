from libc.stdint cimport int64_t


# The memory of a stored.RowArrays, as far as its vectors' directions and lengths go.
cdef struct VectorRows:
    const float* vectors
    const double* gain
    const double* max_similarity


cdef class DirectionSum:
    cdef Py_ssize_t count  # of the vectors that are not zero
    cdef Py_ssize_t dim
    cdef bint cosine
    cdef int64_t log_length_sum
    cdef int64_t* components

    cdef VectorRows rows_of(self, stored, Py_ssize_t rows) except *
    cdef void add(self, const VectorRows* rows, Py_ssize_t row, int sign) noexcept
    cdef bint are_identical(self, stored, Py_ssize_t size) except -1
