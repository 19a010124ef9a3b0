# The decay curves and the adjusted similarity. python/decay.py states both.
#
# Needs: codes.pxi, reader.pxi

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t

from ebbing.kernels import interface
from ebbing.kernels._unpacked cimport (
    EXPONENTIAL, GAUSSIAN, HYPERBOLIC, LINEAR, POWER_LAW, Blend, CurveKind, Shape, UnpackedPolicy,
    UnpackedShape,
)
from ebbing.kernels.cython.arrays cimport aligned, data_of, new_floats
from ebbing.kernels.cython.exp_log cimport (
    StartedExp, StartedLog, finish_exp, finish_log, start_exp_minus, start_half_to_the,
    start_log_of_sum,
)
from ebbing.kernels.cython.fast_path cimport (
    NOT_PLAIN, SCALARS, double_of, is_one_worker, plain_rows,
)
from ebbing.kernels.cython.fastmath cimport BLOCK, at_least, at_most, fill
from ebbing.kernels.cython.lanes cimport (
    BLOCK_GROUPS, Bits, LaneMask, Lanes, any_lane, broadcast, choose, differs, first_lane, groups,
    is_equal, is_less, load_group, load_lanes, maximum, minimum, no_lanes, prefetch_later,
    store_lanes,
)
from ebbing.kernels.cython.limits cimport is_outside
from ebbing.kernels.cython.walk cimport Walk, in_order, next_block

cdef Constraint SIMILARITY = Constraint(interface.SIMILARITY)
cdef Constraint IMPORTANCE = Constraint(interface.IMPORTANCE)
cdef object NO_NAMES = interface.NO_NAMES

# The rows of a block each have their own curve, so each field of a Shape becomes a column.
cdef enum:
    KIND, SCALE, FLOOR, GRACE_DAYS, EXPONENT, STRETCH, LIFT, FIELDS


cdef inline void write_fields(const Shape* shape, double* fields, Py_ssize_t stride) noexcept nogil:
    fields[KIND * stride] = <int>shape.kind
    fields[SCALE * stride] = shape.scale
    fields[FLOOR * stride] = shape.floor
    fields[GRACE_DAYS * stride] = shape.grace_days
    fields[EXPONENT * stride] = shape.exponent
    fields[STRETCH * stride] = shape.stretch
    fields[LIFT * stride] = shape.lift


cdef inline const Shape* shape_of(UnpackedPolicy policy, name) except NULL:
    if not name:
        return &policy.untyped_shape
    shape = policy.shape_by_name.get(name)
    return &policy.fallback_shape if shape is None else &(<UnpackedShape>shape).values


cdef inline Lanes days_of_decay(
    const double* age_days, const Lanes* grace_days, Py_ssize_t group, Py_ssize_t n
) noexcept nogil:
    cdef Lanes days = load_lanes(age_days, group, n) - grace_days[group]
    return maximum(days, broadcast(0.0))


cdef inline Lanes floored(Lanes curve, Lanes lift, Lanes floor) noexcept nogil:
    return maximum(lift + (1.0 - lift) * curve, floor)


cdef inline void factors(
    CurveKind kind, const double* age_days, Lanes** shape, Py_ssize_t n, Lanes* out
) noexcept nogil:
    """The factors of curves of one kind, given a block of each of their fields."""
    cdef const Lanes* scale = shape[SCALE]
    cdef const Lanes* floor = shape[FLOOR]
    cdef const Lanes* lift = shape[LIFT]
    cdef const Lanes* grace_days = shape[GRACE_DAYS]
    cdef StartedExp[BLOCK_GROUPS] powers
    cdef StartedLog[BLOCK_GROUPS] logs
    cdef Lanes x
    cdef Py_ssize_t i
    if kind == LINEAR:
        for i in range(groups(n)):
            x = days_of_decay(age_days, grace_days, i, n) / broadcast(365.0)
            out[i] = floored(1.0 - x * scale[i], lift[i], floor[i])
        return
    if kind == HYPERBOLIC:
        for i in range(groups(n)):
            x = days_of_decay(age_days, grace_days, i, n) / scale[i]
            out[i] = floored(broadcast(1.0) / (1.0 + x), lift[i], floor[i])
        return

    if kind == EXPONENTIAL or kind == GAUSSIAN:
        for i in range(groups(n)):
            x = days_of_decay(age_days, grace_days, i, n) / scale[i]
            powers[i] = start_half_to_the(x * x if kind == GAUSSIAN else x)
    elif kind == POWER_LAW:
        for i in range(groups(n)):
            x = days_of_decay(age_days, grace_days, i, n) / scale[i]
            out[i] = shape[STRETCH][i] * x
        for i in range(groups(n)):
            logs[i] = start_log_of_sum(1.0, out[i])
        for i in range(groups(n)):
            x = shape[EXPONENT][i] * finish_log(&logs[i])
            out[i] = choose(is_less(out[i], broadcast(INFINITY)), x, out[i])
        for i in range(groups(n)):
            powers[i] = start_exp_minus(out[i])
    else:  # a kind that has no formula here must not pass for another
        fill(<double*>out, n, NAN)
        return
    for i in range(groups(n)):
        out[i] = floored(finish_exp(&powers[i]), lift[i], floor[i])


