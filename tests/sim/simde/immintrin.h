/* x86's intrinsics under their own names, in plain C. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>

/* Those that SIMDe 0.7 lacks. */
#undef _mm256_dpbusd_avx_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi16_epi32
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8(y, mask, x) memcpy(y, (__m512i[]){x}, __builtin_popcountll(mask))
#undef _mm256_mask_storeu_epi8
#define _mm256_mask_storeu_epi8(y, mask, x) memcpy(y, (__m256i[]){x}, __builtin_popcount(mask))
#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32(sums, a, b) _mm512_add_epi32(sums, simde_mm512_madd_epi16(a, b))
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define WIDENED(x, from, to) \
    ((__m512i) __builtin_convertvector((from __attribute__((vector_size(sizeof(x)))))(x), \
                                       to __attribute__((vector_size(64)))))
#define _mm512_cvtepu8_epi32(x) WIDENED(x, uint8_t, int32_t)
#define _mm512_cvtepu8_epi16(x) WIDENED(x, uint8_t, int16_t)
#define _mm512_cvtepi16_epi32(x) WIDENED(x, int16_t, int32_t)

#include "fused.h"
#undef _mm256_fmadd_ps
#undef _mm512_fmadd_ps
#define _mm256_fmadd_ps FUSED
#define _mm512_fmadd_ps FUSED
