# Filters an index's rows by two tighter bounds: from the high four bits of each component, and
# then from all eight. The rows that remain are scored in full, as `search` would score them.
#
# A bound is compared with the k-th best in float32 where that is quicker. That is safe, because
# rounding two numbers can make them equal but cannot reverse their order.
#
# Needs: best.pxi, compact.pxi, decay.pxi, queries.pxi, stored_decay.pxi, vectors.pxi

cimport cython
from libc.math cimport INFINITY, NAN, fabsf
from libc.stdint cimport int32_t, uint8_t, uint64_t

from ebbing.kernels._unpacked cimport Blend
from ebbing.kernels.cython.candidates cimport UNREAD, Candidates, pad_bounds
from ebbing.kernels.cython.fastmath cimport fill, if_null
from ebbing.kernels.cython.groups cimport (
    GROUP, SPARE, Group, Mask, all_of, bits_at_least, values_of, group_of, keep_at_least,
    list_places, lowest_bit, row_in,
)
from ebbing.kernels.cython.lanes cimport multiply_add, prefetch


cdef extern from *:
    # A small decay factor shrinks SLACK, so the rounding of a baseline has its own allowance.
    const float BASELINE_SLACK "1e-6f"
    const float LEAST_FACTOR "1e-20f"  # a lower one could underflow

# For each row of a group, the values that go into the bound on its score.
cdef struct Terms:
    const float* factor  # the most that decay leaves of each cosine; NULL if float32 will not do
    const double* static_bound  # unset if the group has one bound and `factor` holds it
    const double* max_similarity
    const float* step
    const float* error
    const float* rest

# Memory for the terms that cannot be read in place from the index's arrays.
cdef struct TermBuffers:
    float[GROUP] factor
    double[GROUP] static_bound
    double[GROUP] max_similarity
    float[GROUP] step
    float[GROUP] error
    float[GROUP] rest

cdef double[GROUP] ONES
cdef float[GROUP] NO_REST
fill(ONES, GROUP, 1.0)


cdef inline void prefetch_row(const void* rows, Py_ssize_t row, Py_ssize_t size) noexcept nogil:
    """Fetch the start of a row. The CPU follows a longer one by itself."""
    cdef Py_ssize_t offset
    for offset in range(0, min(size, 512), 64):
        prefetch(<const char*>rows + row * size + offset)


cdef inline double similarity_bound(
    double cosine, double max_similarity, double query_length
) noexcept nogil:
    return cosine * max_similarity * query_length + 1e-300


cdef inline float cosine_at(
    const Terms* terms, const int32_t* products, Py_ssize_t at, const RoundedQuery* rounded
) noexcept nogil:
    return max_cosine(products[at], terms.step[at], terms.error[at], terms.rest[at], rounded)


cdef inline float quick_score_bound(float cosine, float factor, float baseline) noexcept nogil:
    """A score that `adjust` does not exceed, for a cosine and a baseline from -1 to 1."""
    cdef float raised = baseline + BASELINE_SLACK * fabsf(baseline)
    cdef float decayed = multiply_add(cosine - baseline, factor, raised)
    return decayed if decayed < cosine else cosine


cdef inline float factor_of(double static_bound) noexcept nogil:
    return max(<float>static_bound, LEAST_FACTOR)


cdef inline void read_terms(
    Terms* terms, Copy copy, const Group* group, TermBuffers* buffers
) noexcept nogil:
    terms.step = values_of(copy.step, group, &buffers.step[0])
    terms.error = values_of(copy.error, group, &buffers.error[0])
    terms.rest = values_of(copy.rest, group, &buffers.rest[0]) if copy.rest else &NO_REST[0]


cdef inline void sort_by_bound(
    const int32_t* places, const float* bound, int32_t count, int32_t* out
) noexcept nogil:
    """Write a few places, highest bound first. Counting takes no branch that could be missed."""
    cdef int32_t i, j, ahead
    for i in range(count):
        ahead = 0
        for j in range(FINE_GROUP):
            ahead += (j < count) & ((bound[j] > bound[i]) | (bound[j] == bound[i]) & (j < i))
        out[ahead] = places[i]


