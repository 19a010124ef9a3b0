/* Products of 4-bit numbers and signed bytes, in each CPU level's own instructions. */
#ifndef EBBING_NIBBLES_H
#define EBBING_NIBBLES_H

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#endif

/* eb_sums holds partial sums of products of 4-bit numbers and signed bytes. eb_dot adds those of
 * EB_WIDTH bytes of a row: the low halves times query[0...], the high halves times query[64...].
 * eb_totals adds up each of four such sums. With four queries, the registers have room for
 * EB_BATCH_ROWS rows at a time. */
#if defined(__AVX512F__) || defined(__aarch64__)
#define EB_BATCH_ROWS 4
#else
#define EB_BATCH_ROWS 1
#endif

#if defined(__x86_64__) || defined(_M_X64)

#if defined(__AVX512F__)
typedef __m512i eb_sums;
#define EB_WIDTH 64
#define EB_OP(name) _mm512_##name
#define EB_WHOLE(name) _mm512_##name##_si512
#elif defined(__AVX2__)
typedef __m256i eb_sums;
#define EB_WIDTH 64
#define EB_OP(name) _mm256_##name
#define EB_WHOLE(name) _mm256_##name##_si256
#else
typedef __m128i eb_sums;
#define EB_WIDTH 16
#define EB_OP(name) _mm_##name
#define EB_WHOLE(name) _mm_##name##_si128
#endif

#define eb_zero EB_WHOLE(setzero)
#define EB_LOAD(address) EB_WHOLE(loadu)((const eb_sums *)(address))

#define EB_LOW(bytes) EB_WHOLE(and)(bytes, EB_OP(set1_epi8)(15))
#define EB_HIGH(bytes) EB_LOW(EB_OP(srli_epi16)(bytes, 4))

static inline eb_sums eb_dot(eb_sums sums, const uint8_t *row, const int8_t *query) {
    eb_sums bytes = EB_LOAD(row), first = EB_LOAD(query), second = EB_LOAD(query + 64);
#if defined(__AVX512F__)
    sums = _mm512_dpbusd_epi32(sums, EB_LOW(bytes), first);
    return _mm512_dpbusd_epi32(sums, EB_HIGH(bytes), second);
#elif defined(__AVX2__) /* Eight products fit in 16 bits, so two registers are widened as one. */
    eb_sums more = EB_LOAD(row + 32);
    eb_sums eights = _mm256_add_epi16(
        _mm256_add_epi16(_mm256_maddubs_epi16(EB_LOW(bytes), first),
                         _mm256_maddubs_epi16(EB_HIGH(bytes), second)),
        _mm256_add_epi16(_mm256_maddubs_epi16(EB_LOW(more), EB_LOAD(query + 32)),
                         _mm256_maddubs_epi16(EB_HIGH(more), EB_LOAD(query + 96))));
    return _mm256_add_epi32(sums, _mm256_madd_epi16(eights, _mm256_set1_epi16(1)));
#else
#define EB_NIBBLES(shift) _mm_and_si128(_mm_srli_epi16(bytes, shift), _mm_set1_epi16(15))
#define EB_EVEN(values) _mm_srai_epi16(_mm_slli_epi16(values, 8), 8)
    eb_sums even = _mm_add_epi32(_mm_madd_epi16(EB_NIBBLES(0), EB_EVEN(first)),
                                 _mm_madd_epi16(EB_NIBBLES(4), EB_EVEN(second)));
    eb_sums odd = _mm_add_epi32(_mm_madd_epi16(EB_NIBBLES(8), _mm_srai_epi16(first, 8)),
                                _mm_madd_epi16(EB_NIBBLES(12), _mm_srai_epi16(second, 8)));
    return _mm_add_epi32(sums, _mm_add_epi32(even, odd));
#endif
}

static inline void eb_totals(eb_sums a, eb_sums b, eb_sums c, eb_sums d, int32_t *out) {
    eb_sums ab = EB_OP(add_epi32)(EB_OP(unpacklo_epi32)(a, b), EB_OP(unpackhi_epi32)(a, b));
    eb_sums cd = EB_OP(add_epi32)(EB_OP(unpacklo_epi32)(c, d), EB_OP(unpackhi_epi32)(c, d));
    eb_sums all = EB_OP(add_epi32)(EB_OP(unpacklo_epi64)(ab, cd), EB_OP(unpackhi_epi64)(ab, cd));
#if defined(__AVX512F__)
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));
#elif defined(__AVX2__)
    __m256i half = all;
#endif
#if defined(__AVX2__)
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
#else
    __m128i four = all;
#endif
    _mm_storeu_si128((__m128i *)out, four);
}

#elif defined(__aarch64__)

#include <arm_neon.h>
typedef int32x4_t eb_sums;
#define EB_WIDTH 16
#define eb_zero() vdupq_n_s32(0)
static inline eb_sums eb_dot(eb_sums sums, const uint8_t *row, const int8_t *query) {
    uint8x16_t bytes = vld1q_u8(row);
    int8x16_t low = vreinterpretq_s8_u8(vandq_u8(bytes, vdupq_n_u8(15)));
    int8x16_t high = vreinterpretq_s8_u8(vshrq_n_u8(bytes, 4));
    int8x16_t first = vld1q_s8(query), second = vld1q_s8(query + 64);
    int16x8_t fours = vmlal_high_s8(vmull_s8(vget_low_s8(low), vget_low_s8(first)), low, first);
    fours = vmlal_high_s8(vmlal_s8(fours, vget_low_s8(high), vget_low_s8(second)), high, second);
    return vpadalq_s16(sums, fours);
}
static inline void eb_totals(eb_sums a, eb_sums b, eb_sums c, eb_sums d, int32_t *out) {
    vst1q_s32(out, vpaddq_s32(vpaddq_s32(a, b), vpaddq_s32(c, d)));
}

#else

typedef int32_t eb_sums;
#define EB_WIDTH 64
#define eb_zero() 0
static inline eb_sums eb_dot(eb_sums sums, const uint8_t *row, const int8_t *query) {
    for (int i = 0; i < 64; i++) sums += (row[i] & 15) * query[i] + (row[i] >> 4) * query[i + 64];
    return sums;
}
static inline void eb_totals(eb_sums a, eb_sums b, eb_sums c, eb_sums d, int32_t *out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

#endif
#endif
