/* Find the instruction sets that this processor has. */
#include "common.h"

extern const instruction_set avx512_vbmi, avx512_vnni, avx_vnni, avx2, neon_dot, neon, portable;

#ifdef EMULATED
#define IF_PRESENT(test, set) found[count++] = &set
#else
#define IF_PRESENT(test, set) if (test) found[count++] = &set

#if HAS_X86
#include <cpuid.h>
#define HAS(feature) __builtin_cpu_supports(feature)
#define HAS_AVX512_VNNI (HAS("avx512bw") && HAS("avx512vl") && HAS("avx512vnni"))

/* Not every compiler that can build it has a name for it in __builtin_cpu_supports. */
static int has_avx_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
}
#elif HAS_NEON && defined(__linux__)
#include <sys/auxv.h>
static int has_dot_products(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif HAS_NEON && defined(__ARM_FEATURE_DOTPROD)
static int has_dot_products(void) { return 1; }
#elif HAS_NEON
static int has_dot_products(void) { return 0; }
#endif
#endif

const instruction_set *vx_instruction_set(int index) {
    const instruction_set *found[7];
    int count = 0;
#if HAS_X86
    IF_PRESENT(HAS_AVX512_VNNI && HAS("avx512vbmi"), avx512_vbmi);
    IF_PRESENT(HAS_AVX512_VNNI, avx512_vnni);
#if HAS_AVX_VNNI
    IF_PRESENT(HAS("avx2") && HAS("fma") && has_avx_vnni(), avx_vnni);
#endif
    IF_PRESENT(HAS("avx2") && HAS("fma"), avx2);
#endif
#if HAS_NEON
    IF_PRESENT(has_dot_products(), neon_dot);
    IF_PRESENT(1, neon);
#endif
    IF_PRESENT(1, portable);
    return index < count ? found[index] : NULL;
}
