/* From a panel's sums, for a run of pixels, to the output. */

/* The core keeps a sum as a float16, and a shader scales that and rounds once. Here the result
   lands in float32 with 14 fraction bits, and the few that come near a tie are done again. */
INLINE void finish_halves(const epilogue *e, const panel *sums, ptrdiff_t pixel, ptrdiff_t pixels,
                          ptrdiff_t channel) {
    enum { BASE = 768, BASE_BITS = 0x44400000, FRACTION_BITS = 14, NEAR_A_TIE = 0x3FFC };
    const ptrdiff_t channels = e->channels, count = lesser(PANEL, channels - channel);
    const float nudge = e->to_half * 0x1p16; /* 1, or just under it, which breaks ties */
    const vfloat least = splat_float(BASE + e->least + 0.25f);
    vint bias[2];
    vfloat gain[2], offset[2], idle[2];
    UNROLLED for (int v = 0; v < 2; v++) {
        const vfloat given = (vfloat)load(e->offset + channel + v * LANES);
        bias[v] = load(e->bias + channel + v * LANES);
        gain[v] = (vfloat)load(e->multiplier + channel + v * LANES);
        offset[v] = given + (BASE + 0.5f + 0x1p-14f);
        idle[v] = given + ROUNDER - ROUNDER + (BASE + 0.25f);
    }
    char *y = e->y + pixel * channels + channel;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels) {
        panel stored, fractions;
        UNROLLED for (int v = 0; v < 2; v++) {
            const vint sum = sums[i][v] + bias[v];
            const vfloat x = to_floats(sum), spread = multiply_add(x, splat_float(8192), x * nudge);
            const vfloat half = multiply_add(x, splat_float(-8192), spread); /* 11 bits of x */
            const vint is_normal = (vuint)(sum + 3) > 6;
            const vfloat scaled = choose(is_normal, multiply_add(half, gain[v], offset[v]), idle[v]);
            const vint bits = (vint)larger(least, scaled);
            stored[v] = (bits - BASE_BITS) >> FRACTION_BITS, fractions[v] = bits & NEAR_A_TIE;
        }
        store_panel(BYTE, y, stored, count);
        if (__builtin_expect(any_negative((fractions[0] - 1) | (fractions[1] - 1)), 0))
            finish_wide(e, sums + i, pixel + i, 1, channel);
    }
}

INLINE void finish_integers(int kind, int element, const epilogue *e, const panel *sums,
                            ptrdiff_t pixel, ptrdiff_t pixels, ptrdiff_t channel) {
    const ptrdiff_t channels = e->channels, count = lesser(PANEL, channels - channel);
    const int32_t zero_point = kind == CORE ? (int32_t)e->zero_point : 0;
    const float least = e->least - zero_point;
    vint bias[2];
    vfloat multiplier[2], offset[2];
    UNROLLED for (int v = 0; v < 2; v++) {
        bias[v] = load(e->bias + channel + v * LANES);
        multiplier[v] = (vfloat)load(e->multiplier + channel + v * LANES);
        offset[v] = (vfloat)load(e->offset + channel + v * LANES);
    }
    char *y = e->y + (pixel * channels + channel) * element;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels * element) {
        panel stored;
        UNROLLED for (int v = 0; v < 2; v++) {
            vint sum = sums[i][v] + bias[v];
            vfloat rounded;
            if (kind == CORE)
                rounded = round_product(to_floats(sum), multiplier[v], 0);
            else if (kind == SHADER)
                rounded = to_floats(sum) * multiplier[v] + offset[v] + ROUNDER;
            else
                rounded = to_floats(sum) * multiplier[v] + (offset[v] + ROUNDER);
            stored[v] = unround(rounded, least) + zero_point;
        }
        store_panel(element, y, stored, count);
    }
}

INLINE void finish_floats(const epilogue *e, const panel *sums, ptrdiff_t pixel, ptrdiff_t pixels,
                          ptrdiff_t channel) {
    const ptrdiff_t channels = e->channels, count = lesser(PANEL, channels - channel);
    const vfloat least = splat_float(e->least), most = splat_float(e->most);
    const panel bias = {load(e->offset + channel), load(e->offset + channel + LANES)};
    float *y = (float *)e->y + pixel * channels + channel;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels) {
        panel real;
        UNROLLED for (int v = 0; v < 2; v++)
            real[v] = (vint)smaller(most, larger(least, (vfloat)sums[i][v] + (vfloat)bias[v]));
        store_panel(FLOAT, (char *)y, real, count);
    }
}

static TARGET void finish(const epilogue *e, const panel *sums, ptrdiff_t pixel, ptrdiff_t pixels,
                          ptrdiff_t channel) {
#define CASE(k, size) \
    if (e->kind == k && e->element == size) finish_integers(k, size, e, sums, pixel, pixels, channel)
    if (!e->is_narrow) finish_wide(e, sums, pixel, pixels, channel);
    else CASE(CORE, BYTE);
    else CASE(CORE, SHORT);
    else CASE(SHADER, BYTE);
    else CASE(STREAM, BYTE);
    else CASE(STREAM, SHORT);
    else if (e->kind == HALF) finish_halves(e, sums, pixel, pixels, channel);
    else finish_floats(e, sums, pixel, pixels, channel);
#undef CASE
}
