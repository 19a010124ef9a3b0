# Top-k in one pass over similarities.
#
# Needs: best.pxi, decay.pxi, reader.pxi

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from ebbing.kernels._unpacked cimport Blend
from ebbing.kernels.cython.fastmath cimport BLOCK, at_least
from ebbing.kernels.cython.lanes cimport (
    BLOCK_GROUPS, LANE_COUNT, Lanes, any_lane, broadcast, choose, groups, is_at_most, is_less,
    load_group, load_lanes, maximum, prefetch_later,
)
from ebbing.kernels.cython.limits cimport any_outside
from ebbing.kernels.cython.walk cimport STRETCH_ROWS, Walk, next_block, rows_left, scattered


# A bound that needs no curve to be worked out for each row: a row older than `old_age` has a static
# score of at most `old_static_score`.
cdef struct AgeBound:
    double old_age
    double old_static_score
    double score_to_beat
    Blend blend


cdef inline bint needs_scoring(
    AgeBound bound, const double* similarity, const double* age_days, Py_ssize_t group_count
) noexcept nogil:
    """Whether these rows may hold a score that reaches the k-th best, or a bad value."""
    cdef Lanes old_age = broadcast(bound.old_age), old = broadcast(bound.old_static_score)
    cdef Lanes young = broadcast(static_score_of(1.0, 1.0, bound.blend))
    cdef Lanes raw, days, most = broadcast(-INFINITY), total = broadcast(0.0)
    cdef Py_ssize_t i
    for i in range(group_count):
        prefetch_later(similarity, i)
        prefetch_later(age_days, i)
        raw, days = load_group(similarity, i), load_group(age_days, i)
        total += raw + days
        raw = adjust_lanes(raw, choose(is_less(old_age, days), old, young), bound.blend)
        most = maximum(raw, most)
    # Unless every value is finite, total - total is NaN.
    return any_lane(~is_less(most + (total - total), broadcast(bound.score_to_beat)))