@cython.final
@cython.no_gc
@cython.internal
cdef class Refiner:
    cdef Arrays arrays
    cdef bint cosine
    cdef StoredDecay decay
    cdef Blend blend  # with the highest baseline of any query, so that it bounds all their scores
    cdef bint allows_factor  # whether `quick_score_bound` applies
    cdef double min_similarity
    cdef Py_ssize_t effort  # rises by 1 when a row's low bits are read, and by 2 when it is scored

    cdef inline Terms terms_of(
        self, const Group* group, SharedBound shared, TermBuffers* buffers
    ) noexcept nogil:
        """Set the terms for decay and length. `read_terms` adds the others."""
        cdef Terms terms = Terms(
            factor=NULL, static_bound=&buffers.static_bound[0], max_similarity=&ONES[0], step=NULL,
            error=NULL, rest=NULL,
        )
        cdef Py_ssize_t i
        if not shared.is_tight:
            self.decay.bounds(group, shared.band, buffers.static_bound)
        elif not self.allows_factor:
            fill(buffers.static_bound, group.count, shared.score)
        if self.allows_factor:
            terms.factor = buffers.factor
            for i in range(group.count):
                buffers.factor[i] = factor_of(
                    shared.score if shared.is_tight else buffers.static_bound[i]
                )
        if not self.cosine:
            terms.max_similarity = values_of(
                self.arrays.max_similarity, group, &buffers.max_similarity[0]
            )
        return terms

    cdef inline Py_ssize_t filter_by_bound(
        self, Py_ssize_t count, Mask kept, Terms terms, const int32_t* products,
        RoundedQuery rounded, const Query* query, float* bound, int32_t* places,
    ) noexcept nogil:
        """Write a bound on each row's score, and list the places of those that reach the k-th."""
        cdef double most, length = query.max_similarity, least = self.min_similarity
        cdef Blend blend = query.blend
        cdef Py_ssize_t i
        cdef float cosine, score_bound, baseline = blend.baseline, least_cosine = least
        if terms.factor != NULL:
            for i in range(count):
                cosine = cosine_at(&terms, products, i, &rounded)
                score_bound = quick_score_bound(cosine, terms.factor[i], baseline)
                bound[i] = score_bound if cosine >= least_cosine else <float>NAN
        else:
            for i in range(count):
                most = similarity_bound(
                    cosine_at(&terms, products, i, &rounded), terms.max_similarity[i], length
                )
                bound[i] = adjust(most if most >= least else NAN, terms.static_bound[i], blend)
        keep_at_least(&kept, bound, query.best.last.score)
        return list_places(&kept, places)

    cdef void refine_candidates(self, Query* query, float least) noexcept nogil:
        """Refine the candidates whose bound reaches both `least` and the k-th best."""
        cdef Candidates* candidates = &query.candidates
        cdef int32_t[128 + SPARE] rows
        cdef Py_ssize_t word, at, row, count = 0
        cdef uint64_t bits
        pad_bounds(candidates)
        for word in range((candidates.count + 63) // 64):
            bits = bits_at_least(
                candidates.bound + 64 * word, max(least, <float>query.best.last.score)
            )
            while bits:
                at = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                row = candidates.row[at]
                candidates.bound[at] = NAN
                if candidates.high_product[at] == UNREAD:
                    prefetch_row(self.arrays.high, row, self.arrays.width)
                    rows[count] = row
                    count += 1
                else:
                    self.queue_for_low_bits(query, row, candidates.high_product[at])
            if count >= 64:
                self.filter_by_high_bits(query, rows, count)
                count = 0
        if count:
            self.filter_by_high_bits(query, rows, count)
        self.filter_by_all_bits(query)

    cdef void filter_by_high_bits(
        self, Query* query, int32_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef TermBuffers buffers
        cdef int32_t[GROUP] products
        cdef float[GROUP] bound
        cdef int32_t[GROUP + SPARE] places
        cdef Group group = group_of(rows, count)
        cdef Terms terms = self.terms_of(&group, self.decay.bound_of_any(), &buffers)
        read_terms(&terms, high_bits_of(&self.arrays), &group, &buffers)
        products_with_one(self.arrays.high, self.arrays.width, &group, query.coarse.steps, products)
        cdef Py_ssize_t i, found = self.filter_by_bound(
            count, all_of(&group), terms, products, query.coarse, query, bound, places
        )
        for i in range(found):
            if bound[places[i]] >= <float>query.best.last.score:
                self.queue_for_low_bits(query, rows[places[i]], products[places[i]])

    cdef inline void queue_for_low_bits(
        self, Query* query, Py_ssize_t row, int32_t high_product
    ) noexcept nogil:
        prefetch_row(self.arrays.low, row, self.arrays.width)
        prefetch(self.arrays.fine_error + row)
        prefetch(self.arrays.created + row)
        query.waiting_row[query.waiting] = row
        query.high_product[query.waiting] = high_product
        query.waiting += 1
        self.effort += 1
        if query.waiting == FINE_GROUP:
            self.filter_by_all_bits(query)

    cdef void filter_by_all_bits(self, Query* query) noexcept nogil:
        cdef const Arrays* arrays = &self.arrays
        cdef const RoundedQuery* fine = &query.fine
        cdef int32_t[FINE_GROUP] products
        cdef double[FINE_GROUP] age_days
        cdef double[FINE_GROUP] bound
        cdef float[FINE_GROUP] kept_bound
        cdef int32_t[FINE_GROUP] kept, chosen
        cdef Py_ssize_t i, at, row, found = 0
        cdef double most
        if query.waiting == 0:
            return
        cdef Group group = group_of(query.waiting_row, query.waiting)
        query.waiting = 0
        products_with_one(arrays.low, arrays.width, &group, fine.steps, products)
        cdef const double* static_score = self.decay.scores(group.listed, group.count, age_days)
        for i in range(group.count):
            row = group.listed[i]
            most = cosine_from_all_bits(arrays, row, query.high_product[i], products[i], fine)
            most = similarity_bound(
                most, 1.0 if self.cosine else arrays.max_similarity[row], query.max_similarity
            )
            bound[i] = adjust(most, if_null(static_score[i], INFINITY), query.blend)
            kept[found], kept_bound[found] = i, bound[i]
            found += (most >= self.min_similarity) & (bound[i] >= query.best.last.score)
        # Scoring the likeliest first raises the k-th best soonest, which spares the others.
        sort_by_bound(kept, kept_bound, found, chosen)
        for i in range(found):
            prefetch(arrays.gain + group.listed[chosen[i]])
            prefetch_row(arrays.vectors, group.listed[chosen[i]], arrays.dim * sizeof(float))
        for i in range(found):
            at = chosen[i]
            if bound[at] >= query.best.last.score:
                row = group.listed[chosen[min(i + 2, found - 1)]]
                self.score_row(query, group.listed[at], static_score[at], age_days[at], row)

    cdef void score_group(
        self, const Group* group, Mask kept, Query* queries, Py_ssize_t query_count
    ) noexcept nogil:
        cdef int32_t[GROUP + SPARE] rows
        cdef double[SCORED_TOGETHER] age_days
        cdef const double* static_score = NULL
        cdef Py_ssize_t q, i, at, later, count = list_places(&kept, rows)
        for i in range(count):
            rows[i] = row_in(group, rows[i])
        for i in range(count):
            at, later = i % SCORED_TOGETHER, rows[min(i + 3, count - 1)]
            if at == 0:
                static_score = self.decay.scores(
                    &rows[i], min(count - i, <Py_ssize_t>SCORED_TOGETHER), age_days
                )
            for q in range(query_count):
                self.score_row(queries + q, rows[i], static_score[at], age_days[at], later)

    cdef inline void score_row(
        self, Query* query, Py_ssize_t row, double static_score, double age_days, Py_ssize_t later
    ) noexcept nogil:
        """Score a row in full, and prefetch the row `later` meanwhile."""
        cdef Py_ssize_t dim = self.arrays.dim
        cdef const float* vectors = self.arrays.vectors
        cdef double similarity = similarity_of(
            product_of(vectors + row * dim, query.vector.values, dim, vectors + later * dim),
            self.arrays.gain[row], query.vector.gain, self.cosine,
        )
        cdef double score = adjust(similarity, static_score, query.blend)
        self.effort += 2
        if similarity < self.min_similarity:
            return
        if static_score != static_score:
            self.decay.decay.importance.note_bad_row(row, NAN)
            return
        offer(&query.best, Match(score=score, similarity=similarity, age_days=age_days, row=row))


cdef Refiner refiner_of(stored, Py_ssize_t rows, Py_ssize_t dim, list baselines, options):
    cdef Refiner self = Refiner.__new__(Refiner)
    self.arrays = arrays_of(stored, rows, dim)
    self.cosine = stored.cosine
    self.decay = stored_decay_of(options.policy, stored.code_of_type, &self.arrays, options.now)
    self.blend = self.decay.decay.blend
    self.blend.baseline = -INFINITY
    self.allows_factor = self.cosine and not self.blend.is_on
    cdef double baseline
    for baseline in baselines:
        self.blend.baseline = max(baseline, self.blend.baseline)
        self.allows_factor &= -1 <= baseline <= 1
    self.min_similarity = options.min_similarity
    return self
