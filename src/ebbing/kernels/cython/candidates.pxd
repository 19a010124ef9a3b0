# The rows that their first bound did not rule out. They wait here while the k-th best rises.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t


cdef enum:
    MAX_SHARES = 384
    UNREAD = 0x7FFFFFFF  # higher than any product

cdef struct Candidates:
    Py_ssize_t count
    int32_t* row
    int32_t* high_product  # of the query and the high bits, or UNREAD if the bound is a sketch's
    float* bound  # on each row's score, or NaN once the row is refined; has 64 spare places


cdef inline void pad_bounds(Candidates* candidates) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(64):
        candidates.bound[candidates.count + i] = NAN


cdef inline float rough_nth_bound(const Candidates* candidates, Py_ssize_t n) noexcept nogil:
    """About the n-th highest bound: the median of the highest in each of 1.5 n even shares."""
    cdef float[MAX_SHARES] highest
    cdef float bound, median = INFINITY
    cdef Py_ssize_t i, j, first = 0, shares = min((n + n // 2 + 15) & ~15, <Py_ssize_t>MAX_SHARES)
    cdef int32_t above
    for i in range(shares):
        highest[i] = -INFINITY
    while first < candidates.count:
        for i in range(min(shares, candidates.count - first)):
            bound = candidates.bound[first + i]
            highest[i] = bound if bound > highest[i] else highest[i]
        first += shares
    for i in range(shares):
        above = 0
        for j in range(shares):
            above += highest[j] > highest[i]
        median = highest[i] if 2 * above <= shares and highest[i] < median else median
    return median
