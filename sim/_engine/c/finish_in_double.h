/* The epilogues that float32 cannot hold. Each follows its namesake in sim/_arithmetic. */

enum { HALF_BITS = 11, SHORT_BITS = 10, STREAM_BITS = 16, DOUBLES = LANES / 2 };

typedef double vdouble __attribute__((vector_size(8 * DOUBLES)));
typedef int64_t vlong __attribute__((vector_size(8 * DOUBLES)));
typedef int32_t few_ints __attribute__((vector_size(4 * DOUBLES), aligned(4)));
typedef float few_floats __attribute__((vector_size(4 * DOUBLES), aligned(4)));

#define DOUBLED(x) __builtin_convertvector(x, vdouble)
#define LAST_PLACE(bits) ((int64_t)1 << (53 - (bits)))

INLINE vdouble splat_double(double x) { return x - (vdouble){0}; }
INLINE vdouble magnitude(vdouble x) { return (vdouble)((vlong)x & INT64_MAX); }
INLINE vdouble cut(vdouble x, int bits) { return (vdouble)((vlong)x & -LAST_PLACE(bits)); }
INLINE vlong outgrows_float32(vdouble x) { return DOUBLED(__builtin_convertvector(x, few_floats)) != x; }

/* Half to even. A huge value is only nudged, and saturates all the same. */
INLINE vdouble nearest(vdouble x) { return x + 0x1.8p52 - 0x1.8p52; }

INLINE vdouble where(vlong mask, vdouble a, vdouble b) {
    return (vdouble)((mask & (vlong)a) | (~mask & (vlong)b));
}

INLINE vdouble clamp(vdouble x, double low, double high) {
    return where(x < low, splat_double(low), where(x > high, splat_double(high), x));
}

INLINE vdouble zero_below(vdouble x, double least) {
    return (vdouble)((vlong)x & (magnitude(x) >= least));
}

/* A value that lost bits only looks like a tie, so it rounds away from zero. */
INLINE vdouble round_cut(vdouble x, vlong is_cut) {
    const vdouble half = (vdouble)(((vlong)x & INT64_MIN) | (vlong)splat_double(0.5));
    return where(is_cut, DOUBLED(__builtin_convertvector(x + half, few_ints)), nearest(x));
}

INLINE vdouble to_float16(vdouble x) {
    const vlong is_odd = ((vlong)x & LAST_PLACE(HALF_BITS)) != 0; /* which is -1 */
    const vlong bits = (vlong)x + (LAST_PLACE(HALF_BITS) / 2 - 1) - is_odd;
    return zero_below(cut((vdouble)bits, HALF_BITS), 0x1p-14);
}

INLINE vdouble with_slopes(const epilogue *e, vdouble sum, vdouble scaled, ptrdiff_t channel) {
    const vdouble product = where(sum < 0, sum * (vdouble)load(e->negative + channel), scaled);
    const vdouble capped = where(scaled > e->high, splat_double(e->high), product);
    const vdouble clamped = where(scaled < e->low, (vdouble)load(e->floor + channel), capped);
    return round_cut(clamp(clamped, -1024, 1024), outgrows_float32(product));
}

typedef struct {
    vdouble value;
    vlong is_cut;
} short_float;

INLINE short_float shorten(int bits, vdouble exact, vlong was_cut) {
    vdouble value = cut(exact, bits);
    if (bits == SHORT_BITS) value = zero_below(clamp(value, -511.5, 511.5), 0x1p-6);
    return (short_float){value, (value != exact) | was_cut};
}

/* The lesser of two that cancel borrows a last place for the bits that it lost. */
INLINE vdouble against(int bits, short_float a, short_float b) {
    const vlong borrows = (a.value * b.value < 0) & (magnitude(a.value) < magnitude(b.value));
    return (vdouble)((vlong)a.value + (a.is_cut & borrows & LAST_PLACE(bits)));
}

INLINE short_float plus(int bits, short_float a, short_float b) {
    return shorten(bits, against(bits, a, b) + against(bits, b, a), a.is_cut | b.is_cut);
}

