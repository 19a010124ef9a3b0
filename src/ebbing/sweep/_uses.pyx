"""The loops over rows that the owners' clocks need."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef enum:
    MAX_SLOTS = 65536
    SLOTS_PER_OWNER = 61  # over a year of weeks, and odd so that owners spread over all slots
    BLOCK_ROWS = 1024

cdef struct Span:
    int64_t period
    double latest
    double earliest
    int32_t owner

SPAN = np.dtype(
    [("period", np.int64), ("latest", float), ("earliest", float), ("owner", np.int32)], align=True
)


def spans_of_use(const int32_t[::1] owners, const double[::1] days, double idle_days, /):
    """Thin out a page's uses, so that far fewer have to be sorted."""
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
    cdef Py_ssize_t slot, block, i, used_count
    cdef Py_ssize_t[BLOCK_ROWS] used
    for block in range((rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        used_count = 0  # nulls come at random, so they are dropped first, without a branch
        for row in range(block * BLOCK_ROWS, min(rows, (block + 1) * BLOCK_ROWS)):
            used[used_count] = row
            used_count += days[row] == days[row]
        for i in range(used_count):
            row = used[i]
            day = days[row]
            if owners is not None:
                owner = owners[row]
            period = <int64_t>(day * periods_a_day) if periods_a_day else row
            slot = (<uint64_t>owner * SLOTS_PER_OWNER + <uint64_t>period) & (slots - 1)
            at = span_in_slot[slot]
            if at >= 0 and spans[at].owner == owner and spans[at].period == period:
                spans[at].latest = min(spans[at].latest, day)
                spans[at].earliest = max(spans[at].earliest, day)
            else:
                span_in_slot[slot] = count
                spans[count] = Span(period=period, latest=day, earliest=day, owner=owner)
                count += 1
    return [result[name][:count].copy() for name in ("owner", "latest", "earliest")]


def rows_older_than(
    const Py_ssize_t[::1] rows, const int32_t[::1] owners, const double[::1] age_days,
    const double[::1] days_since_access, const double[::1] days_by_owner, /,
):
    """Return the rows of which either age is over their owner's number of days."""
    cdef Py_ssize_t i, row, found = 0, last = days_by_owner.shape[0] - 1
    cdef double limit
    result = np.empty(rows.shape[0], np.intp)
    cdef Py_ssize_t[::1] older = result
    for i in range(rows.shape[0]):
        row = older[found] = rows[i]
        limit = days_by_owner[0 if owners is None else min(owners[row], last)]
        found += (age_days[row] > limit) | (days_since_access[row] > limit)
    return result[:found]


def days_in_stretches(
    const int32_t[:] owners, const double[:] days, const Py_ssize_t[::1] first_stretch,
    const double[::1] ends, const double[::1] starts, const double[::1] days_after, /,
):
    """Return how much of the last `days` lies in the owner's stretches. A null stays a null."""
    cdef Py_ssize_t i, owner, low, high, middle, last = first_stretch.shape[0] - 2
    cdef double day
    if len(owners) != len(days):
        raise ValueError("the arrays do not fit each other")
    result = np.zeros(len(days))
    cdef double[::1] counted = result
    for i in range(days.shape[0]):
        day, owner = days[i], min(owners[i], last)
        low, high = first_stretch[owner], first_stretch[owner + 1]
        if day != day:
            counted[i] = day
        elif low < high and ends[low] < day:
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if ends[middle] < day else (low, middle)
            counted[i] = days_after[low] + (min(day, starts[low]) - ends[low])
    return result
