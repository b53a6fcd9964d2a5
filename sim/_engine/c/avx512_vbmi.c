/* AVX-512, with a dot product and permutations of bytes. */
#include "common.h"
#if HAS_X86
#define TARGET FOR_TARGET("avx512f,avx512bw,avx512vl,avx512vnni,avx512vbmi")
#include "avx512.h"

INLINE vint look_up(const uint8_t *table, vint bytes) {
    __m512i halves[2];
    UNROLLED for (int h = 0; h < 2; h++)
        halves[h] = _mm512_permutex2var_epi8((__m512i)load(table + 128 * h), (__m512i)bytes,
                                             (__m512i)load(table + 128 * h + 64));
    return (vint)_mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)bytes), halves[0], halves[1]);
}

#include "kernels.h"
INSTRUCTION_SET(avx512_vbmi);
#endif
