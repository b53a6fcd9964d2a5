/* All but the tables, for vectors of 512 bits. */
#include <immintrin.h>

enum { LANES = 16, TILE = 8, GROUP = 4, LEAST_WEIGHT = -128, FUSES = 1 };
#include "vector.h"

INLINE vint dot(vint sums, vint x, vint weights) {
    return (vint)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)x, (__m512i)weights);
}

INLINE vint dot_pairs(vint sums, vint x, vint weights) {
    return (vint)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)x, (__m512i)weights);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat larger(vfloat limit, vfloat x) { return _mm512_max_ps(limit, x); }
INLINE vfloat smaller(vfloat limit, vfloat x) { return _mm512_min_ps(limit, x); }

INLINE vint widen(const char *bytes) {
    return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes));
}

INLINE vint widen_pairs(const char *bytes) {
    return (vint)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)bytes));
}

INLINE vint widen_shorts(const char *shorts) {
    return (vint)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)shorts));
}

INLINE vint narrow_to_shorts(vint low, vint high) {
    __m512i order = (__m512i)(vint){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (vint)_mm512_permutexvar_epi32(order, _mm512_packs_epi32((__m512i)low, (__m512i)high));
}

INLINE vint join(vbytes low, vbytes high) {
    return (vint)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

INLINE vbytes narrow(vint low, vint high) {
    __m512i words = _mm512_packs_epi32((__m512i)low, (__m512i)high);
    __m512i bytes = _mm512_packus_epi16(words, words); /* each quarter packs on its own */
    __m512i order = (__m512i)(vint){0, 4, 8, 12, 1, 5, 9, 13};
    return (vbytes)_mm512_castsi512_si256(_mm512_permutexvar_epi32(order, bytes));
}

INLINE void store(char *y, vint bytes, ptrdiff_t count) {
    if (count == sizeof bytes) memcpy(y, &bytes, sizeof bytes);
    else if (count <= 32) _mm256_mask_storeu_epi8(y, ~0u >> (32 - count), _mm512_castsi512_si256((__m512i)bytes));
    else _mm512_mask_storeu_epi8(y, ~0ull >> (64 - count), (__m512i)bytes);
}
