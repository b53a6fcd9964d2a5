/* Any processor, with whatever the compiler makes of plain loops. */
#include "common.h"

#define TARGET
enum { LANES = 4, TILE = 4, GROUP = 2, LEAST_WEIGHT = 0, FUSES = 0 };
#include "vector.h"

typedef int16_t vpairs __attribute__((vector_size(sizeof(vint))));

INLINE vint lower_half(vint x) { return (vint)((vuint)x << 16) >> 16; }

INLINE vint dot_pairs(vint sums, vint x, vint weights) {
    return sums + lower_half(x) * lower_half(weights) + (x >> 16) * (weights >> 16);
}

INLINE vint dot(vint sums, vint x, vint weights) { return dot_pairs(sums, x, weights); }
INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }
INLINE vfloat larger(vfloat limit, vfloat x) { return choose(limit > x, limit, x); }
INLINE vfloat smaller(vfloat limit, vfloat x) { return choose(limit < x, limit, x); }

INLINE vint widen(const char *bytes) {
    const uint8_t *b = (const uint8_t *)bytes;
    return (vint){b[0], b[1], b[2], b[3]};
}

INLINE vint widen_pairs(const char *bytes) {
    vbytes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return (vint)__builtin_convertvector(loaded, vpairs);
}

INLINE vint join(vbytes low, vbytes high) {
    return load((vbytes[]){low, high});
}

INLINE vint widen_shorts(const char *shorts) {
    const int16_t *s = (const int16_t *)shorts;
    return (vint){s[0], s[1], s[2], s[3]};
}

INLINE vint narrow_to_shorts(vint low, vint high) {
    vpairs shorts;
    for (int i = 0; i < PANEL; i++) {
        const int32_t x = i < LANES ? low[i] : high[i - LANES];
        shorts[i] = x < INT16_MIN ? INT16_MIN : x > INT16_MAX ? INT16_MAX : x;
    }
    return (vint)shorts;
}

INLINE vbytes narrow(vint low, vint high) {
    const vpairs x = (vpairs)narrow_to_shorts(low, high);
    return __builtin_convertvector((x & (x > 0)) | (x > UINT8_MAX), vbytes);
}

INLINE vint look_up(const uint8_t *table, vint bytes) {
    for (size_t i = 0; i < sizeof bytes; i++) ((uint8_t *)&bytes)[i] = table[((uint8_t *)&bytes)[i]];
    return bytes;
}

INLINE void store(char *y, vint bytes, ptrdiff_t count) { store_in_pieces(y, bytes, count); }

#include "kernels.h"
INSTRUCTION_SET(portable);
