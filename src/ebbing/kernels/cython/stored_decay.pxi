# The static scores of an index's rows: quick bounds for all, and the exact value for a few. A
# static score is the part of a score that does not depend on the query.
#
# Working out a curve for every row would take as long as reading the rows' sketches. So ages fall
# into bands, eight to each doubling, and a row's bound is the score at the young end of its band.
#
# Needs: codes.pxi, compact.pxi, decay.pxi, times.pxi

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from ebbing.kernels.interface import Names
from ebbing.kernels.cython.arrays cimport new_floats
from ebbing.kernels.cython.fastmath cimport at_least, at_most, bits_of, fill, if_null, real_of
from ebbing.kernels.cython.groups cimport GROUP, Group, values_of, count_bits, lowest_bit
from ebbing.kernels.cython.runs cimport LAST_TYPE_BIT, Summary


cdef extern from *:
    # Added to an age in microseconds, so that the first bands are 9 minutes wide. The last then
    # starts at 8 years.
    const double AGE_OFFSET "4294967296.0"
    # A run's rows all use the run's bound if no row's own bound is under this fraction of it.
    const double TIGHT_RATIO "0.96"

cdef enum:
    BANDS = 128
    BAND_SHIFT = 49  # keeps a float64's exponent and the first three bits after it
    SCORED_TOGETHER = 64
    MAX_IDLE = 64

# No type has this name, since it has a capital, so it takes a policy's fallback.
cdef str OTHER_TYPE = "Other"

# One bound for all the rows of a group.
cdef struct SharedBound:
    double score  # a static score that none exceeds
    bint is_tight  # close enough to every row's own bound to be used in its place
    Py_ssize_t band  # a band of ages that is close enough for every row, or -1

# For each tuple of curve names, the StoredDecay that a search last finished with. Most callers keep
# to one policy, so the next search of any index with those types takes it over.
cdef dict IDLE = {}


cdef inline uint64_t band_of(double micros) noexcept nogil:
    cdef uint64_t band = bits_of(at_least(micros, 0.0) + AGE_OFFSET) >> BAND_SHIFT
    return min(band - (bits_of(AGE_OFFSET) >> BAND_SHIFT), <uint64_t>BANDS - 1)


cdef inline double start_of_band(uint64_t band) noexcept nogil:
    return real_of(bits_of(AGE_OFFSET) + (band << BAND_SHIFT)) - AGE_OFFSET


