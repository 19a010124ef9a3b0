# A group is some of an index's rows, which a scan works on together. A mask picks among them.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from ebbing.kernels.cython.lanes cimport prefetch


cdef extern from "masks.h" nogil:
    uint64_t bits_at_least "eb_at_least"(const float* values, float low)
    int count_bits "eb_count_bits"(uint64_t bits)
    int lowest_bit "eb_lowest_bit"(uint64_t bits)

# Long enough that each loop over a group reaches full speed, and short enough for the first-level
# cache.
cdef enum:
    WORDS = 4
    GROUP = 64 * WORDS
    # A list of rows has this many spare places, since rows are read four at a time.
    SPARE = 4

cdef struct Group:
    Py_ssize_t count
    int32_t* listed  # NULL for a run of GROUP adjacent rows, whose values can be read in place
    Py_ssize_t first  # of a run

cdef struct Mask:
    uint64_t[WORDS] words

ctypedef fused Value:
    uint8_t
    int32_t
    float
    double


cdef inline Group group_of(int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SPARE):
        rows[count + i] = rows[count - 1]
    return Group(count=count, listed=rows, first=0)


cdef inline Py_ssize_t row_in(const Group* group, Py_ssize_t place) noexcept nogil:
    return group.first + place if group.listed == NULL else group.listed[place]


cdef inline const Value* values_of(
    const Value* array, const Group* group, Value* buffer
) noexcept nogil:
    """The group's values from an array: in place, or gathered in a buffer of GROUP."""
    cdef Py_ssize_t i
    if group.listed == NULL:
        for i in range(<Py_ssize_t>(GROUP * sizeof(Value) // 64)):  # prefetch the next run
            prefetch(<const char*>(array + group.first + GROUP) + 64 * i)
        return array + group.first
    for i in range(group.count):
        buffer[i] = array[group.listed[i]]
    return buffer


cdef inline Mask all_of(const Group* group) noexcept nogil:
    cdef Mask mask
    cdef Py_ssize_t word, rows
    for word in range(WORDS):
        rows = group.count - 64 * word
        mask.words[word] = ~<uint64_t>0 if rows >= 64 else (<uint64_t>1 << max(rows, 0)) - 1
    return mask


cdef inline void keep_at_least(Mask* mask, const float* values, float low) noexcept nogil:
    cdef Py_ssize_t word
    for word in range(WORDS):
        if mask.words[word]:
            mask.words[word] &= bits_at_least(values + 64 * word, low)


cdef inline void keep_between(
    Mask* mask, const Group* group, const double* array, double low, double high
) noexcept nogil:
    """Drop the rows whose value in an array is under `low` or over `high`. A NaN is kept."""
    cdef double[GROUP] buffer
    cdef float[GROUP] is_kept
    cdef const double* values = values_of(array, group, &buffer[0])
    cdef Py_ssize_t i
    for i in range(group.count):
        is_kept[i] = <float>0 if (values[i] < low) | (values[i] > high) else <float>1
    keep_at_least(mask, is_kept, 1.0)


cdef inline Mask flagged(const uint8_t* flags, const Group* run) noexcept nogil:
    """The rows of a run for which an array holds true."""
    cdef float[GROUP] values
    cdef Mask mask = all_of(run)
    cdef Py_ssize_t i
    for i in range(GROUP):
        values[i] = flags[run.first + i]
    keep_at_least(&mask, values, 1.0)
    return mask


cdef inline void drop(Mask* mask, Mask dropped) noexcept nogil:
    cdef Py_ssize_t word
    for word in range(WORDS):
        mask.words[word] &= ~dropped.words[word]


cdef inline Py_ssize_t count_of(const Mask* mask) noexcept nogil:
    cdef Py_ssize_t word, count = 0
    for word in range(WORDS):
        count += count_bits(mask.words[word])
    return count


cdef inline Py_ssize_t list_places(const Mask* mask, int32_t* places) noexcept nogil:
    """Write the places that a mask picks, and up to SPARE more values. Return how many it picks."""
    cdef Py_ssize_t word, i, at, count = 0
    cdef uint64_t bits
    for word in range(WORDS):
        bits, at = mask.words[word], count
        count += count_bits(bits)
        while True:  # always writing four at a time makes the branch easy to predict
            for i in range(SPARE):
                places[at + i] = 64 * word + lowest_bit(bits | <uint64_t>1 << 63)
                bits &= bits - 1
            at += SPARE
            if at >= count:
                break
    return count
