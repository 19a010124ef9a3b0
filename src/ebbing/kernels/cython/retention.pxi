# The retention score. python/retention.py states it.
#
# Needs: reader.pxi

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from ebbing.kernels import interface
from ebbing.kernels._unpacked cimport UnpackedWeights, Weights
from ebbing.kernels.cython.arrays cimport data_of, new_floats
from ebbing.kernels.cython.cold cimport ScoreTerms, WarmRows, queue_warm_rows, solve_warm_rows
from ebbing.kernels.cython.exp_log cimport (
    StartedExp, StartedLog, finish_exp, finish_log, start_exp_minus, start_log_of_sum,
)
from ebbing.kernels.cython.fast_path cimport (
    NOT_PLAIN, SCALARS, double_of, is_one_worker, plain_rows,
)
from ebbing.kernels.cython.fastmath cimport BLOCK, ROUNDER, bits_of
from ebbing.kernels.cython.lanes cimport (
    BLOCK_GROUPS, LANE_COUNT, Bits, Lanes, any_bits, any_lane, broadcast, choose, first_lane,
    groups, is_number, lane_bits, lanes_of, likely, load_lanes, maximum, prefetch_later,
    store_lanes, table_at,
)
from ebbing.kernels.cython.limits cimport is_outside
from ebbing.kernels.cython.walk cimport Walk, in_order, next_block

cdef Constraint ACCESS_COUNT = Constraint(interface.ACCESS_COUNT)
cdef Constraint SALIENCE = Constraint(interface.SALIENCE)
cdef Constraint DISTINCT_ACTORS = Constraint(interface.DISTINCT_ACTORS)

# A block of each argument of the score.
cdef struct Memories:
    const double* age_days
    const double* access_count
    const double* days_since_access
    const double* salience
    const double* distinct_actors

cdef enum:
    SMALL_COUNTS = 4096

cdef double[SMALL_COUNTS] LOG_OF_SMALL_COUNT


cdef void logs_of_counts(Lanes* counts, Py_ssize_t group_count) noexcept nogil:
    """ln(1 + count), in place."""
    cdef StartedLog[BLOCK_GROUPS] started
    cdef Py_ssize_t i
    for i in range(group_count):
        started[i] = start_log_of_sum(1.0, counts[i])
    for i in range(group_count):
        counts[i] = finish_log(&started[i])


cdef void tabulate_small_counts() noexcept:
    cdef Lanes log
    cdef Py_ssize_t count
    for count in range(SMALL_COUNTS):
        log = broadcast(count)
        logs_of_counts(&log, 1)
        LOG_OF_SMALL_COUNT[count] = first_lane(log)


tabulate_small_counts()


cdef inline Weights weights_of(weights) except *:
    return (<UnpackedWeights?>weights).values