@cython.final
@cython.no_gc
@cython.internal
cdef class StoredDecay:
    """A policy, bound to an index's rows and to a time. It serves one search at once.

    It numbers the curves of the types that both the policy and the index have, then the fallback if
    the index has other types, and then the curve of untyped rows. So neither a long policy nor an
    index of many types makes it slow.
    """

    cdef const Arrays* arrays
    cdef double now
    cdef object policy
    cdef Decay decay  # reads its codes from `curves`
    cdef tuple names  # of all the curves but the last
    cdef Py_ssize_t curve_count
    cdef int32_t* curves  # of the rows being scored
    cdef int32_t* curve_by_type  # at each type code plus 1
    cdef int32_t last_type  # the last place in `curve_by_type`, which higher codes also use
    cdef cnp.ndarray table
    cdef double* by_band  # BANDS bounds for each curve
    cdef double lowest  # the lowest bound in `by_band`

    def __dealloc__(self):
        PyMem_Free(self.curve_by_type)

    cdef int release(self) except -1:
        """Leave this for another search. One that met a bad row must not."""
        if len(IDLE) >= MAX_IDLE:
            IDLE.clear()
        IDLE[self.names] = self
        return 0

    cdef int prepare_bounds(self) except -1:
        if self.table is not None:
            return 0
        cdef double[BANDS] instants
        cdef double[BANDS] age_days
        cdef double[SCORED_TOGETHER] no_importance
        cdef const double* scores
        cdef Py_ssize_t i, first, curve
        self.table = new_floats(self.curve_count * BANDS)
        self.by_band = <double*>cnp.PyArray_DATA(self.table)
        self.lowest = INFINITY
        fill(no_importance, SCORED_TOGETHER, 0.0)
        for i in range(BANDS):
            instants[i] = -start_of_band(i)
        block_ages(instants, BANDS, 0.0, age_days)
        for curve in range(self.curve_count):
            for i in range(SCORED_TOGETHER):
                self.curves[i] = curve
            first = 0
            while first < BANDS:
                scores = self.decay.static_scores(
                    &age_days[first], 0, SCORED_TOGETHER, no_importance
                )
                for i in range(SCORED_TOGETHER):  # allow for rounding errors in the curve
                    self.by_band[curve * BANDS + first + i] = scores[i] * (1.0 + 1e-11) + 1e-300
                first += SCORED_TOGETHER
            self.lowest = at_most(self.by_band[(curve + 1) * BANDS - 1], self.lowest)
        return 0

    cdef inline int32_t curve_of(self, int32_t type_code) noexcept nogil:
        return self.curve_by_type[min(type_code + 1, self.last_type)]

    cdef inline SharedBound bound_of_run(self, const Summary* run) noexcept nogil:
        cdef Py_ssize_t i, curve, band = 0 if run.pins else band_of(self.now - run.last_created)
        cdef const double* youngest = self.by_band + band
        cdef const double* oldest = self.by_band + band_of(self.now - run.first_created)
        cdef uint64_t types = <uint64_t>run.type_bits
        cdef bint has_any_type = types >> LAST_TYPE_BIT
        cdef double most = 0.0, least = INFINITY
        for i in range(self.curve_count if has_any_type else count_bits(types)):
            curve = i if has_any_type else self.curve_of(lowest_bit(types) - 1)
            types &= types - 1
            most = at_least(youngest[curve * BANDS], most)
            least = at_most(oldest[curve * BANDS], least)
            band = band if oldest[curve * BANDS] >= TIGHT_RATIO * youngest[curve * BANDS] else -1
        if self.decay.blend.importance > 0.0:
            return SharedBound(score=INFINITY, is_tight=False, band=band)
        return SharedBound(score=most, is_tight=least >= TIGHT_RATIO * most, band=band)

    cdef inline SharedBound bound_of_any(self) noexcept nogil:
        cdef bint is_flat = self.curve_count == 1 and self.by_band[0] == self.lowest
        if is_flat and self.decay.blend.importance == 0.0:
            return SharedBound(score=self.lowest, is_tight=True, band=0)
        return SharedBound(score=INFINITY, is_tight=False, band=-1)

    cdef void bounds(self, const Group* group, Py_ssize_t band, double* out) noexcept nogil:
        """Write a static score for each row that its own does not exceed."""
        cdef double[GROUP] buffer
        cdef const double* importance
        cdef double weight = self.decay.blend.importance
        cdef Py_ssize_t i
        if band >= 0 and group.listed == NULL and self.last_type < SMALL_TABLE:
            self.bounds_in_band(group, band, out)
        else:
            self.bounds_by_age(group, out)
        if weight > 0.0:
            importance = values_of(self.arrays.importance, group, &buffer[0])
            for i in range(group.count):  # keep a row with no importance, so that it is reported
                out[i] = if_null(out[i] + weight * importance[i], INFINITY)

    cdef inline void bounds_in_band(
        self, const Group* run, Py_ssize_t band, double* out
    ) noexcept nogil:
        cdef double[SMALL_TABLE] by_type
        cdef uint64_t[GROUP] types
        cdef const int32_t* codes = values_of(self.arrays.type_codes, run, <int32_t*>NULL)
        cdef int32_t i, last = self.last_type
        for i in range(last + 1):
            by_type[i] = self.by_band[self.curve_by_type[i] * BANDS + band]
        for i in range(GROUP):
            types[i] = min(codes[i] + 1, last)
        look_up(by_type, last, types, GROUP, out)

    cdef inline void bounds_by_age(self, const Group* group, double* out) noexcept nogil:
        cdef double[GROUP] times
        cdef int32_t[GROUP] types
        cdef uint8_t[GROUP] flags
        cdef uint64_t[GROUP] band
        cdef const double* created = values_of(self.arrays.created, group, &times[0])
        cdef const int32_t* codes
        cdef const uint8_t* pinned
        cdef const double* by_band = self.by_band
        cdef const int32_t* curve_by_type = self.curve_by_type
        cdef Py_ssize_t i, count = group.count
        cdef int32_t last = self.last_type
        cdef double now = self.now
        for i in range(count):
            band[i] = band_of(now - created[i])
        if self.arrays.pinned != NULL:
            pinned = values_of(self.arrays.pinned, group, &flags[0])
            for i in range(count):
                band[i] = 0 if pinned[i] else band[i]
        codes = values_of(self.arrays.type_codes, group, &types[0])
        for i in range(count):
            types[i] = min(codes[i] + 1, last)
        for i in range(count):
            out[i] = by_band[curve_by_type[types[i]] * BANDS + band[i]]

    cdef const double* scores(
        self, const int32_t* rows, Py_ssize_t count, double* age_days
    ) noexcept nogil:
        """Return the static scores of up to SCORED_TOGETHER rows, and write their ages."""
        cdef double[SCORED_TOGETHER] values
        cdef double[SCORED_TOGETHER] importance
        cdef const Arrays* arrays = self.arrays
        cdef Py_ssize_t i
        for i in range(count):
            values[i] = arrays.created[rows[i]]
            if self.curve_count > 1:
                self.curves[i] = self.curve_of(arrays.type_codes[rows[i]])
            importance[i] = arrays.importance[rows[i]] if self.decay.blend.importance else 0.0
        block_ages(values, count, self.now, age_days)
        for i in range(count):
            values[i] = 0.0 if arrays.pinned != NULL and arrays.pinned[rows[i]] else age_days[i]
        return self.decay.static_scores(values, 0, count, importance)


