/* From a panel's sums, for a run of pixels, to the output. */

/* The core keeps a sum as a float16, and a shader scales that and rounds once. The gain and the
   offset are float16 too, so without the offset's whole part float32 is exact near every tie. */
INLINE void finish_halves(int width, float nudge, const epilogue *e, const panel *sums, ptrdiff_t pixel,
                          ptrdiff_t pixels, ptrdiff_t channel) {
    const ptrdiff_t channels = e->channels, count = lesser(width * LANES, channels - channel);
    const float least = e->least;
    vint bias[2];
    vfloat gain[2], whole[2], fraction[2];
    UNROLLED for (int v = 0; v < width; v++) {
        const vfloat offset = (vfloat)load(e->offset + channel + v * LANES);
        bias[v] = load(e->bias + channel + v * LANES);
        gain[v] = (vfloat)load(e->multiplier + channel + v * LANES);
        whole[v] = offset + ROUNDER, fraction[v] = offset - (whole[v] - ROUNDER);
    }
    char *y = e->y + pixel * channels + channel;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels) {
        panel stored;
        UNROLLED for (int v = 0; v < width; v++) {
            const vint sum = sums[i][v] + bias[v], is_normal = (vuint)(sum + 3) > 6;
            const vfloat x = to_floats(sum), spread = multiply_add(x, splat_float(8192), x * nudge);
            const vint half = (vint)multiply_add(x, splat_float(-8192), spread); /* 11 bits of x */
            const vfloat scaled = multiply_add((vfloat)(half & is_normal), gain[v], fraction[v]);
            stored[v] = stored[1] = unround(scaled + whole[v], least);
        }
        store_panel(BYTE, y, stored, count);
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

/* Either part of a sum of int16 is exact in float32, and stays so under a power of two. */
INLINE void finish_long(int bits, const epilogue *job, const panel *sums, ptrdiff_t pixel,
                        ptrdiff_t pixels, ptrdiff_t channel) {
    const epilogue e = *job;
    const int place = 1 << bits;
    if (e.needs_double[channel / PANEL]) return finish_long_wide(place, job, sums, pixel, pixels, channel);
    const ptrdiff_t count = lesser(PANEL, e.channels - channel);
    const int32_t zero_point = e.kind == CORE ? (int32_t)e.zero_point : 0;
    char *y = e.y + (pixel * e.channels + channel) * e.element;
    for (ptrdiff_t i = 0; i < pixels; i++, y += e.channels * e.element) {
        panel stored;
        UNROLLED for (ptrdiff_t v = 0, c = channel; v < 2; v++, c += LANES) {
            const vfloat gain = (vfloat)load(e.multiplier + c);
            const vint places = sums[RUN + i][v] + (sums[i][v] >> bits) + load(e.bias + c);
            const vfloat upper = to_floats(places) * (float)place;
            const vfloat lower = to_floats(sums[i][v] & (place - 1)) + (vfloat)load(e.offset + c);
            const vfloat whole = multiply_add(upper, gain, splat_float(ROUNDER));
            const vfloat fraction = multiply_add(upper, gain, ROUNDER - whole);
            const vfloat rounded = e.kind == CORE ? multiply_add(lower, gain, fraction) + whole
                                                  : (upper + lower) * gain + (e.zero_point + ROUNDER);
            stored[v] = unround(rounded, e.least - zero_point) + zero_point;
        }
        store_panel(e.element, y, stored, count);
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
    const float nudge = e->to_half * 0x1p16; /* 1, or just under it, which breaks ties */
    const int is_half_full = e->channels - channel <= LANES;
#define CASE(k, size) \
    if (e->kind == k && e->element == size) finish_integers(k, size, e, sums, pixel, pixels, channel)
    if (e->needs_double[channel / PANEL]) finish_wide(e, sums, pixel, pixels, channel);
    else CASE(CORE, BYTE);
    else CASE(CORE, SHORT);
    else CASE(SHADER, BYTE);
    else CASE(STREAM, BYTE);
    else CASE(STREAM, SHORT);
    else if (e->kind == REAL) finish_floats(e, sums, pixel, pixels, channel);
    else if (is_half_full) finish_halves(1, nudge, e, sums, pixel, pixels, channel);
    else if (nudge == 1) finish_halves(2, 1, e, sums, pixel, pixels, channel);
    else finish_halves(2, nudge, e, sums, pixel, pixels, channel);
#undef CASE
}