@cython.final
@cython.no_gc
@cython.internal
cdef class Selector:
    cdef Reader age
    cdef Reader where
    cdef Decay decay
    cdef double min_similarity
    cdef bint filtered
    cdef bint is_long  # the bound saves nothing on a single block
    cdef Best best
    cdef Walk walk
    cdef cnp.ndarray selection
    cdef double[BLOCK] keep
    cdef AgeBound bound
    # The rows of the current block that the bound has not ruled out.
    cdef Py_ssize_t start
    cdef Py_ssize_t n

    cdef void update_bound(self) noexcept nogil:
        """Set `old_age` to about 2.5 times the age of the best rows, where few others can win."""
        cdef Py_ssize_t i
        cdef double oldest = 0.0
        for i in range(min(self.best.count, 32)):
            oldest = at_least(self.best.matches[i].age_days, oldest)
        if not 2.0 * oldest <= self.bound.old_age <= 3.5 * oldest:
            self.bound.old_age = 2.5 * oldest
            self.bound.old_static_score = self.decay.highest_static_score(self.bound.old_age)
        self.bound.score_to_beat = self.best.last.score

    cdef inline const double* allowed(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        return self.where.read(start, n) if self.filtered else NULL

    cdef inline void skip_blocks(self, Reader raw) noexcept nogil:
        """Move the walk past blocks that need no scoring, as far as they can be read in place."""
        cdef Py_ssize_t start = self.walk.start, done = 0
        cdef Py_ssize_t rows = min(
            raw.rows_in_place(start), self.age.rows_in_place(start), self.walk.stop - start
        )
        if rows <= BLOCK or not self.decay.importance.is_always_valid:
            return
        cdef const double* similarity = raw.load(start, BLOCK)
        cdef const double* age = self.age.load(start, BLOCK)
        cdef AgeBound bound = self.bound
        while done + BLOCK < rows and not needs_scoring(
            bound, similarity + done, age + done, BLOCK_GROUPS
        ):
            done += BLOCK
        self.walk.start += done
        self.walk.n = min(<Py_ssize_t>BLOCK, self.walk.stop - self.walk.start)

    cdef inline bint trim_block(self, const double* similarity) noexcept nogil:
        """Set `start` and `n` to the rows that need scoring. Return whether there are any."""
        cdef Py_ssize_t first = 0, stop = self.walk.n
        self.start, self.n = self.walk.start, self.walk.n
        if self.n < BLOCK or not self.decay.importance.is_always_valid and any_outside(
            IMPORTANCE.limits, self.decay.importance.load(self.start, BLOCK), BLOCK
        ):
            return True
        cdef const double* age = self.age.load(self.start, BLOCK)
        if not needs_scoring(self.bound, similarity, age, BLOCK_GROUPS):
            return False
        while first < stop and not needs_scoring(self.bound, similarity + first, age + first, 1):
            first += LANE_COUNT
        while first < stop and not needs_scoring(
            self.bound, similarity + stop - LANE_COUNT, age + stop - LANE_COUNT, 1
        ):
            stop -= LANE_COUNT
        self.start, self.n = self.start + first, stop - first
        return first < stop

    cdef void score_block(self, const double* similarity, const double* keep) noexcept nogil:
        """Check the rows that `trim_block` left, and offer those that could be among the best."""
        cdef Py_ssize_t i, start = self.start, n = self.n
        cdef double score, least = self.min_similarity
        cdef double* passes = self.keep
        if least > -INFINITY:
            for i in range(n):
                passes[i] = 1.0 if similarity[i] >= least else 0.0
            if keep != NULL:
                for i in range(n):
                    passes[i] *= keep[i]
            keep = passes
        cdef const double* age = self.age.read(start, n, keep)
        cdef const double* importance = self.decay.importance.read(start, n, keep)
        cdef Blend blend = self.decay.blend
        cdef const double* static_score = self.decay.static_scores(age, start, n, importance)
        cdef Lanes[BLOCK_GROUPS] scores
        cdef Py_ssize_t group
        for group in range(groups(n)):
            scores[group] = adjust_lanes(
                load_lanes(similarity, group, n), load_group(static_score, group), blend
            )
        for group in range(groups(n)):
            if not any_lane(is_at_most(broadcast(self.best.last.score), scores[group])):
                continue
            for i in range(group * LANE_COUNT, min(n, (group + 1) * LANE_COUNT)):
                score = (<const double*>scores)[i]
                if score >= self.best.last.score and (keep == NULL or keep[i] > 0.0):
                    offer(
                        &self.best,
                        Match(
                            score=score, similarity=similarity[i], age_days=at_least(age[i], 0.0),
                            row=start + i,
                        ),
                    )
        if self.best.last.score != self.bound.score_to_beat and self.is_long:
            self.update_bound()


cdef Selector selector_of(request, Py_ssize_t rows, Py_ssize_t part, Py_ssize_t parts):
    cdef Selector self = Selector.__new__(Selector)
    cdef Py_ssize_t k = request.k
    where = request.where
    self.min_similarity = request.min_similarity
    self.age = reader_of(request.age_days, rows, AGE)
    self.filtered = where is not None
    if self.filtered:
        self.where = reader_of(where, rows, ANY)
    self.decay = decay_of(request.policy, request.types, request.importance, rows)
    self.decay.blend.baseline = request.baseline
    self.walk = scattered(rows, STRETCH_ROWS if 8 * k < rows else 1 << 20, part, parts)
    self.is_long = rows > BLOCK
    self.bound.old_age, self.bound.old_static_score = INFINITY, 1.0
    self.bound.score_to_beat, self.bound.blend = -INFINITY, self.decay.blend
    self.selection = start_best(&self.best, k, rows_left(&self.walk), NULL)
    return self


def select(similarity, Py_ssize_t rows, request, Py_ssize_t part, Py_ssize_t parts):
    cdef Selector selector = selector_of(request, rows, part, parts)
    cdef Reader raw = reader_of(similarity, rows, SIMILARITY)
    cdef const double* keep
    with nogil:
        while next_block(&selector.walk):
            selector.skip_blocks(raw)
            if selector.trim_block(raw.load(selector.walk.start, selector.walk.n)):
                keep = selector.allowed(selector.start, selector.n)
                selector.score_block(raw.read(selector.start, selector.n, keep), keep)
    raise_first_bad((raw, selector.age, selector.decay.importance))
    return finish_best(&selector.best, selector.selection)
