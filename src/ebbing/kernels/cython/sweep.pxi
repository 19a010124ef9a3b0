# A verdict on each row of a table. python/sweep.py states the rules.
#
# Each rule is a pass over the block that overwrites the verdicts of the rows it applies to, so the
# rules here run from the weakest to the strongest. A comparison with a null is false.
#
# Needs: codes.pxi, reader.pxi, retention.pxi, times.pxi

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdint cimport uint8_t, uint64_t

from ebbing.kernels import interface, sweep_fields, verdicts
from ebbing.kernels._unpacked cimport Weights
from ebbing.kernels.cython.arrays cimport data_of, new_floats, to_doubles
from ebbing.kernels.cython.fastmath cimport BLOCK, at_least, bits_of, fill, if_null
from ebbing.kernels.cython.limits cimport Limits, any_outside, is_outside
from ebbing.kernels.cython.walk cimport Walk, in_order, next_block

# Each of these structs is filled from its Python table, by name. A loop works on a local copy of
# the verdicts, or else the compiler would load them again after every store.
cdef struct VerdictCodes:
    double WARM, RECENT, NOT_DUE, NOT_EXPIRED, COLD, EXPIRED, KEPT_TIER, PINNED, SUPERSEDED
    double UNREADABLE, UNREADABLE_NOT_LIVE, PINNED_TOMBSTONE, NOT_SWEPT, TOUCHED, WAITING
    double PURGE, PURGE_EXPIRED, TOO_OLD

cdef struct FieldCodes:
    int updated_at, created_at, last_accessed_at, evicted_at, expires_at, due_at
    int access_count, salience, distinct_actors, pinned, superseded, tier

cdef struct KindCodes:
    int TIME, AMOUNT, FLAG, TIER

cdef enum:
    MAX_FIELDS = 32
    MAX_TIERS = 255

cdef VerdictCodes VERDICT = {verdict.name: code for verdict, code in verdicts.CODES.items()}
cdef FieldCodes FIELD = sweep_fields.FIELD_CODES
cdef KindCodes FIELD_KIND = {kind.name: kind.value for kind in sweep_fields.Kind}
cdef int FIELD_COUNT = len(sweep_fields.FIELDS)
cdef int[MAX_FIELDS] KIND_OF_FIELD = [
    *[kind.value for kind in sweep_fields.FIELDS.values()], *[0] * (MAX_FIELDS - FIELD_COUNT)
]
cdef double GRACE_MICROS = sweep_fields.GRACE_MICROS
cdef double CLOCK_SKEW_MICROS = sweep_fields.CLOCK_SKEW_MICROS
cdef double TIER_IS_KEPT = sweep_fields.KEPT_TIER
cdef double TIER_IS_UNREADABLE = sweep_fields.UNREADABLE_TIER
cdef Constraint ZERO_TO_ONE = Constraint(interface.Constraint("", 0.0, 1.0, True))