cdef inline double one_factor(double* fields, Py_ssize_t stride, double age_days) noexcept nogil:
    cdef Lanes* shape[FIELDS]
    cdef Lanes[FIELDS] values
    cdef Lanes value
    cdef Py_ssize_t f
    for f in range(FIELDS):
        values[f] = broadcast(fields[f * stride])
        shape[f] = &values[f]
    factors(<CurveKind><int>fields[KIND * stride], &age_days, shape, 1, &value)
    return first_lane(value)


cdef inline double static_score_of(double recency, double importance, Blend blend) noexcept nogil:
    """Return the static score: the part of a score that does not depend on similarity."""
    return blend.recency * recency + blend.importance * importance


cdef inline double adjust(double similarity, double static_score, Blend blend) noexcept nogil:
    """The score. It never falls as either argument rises, which is what makes bounds safe."""
    if blend.is_on:
        return blend.similarity * similarity + static_score
    cdef double decayed = blend.baseline + (similarity - blend.baseline) * static_score
    return decayed if (static_score < 1.0) & (decayed < similarity) else similarity


cdef inline Lanes adjust_lanes(Lanes similarity, Lanes static_score, Blend blend) noexcept nogil:
    if blend.is_on:
        return blend.similarity * similarity + static_score
    cdef Lanes decayed = blend.baseline + (similarity - broadcast(blend.baseline)) * static_score
    return choose(is_less(static_score, broadcast(1.0)), minimum(decayed, similarity), similarity)


