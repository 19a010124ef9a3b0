/* As many float64 values as one register holds, and the instructions that work on them.
 * lanes.pxd says what each does. Every level gives the same bits, and no logic lives here. */
#ifndef EBBING_LANES_H
#define EBBING_LANES_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#define eb_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#elif defined(__GNUC__)
#define eb_prefetch(address) __builtin_prefetch(address)
#else
#define eb_prefetch(address) ((void)(address))
#endif

#if defined(__AVX2__) || defined(__aarch64__)
#define eb_multiply_add(a, b, c) fmaf(a, b, c)
#else
#define eb_multiply_add(a, b, c) ((a) * (b) + (c))
#endif

/* Arithmetic on vectors is written with + - * /, which Microsoft's compiler has only for scalars. */
#if !defined(__GNUC__) && !defined(__clang__)
#define EB_LANES 1
#elif defined(__AVX512F__)
#define EB_LANES 8
#elif defined(__AVX2__)
#define EB_LANES 4
#else
#define EB_LANES 2
#endif

#if EB_LANES == 1
typedef double eb_lanes;
typedef uint64_t eb_bits;
typedef float eb_singles;
#define eb_likely(condition) (condition)
#define EB_LANE(x, j) (x)
#define EB_MASK(condition) (0 - (uint64_t)(condition))
#else
typedef double eb_lanes __attribute__((vector_size(8 * EB_LANES)));
typedef uint64_t eb_bits __attribute__((vector_size(8 * EB_LANES)));
typedef float eb_singles __attribute__((vector_size(8 * EB_LANES)));
#define eb_likely(condition) __builtin_expect(!!(condition), 1)
#define EB_LANE(x, j) (x)[j]
#define EB_MASK(condition) ((eb_bits)(condition))
#endif

static inline eb_bits eb_bits_of(eb_lanes x) {
    eb_bits bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
}

static inline eb_lanes eb_lanes_of(eb_bits bits) {
    eb_lanes x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline eb_lanes eb_broadcast(double value) {
    eb_lanes zeros = {0};
    return value - zeros; /* unlike a sum, this keeps the sign of -0.0 */
}

#define eb_first(x) EB_LANE(x, 0)

static inline int eb_any_bits(eb_bits bits) {
#if EB_LANES == 8
    return _mm512_test_epi64_mask((__m512i)bits, (__m512i)bits) != 0;
#else
    uint64_t all = 0;
    for (int j = 0; j < EB_LANES; j++) all |= EB_LANE(bits, j);
    return all != 0;
#endif
}

static inline eb_lanes eb_from_int64(eb_bits bits) {
#if EB_LANES == 1
    return (double)(int64_t)bits;
#elif EB_LANES == 8
    return _mm512_cvtepi64_pd((__m512i)bits);
#elif defined(__aarch64__)
    return vcvtq_f64_s64((int64x2_t)bits);
#else /* There is no such instruction, so each half goes into the digits of a float64. */
    eb_lanes low = eb_lanes_of((bits & 0xFFFFFFFFULL) | 0x4330000000000000ULL);
    eb_lanes high = eb_lanes_of((bits >> 32) ^ 0x4530000080000000ULL);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
#endif
}

/* `volatile` makes the compiler load each place, which is faster than unpacking a register. */
static inline eb_lanes eb_gather(const double *table, const volatile uint64_t *places) {
#define EB_PAIR(j) table[places[j]], table[places[j + 1]]
#if EB_LANES == 8
    eb_lanes x = {EB_PAIR(0), EB_PAIR(2), EB_PAIR(4), EB_PAIR(6)};
#elif EB_LANES == 4
    eb_lanes x = {EB_PAIR(0), EB_PAIR(2)};
#elif EB_LANES == 2
    eb_lanes x = {EB_PAIR(0)};
#else
    eb_lanes x = table[places[0]];
#endif
    return x;
}

#if EB_LANES == 8

typedef __mmask8 eb_mask;
#define eb_no_lanes() ((eb_mask)0)
#define eb_any(mask) (((mask) & 0xFF) != 0)
#define eb_is_less(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define eb_is_at_most(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define eb_is_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define eb_differs(a, b) _mm512_cmp_pd_mask(a, b, _CMP_NEQ_UQ)
#define eb_choose(mask, a, b) _mm512_mask_blend_pd(mask, b, a)
#define eb_maximum _mm512_max_pd
#define eb_minimum _mm512_min_pd
#define eb_load_few(values, n) _mm512_maskz_loadu_pd((1 << (n)) - 1, values)
#define eb_store_few(values, n, x) _mm512_mask_storeu_pd(values, (1 << (n)) - 1, x)
#define eb_gather16(table, places) \
    _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)(places), _mm512_loadu_pd((table) + 8))
#define eb_scale(x, power, biased) _mm512_scalef_pd(x, power)
#define eb_count(mask) __builtin_popcount(mask)
#define eb_compress(mask, x, out) _mm512_storeu_pd(out, _mm512_maskz_compress_pd(mask, x))

#else

typedef eb_bits eb_mask;
#define eb_no_lanes() eb_bits_of(eb_broadcast(0.0))

static inline eb_lanes eb_gather16(const double *table, eb_bits places) {
    eb_lanes x = {0};
    for (int j = 0; j < EB_LANES; j++) EB_LANE(x, j) = table[EB_LANE(places, j) & 15];
    return x;
}

static inline int eb_count(eb_mask mask) {
    int count = 0;
    for (int j = 0; j < EB_LANES; j++) count += EB_LANE(mask, j) & 1;
    return count;
}

static inline void eb_compress(eb_mask mask, eb_lanes x, double *out) {
    for (int j = 0; j < EB_LANES; j++) *out = EB_LANE(x, j), out += EB_LANE(mask, j) & 1;
}

