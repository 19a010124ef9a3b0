"""Counts and finds bytes. NumPy would widen each to 64 bits first."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

import numpy as np


def count_codes(const uint8_t[::1] codes, /):
    # Neighbouring codes are often equal, and with one counter each would wait for the one before.
    cdef int64_t[4][256] counts
    cdef Py_ssize_t i
    memset(counts, 0, sizeof(counts))
    for i in range(codes.shape[0]):
        counts[i & 3][codes[i]] += 1
    for i in range(256):
        counts[0][i] += counts[1][i] + counts[2][i] + counts[3][i]
    return {i: counts[0][i] for i in range(256) if counts[0][i]}


def rows_with(const uint8_t[::1] codes, wanted, Py_ssize_t limit, /):
    cdef uint8_t[256] is_wanted
    cdef Py_ssize_t row = 0, found = 0
    memset(is_wanted, 0, sizeof(is_wanted))
    for code in wanted:
        is_wanted[<uint8_t>code] = 1
    result = np.empty(limit, np.intp)
    cdef Py_ssize_t[::1] rows = result
    while row < codes.shape[0] and found < limit:
        rows[found] = row  # the next row overwrites an unwanted one, which saves a branch
        found += is_wanted[codes[row]]
        row += 1
    return result[:found]


def add_by_owner(
    const uint8_t[::1] codes, const int32_t[::1] owners, const int64_t[:, ::1] by_code,
    int64_t[:, ::1] totals, /,
):
    cdef Py_ssize_t i, j, width = totals.shape[1]
    cdef const int64_t* amounts
    cdef int64_t* total
    if len(codes) != len(owners) or by_code.shape[0] != 256 or by_code.shape[1] != width:
        raise ValueError("the arrays do not fit each other")
    for i in range(codes.shape[0]):
        if not 0 <= owners[i] < totals.shape[0]:
            raise IndexError(owners[i])
        amounts, total = &by_code[codes[i], 0], &totals[owners[i], 0]
        for j in range(width):
            total[j] += amounts[j]
