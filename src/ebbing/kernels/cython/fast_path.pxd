# The `_fast_path` entries take a caller's arguments untouched. They answer for plain numbers and
# short plain arrays, where reading arguments would take most of the time, and else give None.

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport NAN

from ebbing.kernels.cython.arrays cimport is_number_kind, kind_of


cdef enum:
    SCALARS = -1
    NOT_PLAIN = -2
    FAST_PATH_ROWS = 16384


cdef inline Py_ssize_t plain_rows(value, Py_ssize_t rows) except -3:
    """Fold one argument into the length shared so far, which starts as SCALARS."""
    cdef int is_huge
    if type(value) is float or value is None:
        return rows
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &is_huge)
        return NOT_PLAIN if is_huge else rows
    if not cnp.PyArray_CheckExact(value) or cnp.PyArray_NDIM(<cnp.ndarray>value) != 1:
        return NOT_PLAIN
    cdef Py_ssize_t length = cnp.PyArray_DIM(<cnp.ndarray>value, 0)
    if length > FAST_PATH_ROWS or not is_number_kind(kind_of(<cnp.ndarray>value)):
        return NOT_PLAIN
    return length if rows == SCALARS or rows == length else NOT_PLAIN


cdef inline bint is_one_worker(workers) noexcept:
    return type(workers) is int and workers == 1


cdef inline double double_of(value) except? -1:
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    return NAN if value is None else value