cdef inline void rule_if_set(
    const double* flags, Py_ssize_t n, double verdict, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = verdict if flags[i] == 1.0 else out[i]


cdef inline bint any_fraction(const double* flags, Py_ssize_t n) noexcept nogil:
    cdef uint64_t fractions = 0
    cdef Py_ssize_t i
    for i in range(n):
        fractions |= bits_of(at_least(fabs(flags[i] * flags[i] - flags[i]), 0.0))
    return fractions != 0


@cython.final
@cython.no_gc
@cython.internal
cdef class Classifier:
    cdef double now
    cdef double protect_days
    cdef double oldest_kept  # the earliest time of creation that `max_age_days` allows
    cdef bint writes_are_uses
    cdef Weights[MAX_TIERS] weights
    cdef Py_ssize_t weight_count
    cdef double longest_wait
    cdef cnp.ndarray tier_table
    cdef Py_ssize_t last_tier_code
    cdef list readers  # keeps alive what `source` points at
    cdef void* source[MAX_FIELDS]
    # A block of each field, and of what is worked out from them.
    cdef const double* column[MAX_FIELDS]
    cdef double[BLOCK] tier
    cdef double[BLOCK] updated
    cdef double[BLOCK] accessed
    cdef double[BLOCK] too_old  # 1 or 0
    cdef double[BLOCK] ends_at  # the expiry, which has passed for a row that is too old
    cdef double[BLOCK] verdict
    cdef double[BLOCK] detail

    cdef bint read_block(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Read every field, and return whether any row may be unreadable."""
        cdef uint64_t[BLOCK] codes
        cdef bint suspect = False
        cdef void* source
        cdef int f
        for f in range(FIELD_COUNT):
            source = self.source[f]
            if KIND_OF_FIELD[f] == FIELD_KIND.TIME:
                self.column[f] = (<TimeReader>source).read(start, n)
                suspect |= (<TimeReader>source).unreadable
            elif KIND_OF_FIELD[f] == FIELD_KIND.TIER:
                read_codes(<Reader>source, start, n, self.last_tier_code, codes)
                look_up(
                    <double*>cnp.PyArray_DATA(self.tier_table), self.last_tier_code, codes, n,
                    self.tier,
                )
                self.column[f] = self.tier
                suspect |= any_outside(Limits(TIER_IS_KEPT, INFINITY, True), self.tier, n)
            else:
                (<Reader>source).bad_row = -1
                self.column[f] = (<Reader>source).read(start, n)
                suspect |= (<Reader>source).bad_row >= 0
                if KIND_OF_FIELD[f] == FIELD_KIND.FLAG:
                    suspect |= any_fraction(self.column[f], n)
        self.fill_in_times(n)
        return suspect or any_outside(AGE.limits, self.updated, n)

    cdef void fill_in_times(self, Py_ssize_t n) noexcept nogil:
        cdef const double* updated_at = self.column[FIELD.updated_at]
        cdef const double* created_at = self.column[FIELD.created_at]
        cdef const double* accessed_at = self.column[FIELD.last_accessed_at]
        cdef const double* count = self.column[FIELD.access_count]
        cdef const double* expires_at = self.column[FIELD.expires_at]
        cdef double updated, undated, oldest_kept = self.oldest_kept
        cdef Py_ssize_t i
        for i in range(n):
            updated = if_null(updated_at[i], created_at[i])
            updated = created_at[i] if created_at[i] > updated else updated
            undated = updated if count[i] > 0.0 else NAN
            self.updated[i] = updated
            self.accessed[i] = if_null(accessed_at[i], undated)
        for i in range(n):
            self.too_old[i] = 1.0 if if_null(created_at[i], updated_at[i]) < oldest_kept else 0.0
            self.ends_at[i] = -INFINITY if self.too_old[i] == 1.0 else expires_at[i]

    cdef void rule_on_live_rows(self, Memories m, Py_ssize_t n) noexcept nogil:
        cdef VerdictCodes code = VERDICT
        cdef double[BLOCK] score
        cdef const double* due_at = self.column[FIELD.due_at]
        cdef const double* expires_at = self.column[FIELD.expires_at]
        cdef double v, threshold, now = self.now, protect = self.protect_days
        cdef Py_ssize_t i, place
        fill(self.verdict, n, code.WARM)
        for place in range(self.weight_count):
            block_scores(m, n, self.weights[place], score)
            threshold = self.weights[place].cold_threshold
            for i in range(n):
                v = self.verdict[i]
                v = code.COLD if (self.tier[i] == place) & (score[i] < threshold) else v
                self.verdict[i] = v
        for i in range(n):
            v = self.verdict[i]
            v = code.RECENT if m.age_days[i] < protect else v
            v = code.RECENT if m.days_since_access[i] < protect else v
            v = code.NOT_DUE if due_at[i] > now else v
            v = code.NOT_EXPIRED if self.tier[i] < 0.0 else v
            v = code.KEPT_TIER if (self.tier[i] < 0.0) & (expires_at[i] != expires_at[i]) else v
            self.verdict[i] = code.EXPIRED if expires_at[i] <= now else v
        rule_if_set(self.column[FIELD.pinned], n, code.PINNED, self.verdict)
        rule_if_set(self.column[FIELD.superseded], n, code.SUPERSEDED, self.verdict)
        cdef const double* pinned = self.column[FIELD.pinned]
        for i in range(n):
            v = self.verdict[i]
            self.verdict[i] = code.TOO_OLD if (self.too_old[i] == 1.0) & (pinned[i] != 1.0) else v

    cdef void rule_on_tombstones(self, Py_ssize_t n) noexcept nogil:
        cdef VerdictCodes code = VERDICT
        cdef double[BLOCK] wait
        cdef double[BLOCK] verdict
        cdef const double* evicted_at = self.column[FIELD.evicted_at]
        cdef const double* due_at = self.column[FIELD.due_at]
        cdef const double* expires_at = self.ends_at
        cdef const double* created_at = self.column[FIELD.created_at]
        cdef double v, as_tombstone, days, latest, unexpired
        cdef double now = self.now, grace = GRACE_MICROS, per_day = MICROS_PER_DAY
        cdef double protected = self.protect_days * per_day
        cdef Py_ssize_t i, place
        fill(wait, n, self.longest_wait)
        for place in range(self.weight_count):
            days = self.weights[place].hard_delete_after_days
            for i in range(n):
                wait[i] = days if self.tier[i] == place else wait[i]
        for i in range(n):
            v = code.WAITING if due_at[i] > now else code.PURGE
            v = code.PURGE_EXPIRED if expires_at[i] <= now else v
            v = code.WAITING if evicted_at[i] > now - wait[i] * per_day else v
            latest = evicted_at[i] + grace
            v = code.TOUCHED if self.updated[i] > latest else v
            v = code.TOUCHED if self.accessed[i] > latest else v
            unexpired = code.NOT_SWEPT if latest < created_at[i] + protected else v
            unexpired = code.NOT_SWEPT if self.tier[i] < 0.0 else unexpired
            verdict[i] = v if expires_at[i] <= now else unexpired
        rule_if_set(self.column[FIELD.pinned], n, code.PINNED_TOMBSTONE, verdict)
        for i in range(n):
            v, as_tombstone = self.verdict[i], verdict[i]
            self.verdict[i] = as_tombstone if evicted_at[i] == evicted_at[i] else v

    cdef void write_use_days(self, Py_ssize_t n, double* out) noexcept nogil:
        cdef double[BLOCK] used
        cdef const double* evicted_at = self.column[FIELD.evicted_at]
        cdef const double* times = self.column[FIELD.last_accessed_at]
        cdef double latest = self.now + CLOCK_SKEW_MICROS, grace = GRACE_MICROS
        cdef Py_ssize_t i
        if self.writes_are_uses:
            for i in range(n):
                used[i] = NAN if self.updated[i] >= evicted_at[i] - grace else self.updated[i]
            times = used
        for i in range(n):
            used[i] = times[i] if (times[i] > -INFINITY) & (times[i] <= latest) else NAN
        block_ages(used, n, self.now, out)

    cdef void write_tombstone_days(self, Py_ssize_t n, double* out) noexcept nogil:
        cdef const double* evicted_at = self.column[FIELD.evicted_at]
        cdef double days, now = self.now, per_day = MICROS_PER_DAY
        cdef Py_ssize_t i
        for i in range(n):
            days = (now - evicted_at[i]) / per_day
            out[i] = NAN if (days == INFINITY) | (self.ends_at[i] <= now) else days

    cdef inline int unreadable_field(self, Py_ssize_t i) noexcept nogil:
        """The code of the first field that cannot be trusted, or -1."""
        cdef double x
        cdef bint is_bad
        cdef int f
        if isnan(self.updated[i]):
            return FIELD.updated_at
        for f in range(FIELD_COUNT):
            x = self.column[f][i]
            if KIND_OF_FIELD[f] == FIELD_KIND.TIME:
                is_bad = x == -INFINITY
            elif KIND_OF_FIELD[f] == FIELD_KIND.AMOUNT:
                is_bad = is_outside(ACCESS_COUNT.limits, x)
            elif KIND_OF_FIELD[f] == FIELD_KIND.FLAG:
                is_bad = not (x == 0.0 or x == 1.0 or isnan(x))
            else:
                is_bad = x == TIER_IS_UNREADABLE
            if is_bad:
                return f
        return -1

    cdef void rule_on_unreadable_rows(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        cdef int f
        cdef bint is_live
        for i in range(n):
            f = self.unreadable_field(i)
            if f >= 0:
                is_live = (
                    isnan(self.column[FIELD.evicted_at][i])
                    and if_null(self.column[FIELD.superseded][i], 0.0) == 0.0
                )
                self.verdict[i] = VERDICT.UNREADABLE if is_live else VERDICT.UNREADABLE_NOT_LIVE
                self.detail[i] = f


cdef Classifier classifier_of(sources, Py_ssize_t rows, criteria):
    cdef Classifier self = Classifier.__new__(Classifier)
    self.now = criteria.now
    self.protect_days = criteria.protect_days
    self.oldest_kept = criteria.now - criteria.max_age_days * MICROS_PER_DAY
    self.writes_are_uses = criteria.writes_are_uses
    if len(criteria.weights) > MAX_TIERS:
        raise ValueError(f"a sweep takes at most {MAX_TIERS} tiers")
    for values in criteria.weights:
        self.weights[self.weight_count] = weights_of(values)
        self.longest_wait = at_least(values.hard_delete_after_days, self.longest_wait)
        self.weight_count += 1
    self.last_tier_code = len(criteria.tiers) - 1
    self.tier_table = new_floats(max(self.last_tier_code + 1, <Py_ssize_t>SMALL_TABLE))
    self.tier_table[:self.last_tier_code + 1] = criteria.tiers

    cdef int f
    self.readers = []
    for name, f in sweep_fields.FIELD_CODES.items():
        if KIND_OF_FIELD[f] == FIELD_KIND.TIME:
            reader = time_reader_of(sources[name], rows)
        elif KIND_OF_FIELD[f] == FIELD_KIND.AMOUNT:
            reader = reader_of(sources[name], rows, ACCESS_COUNT)
        elif KIND_OF_FIELD[f] == FIELD_KIND.FLAG:
            reader = reader_of(sources[name], rows, ZERO_TO_ONE)
        else:
            reader = reader_of(sources[name], rows, ANY)
        self.readers.append(reader)
        self.source[f] = <void*>reader
    return self


def classify(sources, Py_ssize_t rows, Py_ssize_t first_row, criteria, findings):
    cdef Classifier self = classifier_of(sources, rows, criteria)
    cdef Py_ssize_t i, n, at, count = len(findings.verdicts)
    if not 0 <= first_row <= rows - count:
        raise ValueError("a kernel was asked for rows that are not there")
    cdef uint8_t* verdicts_out = <uint8_t*>data_of(findings.verdicts, cnp.NPY_UINT8, count)
    cdef uint8_t* details_out = <uint8_t*>data_of(findings.details, cnp.NPY_UINT8, count)
    arguments = findings.arguments
    cdef double* age_days = <double*>data_of(arguments.age_days, cnp.NPY_FLOAT64, count)
    cdef double* access_count = <double*>data_of(arguments.access_count, cnp.NPY_FLOAT64, count)
    cdef double* since = <double*>data_of(arguments.days_since_access, cnp.NPY_FLOAT64, count)
    cdef double* salience = <double*>data_of(arguments.salience, cnp.NPY_FLOAT64, count)
    cdef double* use_days = <double*>data_of(findings.use_days, cnp.NPY_FLOAT64, count)
    cdef double* tombstone_days = <double*>data_of(findings.tombstone_days, cnp.NPY_FLOAT64, count)
    cdef double* actors = NULL
    if arguments.distinct_actors is not None:
        actors = <double*>data_of(arguments.distinct_actors, cnp.NPY_FLOAT64, count)

    cdef Walk walk = in_order(count, 0, 1)
    cdef bint suspect
    with nogil:
        while next_block(&walk):
            at, n = walk.start, walk.n
            suspect = self.read_block(first_row + at, n)
            block_ages(self.updated, n, self.now, age_days + at)
            block_ages(self.accessed, n, self.now, since + at)
            to_doubles(self.column[FIELD.access_count], n, access_count + at)
            to_doubles(self.column[FIELD.salience], n, salience + at)
            if actors != NULL:
                to_doubles(self.column[FIELD.distinct_actors], n, actors + at)
            self.rule_on_live_rows(
                Memories(
                    age_days=age_days + at, access_count=access_count + at,
                    days_since_access=since + at, salience=salience + at,
                    distinct_actors=self.column[FIELD.distinct_actors],
                ),
                n,
            )
            self.rule_on_tombstones(n)
            for i in range(n):
                self.detail[i] = at_least(self.tier[i], 0.0)
            if suspect:
                self.rule_on_unreadable_rows(n)
            self.write_use_days(n, use_days + at)
            self.write_tombstone_days(n, tombstone_days + at)
            for i in range(n):
                verdicts_out[at + i] = <uint8_t><int>self.verdict[i]
            for i in range(n):
                details_out[at + i] = <uint8_t><int>self.detail[i]
