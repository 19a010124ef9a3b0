# The days until a retention score goes cold. python/cold.py finds the same day by bisection.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY

from ebbing.kernels._unpacked cimport Weights
from ebbing.kernels.cython.exp_log cimport (
    StartedExp, StartedLog, finish_exp, finish_log, start_exp_minus, start_log_of_sum,
)
from ebbing.kernels.cython.fastmath cimport at_least
from ebbing.kernels.cython.lanes cimport (
    BLOCK_GROUPS, LANE_COUNT, LaneMask, Lanes, any_lane, broadcast, choose, compress, count_lanes,
    groups, is_at_most, is_less, load_group, maximum, minimum, no_lanes, store_group, store_lanes,
)


# The two terms of the score, for a block of rows.
cdef struct ScoreTerms:
    Lanes salience[BLOCK_GROUPS]
    Lanes access[BLOCK_GROUPS]

cdef enum:
    # Newton's method needs about four steps, and under 50 if one term stays near the threshold.
    MAX_STEPS = 100
    QUEUE_GROUPS = 2 * BLOCK_GROUPS + 1

# Rows that are still warm, from one or more blocks. Solving for a few at a time would leave the
# CPU waiting on each step.
cdef struct WarmRows:
    Lanes salience[QUEUE_GROUPS]
    Lanes access[QUEUE_GROUPS]
    Lanes row[QUEUE_GROUPS]
    Py_ssize_t count


cdef inline void log_ratios(Lanes* terms, Py_ssize_t n, double threshold) noexcept nogil:
    """ln(term / threshold), in place. A term too small to matter gives minus infinity."""
    cdef StartedLog[QUEUE_GROUPS] started
    cdef Py_ssize_t i
    for i in range(groups(n)):
        terms[i] = minimum(terms[i] / broadcast(threshold), broadcast(DBL_MAX))
        started[i] = start_log_of_sum(0.0, terms[i])
    for i in range(groups(n)):
        terms[i] = choose(
            is_less(terms[i], broadcast(DBL_MIN)), broadcast(-INFINITY), finish_log(&started[i])
        )


cdef inline Lanes days_alone(Lanes log_ratio, double rate) noexcept nogil:
    """When a term would cross the threshold without the other."""
    cdef Lanes days = minimum(log_ratio * (1.0 / rate), broadcast(INFINITY))
    return choose(is_less(log_ratio, broadcast(0.0)), broadcast(0.0), days)


cdef inline void solve_for_days(
    Lanes* salience, Lanes* access, Py_ssize_t n, Weights w, Lanes* days
) noexcept nogil:
    """Solve ln(score / threshold) = 0 by Newton's method, given the terms of rows that are warm.

    That function is convex and falls, so from a day that is too early every step is too short
    and none overshoots. Each row stops on its own, so its neighbours cannot change its result.
    """
    cdef StartedExp[QUEUE_GROUPS] shares  # the smaller term over the larger
    cdef StartedLog[QUEUE_GROUPS] logs
    cdef Lanes[QUEUE_GROUPS] gap
    cdef Lanes[QUEUE_GROUPS] larger
    cdef Lanes[QUEUE_GROUPS] days_per_log
    cdef LaneMask[QUEUE_GROUPS] active
    cdef Lanes first, second, share, step, zero = broadcast(0.0)
    cdef double fastest = at_least(w.lambda_, w.mu)
    cdef Py_ssize_t i
    cdef LaneMask moving
    log_ratios(salience, n, w.cold_threshold)
    log_ratios(access, n, w.cold_threshold)
    for i in range(groups(n)):
        days[i] = maximum(days_alone(salience[i], w.lambda_), days_alone(access[i], w.mu))
        active[i] = is_less(broadcast(-INFINITY), salience[i] + access[i])

    for _ in range(MAX_STEPS):
        for i in range(groups(n)):
            first, second = salience[i] - w.lambda_ * days[i], access[i] - w.mu * days[i]
            gap[i], larger[i] = first - second, maximum(first, second)
            shares[i] = start_exp_minus(maximum(gap[i], -gap[i]))
        for i in range(groups(n)):
            share = finish_exp(&shares[i])
            logs[i] = start_log_of_sum(1.0, share)
            days_per_log[i] = (1.0 + share) / choose(
                is_less(zero, gap[i]), w.lambda_ + w.mu * share, w.mu + w.lambda_ * share
            )
        moving = no_lanes()
        for i in range(groups(n)):
            step = (larger[i] + finish_log(&logs[i])) * days_per_log[i]
            step = choose(active[i], maximum(step, zero), zero)
            days[i] += step
            # What is left after a step is under its square times the larger rate.
            active[i] = is_less(broadcast(1e-7), step * step * fastest)
            moving |= active[i]
        if not any_lane(moving):
            return


cdef inline void queue_warm_rows(
    WarmRows* warm, const ScoreTerms* terms, Py_ssize_t start, Py_ssize_t n, Weights w, double* out
) noexcept nogil:
    """Write 0 for a block's cold rows, and infinity for the rest until they are solved for."""
    cdef double[8] first_rows = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef Lanes rows = load_group(first_rows, 0) + <double>start
    cdef Py_ssize_t i, count = warm.count
    cdef bint can_go_cold = w.cold_threshold > 0.0 and (w.lambda_ > 0.0 or w.mu > 0.0)
    cdef LaneMask is_warm
    for i in range(groups(n)):
        is_warm = is_at_most(broadcast(w.cold_threshold), terms.salience[i] + terms.access[i])
        store_lanes(out + start, i, n, choose(is_warm, broadcast(INFINITY), broadcast(0.0)))
        if can_go_cold:  # the lanes past n are cold, since their terms are 0
            compress(is_warm, terms.salience[i], <double*>warm.salience + count)
            compress(is_warm, terms.access[i], <double*>warm.access + count)
            compress(is_warm, rows + <double>(i * LANE_COUNT), <double*>warm.row + count)
            count += count_lanes(is_warm)
    warm.count = count


cdef inline void solve_warm_rows(WarmRows* warm, Weights w, double* out) noexcept nogil:
    cdef Lanes[QUEUE_GROUPS] days
    cdef Py_ssize_t i
    store_group(<double*>warm.salience + warm.count, 0, broadcast(0.0))
    store_group(<double*>warm.access + warm.count, 0, broadcast(0.0))
    solve_for_days(warm.salience, warm.access, warm.count, w, days)
    for i in range(warm.count):
        out[<Py_ssize_t>(<double*>warm.row)[i]] = (<double*>days)[i]
    warm.count = 0
