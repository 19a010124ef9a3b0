# Reads a Source a block at a time, as float64, and checks it against its constraint on the way.
#
# Needs: convert.pxi

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ebbing.kernels import interface
from ebbing.kernels.cython.arrays cimport (
    Layout, aligned, data_of, gather, is_packed, layout_of, new_floats, to_doubles,
)
from ebbing.kernels.cython.fastmath cimport BLOCK, fill
from ebbing.kernels.cython.lanes cimport prefetch
from ebbing.kernels.cython.limits cimport Limits, any_outside, is_outside
from ebbing.kernels.cython.walk cimport Walk, in_order, next_block


cdef struct Chunk:
    Layout layout
    Py_ssize_t start
    Py_ssize_t stop
    Layout missing  # its data is NULL if there is no mask
    const uint8_t* present_bits
    Py_ssize_t first_bit
    bint in_place  # plain float64, which needs no converting

cdef uint64_t[32] BIT = [1 << bit for bit in range(32)]


@cython.final
@cython.internal
cdef class Constraint:
    """An interface.Constraint, unpacked once."""

    cdef object original
    cdef Limits limits

    def __cinit__(self, constraint):
        self.original = constraint
        self.limits = Limits(low=constraint.low, high=constraint.high, nullable=constraint.nullable)


cdef Constraint ANY = Constraint(interface.Constraint("", -INFINITY, INFINITY, True))
cdef Constraint AGE = Constraint(interface.AGE)


