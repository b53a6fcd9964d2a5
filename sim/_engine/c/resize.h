/* Resizing. sim/_arithmetic/resize.py defines each method. */

INLINE const char *source_of(const resizing *r, const char *image, ptrdiff_t row, ptrdiff_t column,
                             int corner) {
    return image + r->rows[2 * row + corner / 2] * r->x.row_stride +
           r->columns[2 * column + corner % 2] * r->x.pixel_stride;
}

INLINE void pick_row(const resizing *r, const char *image, ptrdiff_t row, ptrdiff_t size, char *y) {
    for (ptrdiff_t column = 0; column < r->x.across.output; column++)
        memcpy(y + column * size, source_of(r, image, row, column, 0), size);
}

INLINE void weigh_row(const resizing *r, const char *image, ptrdiff_t row, char *y) {
    const ptrdiff_t width = r->x.across.output, channels = r->x.channels;
    for (ptrdiff_t column = 0; column < width; column++)
        for (ptrdiff_t at = 0; at < channels; at += PANEL) {
            vuint sums[2] = {0};
            UNROLLED for (int corner = 0; corner < 4; corner++)
                UNROLLED for (int v = 0; v < 2; v++)
                    sums[v] += (vuint)widen(source_of(r, image, row, column, corner) + at + v * LANES) *
                               r->weights[4 * (row * width + column) + corner];
            UNROLLED for (int v = 0; v < 2; v++)
                sums[v] = (sums[v] + 0x7FFFFF + (sums[v] >> 24 & 1)) >> 24;
            store_panel(BYTE, y + column * channels + at, (vint *)sums, lesser(PANEL, channels - at));
        }
}

/* Widen the row's two sources, into the upper one and the difference of the two. */
INLINE void widen_sources(int is_float, const resizing *r, const char *image, ptrdiff_t row,
                          float *top, float *slope) {
    const ptrdiff_t channels = r->x.channels;
    for (ptrdiff_t column = 0; column < r->x.across.output; column++)
        for (ptrdiff_t at = 0; at < channels; at += LANES) {
            vfloat corners[4];
            UNROLLED for (int corner = 0; corner < 4; corner++) {
                const char *x = source_of(r, image, row, column, corner);
                corners[corner] =
                    is_float ? (vfloat)load(x + 4 * at) : to_floats(widen(x + at) - r->x.zero_point);
            }
            const vfloat upper = (corners[1] - corners[0]) * r->across[column] + corners[0];
            const vfloat rise = (corners[3] - corners[2]) * r->across[column] + corners[2] - upper;
            memcpy(top + column * channels + at, &upper, sizeof upper);
            memcpy(slope + column * channels + at, &rise, sizeof rise);
        }
}

INLINE void mix_row(const resizing *r, const float *top, const float *slope, float down,
                    ptrdiff_t count, char *y) {
    if (r->x.element == FLOAT) {
        for (ptrdiff_t i = 0; i < count; i++) ((float *)y)[i] = slope[i] * down + top[i];
        return;
    }
    for (ptrdiff_t at = 0; at < count; at += PANEL) {
        panel stored;
        UNROLLED for (int v = 0; v < 2; v++) {
            const ptrdiff_t i = at + v * LANES;
            const vfloat mixed = (vfloat)load(slope + i) * down + (vfloat)load(top + i);
            const vfloat half = (vfloat)((vint)mixed & ~0x1FFF);
            stored[v] = unround(r->method == BILINEAR
                                    ? mixed * r->gain + r->zero_point + ROUNDER
                                    : round_product(half, splat_float(r->gain), r->zero_point),
                                0);
        }
        store_panel(BYTE, y + at, stored, lesser(PANEL, count - at));
    }
}

static TARGET void resize(const void *job, ptrdiff_t task, char *scratch) {
    const resizing r = *(const resizing *)job; /* a copy, which no store can change */
    const ptrdiff_t height = r.x.down.output, bands = pieces(height, r.band);
    const ptrdiff_t first = task % bands * r.band, count = r.x.across.output * r.x.channels;
    const ptrdiff_t size = r.x.element;
    const char *image = r.x.data + task / bands * r.x.image_stride;
    float *top = (float *)scratch, *slope = top + count + PANEL;
    for (ptrdiff_t row = first; row < lesser(first + r.band, height); row++) {
        char *y = r.y + (task / bands * height + row) * count * size;
        if (r.method == NEAREST)
            pick_row(&r, image, row, r.x.channels * size, y);
        else if (r.method == SHORT_WEIGHTS)
            weigh_row(&r, image, row, y);
        else {
            if (row == first || memcmp(r.rows + 2 * row, r.rows + 2 * row - 2, 2 * sizeof *r.rows))
                widen_sources(size == FLOAT, &r, image, row, top, slope);
            mix_row(&r, top, slope, r.down[row], count, y);
        }
    }
}
