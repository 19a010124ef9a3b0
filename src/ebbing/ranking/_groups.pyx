# cython: boundscheck=True
"""Numbers the groups that hits fall into, such as their subjects."""

cimport numpy as cnp
from libc.math cimport NAN

from ebbing.inputs._arrays cimport floats_of, new_floats
from ebbing.inputs._lists cimport holds
from ebbing.inputs._text cimport is_folded

from ebbing.inputs.groups import read_group
from ebbing.kernels import interface

cnp.import_array()


def number_groups(list values, list owners, /):
    cdef Py_ssize_t row, rows = len(values)
    result = new_floats(rows)
    cdef double* numbers = floats_of(result, rows)
    cdef dict first_rows = {}
    for row in range(rows):
        numbers[row] = NAN
        if holds(values, row, None):
            continue
        try:
            key = values[row]
            if not is_folded(key):
                key = read_group(key, "group", row, fold=True)
            if type(key) is str and not key:
                continue
            if owners is not None:
                key = read_group(owners[row], "owner", row, fold=False), key
            numbers[row] = first_rows.setdefault(key, row)
        except (TypeError, ValueError):
            numbers[row] = interface.UNREADABLE
    return result
