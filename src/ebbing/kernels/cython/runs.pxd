# A run is GROUP adjacent rows. Its summary lets a scan skip them all, or give them one bound.

cimport numpy as cnp
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t, uint64_t

from ebbing.kernels.cython.arrays cimport data_of
from ebbing.kernels.cython.fastmath cimport at_least, at_most
from ebbing.kernels.cython.groups cimport GROUP


cdef enum:
    LAST_TYPE_BIT = 52  # stands for all higher codes too; a float64 holds no more bits

# An item of `Stored.summaries`. It is unknown if any field is NaN. So searches on several threads
# can fill it with no lock: they all write the same values, and each field is written whole.
cdef struct Summary:
    double first_created
    double last_created
    double pins  # how many
    double first_expiry
    double type_bits  # a bit for each type code plus 1


cdef inline Summary* summaries_of(stored, Py_ssize_t rows) except NULL:
    return <Summary*>data_of(
        stored.summaries, cnp.NPY_FLOAT64, (rows // GROUP + 1) * sizeof(Summary) // sizeof(double)
    )


cdef inline void forget_summary(Summary* summaries, Py_ssize_t row) noexcept nogil:
    summaries[row // GROUP] = Summary(NAN, NAN, NAN, NAN, NAN)


cdef inline bint is_known(const Summary* summary) noexcept nogil:
    return (
        summary.first_created <= summary.last_created and summary.pins >= 0.0
        and summary.first_expiry == summary.first_expiry and summary.type_bits > 0.0
    )


cdef inline Summary summarise(
    Py_ssize_t first, const double* created, const int32_t* type_codes, const uint8_t* pinned,
    const double* expires,
) noexcept nogil:
    cdef double earliest = INFINITY, latest = -INFINITY, expiry = INFINITY
    cdef uint64_t type_bits = 0
    cdef Py_ssize_t row, pins = 0
    for row in range(first, first + GROUP):
        earliest, latest = at_most(created[row], earliest), at_least(created[row], latest)
        type_bits |= <uint64_t>1 << min(type_codes[row] + 1, <int32_t>LAST_TYPE_BIT)
        if pinned != NULL:
            pins += pinned[row]
        if expires != NULL:
            expiry = at_most(expires[row], expiry)
    return Summary(
        first_created=earliest, last_created=latest, pins=pins, first_expiry=expiry,
        type_bits=type_bits,
    )
