"""A hash table from ids to the rows of an index, which moves rows as ids come and go.

A dict and its boxed integers take over 110 bytes an id, a third as much again as the compact copy
of a 384-dimension vector. This takes 20 to 30.

Each change first does all that can fail or run Python code, and only then alters anything. Signals
are not handled in compiled code, so it is all or nothing.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from sys import getsizeof

import numpy as np

from ebbing.index._directions cimport DirectionSum, VectorRows
from ebbing.index.moving cimport Movable, movable_of, move_row, rotate_rows
from ebbing.kernels.cython.arrays cimport data_of
from ebbing.kernels.cython.groups cimport GROUP
from ebbing.kernels.cython.lanes cimport prefetch
from ebbing.kernels.cython.runs cimport forget_summary

cnp.import_array()


cdef enum Kind:
    INTEGERS, STRINGS, UUIDS

cdef dict KIND_NAMES = {INTEGERS: "integers", STRINGS: "strings", UUIDS: "UUIDs"}


cdef inline int64_t* integers_in(cnp.ndarray array) noexcept:
    return <int64_t*>cnp.PyArray_DATA(array)


cdef Kind kind_of(cnp.ndarray ids) except *:
    if cnp.PyArray_TYPE(ids) != cnp.NPY_OBJECT or len(ids) == 0:
        return INTEGERS
    return STRINGS if isinstance(ids[0], str) else UUIDS


cdef inline value_of(id, Kind kind):
    """What is hashed and compared. A UUID's own methods for that are slow."""
    return id.int if kind == UUIDS else id


cdef cnp.ndarray keys_of(cnp.ndarray ids, list objects, Kind kind):
    cdef cnp.npy_intp i, n = len(ids)
    if kind == INTEGERS:
        return cnp.PyArray_FROMANY(
            ids, cnp.NPY_INT64, 1, 1, cnp.NPY_ARRAY_CARRAY_RO | cnp.NPY_ARRAY_FORCECAST
        )
    cdef cnp.ndarray keys = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT64, 0)
    for i in range(n):
        integers_in(keys)[i] = hash(value_of(objects[i], kind))
    return keys


