"""Loops that order hits by scores that the kernels have already computed."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

import numpy as np


def contenders(
    const float[::1] similarity, const int64_t[::1] group, Py_ssize_t groups, Py_ssize_t depth,
    float margin, /,
):
    cdef Py_ssize_t row, slot, found = 0
    result = np.empty(len(similarity), np.int64)
    cdef int64_t[::1] rows = result
    # For each group, the `depth` highest similarities among newer rows, lowest first.
    cdef float[:, ::1] newer = np.full((groups, depth), -INFINITY, np.float32)
    cdef float* best
    cdef float value
    with nogil:
        for row in range(similarity.shape[0] - 1, -1, -1):
            best, value = &newer[group[row], 0], similarity[row]
            if value + margin < best[0]:
                continue
            rows[found] = row
            found += 1
            if value > best[0]:
                slot = 0
                while slot + 1 < depth and best[slot + 1] < value:
                    best[slot] = best[slot + 1]
                    slot += 1
                best[slot] = value
    return result[:found]


def rank_needs(
    const double[::1] scores, const int64_t[::1] offsets, const int64_t[::1] need,
    Py_ssize_t depth, int32_t[::1] ranks, /,
):
    cdef Py_ssize_t query, hit, other, ahead
    cdef double score, too_low
    with nogil:
        for query in range(offsets.shape[0] - 1):
            too_low = -INFINITY
            for hit in range(offsets[query], offsets[query + 1]):
                if need[hit] < 0 or scores[hit] <= too_low:
                    continue
                score, ahead = scores[hit], 0
                for other in range(offsets[query], hit):
                    ahead += scores[other] >= score
                for other in range(hit + 1, offsets[query + 1]):
                    ahead += scores[other] > score
                if ahead < depth:
                    ranks[need[hit]] = ahead + 1
                else:
                    too_low = score


def best_hits(const double[::1] scores, const int64_t[::1] offsets, Py_ssize_t depth, /):
    cdef Py_ssize_t query, hit, slot, filled
    result = np.full((len(offsets) - 1, depth), -1, np.int64)
    cdef int64_t[:, ::1] best = result
    cdef double[::1] kept = np.empty(depth)
    with nogil:
        for query in range(best.shape[0]):
            filled = 0
            for hit in range(offsets[query], offsets[query + 1]):
                if filled < depth:
                    filled += 1
                elif scores[hit] <= kept[depth - 1]:
                    continue
                slot = filled - 1
                while slot and kept[slot - 1] < scores[hit]:
                    kept[slot], best[query, slot] = kept[slot - 1], best[query, slot - 1]
                    slot -= 1
                kept[slot], best[query, slot] = scores[hit], hit
    return result


cdef inline Py_ssize_t half_ranks(const float* best, Py_ssize_t depth, float score) noexcept nogil:
    """Count 2 for each score that is higher, and 1 for each that is equal."""
    cdef Py_ssize_t slot
    cdef int count = 0
    for slot in range(depth):
        count += (best[slot] > score) + (best[slot] >= score)
    return count


def credit_by_curve(
    const float[:, :, :, ::1] best, const float[:, ::1] need_score, const int64_t[::1] need_query,
    const int64_t[::1] need_group, const double[::1] need_weight, const int64_t[::1] chosen,
    Py_ssize_t varied, const double[::1] credit, /,
):
    cdef Py_ssize_t need, query, group, curve, rank, fixed = 0
    cdef Py_ssize_t curves = best.shape[2], depth = best.shape[3], last = credit.shape[0] - 1
    result = np.zeros(curves)
    cdef double[::1] total = result
    cdef float score = 0
    with nogil:
        for need in range(need_query.shape[0]):
            if need_weight[need] == 0:
                continue
            query = need_query[need]
            for curve in range(curves):
                # The other groups' part changes only if the need's own score does.
                if curve == 0 or need_group[need] == varied:
                    score = need_score[
                        need, curve if need_group[need] == varied else chosen[need_group[need]]
                    ]
                    fixed = 0
                    for group in range(best.shape[1]):
                        if group != varied:
                            fixed += half_ranks(&best[query, group, chosen[group], 0], depth, score)
                if fixed < last:
                    rank = fixed + half_ranks(&best[query, varied, curve, 0], depth, score)
                    total[curve] += need_weight[need] * credit[min(rank, last)]
    return result
