# cython: boundscheck=True
# A caller's list may change under these loops, so indexing stays checked.
"""Gives each distinct value of a column a small number."""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from ebbing.inputs._text cimport PyUnicode_DATA, PyUnicode_IS_COMPACT_ASCII, is_folded

from ebbing.kernels.interface import Names

cnp.import_array()

cdef object new_tuple = tuple.__new__  # A named tuple's own constructor is slower Python code.

# Columns of names have few distinct values. A table of their bytes spares hashing each row as a
# Python string; it takes the first CACHED values, and a dict holds them all. With the dict
# alone, `adjusted_similarity` takes 3 times as long on a list of names, and 7 times on Polars text.
cdef enum:
    SLOT_BITS = 7
    SLOTS = 1 << SLOT_BITS
    CACHED = SLOTS // 4

cdef struct Slot:
    uint64_t head  # `head` and `tail` hold the whole of a value of up to 16 bytes.
    uint64_t tail
    const char* data
    int32_t size
    int32_t code  # This is the code plus 1, so that 0 marks an empty slot.


cdef inline cnp.ndarray new_codes(cnp.npy_intp rows):
    return cnp.PyArray_EMPTY(1, &rows, cnp.NPY_INT32, 0)


cdef inline uint64_t load(const char* data, Py_ssize_t size) noexcept:
    cdef uint64_t word = 0
    memcpy(&word, data, size)
    return word


cdef inline Slot key_of(const char* data, Py_ssize_t size) noexcept:
    if size >= 8:
        return Slot(load(data, 8), load(data + size - 8, 8), data, size, 0)
    if size >= 4:
        return Slot(load(data, 4), load(data + size - 4, 4), data, size, 0)
    if size > 0:
        return Slot(
            load(data, 1) << 8 | load(data + size // 2, 1), load(data + size - 1, 1), data, size, 0
        )
    return Slot(0, 0, data, 0, 0)


@cython.final
@cython.no_gc
cdef class Encoder:
    cdef readonly list labels
    cdef dict codes  # It is made when the first value comes that the slots cannot take.
    cdef PyObject* owners[CACHED]  # These keep alive the bytes that the slots point at.
    cdef int filled
    cdef Slot[SLOTS] slots

    def __cinit__(self):
        self.labels = []

    def __dealloc__(self):
        for at in range(self.filled):
            Py_XDECREF(self.owners[at])

    cdef inline Slot* find(self, Slot key) noexcept:
        """The slot that holds these bytes, or the empty one where they belong."""
        cdef uint64_t mixed = (key.head * 31 + key.tail) * <uint64_t>0x9E3779B97F4A7C15ULL
        cdef uint32_t at = mixed >> (64 - SLOT_BITS)
        cdef Slot* slot = self.slots + at
        while slot.code and not (
            (slot.head == key.head) & (slot.tail == key.tail) & (slot.size == key.size)
            and (key.size <= 16 or memcmp(slot.data, key.data, key.size) == 0)
        ):
            at = (at + 1) % SLOTS
            slot = self.slots + at
        return slot

    cdef int32_t code_of(self, label) except -2:
        if label is None or PyFloat_CheckExact(label) and (
            PyFloat_AS_DOUBLE(label) != PyFloat_AS_DOUBLE(label)
        ):
            return -1
        cdef int32_t code = len(self.labels)
        if self.codes is None:
            self.codes = {earlier: at for at, earlier in enumerate(self.labels)}
        try:
            code = self.codes.setdefault(label, code)
        except TypeError:  # The label is unhashable. Whoever reads the labels refuses it.
            pass
        if code == len(self.labels):
            self.labels.append(label)
        return code

    cdef int32_t remember(self, Slot* slot, Slot key, label, owner) except -2:
        cdef int32_t code = len(self.labels)
        if self.filled == CACHED:
            return self.code_of(label)
        if self.codes is None:  # Every label so far has a slot, so this one is new.
            self.labels.append(label)
        else:
            code = self.code_of(label)
        self.owners[self.filled] = <PyObject*>owner
        Py_INCREF(owner)
        key.code = code + 1
        slot[0] = key
        self.filled += 1
        return code

    cdef inline int32_t code_of_utf8(self, Slot key, owner) except -2:
        cdef Slot* slot = self.find(key)
        if slot.code:
            return slot.code - 1
        return self.remember(slot, key, PyUnicode_DecodeUTF8(key.data, key.size, NULL), owner)

    cpdef encode_list(self, list values):
        cdef Py_ssize_t row, rows = len(values)
        cdef cnp.ndarray result = new_codes(rows)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(result)
        cdef Slot key
        cdef Slot* slot
        for row in range(rows):
            value = values[row]
            if type(value) is str and PyUnicode_IS_COMPACT_ASCII(value):
                key = key_of(<char*>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value))
                slot = self.find(key)
                out[row] = slot.code - 1 if slot.code else self.remember(slot, key, value, value)
            else:
                out[row] = self.code_of(value)
        return result

    def encode_fixed_width(self, cnp.ndarray values, /):
        cdef Py_ssize_t row, rows = len(values), size = cnp.PyArray_ITEMSIZE(values)
        cdef Py_ssize_t stride = cnp.PyArray_STRIDE(values, 0)
        cdef cnp.ndarray result = new_codes(rows)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(result)
        cdef const char* data = cnp.PyArray_BYTES(values)
        cdef Slot key
        cdef Slot* slot
        for row in range(rows):
            key = key_of(data + row * stride, size)
            slot = self.find(key)
            if slot.code:
                out[row] = slot.code - 1
            else:
                out[row] = self.remember(slot, key, values.item(row), values)
        return result

    def encode_arrow_text(
        self, Py_ssize_t rows, int offset_size, list buffers, Py_ssize_t first_row, /
    ):
        cdef cnp.ndarray result = new_codes(rows)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(result)
        cdef const uint8_t* present = NULL
        if buffers[0] is not None:
            present = <uint8_t*>cnp.PyArray_DATA(buffers[0])
        cdef const char* index = cnp.PyArray_BYTES(buffers[1])
        cdef const char* data = cnp.PyArray_BYTES(buffers[2]) if offset_size else NULL
        cdef const int32_t* view
        cdef const char* text
        cdef Py_ssize_t row, size
        for row in range(first_row, first_row + rows):
            if present != NULL and not present[row >> 3] >> (row & 7) & 1:
                out[row - first_row] = -1
                continue
            if offset_size == 8:
                text = data + (<int64_t*>index)[row]
                size = (<int64_t*>index)[row + 1] - (<int64_t*>index)[row]
            elif offset_size == 4:
                text = data + (<int32_t*>index)[row]
                size = (<int32_t*>index)[row + 1] - (<int32_t*>index)[row]
            else:  # a view: its size, then 12 bytes of text, or a prefix, a buffer and an offset
                view = <int32_t*>index + 4 * row
                size = view[0]
                text = <char*>(view + 1)
                if size > 12:
                    text = cnp.PyArray_BYTES(buffers[2 + view[2]]) + view[3]
            out[row - first_row] = self.code_of_utf8(key_of(text, size), buffers)
        return result


cpdef tuple normalize_names(list labels, clean):
    return tuple([label if is_folded(label) else clean(label) for label in labels])


def encode_names(list values, clean, /):
    cdef Encoder encoder = Encoder.__new__(Encoder)
    codes = encoder.encode_list(values)
    return new_tuple(Names, (codes, normalize_names(encoder.labels, clean)))
