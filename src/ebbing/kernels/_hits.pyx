"""Says which hits count, and at what age. python/hits.py states the rules.

A search has so few hits that each NumPy call would cost more than this whole pass over them. The
loops gain nothing from wider registers, so every compiled level shares this one module.
"""

cimport numpy as cnp
from libc.math cimport NAN, isfinite, isnan

from ebbing.kernels.cython.arrays cimport data_of, new_floats

from ebbing.kernels import hit_fields, interface

cnp.import_array()

cdef object JudgedHits = hit_fields.JudgedHits
cdef double MICROS_PER_DAY = interface.MICROS_PER_DAY
cdef double UNREADABLE = interface.UNREADABLE
cdef double YEAR_1 = interface.YEAR_1

cdef struct Standings:
    double COUNTS
    double EVICTED
    double SUPERSEDED
    double EXPIRED
    double OUTSIDE_WINDOW
    double REPLACED
    double LOW_SIMILARITY

cdef Standings standings = dict(hit_fields.Standing.__members__)


cdef inline double* column_of(values, Py_ssize_t rows) except? NULL:
    return NULL if values is None else <double*>data_of(values, cnp.NPY_FLOAT64, rows)


cdef inline double known(const double* column, Py_ssize_t row) noexcept:
    return NAN if column == NULL or column[row] == UNREADABLE else column[row]


cdef inline bint is_unreadable(const double* column, Py_ssize_t row) noexcept:
    return column != NULL and column[row] == UNREADABLE


cdef inline bint is_gone(double standing) noexcept:
    return standing == standings.EVICTED or standing == standings.EXPIRED


def judge_hits(facts, similarity, rules, /):
    cdef Py_ssize_t row, rows = len(similarity)
    cdef const double* score = column_of(similarity, rows)
    cdef const double* created_at = column_of(<cnp.ndarray?>facts.created_at, rows)
    cdef const double* evicted_at = column_of(facts.evicted_at, rows)
    cdef const double* superseded = column_of(facts.superseded, rows)
    cdef const double* expires_at = column_of(facts.expires_at, rows)
    cdef const double* pinned = column_of(facts.pinned, rows)
    cdef const double* subject = column_of(facts.subject, rows)
    cdef double now = rules.now, since = rules.since, until = rules.until
    cdef double evicted_by = rules.evicted_by
    cdef double missing_age = rules.missing_age_days, min_similarity = rules.min_similarity

    standing_array, age_array = new_floats(rows), new_floats(rows)
    scored_array = age_array if pinned == NULL else new_floats(rows)
    cdef double* standing = column_of(standing_array, rows)
    cdef double* age = column_of(age_array, rows)
    cdef double* scored_age = column_of(scored_array, rows)
    cdef double created, assumed = max(now - missing_age * MICROS_PER_DAY, YEAR_1)
    cdef double rival_created
    cdef Py_ssize_t rival, loser
    cdef bint is_superseded, is_outside, wins
    cdef dict newest = {}
    for row in range(rows):
        if isnan(created_at[row]) and not isnan(missing_age):
            created, age[row] = assumed, missing_age
        else:
            created = known(created_at, row)
            age[row] = 0.0 if created >= now else (now - created) / MICROS_PER_DAY
        scored_age[row] = 0.0 if known(pinned, row) == 1.0 else age[row]

        is_superseded = known(superseded, row) <= now
        is_outside = created < since or created > until
        if known(evicted_at, row) <= evicted_by:
            standing[row] = standings.EVICTED
        elif is_superseded:
            standing[row] = standings.SUPERSEDED
        elif known(expires_at, row) <= now:
            standing[row] = standings.EXPIRED
        elif is_outside:
            standing[row] = standings.OUTSIDE_WINDOW
        elif score[row] < min_similarity:
            standing[row] = standings.LOW_SIMILARITY
        else:
            standing[row] = standings.COUNTS

        if isnan(known(subject, row)) or isnan(created) or is_superseded or is_outside:
            continue
        if (rival := newest.setdefault(subject[row], row)) == row:
            continue
        rival_created = created_at[rival] if isfinite(created_at[rival]) else assumed
        if created != rival_created:
            wins = created > rival_created
        elif is_gone(standing[row]) != is_gone(standing[rival]):
            wins = is_gone(standing[rival])
        else:
            wins = score[row] > score[rival]
        if wins:
            newest[subject[row]] = row
        loser = rival if wins else row
        if not is_gone(standing[loser]):
            standing[loser] = standings.REPLACED

    for row in range(rows):
        if standing[row] != standings.COUNTS:
            continue
        if isnan(age[row]):
            raise hit_fields.UnreadableHit("created_at", row)
        if (
            is_unreadable(evicted_at, row) or is_unreadable(superseded, row)
            or is_unreadable(expires_at, row) or is_unreadable(pinned, row)
            or is_unreadable(subject, row)
        ):
            raise hit_fields.UnreadableHit(first_unreadable_field(facts, row), row)
    return JudgedHits(standing_array, age_array, scored_array)


cdef first_unreadable_field(facts, Py_ssize_t row):
    for name in facts.__slots__:
        if (values := getattr(facts, name)) is not None and values[row] == UNREADABLE:
            return name