INLINE vdouble with_residual(int bits, const epilogue *e, vdouble scaled, few_ints residual) {
    if (e->relu_first) scaled = (vdouble)((vlong)scaled & (scaled > 0));
    const short_float first = shorten(bits, clamp(scaled, e->low, e->high), outgrows_float32(scaled));
    const short_float other = shorten(bits, DOUBLED(residual) * e->gain, (vlong){0});
    const short_float offset = shorten(bits, splat_double(e->constant), (vlong){0});
    const short_float total = bits == STREAM_BITS ? plus(bits, plus(bits, first, other), offset)
                                                  : plus(bits, plus(bits, first, offset), other);
    return round_cut(clamp(total.value, -1024, 1024), total.is_cut);
}

static __attribute__((noinline)) TARGET void finish_wide(const epilogue *job, const panel *sums,
                                                         ptrdiff_t pixel, ptrdiff_t pixels,
                                                         ptrdiff_t channel) {
    const epilogue e = *job; /* a copy, which no store can change */
    for (ptrdiff_t i = 0; i < pixels; i++) {
        const ptrdiff_t place = (pixel + i) * e.channels + channel;
        panel residual = {0}, stored;
        for (int v = 0; e.residual && v < 2; v++) residual[v] = widen(e.residual + place + v * LANES);
        for (ptrdiff_t part = 0, c = channel; part < PANEL / DOUBLES; part++, c += DOUBLES) {
            const vdouble sum = DOUBLED(((few_ints *)sums[i])[part] + *(few_ints *)(e.bias + c));
            const vdouble gain = DOUBLED(*(few_floats *)(e.multiplier + c));
            vdouble y = splat_double(e.zero_point);
            if (e.kind == HALF)
                y = nearest(to_float16(sum * e.to_half) * 0x1p16 * gain +
                            DOUBLED(*(few_floats *)(e.offset + c)));
            else if (e.kind == CORE)
                y += nearest(sum * gain);
            else if (e.kind == SLOPES)
                y += with_slopes(&e, sum, sum * gain, c);
            else if (e.kind == ADDER)
                y += with_residual(SHORT_BITS, &e, sum * gain, ((few_ints *)residual)[part]);
            else
                y += with_residual(STREAM_BITS, &e, sum * gain, ((few_ints *)residual)[part]);
            ((few_ints *)stored)[part] = __builtin_convertvector(clamp(y, e.least, INT16_MAX), few_ints);
        }
        store_panel(e.element, e.y + place * e.element, stored, lesser(PANEL, e.channels - channel));
    }
}

/* The sums of int16 come in two runs of RUN panels. The second, and the bias, count in units of
   `place`. The offset has the rest of the bias. */
enum { RUN = BLOCK + 4 };

static TARGET void finish_long_wide(int place, const epilogue *job, const panel *sums, ptrdiff_t pixel,
                                    ptrdiff_t pixels, ptrdiff_t channel) {
    const epilogue e = *job;
    for (ptrdiff_t i = 0; i < pixels; i++) {
        panel stored;
        UNROLLED for (int v = 0; v < 2; v++) {
            vbytes halves[2];
            UNROLLED for (int h = 0; h < 2; h++) {
                const ptrdiff_t c = channel + v * LANES + h * DOUBLES;
                vdouble sum = DOUBLED(((few_ints *)&sums[RUN + i][v])[h] + *(few_ints *)(e.bias + c)) * place +
                              DOUBLED(((few_ints *)&sums[i][v])[h]) + DOUBLED(*(few_floats *)(e.offset + c));
                const few_floats gain = *(few_floats *)(e.multiplier + c);
                sum = e.kind == CORE ? sum * DOUBLED(gain)
                                     : DOUBLED(__builtin_convertvector(sum, few_floats) * gain);
                sum = clamp(sum, e.least - e.zero_point, INT16_MAX);
                const vdouble rounded = e.kind == CORE ? sum + 0x1.8p52 + e.zero_point
                                                       : sum + (0x1.8p52 + e.zero_point);
                halves[h] = (vbytes)__builtin_convertvector((vlong)rounded, few_ints);
            }
            stored[v] = join(halves[0], halves[1]);
        }
        char *y = e.y + ((pixel + i) * e.channels + channel) * e.element;
        store_panel(e.element, y, stored, lesser(PANEL, e.channels - channel));
    }
}
