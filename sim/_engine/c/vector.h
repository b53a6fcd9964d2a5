/* Vectors of LANES words. A panel is two of them, with a channel in each lane. */
enum { PANEL = 2 * LANES };

typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef uint8_t vbytes __attribute__((vector_size(PANEL)));
typedef vint panel[2];

/* Each instruction set defines these. */
INLINE vint dot(vint sums, vint x, vint weights); /* adds the GROUP products in each lane */
INLINE vint dot_pairs(vint sums, vint x, vint weights); /* the two of int16 */
INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c);
INLINE vfloat larger(vfloat limit, vfloat x); /* a NaN in x stays */
INLINE vfloat smaller(vfloat limit, vfloat x);
INLINE vint widen(const char *bytes);       /* one for each lane */
INLINE vint widen_pairs(const char *bytes); /* two for each lane */
INLINE vint widen_shorts(const char *shorts);
INLINE vbytes narrow(vint low, vint high); /* both of these saturate */
INLINE vint narrow_to_shorts(vint low, vint high);
INLINE vint join(vbytes low, vbytes high);
INLINE vint look_up(const uint8_t *table, vint bytes);  /* each of them, in a table of 256 */
INLINE void store(char *y, vint bytes, ptrdiff_t count); /* the first so many */

/* Adding this leaves a float no fraction bits, which rounds it half to even. */
#define ROUNDER 0x1.8p23f
#define ROUNDER_BITS 0x4B400000

INLINE vint splat(int32_t x) { return x + (vint){0}; }
INLINE vfloat splat_float(float x) { return x - (vfloat){0}; }
INLINE vfloat to_floats(vint x) { return __builtin_convertvector(x, vfloat); }

INLINE vint load(const void *address) {
    vint x;
    memcpy(&x, address, sizeof x);
    return x;
}

/* ROUNDER + round(a * b + whole), with no rounding of the product. */
INLINE vfloat round_product(vfloat a, vfloat b, float whole) {
    if (FUSES) return multiply_add(a, b, splat_float(ROUNDER + whole));
    for (int i = 0; i < LANES; i++)
        a[i] = (float)((double)a[i] * b[i] + whole + 0x1.8p52 - 0x1.8p52 + ROUNDER);
    return a;
}

/* The integer in a rounded float, but no less than `least`. */
INLINE vint unround(vfloat rounded, float least) {
    return (vint)larger(splat_float(ROUNDER + least), rounded) - ROUNDER_BITS;
}

INLINE vfloat choose(vint mask, vfloat a, vfloat b) {
    return (vfloat)((mask & (vint)a) | (~mask & (vint)b));
}

INLINE vint load_integers(int element, const char *x) { return element == BYTE ? widen(x) : widen_shorts(x); }

INLINE vfloat load_floats(int element, const char *x) {
    return element == FLOAT ? (vfloat)load(x) : to_floats(load_integers(element, x));
}

/* The first `count` of a panel. Integers saturate. */
INLINE void store_panel(int element, char *y, const panel values, ptrdiff_t count) {
    const ptrdiff_t size = count * element, whole = sizeof(vint);
    if (element == BYTE) {
        const vbytes bytes = narrow(values[0], values[1]);
        if (count == PANEL) memcpy(y, &bytes, PANEL);
        else store(y, join(bytes, bytes), count);
        return;
    }
    store(y, element == SHORT ? narrow_to_shorts(values[0], values[1]) : values[0], lesser(size, whole));
    if (size > whole) store(y + whole, values[1], size - whole);
}

/* Half to even. A NaN becomes the least. */
INLINE vint round_to_integers(vfloat x, float least, float most) {
    x = smaller(splat_float(most), choose(x > least, x, splat_float(least)));
    return (vint)(x + ROUNDER) - ROUNDER_BITS;
}

/* `store`, where no instruction does it. */
INLINE void store_in_pieces(char *y, vint bytes, ptrdiff_t count) {
    const char *x = (const char *)&bytes;
    if (count == sizeof bytes) memcpy(y, x, sizeof bytes);
    else if (count == sizeof bytes / 2) memcpy(y, x, sizeof bytes / 2);
    else UNROLLED for (int piece = sizeof bytes / 2; piece; piece /= 2) {
        if (!(count & piece)) continue;
        memcpy(y, x, piece);
        x += piece, y += piece;
    }
}
