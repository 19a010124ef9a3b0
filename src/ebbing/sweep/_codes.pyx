"""Counts verdicts and picks rows. NumPy would widen each byte to 64 bits first."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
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


def add_by_owner(
    const uint8_t[::1] codes, const int32_t[::1] owners, const uint8_t[:, ::1] by_code,
    int64_t[:, ::1] totals, /,
):
    """Add each row's flags in `by_code`, of which there are 8, to its owner's totals."""
    cdef Py_ssize_t i, j, owner
    cdef uint64_t word
    if len(codes) != len(owners) or by_code.size != 256 * 8 or totals.shape[1] != 8:
        raise ValueError("the arrays do not fit each other")
    # One addition serves eight counters of a byte each, which are emptied before any overflows.
    cdef const uint64_t[::1] flags = np.asarray(by_code).view(np.uint64).ravel()
    recent = np.zeros(totals.shape[0], np.uint64)
    cdef uint64_t[::1] counters = recent
    for i in range(codes.shape[0]):
        owner = owners[i]
        if not 0 <= owner < totals.shape[0]:
            raise IndexError(owner)
        word = counters[owner] + flags[codes[i]]
        if word & 0x8080808080808080ULL:
            for j in range(8):
                totals[owner, j] += (<uint8_t*>&word)[j]
            word = 0
        counters[owner] = word
    np.asarray(totals)[:] += recent.view(np.uint8).reshape(-1, 8)


def rows_of_owners(
    const Py_ssize_t[::1] rows, const int32_t[::1] owners, const uint8_t[::1] is_wanted, /
):
    cdef Py_ssize_t i, found = 0
    result = np.empty(rows.shape[0], np.intp)
    cdef Py_ssize_t[::1] chosen = result
    for i in range(rows.shape[0]):
        chosen[found] = rows[i]
        found += is_wanted[0 if owners is None else owners[rows[i]]]
    return result[:found]
