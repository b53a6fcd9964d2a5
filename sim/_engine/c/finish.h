/* From a panel's sums, for a run of pixels, to the output. */

/* A sum as the core keeps it in a float16, times 2^16: 11 bits, and zero if subnormal. */
INLINE vfloat to_half(vint sums, int32_t to_even) {
    vint bits = (vint)to_floats(sums);
    bits = (bits + 0xFFF + (bits >> 13 & to_even)) & ~0x1FFF;
    return (vfloat)(bits & ((bits & INT32_MAX) >= (vint)splat_float(4)));
}

INLINE void finish_bytes(int kind, const epilogue *e, const panel *sums, ptrdiff_t pixel,
                         ptrdiff_t pixels, ptrdiff_t channel) {
    const ptrdiff_t channels = e->channels, count = lesser(PANEL, channels - channel);
    const int32_t zero_point = kind == CORE ? (int32_t)e->zero_point : 0;
    const int32_t to_even = e->to_half == 0x1p-16;
    const float least = e->least - zero_point;
    vint bias[2];
    vfloat multiplier[2], offset[2];
    UNROLLED for (int v = 0; v < 2; v++) {
        bias[v] = load(e->bias + channel + v * LANES);
        multiplier[v] = (vfloat)load(e->multiplier + channel + v * LANES);
        offset[v] = (vfloat)load(e->offset + channel + v * LANES);
    }
    char *y = e->y + pixel * channels + channel;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels) {
        vint stored[2], doubtful = {0};
        UNROLLED for (int v = 0; v < 2; v++) {
            vint sum = sums[i][v] + bias[v];
            vfloat rounded;
            if (kind == CORE)
                rounded = round_product(to_floats(sum), multiplier[v], 0);
            else if (kind == SHADER)
                rounded = to_floats(sum) * multiplier[v] + offset[v] + ROUNDER;
            else if (kind == STREAM)
                rounded = to_floats(sum) * multiplier[v] + (offset[v] + ROUNDER);
            else { /* The shader rounds once. Rounding twice can differ only through a tie. */
                vfloat half = to_half(sum, to_even);
                vfloat scaled = multiply_add(half, multiplier[v], offset[v]);
                rounded = scaled + ROUNDER;
                vint distance = (vint)(scaled - (rounded - ROUNDER)) & INT32_MAX;
                doubtful |= (distance == (vint)splat_float(0.5f)) & ((vint)half != 0);
            }
            stored[v] = unround(rounded, least) + zero_point;
        }
        vbytes bytes = narrow(stored[0], stored[1]);
        store_part(y, &bytes, count, PANEL);
        if (kind == HALF && __builtin_expect(any(doubtful), 0))
            finish_wide(e, sums + i, pixel + i, 1, channel);
    }
}

INLINE void finish_floats(const epilogue *e, const panel *sums, ptrdiff_t pixel, ptrdiff_t pixels,
                          ptrdiff_t channel) {
    const ptrdiff_t channels = e->channels, count = lesser(PANEL, channels - channel);
    const vfloat least = splat_float(e->least), most = splat_float(e->most);
    const panel bias = {load(e->offset + channel), load(e->offset + channel + LANES)};
    float *y = (float *)e->y + pixel * channels + channel;
    for (ptrdiff_t i = 0; i < pixels; i++, y += channels)
        UNROLLED for (int v = 0; v < 2; v++) {
            if (v * LANES >= count) break;
            vfloat real = smaller(most, larger(least, (vfloat)sums[i][v] + (vfloat)bias[v]));
            ptrdiff_t size = lesser(LANES, count - v * LANES) * sizeof(float);
            store_part((char *)(y + v * LANES), &real, size, sizeof real);
        }
}

static TARGET void finish(const epilogue *e, const panel *sums, ptrdiff_t pixel, ptrdiff_t pixels,
                          ptrdiff_t channel) {
    if (!e->is_narrow)
        finish_wide(e, sums, pixel, pixels, channel);
    else if (e->kind == CORE)
        finish_bytes(CORE, e, sums, pixel, pixels, channel);
    else if (e->kind == SHADER)
        finish_bytes(SHADER, e, sums, pixel, pixels, channel);
    else if (e->kind == STREAM)
        finish_bytes(STREAM, e, sums, pixel, pixels, channel);
    else if (e->kind == HALF)
        finish_bytes(HALF, e, sums, pixel, pixels, channel);
    else
        finish_floats(e, sums, pixel, pixels, channel);
}
