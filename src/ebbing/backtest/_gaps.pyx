# cython: boundscheck=True
"""Passes over an access log: which accesses count, and in which gaps a sweep could evict."""

from libc.math cimport ceil
from libc.stdint cimport int64_t, uint8_t

import numpy as np

from ebbing.kernels.cython.lanes cimport prefetch

cdef enum:
    LOOK_AHEAD = 32  # in a large log, each access would otherwise wait for its memory's state

cdef struct State:
    double touched  # when the memory was last created or accessed
    int accesses
    int actors

cdef struct Gap:
    int64_t row
    double start
    double last_sweep
    double accesses
    double actors

_GAP = np.dtype(
    [("row", "i8"), ("start", "f8"), ("last_sweep", "f8"), ("accesses", "f8"), ("actors", "f8")]
)


def are_recorded(
    const int64_t[::1] keys, const double[::1] times, opens_at, double least_apart, /,
):
    cdef double[::1] due_at = np.array(opens_at, float)
    result = np.empty(len(keys), bool)
    cdef uint8_t[::1] is_recorded = result.view(np.uint8)
    cdef Py_ssize_t i, count = keys.shape[0]
    for i in range(count):
        prefetch(&due_at[keys[min(i + LOOK_AHEAD, count - 1)]])
        is_recorded[i] = times[i] >= due_at[keys[i]]
        if is_recorded[i]:
            due_at[keys[i]] = times[i] + least_apart
    return result


def idle_gaps(
    const double[::1] created, const int64_t[::1] rows, const double[::1] times,
    const uint8_t[::1] is_new_actor, double period, double protect_days, double last_sweep, /,
):
    cdef Py_ssize_t i, row, found = 0, memories = len(created), accesses = len(rows)
    # This is room for every gap, but the system only allocates the part that is written.
    result = np.empty(memories + accesses + 1, _GAP)
    cdef Gap[::1] table = result
    cdef double[::1] state_memory = np.zeros(2 * memories + 1)
    cdef Gap* gaps = &table[0]
    cdef State* states = <State*>&state_memory[0]
    cdef State* state
    cdef double sweep = 0.0, until = -1.0
    for row in range(memories):
        states[row].touched = created[row]
    for i in range(accesses + memories):
        if i < accesses:
            row = rows[i]
            prefetch(states + rows[min(i + LOOK_AHEAD, accesses - 1)])
            if not 0 <= row < memories:
                raise IndexError(row)
            if times[i] / period > until:
                until = ceil(times[i] / period)
                sweep = until - 1.0
        else:  # each memory's last gap runs to the end of the log
            row, sweep = i - accesses, last_sweep
        state = states + row
        gaps[found] = Gap(
            row=row, start=state.touched, last_sweep=sweep,
            accesses=state.accesses, actors=state.actors,
        )
        # The next gap overwrites this one if no sweep found the memory unprotected in it.
        found += sweep * period - state.touched >= protect_days
        if i < accesses:
            state.touched = times[i]
            state.accesses += 1
            state.actors += is_new_actor[i]
    return result[:found]
