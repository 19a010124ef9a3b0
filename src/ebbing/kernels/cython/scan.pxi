# Exact search of an index. A row is dropped as soon as a bound on its score falls short of the
# k-th best so far: first that of a perfect match at its age, and then that from its sketch.
# refine.pxi takes what is left.
#
# Needs: best.pxi, compact.pxi, decay.pxi, queries.pxi, reader.pxi, refine.pxi, sketch.pxi
# Needs: stored_decay.pxi, vectors.pxi

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t

from ebbing.kernels._unpacked cimport Blend
from ebbing.kernels.cython.arrays cimport data_of
from ebbing.kernels.cython.candidates cimport Candidates, rough_nth_bound
from ebbing.kernels.cython.fastmath cimport at_least, at_most
from ebbing.kernels.cython.groups cimport (
    GROUP, SPARE, Group, Mask, all_of, cells_of, count_of, drop, flagged, group_of, keep_at_least,
    keep_between, list_places, row_in,
)
from ebbing.kernels.cython.runs cimport Summary, is_known, summaries_of, summarise
from ebbing.kernels.cython.walk cimport Walk, next_block, rows_left, scattered


cdef enum:
    # With fewer rows, sketches save less time than it takes to sketch the query.
    ROWS_FOR_SKETCHES = 2048
    # Until so many groups have been sketched the k-th best is too low to judge sketches by.
    GROUPS_TO_WARM_UP = 32
    MAX_GROUPS_SKIPPED = 31
    MAX_CANDIDATES = 16384  # shared among the queries

# A bound that drops too few rows to pay is left out, for twice as many groups each time.
cdef struct Backoff:
    Py_ssize_t groups_left
    Py_ssize_t groups_skipped


cdef inline bint is_due(Backoff* backoff) noexcept nogil:
    backoff.groups_left -= 1
    return backoff.groups_left < 0


