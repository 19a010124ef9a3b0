# Exact search of an index. A row is dropped as soon as a bound on its score falls short of the
# k-th best so far: first the score of a perfect match at the row's age, and then the bound from
# its sketch or its high bits. The rows that remain go on to refine.pxi, the likeliest first.
#
# Needs: best.pxi, compact.pxi, decay.pxi, queries.pxi, reader.pxi, refine.pxi, sketch.pxi
# Needs: stored_decay.pxi, vectors.pxi

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t

from ebbing.kernels._unpacked cimport Blend
from ebbing.kernels.cython.arrays cimport data_of
from ebbing.kernels.cython.candidates cimport UNREAD, Candidates, rough_nth_bound
from ebbing.kernels.cython.fastmath cimport at_least, at_most
from ebbing.kernels.cython.groups cimport (
    GROUP, SPARE, Group, Mask, all_of, count_of, drop, flagged, group_of, keep_at_least,
    keep_between, list_places, row_in,
)
from ebbing.kernels.cython.runs cimport Summary, is_known, summaries_of, summarise
from ebbing.kernels.cython.walk cimport Walk, next_block, rows_left, scattered


cdef enum:
    # With fewer rows than these, bounds and sketches save less time than preparing a query takes.
    ROWS_FOR_BOUNDS = 64
    ROWS_FOR_SKETCHES = 2048
    # In the first groups the k-th best is still low, so sketches are used even if they drop little.
    GROUPS_TO_WARM_UP = 32
    MAX_GROUPS_SKIPPED = 31
    MAX_CANDIDATES = 16384  # shared among the queries

# When a bound drops too few rows to be worth its time, it is skipped for the next few groups.
# Each further failure doubles the number of groups that skip it.
cdef struct Backoff:
    Py_ssize_t groups_left
    Py_ssize_t groups_skipped


cdef inline bint should_try(Backoff* backoff) noexcept nogil:
    backoff.groups_left -= 1
    return backoff.groups_left < 0


cdef inline void note_outcome(Backoff* backoff, bint helped) noexcept nogil:
    backoff.groups_left = 0 if helped else backoff.groups_skipped
    backoff.groups_skipped = (
        0 if helped else min(2 * backoff.groups_skipped + 1, <Py_ssize_t>MAX_GROUPS_SKIPPED)
    )


