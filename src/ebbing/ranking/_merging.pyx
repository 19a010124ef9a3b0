# cython: boundscheck=True
"""The loop of `fuse`: in Python it would cost more than the ranking."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from ebbing.inputs._arrays cimport data_of, floats_of, new_floats

import numpy as np

from ebbing.inputs.errors import located
from ebbing.inputs.groups import read_group

cnp.import_array()


@cython.final
cdef class Merger:
    cdef readonly list items
    cdef readonly object scores
    cdef readonly list repeats
    cdef readonly list repeat_rows
    cdef dict row_of_id
    cdef Py_ssize_t capacity

    def __cinit__(self, Py_ssize_t capacity):
        self.items, self.repeats, self.repeat_rows, self.row_of_id = [], [], [], {}
        self.scores, self.capacity = np.zeros(capacity), capacity

    def add(self, list ids, list items, scores, double share, /):
        cdef Py_ssize_t at, row, count = len(ids)
        if len(self.items) + count > self.capacity:
            raise ValueError("these hits are more than the merger was made for")
        cdef const double* score = floats_of(scores, count)
        cdef double* total = floats_of(self.scores, self.capacity)
        # A list may hold an id twice, as with two chunks of one memory. Its best score counts.
        counted_array = np.zeros(self.capacity)
        cdef double* counted = floats_of(counted_array, self.capacity)
        cdef double scaled, worst = INFINITY, best = -INFINITY
        for at in range(count):
            worst, best = min(worst, score[at]), max(best, score[at])

        for at in range(count):
            key = ids[at]
            if type(key) is not str and type(key) is not int:
                key = read_group(key, "id", at, fold=False)
            # Some stores give every id as text, so "17" from one list is 17 from another.
            if not isinstance(key, (str, tuple, bytes)):
                key = str(int(key)) if isinstance(key, float) and key.is_integer() else str(key)
            if type(key) is str and not key:
                raise ValueError(f"{located('id', at, ids[at])}; every hit needs an id")
            known = self.row_of_id.get(key)
            if known is None:
                row = self.row_of_id[key] = len(self.items)
                self.items.append(items[at])
            else:
                row = known
                self.repeats.append(items[at])
                self.repeat_rows.append(known)
            scaled = 1.0 if best == worst else (score[at] - worst) / (best - worst)
            counted[row] = max(counted[row], scaled)
        for row in range(len(self.items)):
            total[row] += share * counted[row]

    def sort(self):
        cdef Py_ssize_t at, count = len(self.items)
        cdef const double* total = floats_of(self.scores, self.capacity)
        scores = new_floats(count)
        cdef double* score = floats_of(scores, count)
        for at in range(count):
            score[at] = -total[at]
        order = cnp.PyArray_ArgSort(scores, 0, cnp.NPY_MERGESORT)
        cdef const int64_t* old_rows = <int64_t*>data_of(order, cnp.NPY_INT64, count)
        cdef list new_rows = [None] * count
        for at in range(count):
            score[at] = min(total[old_rows[at]], 1.0)  # the shares may add up to a bit more
            new_rows[old_rows[at]] = at
        self.items = [self.items[old_rows[at]] for at in range(count)]
        self.repeat_rows = [new_rows[row] for row in self.repeat_rows]
        self.scores, self.capacity = scores, count
