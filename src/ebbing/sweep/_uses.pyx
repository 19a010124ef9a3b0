"""Thins out a page's uses, so that far fewer have to be sorted."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef enum:
    MAX_SLOTS = 65536

cdef struct Span:
    int64_t period
    double latest
    double earliest
    int32_t owner

SPAN = np.dtype(
    [("period", np.int64), ("latest", float), ("earliest", float), ("owner", np.int32)], align=True
)


def spans_of_use(const int32_t[::1] owners, const double[::1] days, double idle_days, /):
    cdef Py_ssize_t row, count = 0, rows = days.shape[0]
    if owners is not None and owners.shape[0] != rows:
        raise ValueError("the arrays do not fit each other")
    cdef Py_ssize_t slots = min(<Py_ssize_t>MAX_SLOTS, <Py_ssize_t>1 << len(days).bit_length())
    # Each slot remembers one span. Two spans that want the same slot merely leave more to sort.
    cdef int32_t[::1] span_in_slot = np.full(slots, -1, np.int32)
    result = np.empty(rows, SPAN)
    cdef Span[::1] spans = result
    cdef double day, periods_a_day = 1.0 / idle_days if idle_days > 1e-9 else 0.0
    cdef int64_t period
    cdef int32_t at, owner = 0
    cdef Py_ssize_t slot
    for row in range(rows):
        day = days[row]
        if day != day:
            continue
        if owners is not None:
            owner = owners[row]
        period = <int64_t>(day * periods_a_day) if periods_a_day else row
        slot = (<uint64_t>owner * 40503 + <uint64_t>period) & (slots - 1)
        at = span_in_slot[slot]
        if at >= 0 and spans[at].owner == owner and spans[at].period == period:
            spans[at].latest = min(spans[at].latest, day)
            spans[at].earliest = max(spans[at].earliest, day)
        else:
            span_in_slot[slot] = count
            spans[count] = Span(period=period, latest=day, earliest=day, owner=owner)
            count += 1
    return [result[name][:count].copy() for name in ("owner", "latest", "earliest")]
