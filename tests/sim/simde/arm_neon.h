/* Arm's intrinsics under their own names, in plain C. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/arm/neon.h>

#include "fused.h"
#undef vfmaq_f32
#define vfmaq_f32(c, a, b) FUSED(a, b, c)
