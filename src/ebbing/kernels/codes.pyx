# Looks a block of small codes up in a table.

from libc.stdint cimport uint64_t


cdef extern from "lanes.h" nogil:
    void pick8 "eb_pick8"(const double* table, const uint64_t* codes, double* out)

# A table has at least this many places, since one that has no more is held in registers.
cdef enum:
    PICK8_TYPES = 16


cdef inline void clamp_codes(
    const double* codes, Py_ssize_t n, double last, uint64_t* out
) noexcept nogil:
    """Send nulls and all else outside the table to its last place. `out` has 8 spare places."""
    cdef Py_ssize_t i
    cdef uint64_t code
    for i in range(n):
        # As bits, a negative number and a NaN are both above every valid code.
        code = min(bits_of(codes[i]), bits_of(last))
        out[i] = bits_of(real_of(code) + ROUNDER) - bits_of(ROUNDER)
    for i in range(8):
        out[n + i] = 0


cdef inline void pick(
    const double* table, Py_ssize_t last, const uint64_t* codes, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if last < PICK8_TYPES:
        for i in range(0, n, 8):
            pick8(table, codes + i, out + i)
    else:
        for i in range(n):
            out[i] = table[codes[i]]