@cython.final
cdef class IdTable:
    cdef Kind kind
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef int64_t* keys  # each row's integer id, or the hash of its object
    cdef list objects  # each row's string or UUID
    cdef uint32_t* slots  # twice `capacity`, in the memory of `keys`: a row plus 1, or 0
    cdef int shift

    def __cinit__(self):
        self.objects = []
        self.rebuild(0)

    def __dealloc__(self):
        PyMem_Free(self.keys)

    def __len__(self):
        return self.count

    @property
    def nbytes(self):
        size = getsizeof(self) + 2 * self.capacity * sizeof(int64_t) + getsizeof(self.objects)
        size += sum(map(getsizeof, self.objects))
        return size + sum([getsizeof(id.int) for id in self.objects if self.kind == UUIDS])

    cdef inline Py_ssize_t home(self, int64_t key) noexcept:
        cdef uint64_t mixed = <uint64_t>key * <uint64_t>0x9E3779B97F4A7C15ULL
        return (mixed ^ mixed >> 32) * <uint64_t>0xD6E8FEB86659FD93ULL >> self.shift

    cdef inline Py_ssize_t after(self, Py_ssize_t slot) noexcept:
        return (slot + 1) & (2 * self.capacity - 1)

    cdef inline Py_ssize_t find_slot(self, int64_t key, uint32_t entry) noexcept:
        """Probe from a key's home slot to the first that holds `entry`; 0 finds a free slot."""
        cdef Py_ssize_t slot = self.home(key)
        while self.slots[slot] != entry:
            slot = self.after(slot)
        return slot

    cdef int rebuild(self, Py_ssize_t rows) except -1:
        if rows >= 1 << 31:
            raise ValueError("an Index holds fewer than 2**31 vectors")
        cdef int bits = (<object>(2 * rows + 8)).bit_length()
        cdef Py_ssize_t row, capacity = <Py_ssize_t>1 << (bits - 1)
        cdef int64_t* keys = <int64_t*>PyMem_Calloc(2 * capacity, sizeof(int64_t))
        if keys == NULL:
            raise MemoryError
        if self.count:
            memcpy(keys, self.keys, self.count * sizeof(int64_t))
        PyMem_Free(self.keys)
        self.keys, self.slots = keys, <uint32_t*>(keys + capacity)
        self.capacity, self.shift = capacity, 64 - bits
        for row in range(self.count):
            self.slots[self.find_slot(keys[row], 0)] = row + 1
        return 0

    def accepts(self, cnp.ndarray ids, /):
        return self.count == 0 or len(ids) == 0 or kind_of(ids) == self.kind

    cdef cnp.ndarray find(self, cnp.ndarray ids, list objects, cnp.ndarray key_array):
        """Each id's row, or -1."""
        if not self.accepts(ids):
            raise TypeError(
                f"the ids of this index are {KIND_NAMES[self.kind]}; "
                f"it cannot take {KIND_NAMES[kind_of(ids)]} too"
            )
        cdef cnp.npy_intp i, n = len(ids)
        cdef cnp.ndarray rows = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT64, 0)
        cdef const int64_t* keys = integers_in(key_array)
        cdef Py_ssize_t row, slot
        for i in range(n):
            prefetch(&self.slots[self.home(keys[min(i + 16, n - 1)])])
            slot = self.home(keys[i])
            while self.slots[slot]:
                row = self.slots[slot] - 1
                if self.keys[row] == keys[i] and (
                    self.kind == INTEGERS
                    or value_of(self.objects[row], self.kind) == value_of(objects[i], self.kind)
                ):
                    break
                slot = self.after(slot)
            integers_in(rows)[i] = <int64_t>self.slots[slot] - 1
        return rows

    def rows_of(self, cnp.ndarray ids, /):
        cdef Kind kind = kind_of(ids)
        cdef list objects = None if kind == INTEGERS else ids.tolist()
        cdef cnp.ndarray found = self.find(ids, objects, keys_of(ids, objects, kind))
        cnp.PyArray_Sort(found, 0, cnp.NPY_QUICKSORT)
        cdef int64_t* rows = integers_in(found)
        cdef Py_ssize_t i, count = 0
        cdef int64_t last = -1
        for i in range(len(found)):
            if rows[i] != last:
                rows[count] = last = rows[i]
                count += 1
        return found[:count]

    def ids_of(self, cnp.ndarray row_array, /):
        cdef cnp.npy_intp i, n = cnp.PyArray_SIZE(row_array)
        cdef const int64_t* rows = <int64_t*>data_of(row_array, cnp.NPY_INT64, n)
        for i in range(n):
            if not 0 <= rows[i] < self.count:
                raise IndexError(rows[i])
        if self.kind != INTEGERS:
            return np.fromiter([self.objects[rows[i]] for i in range(n)], object, n)
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT64, 0)
        for i in range(n):
            integers_in(result)[i] = self.keys[rows[i]]
        return result

    def insert(self, cnp.ndarray ids, stored, DirectionSum directions, /):
        cdef Kind kind = kind_of(ids)
        cdef Py_ssize_t i, row, n = len(ids), first = self.count, new = 0
        cdef list objects = None if kind == INTEGERS else ids.tolist()
        cdef cnp.ndarray key_array = keys_of(ids, objects, kind)
        cdef cnp.ndarray row_array = self.find(ids, objects, key_array)
        cdef const int64_t* keys = integers_in(key_array)
        cdef const int64_t* rows = integers_in(row_array)
        cdef Movable movable = movable_of(stored, first + n)
        cdef int64_t* order = <int64_t*>data_of(stored.arrays.order, cnp.NPY_INT64, first + n)
        cdef VectorRows vectors
        if directions is not None:
            vectors = directions.rows_of(stored, first + n)
        for i in range(n):
            new += rows[i] < 0
        if first + new > self.capacity:
            self.rebuild(first + new)
        if kind != INTEGERS:
            self.objects.extend([objects[i] for i in range(n) if rows[i] < 0])

        if n:
            self.kind = kind
        for i in range(n):
            prefetch(&self.slots[self.home(keys[min(i + 16, n - 1)])])
            row = rows[i]
            if directions is not None:
                directions.add(&vectors, first + i, 1)
                if row >= 0:
                    directions.add(&vectors, row, -1)
            if row < 0:
                row = self.count
                self.count += 1
                self.keys[row] = keys[i]
                self.slots[self.find_slot(keys[i], 0)] = row + 1
            else:
                order[first + i] = order[row]
            move_row(&movable, first + i, row)

    cdef void free_slot(self, Py_ssize_t hole) noexcept:
        """Empty a slot, and move back the entries that were pushed past it."""
        cdef Py_ssize_t home, slot = self.after(hole), mask = 2 * self.capacity - 1
        while self.slots[slot]:
            home = self.home(self.keys[self.slots[slot] - 1])
            if (slot - home) & mask >= (slot - hole) & mask:
                self.slots[hole] = self.slots[slot]
                hole = slot
            slot = self.after(slot)
        self.slots[hole] = 0

    def remove(self, cnp.ndarray ids, stored, DirectionSum directions, /):
        cdef cnp.ndarray row_array = self.rows_of(ids)
        cdef const int64_t* rows = integers_in(row_array)
        cdef Movable movable = movable_of(stored, self.count)
        cdef Py_ssize_t i, n = len(row_array), first = 0, last = n - 1
        cdef VectorRows vectors
        if directions is not None:
            vectors = directions.rows_of(stored, self.count)
        # Freeing an object can run Python code, so that waits until the table is whole again.
        removed = [self.objects[rows[i]] for i in range(n if self.objects else 0)]

        for i in range(n):
            self.free_slot(self.find_slot(self.keys[rows[i]], rows[i] + 1))
            if directions is not None:
                directions.add(&vectors, rows[i], -1)
        while first <= last:
            self.count -= 1
            if rows[last] == self.count:
                last -= 1
                continue
            self.slots[self.find_slot(self.keys[self.count], self.count + 1)] = rows[first] + 1
            self.keys[rows[first]] = self.keys[self.count]
            if removed:
                self.objects[rows[first]] = self.objects[self.count]
            move_row(&movable, self.count, rows[first])
            first += 1
        del self.objects[self.count:]
        if self.count * 8 + 16 < self.capacity:
            self.rebuild(self.count)
        return n

    def reorder(self, cnp.ndarray source_array, stored, /):
        cdef Py_ssize_t i, row, first, done = 0, n = self.count
        cdef Movable movable = movable_of(stored, n)
        cdef cnp.ndarray left_array = source_array.copy(), cycle_array = np.empty(n, np.int64)
        cdef cnp.ndarray spare_array = np.empty(stored.arrays.vectors.shape[1] + 64, np.float32)
        cdef char* spare = cnp.PyArray_BYTES(spare_array)
        cdef int64_t* sources = <int64_t*>data_of(left_array, cnp.NPY_INT64, n)
        cdef int64_t* cycles = integers_in(cycle_array)
        cdef cnp.ndarray new_row_array = np.empty(n, np.int64)
        cdef int64_t* new_rows = integers_in(new_row_array)
        objects = [self.objects[sources[i]] for i in range(n if self.objects else 0)]
        for first in range(n):
            row = first
            while sources[row] >= 0:
                new_rows[sources[row]] = row
                cycles[done] = ~row if sources[row] == first else row
                done += 1
                i, sources[row] = sources[row], -1
                row = i

        self.objects = objects
        with nogil:
            for i in range(movable.count):
                rotate_rows(movable.data[i], movable.row_bytes[i], cycles, n, spare)
            rotate_rows(<char*>self.keys, sizeof(int64_t), cycles, n, spare)
            for i in range(2 * self.capacity):
                if self.slots[i]:
                    self.slots[i] = new_rows[self.slots[i] - 1] + 1
            for i in range(n // GROUP + 1):
                forget_summary(movable.summaries, i * GROUP)