@cython.final
@cython.no_gc
@cython.internal
cdef class Scan:
    cdef Refiner refiner
    cdef const Arrays* arrays
    cdef Summary* summaries
    cdef Sketches sketches
    cdef const uint8_t* where  # NULL, or a flag for each row that is to be searched
    cdef double since
    cdef double until
    cdef double after_now  # the earliest expiry time that has not yet come
    cdef Query* queries
    cdef Py_ssize_t query_count
    cdef double query_length  # of the longest query
    cdef Py_ssize_t max_candidates  # for each query
    cdef bint uses_bounds
    cdef Py_ssize_t groups_bounded
    cdef Py_ssize_t next_refine  # when `groups_bounded` gets here, the best candidates are refined
    cdef Backoff sketch_backoff
    cdef Backoff high_bits_backoff
    cdef Py_ssize_t queue_length
    cdef int32_t[GROUP + SPARE] queue  # scattered rows, held until they fill a group

    cdef void visit(self, Walk walk, Py_ssize_t offset, const int64_t* rows) noexcept nogil:
        """Search the walk's share of `rows`, or of the whole index if `rows` is NULL."""
        cdef Group run = Group(count=GROUP, listed=NULL, first=0)
        cdef Py_ssize_t i
        while next_block(&walk):
            walk.n = walk.stop - walk.start  # the whole stretch
            run.first = offset + walk.start
            while rows == NULL and run.first + GROUP <= offset + walk.stop:
                self.search_run(&run)
                run.first += GROUP
            for i in range(run.first, offset + walk.stop):
                if self.where == NULL or self.where[i]:
                    self.queue_row(i if rows == NULL else rows[i])
        self.search_queue()

    cdef inline void queue_row(self, Py_ssize_t row) noexcept nogil:
        if self.sketches.size:
            prefetch_row(self.sketches.nibbles, row, self.sketches.size // 2)
        else:
            prefetch_row(self.arrays.high, row, self.arrays.width)
        self.queue[self.queue_length] = row
        self.queue_length += 1
        if self.queue_length == GROUP:
            self.search_queue()

    cdef void queue_rows(self, const Group* run, const Mask* mask) noexcept nogil:
        cdef int32_t[GROUP + SPARE] places
        cdef Py_ssize_t i
        for i in range(list_places(mask, places)):
            self.queue_row(run.first + places[i])

    cdef void search_queue(self) noexcept nogil:
        if self.queue_length == 0:
            return
        cdef Group group = group_of(self.queue, self.queue_length)
        cdef Mask kept = all_of(&group)
        if self.since > -INFINITY or self.until < INFINITY:
            keep_between(&kept, &group, self.arrays.created, self.since, self.until)
        if self.arrays.expires != NULL:
            keep_between(&kept, &group, self.arrays.expires, self.after_now, INFINITY)
        if not self.uses_bounds:
            self.refiner.score_group(&group, kept, self.queries, self.query_count)
        elif not self.queue_if_few(&group, &kept):
            self.filter_by_age(&group, kept, self.refiner.decay.bound_of_any())
        self.queue_length = 0

    cdef inline bint queue_if_few(self, const Group* group, const Mask* kept) noexcept nogil:
        """Queue a run's rows if few are left. Return whether the group needs no more work."""
        cdef Py_ssize_t count = count_of(kept)
        if count == 0 or group.listed != NULL or count > GROUP // (3 if self.sketches.size else 2):
            return count == 0
        self.queue_rows(group, kept)
        return True

    cdef inline double lowest_kth(self) noexcept nogil:
        cdef double score = INFINITY
        cdef Py_ssize_t i
        for i in range(self.query_count):
            score = at_most(self.queries[i].best.last.score, score)
        return score

    cdef inline bint cannot_reach_kth(self, double static_score) noexcept nogil:
        """Whether a row of this static score is sure to lose, even as a perfect match."""
        cdef const Query* query
        cdef Py_ssize_t i
        for i in range(self.query_count):
            query = self.queries + i
            if not adjust(1.0 + SLACK, static_score, query.blend) < query.best.last.score:
                return False
        return self.refiner.cosine

    cdef inline void search_run(self, const Group* run) noexcept nogil:
        cdef const Arrays* arrays = self.arrays
        cdef Summary summary = self.summaries[run.first // GROUP]
        if not is_known(&summary):
            summary = summarise(
                run.first, arrays.created, arrays.type_codes, arrays.pinned, arrays.expires
            )
            self.summaries[run.first // GROUP] = summary
        if summary.last_created < self.since or summary.first_created > self.until:
            return
        cdef Mask kept = all_of(run) if self.where == NULL else flagged(self.where, run)
        cdef Mask unpinned = kept
        # A pinned row counts as new, so a few are queued rather than raise the whole run's bound.
        if 0 < summary.pins <= GROUP // 8:
            drop(&unpinned, flagged(arrays.pinned, run))
            drop(&kept, unpinned)
            self.queue_rows(run, &kept)
            kept, summary.pins = unpinned, 0
        cdef SharedBound shared = self.refiner.decay.bound_of_run(&summary)
        if self.cannot_reach_kth(shared.score):
            return
        if summary.first_created < self.since or summary.last_created > self.until:
            keep_between(&kept, run, arrays.created, self.since, self.until)
        if summary.first_expiry < self.after_now:
            keep_between(&kept, run, arrays.expires, self.after_now, INFINITY)
        if not self.queue_if_few(run, &kept):
            self.filter_by_age(run, kept, shared)

    cdef inline void filter_by_age(
        self, const Group* group, Mask kept, SharedBound shared
    ) noexcept nogil:
        cdef TermBuffers buffers
        cdef float[GROUP] bound
        cdef Terms terms = self.refiner.terms_of(group, shared, &buffers)
        cdef Blend blend = self.refiner.blend
        cdef Py_ssize_t i
        cdef double perfect, length = self.query_length
        if not self.refiner.cosine or (
            not shared.is_tight and self.cannot_reach_kth(self.refiner.decay.lowest)
        ):
            for i in range(group.count):
                perfect = similarity_bound(1.0 + SLACK, terms.max_similarity[i], length)
                bound[i] = adjust(perfect, terms.static_bound[i], blend)
            keep_at_least(&kept, bound, self.lowest_kth())
            if self.queue_if_few(group, &kept):
                return
        self.filter_by_cosine(group, kept, terms, &buffers)

    cdef inline void filter_by_cosine(
        self, const Group* group, Mask kept, Terms terms, TermBuffers* buffers
    ) noexcept nogil:
        """Start with the cheapest bound that has lately dropped enough rows."""
        cdef Py_ssize_t i, left, pairs = count_of(&kept) * self.query_count
        cdef Py_ssize_t effort = self.refiner.effort
        if self.sketches.size and should_try(&self.sketch_backoff):
            left = self.add_candidates(True, group, kept, terms, buffers)
            note_outcome(
                &self.sketch_backoff, 2 * left <= pairs or self.groups_bounded < GROUPS_TO_WARM_UP
            )
        elif should_try(&self.high_bits_backoff):
            left = self.add_candidates(False, group, kept, terms, buffers)
            # If most rows are left, either the k-th best is still low or the bounds are of no use.
            # Refining them now cures the first, and its effort shows the second.
            if 2 * left > pairs and self.groups_bounded:
                for i in range(self.query_count):
                    self.refine_all(self.queries + i)
            note_outcome(&self.high_bits_backoff, 4 * (self.refiner.effort - effort) <= 5 * pairs)
        else:
            self.refiner.score_group(group, kept, self.queries, self.query_count)
            return
        self.groups_bounded += 1
        if self.groups_bounded == self.next_refine:
            self.next_refine *= 4
            for i in range(self.query_count):
                self.refine_best(self.queries + i)

    cdef inline Py_ssize_t add_candidates(
        self, bint by_sketch, const Group* group, Mask kept, Terms terms, TermBuffers* buffers
    ) noexcept nogil:
        """Filter by sketches or high bits. Return how many pairs of a row and a query are left."""
        cdef Copy copy = copy_of(&self.sketches) if by_sketch else high_bits_of(self.arrays)
        cdef int32_t[QUERY_BATCH * GROUP] buffer
        cdef float[GROUP] bound
        cdef int32_t[GROUP + SPARE] places
        cdef const int32_t* products
        cdef Query* query
        cdef RoundedQuery rounded
        cdef Candidates candidates
        cdef Py_ssize_t q, i, at, found, left = 0
        read_terms(&terms, copy, group, buffers)
        for q in range(self.query_count):
            query = self.queries + q
            rounded = query.sketch if by_sketch else query.coarse
            products = products_with(
                copy.nibbles, copy.width, group, rounded.steps, q, self.query_count, buffer
            )
            found = self.refiner.filter_by_bound(
                group.count, kept, terms, products, rounded, query, bound, places
            )
            candidates = query.candidates
            for i in range(found):
                at = candidates.count + i
                candidates.row[at] = row_in(group, places[i])
                candidates.high_product[at] = UNREAD if by_sketch else products[places[i]]
                candidates.bound[at] = bound[places[i]]
            query.candidates.count += found
            left += found
            if query.candidates.count + GROUP > self.max_candidates:
                self.refine_all(query)
        return left

    cdef void refine_best(self, Query* query) noexcept nogil:
        """Refine the candidates with the highest bounds, to raise the k-th best early."""
        if query.candidates.count:
            self.refiner.refine_candidates(
                query, rough_nth_bound(&query.candidates, query.best.k + 10)
            )

    cdef void refine_all(self, Query* query) noexcept nogil:
        """Refine every candidate that can still reach the k-th best."""
        self.refine_best(query)
        if query.candidates.count:
            self.refiner.refine_candidates(query, -INFINITY)
            query.candidates.count = 0


@cython.binding(False)
def search_stored(
    stored, Py_ssize_t size, rows, queries, list baselines, options, Py_ssize_t part,
    Py_ssize_t parts, /
):
    cdef Matrix asked = matrix_of(queries, stored.cosine)
    cdef Py_ssize_t i, k = options.k, count = size
    cdef const int64_t* chosen = NULL
    cdef Scan scan = Scan.__new__(Scan)
    if rows is not None and cnp.PyArray_TYPE(rows) == cnp.NPY_BOOL:
        scan.where = <uint8_t*>data_of(rows, cnp.NPY_BOOL, size)
    elif rows is not None:
        count = len(rows)
        chosen = <int64_t*>data_of(rows, cnp.NPY_INT64, count)
    scan.refiner = refiner_of(stored, size, asked.dim, baselines, options)
    scan.arrays = &scan.refiner.arrays
    scan.summaries = summaries_of(stored, size)
    scan.since, scan.until = options.since, options.until
    scan.after_now = nextafter(scan.refiner.decay.now, INFINITY)
    scan.uses_bounds = count >= ROWS_FOR_BOUNDS
    if scan.uses_bounds:
        scan.refiner.decay.prepare_bounds()
        scan.max_candidates = min(max(MAX_CANDIDATES // asked.rows, 8 * GROUP), count + GROUP)
    # A batch reads each row once for all its queries, so it needs more rows to gain from sketches.
    if count >= ROWS_FOR_SKETCHES * min(asked.rows, 12) and stored.basis is not None:
        scan.sketches = sketches_of(stored, size, asked.dim)
    scan.next_refine = 8 if scan.sketches.size else 4

    # Rows lie roughly in order of time. The newest eighth come first, since they tend to win.
    cdef Py_ssize_t stretch = (4 + min(count // 4096, 60)) * GROUP
    cdef Py_ssize_t older = (count - count // 8) // stretch * stretch
    cdef Walk newest = scattered(count - older, stretch, part, parts)
    cdef Walk others = scattered(older, stretch, part, parts)
    cdef Py_ssize_t rows_met = rows_left(&newest) + rows_left(&others)

    _memory = read_queries(asked, scan.sketches.size, scan.max_candidates, &scan.queries)
    scan.query_count = asked.rows
    cdef Query* query
    selections = []
    for i in range(asked.rows):
        query = scan.queries + i
        query.blend = scan.refiner.blend
        query.blend.baseline = baselines[i]
        scan.query_length = at_least(query.max_similarity, scan.query_length)
        if scan.uses_bounds:
            round_query(query.vector, scan.arrays, &query.coarse, &query.fine)
        if scan.sketches.size:
            sketch_query(query.vector, asked.dim, &scan.sketches, &query.sketch)
        selections.append(start_best(&query.best, k, rows_met, scan.arrays.order))

    with nogil:
        scan.visit(newest, older, chosen)
        scan.visit(others, 0, chosen)
        for i in range(scan.query_count):
            scan.refine_all(scan.queries + i)
    raise_first_bad((scan.refiner.decay.decay.importance,))
    scan.refiner.decay.release()
    return [finish_best(&scan.queries[i].best, selections[i]) for i in range(asked.rows)]
