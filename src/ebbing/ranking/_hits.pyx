# cython: boundscheck=True
"""`Hit`, and the loop that makes hits: in Python it would cost more than the ranking."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from ebbing.inputs._arrays cimport data_of, floats_of

from typing import Any

from ebbing.inputs.plain import plain_record

cnp.import_array()


cdef extern from "Python.h":
    void PyObject_GC_Track(void* instance)
    void PyObject_GC_UnTrack(void* instance)


@cython.final
@cython.freelist(128)
@cython.dataclasses.dataclass(frozen=True)
cdef class Hit:
    """One of the caller's objects, with its similarity, adjusted similarity and age in days.

    It is a dataclass, so FastAPI and pydantic can serialise it.
    """

    item: Any
    similarity: float
    adjusted_similarity: float
    age_days: float
    # These serve `explain`. They are private, so Python does not see them among the fields.
    cdef object scoring
    cdef Py_ssize_t row
    scoring = cython.dataclasses.field(default=None, init=False, repr=False, compare=False)
    row = cython.dataclasses.field(default=0, init=False, repr=False, compare=False)
    __match_args__ = ("item", "similarity", "adjusted_similarity", "age_days")
    # Cython leaves this out, and without it pydantic sees no fields.
    __annotations__ = {
        "item": Any, "similarity": float, "adjusted_similarity": float, "age_days": float
    }

    def to_dict(self):
        """Return the four fields as a dict. An item that is a row or an object becomes one too."""
        return {
            "item": plain_record(self.item),
            "similarity": self.similarity,
            "adjusted_similarity": self.adjusted_similarity,
            "age_days": self.age_days,
        }

    def explain(self):
        """Say in words how the similarity became the adjusted similarity, and by which curve."""
        from ebbing.ranking.explaining import explain_hit

        return explain_hit(self, self.scoring, self.row)

    def __reduce__(self):
        return Hit, (self.item, self.similarity, self.adjusted_similarity, self.age_days)


def hits_of(items, ranking, scoring, /):
    cdef Py_ssize_t i, count = len(ranking.ids)
    age_days = scoring.judged.age_days
    cdef int64_t* rows = <int64_t*>data_of(ranking.ids, cnp.NPY_INT64, count)
    cdef double* similarity = floats_of(ranking.similarity, count)
    cdef double* adjusted = floats_of(ranking.adjusted_similarity, count)
    cdef double* ages = floats_of(age_days, len(age_days))
    cdef Hit hit
    cdef list hits = [None] * count
    # The collector is shown the hits once all are made. Until then none can be garbage, and
    # searching them again and again would double the time of a long list.
    cdef bint is_long = count > 500
    for i in range(count):
        hit = Hit.__new__(Hit)
        if is_long:
            PyObject_GC_UnTrack(<void*>hit)
        hit.item = items[rows[i]]
        hit.scoring, hit.row = scoring, rows[i]
        hit.similarity = similarity[i]
        hit.adjusted_similarity = adjusted[i]
        hit.age_days = ages[rows[i]]
        hits[i] = hit
    if is_long:
        for hit in hits:
            PyObject_GC_Track(<void*>hit)
    return hits


def dropped_items(list items, standing, /):
    cdef const double* reasons = floats_of(standing, len(items))
    cdef Py_ssize_t row
    return [items[row] for row in range(len(items)) if reasons[row] < 0]
