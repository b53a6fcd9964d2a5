/* AVX-512, with a dot product of bytes. */
#include "common.h"
#if HAS_X86
#define TARGET FOR_TARGET("avx512f,avx512bw,avx512vl,avx512vnni")
#include "avx512.h"

/* A permutation takes 64 pairs of entries. */
INLINE vint look_up(const uint8_t *table, vint bytes) {
    typedef uint16_t vwords __attribute__((vector_size(sizeof bytes)));
    vwords found[2];
    UNROLLED for (int half = 0; half < 2; half++) {
        const vwords index = (vwords)bytes >> 8 * half, is_high = (vwords)((index & 128) != 0);
        vwords pairs[2];
        UNROLLED for (int p = 0; p < 2; p++)
            pairs[p] = (vwords)_mm512_permutex2var_epi16(
                (__m512i)load(table + 128 * p), (__m512i)(index >> 1), (__m512i)load(table + 128 * p + 64));
        found[half] = ((pairs[1] & is_high) | (pairs[0] & ~is_high)) >> (index & 1) * 8;
    }
    return (vint)((found[0] & 255) | found[1] << 8);
}

#include "kernels.h"
INSTRUCTION_SET(avx512_vnni);
#endif
