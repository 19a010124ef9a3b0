# Turns a run of any NumPy number type, stride, alignment and byte order into float64.

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport (
    INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy

cnp.import_array()

cdef struct Layout:
    const char* data
    Py_ssize_t stride
    Py_ssize_t size
    char kind
    bint swapped
    bint native

ctypedef fused Number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double
    long double

cdef union SingleWord:
    float real
    uint32_t bits


cdef inline bint is_number_kind(char kind) noexcept:
    return kind == b"f" or kind == b"i" or kind == b"u" or kind == b"b"


cdef inline char kind_of(cnp.ndarray array) noexcept:
    return array.descr.kind


cdef Layout layout_of(cnp.ndarray array) except *:
    """Describe the last axis of an array."""
    cdef Layout layout
    layout.kind = kind_of(array)
    if not (is_number_kind(layout.kind) or layout.kind == b"m" or layout.kind == b"M"):
        raise TypeError(f"kernels do not read {array.dtype}")
    layout.data = cnp.PyArray_BYTES(array)
    layout.stride = cnp.PyArray_STRIDE(array, cnp.PyArray_NDIM(array) - 1)
    layout.size = cnp.PyArray_ITEMSIZE(array)
    layout.swapped = cnp.PyArray_ISBYTESWAPPED(array)
    layout.native = cnp.PyArray_ISBEHAVED_RO(array)
    return layout


cdef inline bint is_packed(const Layout* layout, char kind, Py_ssize_t size) noexcept nogil:
    return layout.native and layout.kind == kind and layout.size == size == layout.stride


cdef inline float single_of(uint16_t half) noexcept nogil:
    cdef SingleWord word, tiny
    cdef uint32_t exponent = half & 0x7C00
    word.bits = (<uint32_t>(half & 0x7FFF) << 13) + (224 << 23 if exponent == 0x7C00 else 112 << 23)
    tiny.bits = word.bits + (1 << 23)
    tiny.real -= <float>6.103515625e-05
    word.bits = (tiny.bits if exponent == 0 else word.bits) | <uint32_t>(half & 0x8000) << 16
    return word.real


cdef inline void widen(const Number* values, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = <double>values[i]


cdef inline void gather(
    const char* data, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t n, char* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + i * size, data + i * stride, size)


cdef void pack(const Layout* layout, const char* data, Py_ssize_t n, char* out) noexcept nogil:
    """Copy values so that they are adjacent, aligned and in the machine's byte order."""
    cdef Py_ssize_t i, j, size = layout.size
    if layout.swapped:
        for i in range(n):
            for j in range(size):
                out[i * size + j] = data[i * layout.stride + size - 1 - j]
    elif size == 8:  # a constant size turns memcpy into one move
        gather(data, layout.stride, 8, n, out)
    elif size == 4:
        gather(data, layout.stride, 4, n, out)
    else:
        gather(data, layout.stride, size, n, out)


cdef void convert(const Layout* layout, Py_ssize_t start, Py_ssize_t n, double* out) noexcept nogil:
    """Write at most BLOCK values as float64. NaT becomes NaN."""
    cdef long double[BLOCK] packed
    cdef const char* data = layout.data + start * layout.stride
    cdef Py_ssize_t i, size = layout.size
    cdef int64_t ticks
    if not layout.native or layout.stride != size:
        pack(layout, data, n, <char*>packed)
        data = <const char*>packed

    if layout.kind == b"f":
        if size == 8:
            widen(<const double*>data, n, out)
        elif size == 4:
            widen(<const float*>data, n, out)
        elif size == 2:
            for i in range(n):
                out[i] = single_of((<const uint16_t*>data)[i])
        else:
            widen(<const long double*>data, n, out)
    elif layout.kind == b"i":
        if size == 8:
            widen(<const int64_t*>data, n, out)
        elif size == 4:
            widen(<const int32_t*>data, n, out)
        elif size == 2:
            widen(<const int16_t*>data, n, out)
        else:
            widen(<const int8_t*>data, n, out)
    elif layout.kind == b"m" or layout.kind == b"M":
        for i in range(n):
            ticks = (<const int64_t*>data)[i]
            out[i] = NAN if ticks == INT64_MIN else <double>ticks
    elif size == 8:
        widen(<const uint64_t*>data, n, out)
    elif size == 4:
        widen(<const uint32_t*>data, n, out)
    elif size == 2:
        widen(<const uint16_t*>data, n, out)
    else:
        widen(<const uint8_t*>data, n, out)