/* Scaling twice, first by 2^64 too much, makes underflow gradual. */
#define eb_scale(x, power, biased) ((x) * eb_lanes_of((biased) << 52) * 5.421010862427522e-20)

#if EB_LANES == 4

#define eb_any(mask) (_mm256_movemask_pd((__m256d)(mask)) != 0)
#define eb_is_less(a, b) EB_MASK(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#define eb_is_at_most(a, b) EB_MASK(_mm256_cmp_pd(a, b, _CMP_LE_OQ))
#define eb_is_equal(a, b) EB_MASK(_mm256_cmp_pd(a, b, _CMP_EQ_OQ))
#define eb_differs(a, b) EB_MASK(_mm256_cmp_pd(a, b, _CMP_NEQ_UQ))
#define eb_choose(mask, a, b) _mm256_blendv_pd(b, a, (__m256d)(mask))
#define eb_maximum _mm256_max_pd
#define eb_minimum _mm256_min_pd
#define EB_FEW(n) _mm256_cmpgt_epi64(_mm256_set1_epi64x(n), _mm256_setr_epi64x(0, 1, 2, 3))
#define eb_load_few(values, n) _mm256_maskload_pd(values, EB_FEW(n))
#define eb_store_few(values, n, x) _mm256_maskstore_pd(values, EB_FEW(n), x)

#else

static inline eb_lanes eb_choose(eb_mask mask, eb_lanes a, eb_lanes b) {
    return eb_lanes_of((mask & eb_bits_of(a)) | (~mask & eb_bits_of(b)));
}
static inline eb_lanes eb_load_few(const double *values, ptrdiff_t n) {
    eb_lanes x = {values[0]};
    return x;
}
#define eb_store_few(values, n, x) (*(values) = eb_first(x))

#if EB_LANES == 2 && defined(__x86_64__)
#define eb_any(mask) (_mm_movemask_pd((__m128d)(mask)) != 0)
#define eb_is_less(a, b) EB_MASK(_mm_cmplt_pd(a, b))
#define eb_is_at_most(a, b) EB_MASK(_mm_cmple_pd(a, b))
#define eb_is_equal(a, b) EB_MASK(_mm_cmpeq_pd(a, b))
#define eb_differs(a, b) EB_MASK(_mm_cmpneq_pd(a, b))
#define eb_maximum _mm_max_pd
#define eb_minimum _mm_min_pd
#else
#define eb_is_less(a, b) EB_MASK((a) < (b))
#define eb_is_at_most(a, b) EB_MASK((a) <= (b))
#define eb_is_equal(a, b) EB_MASK((a) == (b))
#define eb_differs(a, b) EB_MASK((a) != (b))
static inline int eb_any(eb_mask mask) { return (eb_first(mask) | EB_LANE(mask, EB_LANES - 1)) != 0; }
static inline eb_lanes eb_maximum(eb_lanes a, eb_lanes b) { return eb_choose(eb_is_less(b, a), a, b); }
static inline eb_lanes eb_minimum(eb_lanes a, eb_lanes b) { return eb_choose(eb_is_less(a, b), a, b); }
#endif

#endif
#endif

/* Otherwise gcc loads a value again for each use, and NumPy's arrays straddle cache lines. */
#if EB_LANES > 2 && !defined(__clang__)
#define EB_KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define EB_KEEP_IN_REGISTER(x) (void)(x)
#endif

static inline eb_lanes eb_load_group(const double *values, ptrdiff_t group) {
    eb_lanes x;
    memcpy(&x, values + group * EB_LANES, sizeof x);
    EB_KEEP_IN_REGISTER(x);
    return x;
}

static inline void eb_store_group(double *values, ptrdiff_t group, eb_lanes x) {
    memcpy(values + group * EB_LANES, &x, sizeof x);
}

static inline eb_lanes eb_load(const double *values, ptrdiff_t group, ptrdiff_t n) {
    if (eb_likely((group + 1) * EB_LANES <= n)) return eb_load_group(values, group);
    return eb_load_few(values + group * EB_LANES, n & (EB_LANES - 1));
}

static inline void eb_store(double *values, ptrdiff_t group, ptrdiff_t n, eb_lanes x) {
    if (eb_likely((group + 1) * EB_LANES <= n)) eb_store_group(values, group, x);
    else eb_store_few(values + group * EB_LANES, n & (EB_LANES - 1), x);
}

#define EB_SINGLES ((int)(sizeof(eb_singles) / sizeof(float)))

static inline eb_singles eb_load_singles(const float *values) {
    eb_singles x;
    memcpy(&x, values, sizeof x);
    EB_KEEP_IN_REGISTER(x);
    return x;
}

static inline eb_singles eb_zero_singles(void) {
    eb_singles zeros = {0};
    return zeros;
}

static inline void eb_add_halves(const eb_singles *x, float *out) {
#if EB_LANES == 8
    _mm256_storeu_ps(out, _mm512_castps512_ps256(*x) + _mm512_extractf32x8_ps(*x, 1));
#else
    for (int j = 0; j < 8 / EB_SINGLES; j++) {
        eb_singles sum = x[j] + x[j + 8 / EB_SINGLES];
        memcpy(out + j * EB_SINGLES, &sum, sizeof sum);
    }
#endif
}

#if EB_LANES == 8
#define eb_multiply_add_singles _mm512_fmadd_ps
#elif EB_LANES == 4
#define eb_multiply_add_singles _mm256_fmadd_ps
#elif EB_LANES == 2 && defined(__aarch64__)
#define eb_multiply_add_singles(a, b, c) vfmaq_f32(c, a, b)
#else
#define eb_multiply_add_singles eb_multiply_add
#endif

#endif
