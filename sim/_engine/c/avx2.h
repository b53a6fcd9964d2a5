/* All but the dot product, for vectors of 256 bits. */
#include <immintrin.h>

enum { LANES = 8, TILE = 6, LEAST_WEIGHT = -128, FUSES = 1 };
#include "vector.h"

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat larger(vfloat limit, vfloat x) { return _mm256_max_ps(limit, x); }
INLINE vfloat smaller(vfloat limit, vfloat x) { return _mm256_min_ps(limit, x); }

INLINE vint dot_pairs(vint sums, vint x, vint weights) {
    return sums + (vint)_mm256_madd_epi16((__m256i)x, (__m256i)weights);
}

INLINE vint widen(const char *bytes) {
    return (vint)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
}

INLINE vint widen_pairs(const char *bytes) {
    return (vint)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)bytes));
}

INLINE vint widen_shorts(const char *shorts) {
    return (vint)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)shorts));
}

INLINE vint narrow_to_shorts(vint low, vint high) {
    return (vint)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)low, (__m256i)high), 0xD8);
}

INLINE vint join(vbytes low, vbytes high) {
    return (vint)_mm256_set_m128i((__m128i)high, (__m128i)low);
}

INLINE vbytes narrow(vint low, vint high) {
    __m256i words = _mm256_packs_epi32((__m256i)low, (__m256i)high);
    __m256i bytes = _mm256_packus_epi16(words, words); /* each half packs on its own */
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0);
    return (vbytes)_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(bytes, order));
}

/* A shuffle takes 16 entries, and gives zero for an index of 128 or more. */
INLINE vint look_up(const uint8_t *table, vint bytes) {
    vint found = {0};
    UNROLLED for (int part = 0; part < 256; part += 16) {
        const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)(table + part)));
        const __m256i indices = _mm256_sub_epi8((__m256i)bytes, _mm256_set1_epi8(part));
        found |= (vint)_mm256_shuffle_epi8(entries, _mm256_adds_epu8(indices, _mm256_set1_epi8(112)));
    }
    return found;
}

INLINE void store(char *y, vint bytes, ptrdiff_t count) { store_in_pieces(y, bytes, count); }