cdef void mark_nulls(
    const Chunk* chunk, Py_ssize_t start, Py_ssize_t n, double* out
) noexcept nogil:
    cdef uint8_t[BLOCK] packed
    cdef const uint8_t* missing
    cdef Py_ssize_t i, done, count, bit, last
    cdef uint64_t word
    if chunk.missing.data != NULL:
        missing = <const uint8_t*>chunk.missing.data + start * chunk.missing.stride
        if chunk.missing.stride != 1:
            gather(<const char*>missing, chunk.missing.stride, 1, n, <char*>packed)
            missing = packed
        for i in range(n):
            out[i] = NAN if missing[i] else out[i]
    if chunk.present_bits != NULL:
        for done in range(0, n, 32):
            count = min(32, n - done)
            bit = chunk.first_bit + start + done
            word = 0
            for i in range(5):  # never past the byte that holds the last row
                last = min((bit >> 3) + i, (bit + count - 1) >> 3)
                word |= <uint64_t>chunk.present_bits[last] << 8 * i
            word >>= bit & 7
            # The block has spare places, so a whole 32 are always marked.
            for i in range(32):
                out[done + i] = out[done + i] if word & BIT[i] else NAN


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(8)
cdef class Reader:
    cdef object source  # keeps the memory alive
    cdef Constraint constraint
    cdef Chunk only  # what `chunks` points at if the source is a single array
    cdef Chunk* chunks
    cdef Py_ssize_t chunk_count  # 0 for a constant, which fills the block once
    cdef double divisor
    cdef bint is_always_valid
    cdef Py_ssize_t bad_row
    cdef double bad_value
    cdef double* block
    cdef double[BLOCK + 32 + 8] storage

    def __dealloc__(self):
        if self.chunks != &self.only:
            PyMem_Free(self.chunks)

    cdef int add_chunk(self, cnp.ndarray values) except -1:
        cdef Chunk* chunk = self.chunks + self.chunk_count
        if cnp.PyArray_NDIM(values) != 1:
            raise ValueError("kernels read one-dimensional arrays")
        chunk.layout = layout_of(values)
        chunk.start = (chunk - 1).stop if self.chunk_count else 0
        chunk.stop = chunk.start + cnp.PyArray_DIM(values, 0)
        chunk.missing.data = NULL
        chunk.present_bits = NULL
        chunk.in_place = is_packed(&chunk.layout, b"f", 8) and self.divisor == 1.0
        self.chunk_count += 1
        return 0

    cdef int add_pieces(self, tuple pieces) except -1:
        cdef Chunk* chunk
        self.chunks = <Chunk*>PyMem_Malloc(len(pieces) * sizeof(Chunk))
        if self.chunks == NULL:
            raise MemoryError
        for piece in pieces:
            values, missing, present_bits = piece.values, piece.missing, piece.present_bits
            chunk = self.chunks + self.chunk_count
            self.add_chunk(values)
            chunk.in_place &= missing is None and present_bits is None
            if missing is not None:
                if missing.shape != values.shape or missing.itemsize != 1:
                    raise ValueError("a column's mask must have a byte for each value")
                chunk.missing = layout_of(missing)
            if present_bits is not None:
                chunk.first_bit = piece.first_bit
                chunk.present_bits = <uint8_t*>data_of(
                    present_bits, cnp.NPY_UINT8, (chunk.first_bit + len(values) + 7) // 8
                )
        return 0

    cdef inline const Chunk* chunk_at(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = self.chunk_count - 1
        while low < high:
            middle = (low + high) >> 1
            if self.chunks[middle].stop > row:
                high = middle
            else:
                low = middle + 1
        return self.chunks + low

    cdef inline Py_ssize_t rows_in_place(self, Py_ssize_t start) noexcept nogil:
        """How many values lie side by side as float64, from where `load` would point."""
        if self.chunk_count == 0:
            return 0
        cdef const Chunk* chunk = self.chunk_at(start)
        return chunk.stop - start if chunk.in_place else 0

    cdef inline const double* load(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Return at most BLOCK values, unchecked. They last until the next call."""
        if self.chunk_count == 0:
            return self.block
        cdef const Chunk* chunk = self.chunk_at(start)
        if chunk.in_place and start + n <= chunk.stop:
            return <const double*>chunk.layout.data + (start - chunk.start)
        return self.load_converted(chunk, start, n)

    cdef const double* load_converted(
        self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i, count, done = 0
        self.look_ahead(start + 2 * BLOCK)
        while done < n:
            count = min(n - done, chunk.stop - start - done)
            convert(&chunk.layout, start + done - chunk.start, count, self.block + done)
            mark_nulls(chunk, start + done - chunk.start, count, self.block + done)
            done += count
            chunk += 1
        cdef double divisor = self.divisor
        cdef double* block = self.block
        if divisor != 1.0:
            for i in range(n):
                block[i] /= divisor
        return block

    cdef inline void look_ahead(self, Py_ssize_t start) noexcept nogil:
        """Have a later block fetched from memory while this one is worked on."""
        cdef Py_ssize_t offset
        if self.chunk_count == 0:
            return
        cdef const Chunk* chunk = self.chunk_at(start)
        cdef const char* data = chunk.layout.data + (start - chunk.start) * chunk.layout.stride
        if chunk.layout.stride == chunk.layout.size and start + BLOCK <= chunk.stop:
            for offset in range(0, BLOCK * chunk.layout.size, 64):
                prefetch(data + offset)

    cdef const double* read(
        self, Py_ssize_t start, Py_ssize_t n, const double* keep=NULL
    ) noexcept nogil:
        """Load, and note the first bad row among those whose `keep` is over 0."""
        if self.chunk_count == 0 and self.is_always_valid:
            return self.block
        cdef const double* values = self.load(start, n)
        cdef Py_ssize_t i
        if n == BLOCK and values != self.block:
            self.look_ahead(start + 2 * BLOCK)
        if not self.is_always_valid and any_outside(self.constraint.limits, values, n):
            for i in range(n):
                if is_outside(self.constraint.limits, values[i]) and (keep == NULL or keep[i] > 0):
                    self.note_bad_row(start + i, values[i])
                    break
        return values

    cdef inline void note_bad_row(self, Py_ssize_t row, double value) noexcept nogil:
        if self.bad_row < 0 or row < self.bad_row:
            self.bad_row = row
            self.bad_value = value


cdef Reader reader_of(source, Py_ssize_t rows, Constraint constraint):
    cdef Reader self = Reader.__new__(Reader)
    cdef double constant
    self.source = source
    self.constraint = constraint
    self.block = <double*>aligned(self.storage)
    self.bad_row = -1
    self.divisor = 1.0
    self.is_always_valid = constraint is ANY
    if source is None or isinstance(source, (float, int)):
        constant = NAN if source is None else source
        fill(self.block, max(1, min(rows, BLOCK)), constant)
        self.is_always_valid = not is_outside(constraint.limits, constant)
        return self

    if cnp.PyArray_Check(source):
        self.chunks = &self.only
        self.add_chunk(source)
    else:
        self.source = source.pieces
        self.divisor = source.divisor
        self.add_pieces(self.source)
    if self.chunk_count == 0 or self.chunks[self.chunk_count - 1].stop != rows:
        raise ValueError("a column changed its length during the call")
    return self


cdef int raise_first_bad(tuple readers) except -1:
    cdef Reader each, first = None
    for each in readers:
        if each.bad_row >= 0 and (first is None or each.bad_row < first.bad_row):
            first = each
    if first is not None:
        raise interface.BadRow(first.constraint.original, first.bad_row, first.bad_value)
    return 0


def read_floats(source, Py_ssize_t rows):
    cdef Reader values = reader_of(source, rows, ANY)
    cdef cnp.ndarray result = new_floats(rows)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Walk walk = in_order(rows, 0, 1)
    with nogil:
        while next_block(&walk):
            to_doubles(values.read(walk.start, walk.n), walk.n, out + walk.start)
    return result
