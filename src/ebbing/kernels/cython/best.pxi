# Keeps the k best matches, and puts matches in order. Ties go to the earlier row.

cimport cython
cimport numpy as cnp
from cpython.type cimport PyType_GenericAlloc
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from ebbing.kernels import interface
from ebbing.kernels.cython.arrays cimport new_floats
from ebbing.kernels.cython.fastmath cimport bits_of
from ebbing.kernels.cython.lanes cimport prefetch


cdef object Ranking = interface.Ranking

# One row of a selection, which is an array of float64.
cdef struct Match:
    double score
    double similarity
    double age_days
    double row

cdef enum:
    INSERTION_SORT_SIZE = 24
    # From here up, NumPy's vectorised sort of packed keys beats comparing matches.
    PACKED_SORT_SIZE = 100


cdef inline bint beats(const Match* a, const Match* b, const int64_t* order) noexcept nogil:
    if a.score != b.score:
        return a.score > b.score
    if order == NULL:
        return a.row < b.row
    return order[<Py_ssize_t>a.row] < order[<Py_ssize_t>b.row]


cdef Py_ssize_t partition(Match* matches, Py_ssize_t n, const int64_t* order) noexcept nogil:
    """Move the matches that beat a pivot in front of it, and return where it lands."""
    # The pivot is chosen by a hash, so that sorted or patterned input is not a slow case.
    cdef uint64_t mixed = (bits_of(matches[0].score) + n) * <uint64_t>0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t i, front = 0, chosen = (mixed >> 20) % n
    cdef Match match, pivot = matches[chosen]
    matches[chosen] = matches[n - 1]
    for i in range(n - 1):
        match = matches[i]
        matches[i] = matches[front]
        matches[front] = match
        front += beats(&match, &pivot, order)
    matches[n - 1] = matches[front]
    matches[front] = pivot
    return front


cdef inline void insert(
    Match* ranked, Py_ssize_t n, Match match, const int64_t* order
) noexcept nogil:
    while n > 0 and beats(&match, ranked + n - 1, order):
        ranked[n] = ranked[n - 1]
        n -= 1
    ranked[n] = match


cdef void sort_matches(Match* matches, Py_ssize_t n, const int64_t* order) noexcept nogil:
    cdef Py_ssize_t i, middle
    while n > INSERTION_SORT_SIZE:
        middle = partition(matches, n, order)
        if middle < n // 2:  # recursing into the smaller side bounds the depth
            sort_matches(matches, middle, order)
            matches += middle + 1
            n -= middle + 1
        else:
            sort_matches(matches + middle + 1, n - middle - 1, order)
            n = middle
    for i in range(1, n):
        insert(matches, i, matches[i], order)


cdef struct Best:
    Match* matches
    Py_ssize_t count
    Py_ssize_t k
    Py_ssize_t capacity
    const int64_t* order
    Match last  # the k-th best when the matches were last cut; only a better one can enter


cdef void drop_all_but_k(Best* best) noexcept nogil:
    """Drop all but the k best, by quickselect."""
    cdef Py_ssize_t middle, low = 0, high = best.count
    while high - low > 1:
        middle = low + partition(best.matches + low, high - low, best.order)
        if middle < best.k - 1:
            low = middle + 1
        elif middle > best.k - 1:
            high = middle
        else:
            break
    best.count = best.k
    best.last = best.matches[best.k - 1]


cdef inline void offer(Best* best, Match match) noexcept nogil:
    if best.last.score > -INFINITY and not beats(&match, &best.last, best.order):
        return
    if best.k <= INSERTION_SORT_SIZE:  # a short list is kept sorted, so `last` is always current
        insert(best.matches, best.count, match, best.order)
        best.count = min(best.count + 1, best.k)
        if best.count == best.k:
            best.last = best.matches[best.k - 1]
    else:
        best.matches[best.count] = match
        best.count += 1
        if best.count == best.capacity:
            drop_all_but_k(best)


