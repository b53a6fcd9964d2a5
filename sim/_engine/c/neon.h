/* All but the dot product, for Arm's vectors of 128 bits. */
#include <arm_neon.h>

enum { LANES = 4, TILE = 8, LEAST_WEIGHT = 0, FUSES = 1 };
#include "vector.h"

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
INLINE vfloat larger(vfloat limit, vfloat x) { return vmaxq_f32(limit, x); }
INLINE vfloat smaller(vfloat limit, vfloat x) { return vminq_f32(limit, x); }
INLINE vint widen_pairs(const char *bytes) { return (vint)vmovl_u8(vld1_u8((const uint8_t *)bytes)); }

INLINE vint dot_pairs(vint sums, vint x, vint weights) {
    const int16x8_t a = (int16x8_t)x, b = (int16x8_t)weights;
    return sums + vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

INLINE vint widen(const char *bytes) {
    return (vint)vmovl_u16(vget_low_u16((uint16x8_t)widen_pairs(bytes)));
}

INLINE vint widen_shorts(const char *shorts) { return vmovl_s16(vld1_s16((const int16_t *)shorts)); }

INLINE vint narrow_to_shorts(vint low, vint high) {
    return (vint)vcombine_s16(vqmovn_s32(low), vqmovn_s32(high));
}

INLINE vint join(vbytes low, vbytes high) {
    return (vint)vcombine_u8((uint8x8_t)low, (uint8x8_t)high);
}

INLINE vbytes narrow(vint low, vint high) {
    return (vbytes)vqmovun_s16((int16x8_t)narrow_to_shorts(low, high));
}

INLINE vint look_up(const uint8_t *table, vint bytes) {
    uint8x16_t found = vdupq_n_u8(0); /* which is also what an index past a part gives */
    UNROLLED for (int part = 0; part < 256; part += 64) {
        const uint8x16_t indices = vsubq_u8((uint8x16_t)bytes, vdupq_n_u8(part));
        found = vorrq_u8(found, vqtbl4q_u8(vld1q_u8_x4(table + part), indices));
    }
    return (vint)found;
}

INLINE void store(char *y, vint bytes, ptrdiff_t count) { store_in_pieces(y, bytes, count); }