cdef inline void note_outcome(Backoff* backoff, bint paid) noexcept nogil:
    backoff.groups_left = 0 if paid else backoff.groups_skipped
    backoff.groups_skipped = (
        0 if paid else min(2 * backoff.groups_skipped + 1, <Py_ssize_t>MAX_GROUPS_SKIPPED)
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
    cdef double query_length  # the longest's
    cdef Py_ssize_t max_candidates  # for each query
    cdef Py_ssize_t groups_sketched
    cdef Py_ssize_t next_raise  # of the k-th best by `take_leaders`, in groups sketched
    cdef Backoff sketch_backoff
    cdef Backoff high_bits_backoff
    cdef Py_ssize_t aside_count
    cdef int32_t[GROUP + SPARE] aside  # rows that wait to make up a group

    cdef void visit(self, Walk walk, Py_ssize_t offset, const int64_t* rows) noexcept nogil:
        """Search some of the given rows or, if that is NULL, of all."""
        cdef Group run = Group(count=GROUP, listed=NULL, first=0)
        cdef Py_ssize_t i
        while next_block(&walk):
            walk.n = walk.stop - walk.start  # the whole stretch
            run.first = offset + walk.start
            while rows == NULL and run.first + GROUP <= offset + walk.stop:
                self.by_summary(&run)
                run.first += GROUP
            for i in range(run.first, offset + walk.stop):
                if self.where == NULL or self.where[i]:
                    self.set_aside(i if rows == NULL else rows[i])
        self.take_up_aside()

    cdef inline void set_aside(self, Py_ssize_t row) noexcept nogil:
        if self.sketches.size:
            prefetch_row(self.sketches.nibbles, row, self.sketches.size // 2)
        else:
            prefetch_row(self.arrays.high, row, self.arrays.width)
        self.aside[self.aside_count] = row
        self.aside_count += 1
        if self.aside_count == GROUP:
            self.take_up_aside()

    cdef void set_all_aside(self, const Group* run, const Mask* mask) noexcept nogil:
        cdef int32_t[GROUP + SPARE] places
        cdef Py_ssize_t i
        for i in range(list_places(mask, places)):
            self.set_aside(run.first + places[i])

    cdef void take_up_aside(self) noexcept nogil:
        if self.aside_count == 0:
            return
        cdef Group group = group_of(self.aside, self.aside_count)
        cdef Mask kept = all_of(&group)
        if self.since > -INFINITY or self.until < INFINITY:
            keep_between(&kept, &group, self.arrays.created, self.since, self.until)
        if self.arrays.expires != NULL:
            keep_between(&kept, &group, self.arrays.expires, self.after_now, INFINITY)
        if not self.is_done_with(&group, &kept):
            self.by_age(&group, kept, self.refiner.decay.bound_of_any())
        self.aside_count = 0

    cdef inline bint is_done_with(self, const Group* group, const Mask* kept) noexcept nogil:
        """Whether no row is left, or so few of a run that they have now been set aside."""
        cdef Py_ssize_t count = count_of(kept)
        if count == 0 or group.listed != NULL or count > GROUP // (3 if self.sketches.size else 2):
            return count == 0
        self.set_all_aside(group, kept)
        return True

    cdef inline double lowest_kth(self) noexcept nogil:
        cdef double score = INFINITY
        cdef Py_ssize_t i
        for i in range(self.query_count):
            score = at_most(self.queries[i].best.last.score, score)
        return score

    cdef inline bint is_out_of_reach(self, double static_score) noexcept nogil:
        """Whether a row of this static score is sure to lose, even as a perfect match."""
        return self.refiner.cosine and (
            adjust(1.0 + SLACK, static_score, self.refiner.blend) < self.lowest_kth()
        )

    cdef inline void by_summary(self, const Group* run) noexcept nogil:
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
        if 0 < summary.pins <= GROUP // 8:  # so few need not loosen the bound of all the others
            drop(&unpinned, flagged(arrays.pinned, run))
            drop(&kept, unpinned)
            self.set_all_aside(run, &kept)
            kept, summary.pins = unpinned, 0
        cdef SharedBound shared = self.refiner.decay.bound_of_run(&summary)
        if self.is_out_of_reach(shared.score):
            return
        if summary.first_created < self.since or summary.last_created > self.until:
            keep_between(&kept, run, arrays.created, self.since, self.until)
        if summary.first_expiry < self.after_now:
            keep_between(&kept, run, arrays.expires, self.after_now, INFINITY)
        if not self.is_done_with(run, &kept):
            self.by_age(run, kept, shared)

    cdef inline void by_age(self, const Group* group, Mask kept, SharedBound shared) noexcept nogil:
        cdef TermBuffers buffers
        cdef float[GROUP] bound
        cdef Terms terms = self.refiner.terms_of(group, shared, &buffers)
        cdef Blend blend = self.refiner.blend
        cdef Py_ssize_t i
        cdef double perfect, length = self.query_length
        if not self.refiner.cosine or (
            not shared.suits_all and self.is_out_of_reach(self.refiner.decay.lowest)
        ):
            for i in range(group.count):
                perfect = similarity_bound(1.0 + SLACK, terms.max_similarity[i], length)
                bound[i] = adjust(perfect, terms.static_bound[i], blend)
            keep_at_least(&kept, bound, self.lowest_kth())
            if self.is_done_with(group, &kept):
                return
        self.by_first_bound(group, kept, terms, &buffers)

    cdef inline void by_first_bound(
        self, const Group* group, Mask kept, Terms terms, TermBuffers* buffers
    ) noexcept nogil:
        """Start with the cheapest bound that has been paying its way."""
        cdef Py_ssize_t i, left, pairs = count_of(&kept) * self.query_count
        cdef Py_ssize_t effort = self.refiner.effort
        if self.sketches.size and is_due(&self.sketch_backoff):
            left = self.by_sketch(group, kept, terms, buffers)
            note_outcome(
                &self.sketch_backoff, 2 * left <= pairs or self.groups_sketched < GROUPS_TO_WARM_UP
            )
            self.groups_sketched += 1
            if self.groups_sketched == self.next_raise:
                self.next_raise *= 4
                for i in range(self.query_count):
                    self.take_leaders(self.queries + i)
        elif is_due(&self.high_bits_backoff):
            self.refiner.by_high_bits(group, kept, terms, buffers, self.queries, self.query_count)
            note_outcome(&self.high_bits_backoff, 4 * (self.refiner.effort - effort) <= 5 * pairs)
        else:
            self.refiner.all_in_full(group, kept, self.queries, self.query_count)

    cdef inline Py_ssize_t by_sketch(
        self, const Group* group, Mask kept, Terms terms, TermBuffers* buffers
    ) noexcept nogil:
        """Return how many pairs of a row and a query are left."""
        cdef const Sketches* sketches = &self.sketches
        cdef int32_t[TOGETHER * GROUP] buffer
        cdef float[GROUP] bound
        cdef int32_t[GROUP + SPARE] places
        cdef const int32_t* products
        cdef Query* query
        cdef Candidates* candidates
        cdef Py_ssize_t q, i, found, left = 0
        terms.step = cells_of(sketches.step, group, &buffers.step[0])
        terms.error = cells_of(sketches.error, group, &buffers.error[0])
        terms.rest = cells_of(sketches.rest, group, &buffers.rest[0])
        for q in range(self.query_count):
            query = self.queries + q
            products = products_in_turn(
                sketches.nibbles, sketches.size // 2, group, query.sketch.steps, q,
                self.query_count, buffer,
            )
            found = self.refiner.sift(
                group.count, kept, terms, products, query.sketch, query, bound, places
            )
            candidates = &query.candidates
            for i in range(found):
                candidates.row[candidates.count + i] = row_in(group, places[i])
                candidates.bound[candidates.count + i] = bound[places[i]]
            candidates.count += found
            left += found
            if candidates.count + GROUP > self.max_candidates:
                self.settle(query)
        return left

    cdef void take_leaders(self, Query* query) noexcept nogil:
        """Refine the most promising candidates, which lifts the k-th best almost as all would."""
        if query.candidates.count:
            self.refiner.take_candidates(
                query, rough_nth_bound(&query.candidates, query.best.k + 10)
            )

    cdef void settle(self, Query* query) noexcept nogil:
        """Leave no row waiting."""
        self.take_leaders(query)
        if query.candidates.count:
            self.refiner.take_candidates(query, -INFINITY)
            query.candidates.count = 0
        self.refiner.by_all_bits(query)


def search_stored(
    stored, Py_ssize_t size, rows, queries, options, Py_ssize_t part, Py_ssize_t parts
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
    scan.refiner = refiner_of(stored, size, asked.dim, options)
    scan.arrays = &scan.refiner.arrays
    scan.summaries = summaries_of(stored, size)
    scan.since, scan.until = options.since, options.until
    scan.after_now = nextafter(options.now, INFINITY)
    # Queries that share the rows' bytes gain less from reading fewer.
    if count >= ROWS_FOR_SKETCHES * min(asked.rows, 12) and stored.basis is not None:
        scan.sketches = sketches_of(stored, size, asked.dim)
        scan.max_candidates = max(MAX_CANDIDATES // asked.rows, 8 * GROUP)
        scan.next_raise = 8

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
        scan.query_length = at_least(query.max_similarity, scan.query_length)
        aim_probes(query.vector, asked.dim, &query.coarse, &query.fine)
        if scan.sketches.size:
            aim_sketch_probe(query.vector, asked.dim, &scan.sketches, &query.sketch)
        selections.append(start_best(&query.best, k, rows_met, scan.arrays.order))

    with nogil:
        scan.visit(newest, older, chosen)
        scan.visit(others, 0, chosen)
        for i in range(scan.query_count):
            scan.settle(scan.queries + i)
    raise_first_bad((scan.refiner.decay.decay.importance,))
    return [finish_best(&scan.queries[i].best, selections[i]) for i in range(asked.rows)]
