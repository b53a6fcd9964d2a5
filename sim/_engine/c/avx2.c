/* AVX2. Its product of bytes saturates, so operands are widened to 16 bits. */
#include "common.h"
#if HAS_X86
#define TARGET FOR_TARGET("avx2,fma")
enum { GROUP = 2 };
#include "avx2.h"

INLINE vint dot(vint sums, vint x, vint weights) { return dot_pairs(sums, x, weights); }

#include "kernels.h"
INSTRUCTION_SET(avx2);
#endif
