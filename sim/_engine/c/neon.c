/* NEON, as every 64-bit Arm processor has it. */
#include "common.h"
#if HAS_NEON
#define TARGET
enum { GROUP = 2 };
#include "neon.h"

INLINE vint dot(vint sums, vint x, vint weights) { return dot_pairs(sums, x, weights); }

#include "kernels.h"
INSTRUCTION_SET(neon);
#endif