cdef cnp.ndarray start_best(Best* best, Py_ssize_t k, Py_ssize_t rows, const int64_t* order):
    """Set `best` up for at most `rows` offers, and return the array that holds its matches."""
    best.k = max(1, min(k, rows))
    # Cutting only when twice as many are held makes an offer constant time on average.
    best.capacity = min(2 * best.k, max(rows, 1) + 1)
    best.count = 0
    best.order = order
    best.last = Match(-INFINITY, 0.0, 0.0, 0.0)
    cdef cnp.npy_intp[2] shape = [best.capacity, sizeof(Match) // sizeof(double)]
    cdef cnp.ndarray selection = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    best.matches = <Match*>cnp.PyArray_DATA(selection)
    return selection


cdef finish_best(Best* best, cnp.ndarray selection):
    if best.count > best.k:
        with nogil:
            drop_all_but_k(best)
    cdef cnp.npy_intp[2] shape = [best.count, cnp.PyArray_DIM(selection, 1)]
    found = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_FLOAT64, best.matches)
    cnp.set_array_base(found, selection)  # a slice would take twice as long
    return found


cdef inline uint64_t falling_key(double score) noexcept nogil:
    """An integer that rises as the score falls."""
    cdef uint64_t bits = bits_of(score + 0.0)  # -0.0 ties with 0.0
    return bits if bits >> 63 else bits ^ <uint64_t>0x7FFFFFFFFFFFFFFFULL


cdef struct Ranked:
    int64_t* rows
    double* similarity
    double* score
    double* age_days


cdef inline void write_match(Ranked out, Py_ssize_t at, const Match* match) noexcept nogil:
    out.rows[at] = <int64_t>match.row
    out.similarity[at] = match.similarity
    out.score[at] = match.score
    out.age_days[at] = match.age_days


cdef int write_by_keys(
    Match* matches, Py_ssize_t n, Py_ssize_t k, const int64_t* order, Ranked out
) except -1:
    """Sort keys that hold a score's high bits and its position, then settle the near ties."""
    cdef cnp.npy_intp size = n
    cdef cnp.ndarray key_array = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT64, 0)
    cdef uint64_t* keys = <uint64_t*>cnp.PyArray_DATA(key_array)
    cdef uint64_t low_bits = (1 << (<object>n).bit_length()) - 1
    cdef Py_ssize_t i, stop, start = 0
    with nogil:
        for i in range(n):
            keys[i] = falling_key(matches[i].score) & ~low_bits | <uint64_t>i
    cnp.PyArray_Sort(key_array, 0, cnp.NPY_QUICKSORT)

    # This is large, but the system only supplies the memory that ties really write to.
    cdef cnp.ndarray tied_array = new_floats(n * sizeof(Match) // sizeof(double))
    cdef Match* tied = <Match*>cnp.PyArray_DATA(tied_array)
    cdef bint in_order
    with nogil:
        while start < k:
            prefetch(matches + (keys[min(start + 48, n - 1)] & low_bits))
            stop = start
            in_order = True
            while stop < n and (keys[stop] ^ keys[start]) <= low_bits:
                tied[stop - start] = matches[keys[stop] & low_bits]
                if stop > start and beats(tied + stop - start, tied + stop - start - 1, order):
                    in_order = False
                stop += 1
            if not in_order:
                sort_matches(tied, stop - start, order)
            for i in range(start, min(stop, k)):
                write_match(out, i, tied + i - start)
            start = stop
    return 0


@cython.binding(False)
def rank(cnp.ndarray selection, Py_ssize_t k, order, /):
    cdef Py_ssize_t i, n = cnp.PyArray_DIM(selection, 0)
    cdef Match* matches = <Match*>data_of(
        selection, cnp.NPY_FLOAT64, n * sizeof(Match) // sizeof(double)
    )
    cdef int64_t* ties = NULL if order is None else <int64_t*>data_of(order, cnp.NPY_INT64, 0)
    cdef cnp.npy_intp size = min(n, k)
    cdef cnp.ndarray rows = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0)
    cdef cnp.ndarray raw = new_floats(size), score = new_floats(size), age = new_floats(size)
    cdef Ranked out = Ranked(
        rows=<int64_t*>cnp.PyArray_DATA(rows), similarity=<double*>cnp.PyArray_DATA(raw),
        score=<double*>cnp.PyArray_DATA(score), age_days=<double*>cnp.PyArray_DATA(age),
    )
    if n >= PACKED_SORT_SIZE:
        write_by_keys(matches, n, size, ties, out)
    else:
        sort_matches(matches, n, ties)
        for i in range(size):
            write_match(out, i, matches + i)
    ranking = PyType_GenericAlloc(Ranking, 0)  # `Ranking(...)` would add a tenth to a small top-k
    ranking.ids, ranking.similarity = rows, raw
    ranking.adjusted_similarity, ranking.age_days = score, age
    ranking.baseline = 0.0
    return ranking