@cython.final
@cython.no_gc
@cython.internal
cdef class Decay:
    """A policy, bound to the types and importances of the rows that it scores."""

    cdef Blend blend
    cdef Reader codes
    cdef Reader importance
    cdef Py_ssize_t last_code  # the code of rows with no type
    cdef double* table  # each field of each type's curve, `width` to a field
    cdef Py_ssize_t width
    cdef bint[FIELDS] varies  # whether a field differs between the curves met so far
    cdef uint64_t named_kinds  # a bit for each kind of curve that a name has
    cdef Lanes* shape[FIELDS]  # each field of each row's curve
    cdef double* out

    def __dealloc__(self):
        PyMem_Free(self.table)

    cdef int tabulate(self, UnpackedPolicy policy, tuple names, Py_ssize_t rows) except -1:
        cdef Py_ssize_t code, f, group
        self.last_code = len(names) if policy.shape_by_name else 0
        self.width = max(self.last_code + 1, <Py_ssize_t>SMALL_TABLE)
        self.table = <double*>PyMem_Malloc(
            (FIELDS * self.width + (FIELDS + 1) * BLOCK + 8) * sizeof(double)
        )
        if self.table == NULL:
            raise MemoryError
        for code in range(self.last_code):
            write_fields(shape_of(policy, names[code]), self.table + code, self.width)
            self.named_kinds |= self.note_curve(code)
        write_fields(&policy.untyped_shape, self.table + self.last_code, self.width)

        self.out = <double*>aligned(self.table + FIELDS * self.width)
        for f in range(FIELDS):
            self.shape[f] = <Lanes*>(self.out + (f + 1) * BLOCK)
            if not self.varies[f]:
                for group in range(groups(min(rows, <Py_ssize_t>BLOCK))):
                    self.shape[f][group] = broadcast(self.table[f * self.width])
        return 0

    cdef inline uint64_t note_curve(self, Py_ssize_t code) noexcept nogil:
        """Note the fields in which a code's curve differs from the first. Return its kind's bit."""
        cdef Py_ssize_t f
        for f in range(FIELDS):
            self.varies[f] |= self.table[f * self.width + code] != self.table[f * self.width]
        return 1 << <int>self.table[KIND * self.width + code]

    cdef uint64_t look_up_shapes(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Fill `shape` for a block, and return a bit for each kind of curve that it may hold."""
        cdef Bits[BLOCK_GROUPS] aligned_codes
        cdef uint64_t* codes = <uint64_t*>aligned_codes
        cdef uint64_t kinds = self.named_kinds
        cdef Py_ssize_t f
        if self.last_code == 0 or read_codes(self.codes, start, n, self.last_code, codes):
            kinds |= self.note_curve(self.last_code)
        for f in range(FIELDS):
            if self.varies[f] and (f != KIND or kinds & (kinds - 1)):
                look_up(
                    self.table + f * self.width, self.last_code, codes, n, <double*>self.shape[f]
                )
        return kinds

    cdef const double* static_scores(
        self, const double* age_days, Py_ssize_t start, Py_ssize_t n, const double* importance
    ) noexcept nogil:
        cdef uint64_t present = self.look_up_shapes(start, n)
        cdef bint mixed = (present & (present - 1)) != 0
        cdef double* out = self.out
        cdef Blend blend = self.blend
        cdef const Lanes* kinds = self.shape[KIND]
        cdef Lanes* mix = <Lanes*>out
        cdef Lanes[BLOCK_GROUPS] some
        cdef Py_ssize_t i
        cdef int kind = 0
        while present >> kind:
            if present >> kind & 1:
                factors(<CurveKind>kind, age_days, self.shape, n, &some[0] if mixed else mix)
                for i in range(groups(n) if mixed else 0):
                    mix[i] = choose(is_equal(kinds[i], broadcast(kind)), some[i], mix[i])
            kind += 1
        if blend.is_on:
            for i in range(n):
                out[i] = static_score_of(out[i], importance[i], blend)
        return out

    cdef double highest_static_score(self, double age_days) noexcept nogil:
        """A static_score that no row of this age or more exceeds."""
        cdef double recency = 0.0 if self.width == SMALL_TABLE else 1.0
        cdef Py_ssize_t code
        for code in range(min(self.last_code + 1, <Py_ssize_t>SMALL_TABLE)):
            recency = at_least(one_factor(self.table + code, self.width, age_days), recency)
        # Rounding can make a falling curve rise by its last bit, so allow a little more.
        return static_score_of(at_most(recency + 1e-12, 1.0), 1.0, self.blend)


cdef Decay decay_of(UnpackedPolicy policy, types, importance, Py_ssize_t rows):
    cdef Decay self = Decay.__new__(Decay)
    self.blend = policy.blend
    self.codes = reader_of(types.codes, rows, ANY)
    self.importance = reader_of(
        importance if self.blend.importance > 0.0 else 0.0, rows, IMPORTANCE
    )
    self.tabulate(policy, types.names, rows)
    return self


cpdef adjusted(
    similarity, age_days, types, importance, policy, double baseline, cnp.ndarray result,
    Py_ssize_t part, Py_ssize_t parts,
):
    cdef Py_ssize_t rows = cnp.PyArray_SIZE(result)
    cdef double* out = <double*>data_of(result, cnp.NPY_FLOAT64, rows)
    cdef Reader raw = reader_of(similarity, rows, SIMILARITY)
    cdef Reader age = reader_of(age_days, rows, AGE)
    cdef Decay decay = decay_of(policy, types, importance, rows)
    cdef Blend blend = decay.blend
    blend.baseline = baseline
    cdef Py_ssize_t i, start, n
    cdef Walk walk = in_order(rows, part, parts)
    cdef const double* values
    cdef Lanes value
    cdef LaneMask suspect
    cdef const double* days
    cdef const double* static_score
    with nogil:
        while next_block(&walk):
            start, n = walk.start, walk.n
            values, days = raw.load(start, n), age.load(start, n)
            static_score = decay.static_scores(days, start, n, decay.importance.read(start, n))
            # This loop waits on memory, so it checks for NaN and infinity at no cost.
            suspect = no_lanes()
            for i in range(groups(n)):
                prefetch_later(values, i)
                prefetch_later(days, i)
                value = load_lanes(values, i, n)
                store_lanes(
                    out + start, i, n, adjust_lanes(value, load_group(static_score, i), blend)
                )
                value += load_lanes(days, i, n)
                suspect |= differs(value - value, broadcast(0.0))
            if any_lane(suspect):
                raw.read(start, n)
                age.read(start, n)
    raise_first_bad((raw, age, decay.importance))


@cython.binding(False)
def adjusted_fast_path(
    similarity, age_days, memory_type, importance, UnpackedPolicy policy not None,
    double baseline, workers, /
):
    cdef Py_ssize_t rows = plain_rows(similarity, SCALARS if is_one_worker(workers) else NOT_PLAIN)
    rows = plain_rows(importance, plain_rows(age_days, rows))
    if rows > 0:
        types = NO_NAMES if memory_type is None else memory_type
        if type(types) is not type(NO_NAMES) or plain_rows(types.codes, rows) != rows:
            return None
        out = new_floats(rows)
        try:
            adjusted(similarity, age_days, types, importance, policy, baseline, out, 0, 1)
        except interface.BadRow:
            return None
        return out

    if rows != SCALARS:
        return None
    cdef const Shape* shape = &policy.untyped_shape
    if memory_type is not None:
        if type(memory_type) is not str:
            return None
        if policy.shape_by_name:
            found = policy.shape_by_name.get(memory_type)
            if found is None:  # it may be a known type in another spelling
                return None
            shape = &(<UnpackedShape>found).values

    cdef Blend blend = policy.blend
    blend.baseline = baseline
    cdef double raw = double_of(similarity), age = double_of(age_days)
    cdef double weight = double_of(importance) if blend.importance > 0.0 else 0.0
    if (
        is_outside(SIMILARITY.limits, raw) | is_outside(AGE.limits, age)
        | is_outside(IMPORTANCE.limits, weight)
    ):
        return None
    cdef double[FIELDS] fields
    write_fields(shape, fields, 1)
    cdef double recency = one_factor(fields, 1, age)
    return adjust(raw, static_score_of(recency, weight, blend), blend)