cdef StoredDecay idle_decay_for(policy, tuple names):
    cdef StoredDecay self = IDLE.pop(names, None)
    if self is not None and self.policy is policy:
        return self
    self = StoredDecay.__new__(StoredDecay)
    self.policy, self.names, self.curve_count = policy, names, len(names) + 1
    cdef cnp.npy_intp size = SCORED_TOGETHER
    cdef cnp.ndarray curves = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INT32, 0)  # `decay` keeps it
    self.curves = <int32_t*>cnp.PyArray_DATA(curves)
    self.decay = decay_of(policy, Names(curves, names), None, size)
    return self


cdef StoredDecay stored_decay_of(policy, dict code_of_type, const Arrays* arrays, double now):
    cdef list names = [], codes = []
    cdef int32_t i, last_type = 1
    if code_of_type and policy.shapes:
        for name in <dict?>policy.shapes:
            code = code_of_type.get(name)
            if code is not None:
                names.append(name)
                codes.append(code)
                last_type = max(last_type, <int32_t>code + 2)
        if len(names) < len(code_of_type):
            names.append(OTHER_TYPE)

    cdef StoredDecay self = idle_decay_for(policy, tuple(names))
    cdef void* memory = PyMem_Realloc(self.curve_by_type, (last_type + 1) * sizeof(int32_t))
    if memory == NULL:
        raise MemoryError
    self.arrays, self.now = arrays, now
    self.curve_by_type, self.last_type = <int32_t*>memory, last_type
    for i in range(last_type + 1):
        self.curve_by_type[i] = len(codes)
    for i in range(len(codes)):
        self.curve_by_type[<int32_t>codes[i] + 1] = i
    self.curve_by_type[0] = len(names)  # past the names, which a Decay takes as untyped
    return self