cdef inline bint any_accessed(Memories m, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(groups(n)):
        if any_lane(is_number(load_lanes(m.days_since_access, i, n))):
            return True
    return False


cdef inline Lanes counts_of(Memories m, Py_ssize_t group, Py_ssize_t n) noexcept nogil:
    cdef Lanes counts = load_lanes(m.access_count, group, n)
    return choose(is_number(counts), counts, broadcast(1.0))


cdef inline bint write_scores(
    Memories m, Py_ssize_t n, Weights w, double* scores, ScoreTerms* terms,
    bint accessed, bint has_breadth,
) noexcept nogil:
    """Write the scores. Return true if `total`, `misses` and `signs` show no bad value."""
    cdef StartedExp[BLOCK_GROUPS] by_age
    cdef StartedExp[BLOCK_GROUPS] by_access
    cdef Bits[BLOCK_GROUPS] places
    cdef Lanes[BLOCK_GROUPS] logs
    cdef Lanes[BLOCK_GROUPS] actor_logs
    cdef Lanes age, count, salience, log, salience_term, access_term
    cdef Lanes zero = broadcast(0.0), total = zero
    cdef Bits misses = lane_bits(zero), signs = misses
    cdef Py_ssize_t i
    for i in range(groups(n)):
        prefetch_later(m.age_days, i)
        prefetch_later(m.access_count, i)
        age, count = load_lanes(m.age_days, i, n), counts_of(m, i, n)
        total += age
        by_age[i] = start_exp_minus(w.lambda_ * age)
        places[i] = lane_bits(count + ROUNDER) & <uint64_t>(SMALL_COUNTS - 1)
        misses |= lane_bits(lanes_of(places[i] | bits_of(ROUNDER)) - ROUNDER) ^ lane_bits(count)
        if accessed:
            prefetch_later(m.days_since_access, i)
            by_access[i] = start_exp_minus(w.mu * load_lanes(m.days_since_access, i, n))

    # Counts are nearly always small and whole, and a table then gives the same bits as the log.
    cdef bint in_table = not any_bits(misses)
    if not in_table:
        for i in range(groups(n)):
            logs[i] = counts_of(m, i, n)
        logs_of_counts(logs, groups(n))
    if has_breadth:
        for i in range(groups(n)):
            actor_logs[i] = maximum(load_lanes(m.distinct_actors, i, n), broadcast(1.0)) - 1.0
        logs_of_counts(actor_logs, groups(n))

    for i in range(groups(n)):
        prefetch_later(m.salience, i)
        salience = load_lanes(m.salience, i, n)
        salience = choose(is_number(salience), salience, broadcast(w.salience_default))
        total += salience
        signs |= lane_bits(salience)
        salience_term, access_term = salience * finish_exp(&by_age[i]), zero
        if accessed:
            if likely(in_table):
                log = table_at(LOG_OF_SMALL_COUNT, <uint64_t*>&places[i])
            else:
                log = logs[i]
            access_term = w.sigma * log * finish_exp(&by_access[i])
            if has_breadth:
                access_term *= 1.0 + w.breadth_weight * actor_logs[i]
            access_term = choose(
                is_number(load_lanes(m.days_since_access, i, n)), access_term, zero
            )
        prefetch_later(scores, i)
        store_lanes(scores, i, n, salience_term + access_term)
        if terms != NULL:
            terms.salience[i], terms.access[i] = salience_term, access_term
    # Unless every age and salience is finite, total - total is NaN.
    return in_table and not any_bits(signs >> 63 | lane_bits(total - total))


cdef bint block_scores(
    Memories m, Py_ssize_t n, Weights w, double* scores, ScoreTerms* terms=NULL
) noexcept nogil:
    """Write the scores, and their terms if asked. Return whether every value is surely valid."""
    cdef bint accessed = any_accessed(m, n), has_breadth = accessed and w.breadth_weight != 0.0
    if n == BLOCK and accessed and not has_breadth:  # constants remove branches from the loop
        return write_scores(m, BLOCK, w, scores, terms, True, False)
    return write_scores(m, n, w, scores, terms, accessed, has_breadth)


cdef bint block_days_until_cold(
    Memories m, Py_ssize_t start, Py_ssize_t n, Weights w, WarmRows* warm, bint is_last, double* out
) noexcept nogil:
    """As `block_scores`, but the days of a warm row may be written by a later call."""
    cdef ScoreTerms terms
    cdef bint looks_valid = block_scores(m, n, w, out + start, &terms)
    queue_warm_rows(warm, &terms, start, n, w, out)
    if is_last or warm.count >= BLOCK:
        solve_warm_rows(warm, w, out)
    return looks_valid


cdef int score_rows(
    age_days, access_count, days_since_access, saliences, distinct_actors,
    Weights w, bint until_cold, cnp.ndarray result, Py_ssize_t part, Py_ssize_t parts,
) except -1:
    cdef Py_ssize_t rows = cnp.PyArray_SIZE(result)
    cdef double* out = <double*>data_of(result, cnp.NPY_FLOAT64, rows)
    cdef Reader age = reader_of(age_days, rows, AGE)
    cdef Reader count = reader_of(access_count, rows, ACCESS_COUNT)
    cdef Reader since = reader_of(days_since_access, rows, ANY)
    cdef Reader salience = reader_of(saliences, rows, SALIENCE)
    cdef Reader actors = reader_of(distinct_actors, rows, DISTINCT_ACTORS)
    cdef Py_ssize_t start, n
    cdef Walk walk = in_order(rows, part, parts)
    cdef Memories m
    cdef bint looks_valid
    cdef WarmRows warm
    warm.count = 0
    with nogil:
        while next_block(&walk):
            start, n = walk.start, walk.n
            m = Memories(
                age_days=age.load(start, n), access_count=count.load(start, n),
                days_since_access=since.load(start, n), salience=salience.load(start, n),
                distinct_actors=actors.read(start, n),
            )
            if until_cold:
                looks_valid = block_days_until_cold(
                    m, start, n, w, &warm, start + n == walk.stop, out
                )
            else:
                looks_valid = block_scores(m, n, w, out + start)
            if not looks_valid:
                age.read(start, n)
                count.read(start, n)
                salience.read(start, n)
    return raise_first_bad((age, count, salience, actors))


def retention(memories, weights, bint until_cold, out, Py_ssize_t part, Py_ssize_t parts):
    score_rows(
        memories.age_days, memories.access_count, memories.days_since_access, memories.salience,
        memories.distinct_actors, weights_of(weights), until_cold, out, part, parts,
    )


@cython.binding(False)
def retention_fast_path(age, count, since, salience, actors, weights, until_cold, workers, /):
    cdef Py_ssize_t rows = plain_rows(age, SCALARS if is_one_worker(workers) else NOT_PLAIN)
    rows = plain_rows(actors, plain_rows(salience, plain_rows(since, plain_rows(count, rows))))
    if rows == NOT_PLAIN:
        return None
    if rows != SCALARS:
        out = new_floats(rows)
        try:
            score_rows(
                age, count, since, salience, actors, weights_of(weights), until_cold, out, 0, 1
            )
        except interface.BadRow:
            return None
        return out

    cdef Lanes one_age = broadcast(double_of(age)), one_count = broadcast(double_of(count))
    cdef Lanes one_since = broadcast(double_of(since)), result
    cdef Lanes one_salience = broadcast(double_of(salience))
    cdef Lanes one_actors = broadcast(double_of(actors))
    cdef Memories m = Memories(
        age_days=<double*>&one_age, access_count=<double*>&one_count,
        days_since_access=<double*>&one_since, salience=<double*>&one_salience,
        distinct_actors=<double*>&one_actors,
    )
    if (
        is_outside(AGE.limits, m.age_days[0]) | is_outside(ACCESS_COUNT.limits, m.access_count[0])
        | is_outside(SALIENCE.limits, m.salience[0])
        | is_outside(DISTINCT_ACTORS.limits, m.distinct_actors[0])
    ):
        return None
    cdef Weights w = weights_of(weights)
    cdef WarmRows warm
    if until_cold is True:
        warm.count = 0
        block_days_until_cold(m, 0, LANE_COUNT, w, &warm, True, <double*>&result)
    else:
        write_scores(m, LANE_COUNT, w, <double*>&result, NULL, True, w.breadth_weight != 0.0)
    return first_lane(result)
