# cython: boundscheck=True
# A caller's list may change under these loops, so indexing stays checked.
"""The loops over Python objects."""

cimport numpy as cnp

cnp.import_array()

include "records_loop.pyx"
include "values_loop.pyx"
include "labels_loop.pyx"
