/* Depthwise convolutions and pools. A panel of channels goes down the image, through a ring of
   padded rows, so that each value is converted only once. float32 is exact for bytes. int16 stays
   in integers, and meets the two bytes of its weights in turn. */

enum { ABREAST = RUN - BLOCK }; /* pixels, so that eight sums are under way */

INLINE void stage_row(int how, int element, const sliding *s, const char *image, ptrdiff_t row,
                      panel *staged) {
    const windows *x = &s->x;
    const vint padding = (vint)splat_float(s->padding);
    const ptrdiff_t width = s->width, stride = x->pixel_stride;
    const int is_inside = row >= 0 && row < x->down.size;
    const ptrdiff_t start = is_inside ? lesser(x->across.before, width) : width;
    const ptrdiff_t end = lesser(start + x->across.size, width);
    const char *pixel = image + (is_inside ? row * x->row_stride : 0);
    for (ptrdiff_t i = 0; i < start; i++) staged[i][0] = staged[i][1] = padding;
    for (ptrdiff_t i = start; i < end; i++, pixel += stride)
        UNROLLED for (int v = 0; v < 2; v++) {
            vfloat real = load_floats(element, pixel + v * LANES * element);
            if (element == BYTE) real -= (float)x->zero_point;
            staged[i][v] = how == INTEGERS ? __builtin_convertvector(real, vint) : (vint)real;
        }
    for (ptrdiff_t i = end; i < width; i++) staged[i][0] = staged[i][1] = padding;
}

INLINE vfloat combine(int how, vfloat total, vfloat x, const int32_t *weights) {
    if (how == GREATEST) return (vfloat)((vint)larger(x, total) | (x != x));
    const vfloat w = (vfloat)load(weights);
    if (how == INTEGERS) return (vfloat)((vint)total + (vint)x * (vint)w);
    return how == FUSED ? multiply_add(x, w, total) : total + x * w; /* as NumPy rounds floats */
}

/* The results for ABREAST pixels, from `column` on. `top` is their first row in the ring. */
INLINE void slide_abreast(int how, int element, const sliding *s, axis h, const panel *ring,
                          ptrdiff_t top, ptrdiff_t column, const int32_t *weights, panel *sums) {
    const axis *down = &s->x.down;
    vfloat totals[ABREAST][2];
    UNROLLED for (int p = 0; p < ABREAST; p++)
        totals[p][0] = totals[p][1] = splat_float(how == GREATEST ? s->padding : 0);
    for (ptrdiff_t j = 0; j < down->ksize; j++) {
        const ptrdiff_t row = (top + j * down->dilation) & (s->ring - 1);
        const panel *tap = ring + row * s->width + column * h.stride;
        for (ptrdiff_t i = h.ksize; i--; tap += h.dilation, weights += s->tap_stride)
            UNROLLED for (int p = 0; p < ABREAST; p++)
                UNROLLED for (int v = 0; v < 2; v++)
                    totals[p][v] = combine(how, totals[p][v], (vfloat)tap[p * h.stride][v],
                                           weights + v * LANES);
    }
    const int is_ready = element == FLOAT || how == INTEGERS;
    UNROLLED for (int p = 0; p < ABREAST; p++)
        UNROLLED for (int v = 0; v < 2; v++)
            sums[p][v] = is_ready ? (vint)totals[p][v] : __builtin_convertvector(totals[p][v], vint);
}

INLINE void slide_panel(int how, int element, const sliding *job, ptrdiff_t image, ptrdiff_t first,
                        ptrdiff_t channel, panel *ring) {
    const sliding s = *job; /* a copy, which no store can change */
    const axis h = s.x.across, down = s.x.down;
    const char *x = s.x.data + image * s.x.image_stride + channel * element;
    const ptrdiff_t last = lesser(first + s.band, down.output) - 1;
    const ptrdiff_t usual = how != GREATEST && h.stride == 1 && h.dilation == 1 ? h.ksize : 0;
    ptrdiff_t pixel = (image * down.output + first) * h.output, staged = 0, count = 0;
    panel sums[2 * RUN];
    for (ptrdiff_t row = first; row <= last; row++) {
        const ptrdiff_t top = row * down.stride, bottom = top + (down.ksize - 1) * down.dilation;
        for (staged = staged > top ? staged : top; staged <= bottom; staged++)
            stage_row(how, element, &s, x, staged - down.before,
                      ring + (staged & (s.ring - 1)) * s.width);
        for (ptrdiff_t column = 0; column < h.output; column += ABREAST) {
            for (int high = 0; high <= (how == INTEGERS); high++) {
                const int32_t *weights = s.weights[high] + channel / PANEL * s.panel_stride;
                panel *y = sums + high * RUN + count;
                /* With a known window, neighbouring pixels share their loads. */
#define SLIDE(across) slide_abreast(how, element, &s, across, ring, top, column, weights, y)
                if (usual == 3) SLIDE(((axis){.ksize = 3, .stride = 1, .dilation = 1}));
                else if (usual == 5) SLIDE(((axis){.ksize = 5, .stride = 1, .dilation = 1}));
                else SLIDE(h);
#undef SLIDE
            }
            count += lesser(ABREAST, h.output - column);
            if (count < BLOCK && (row < last || column + ABREAST < h.output)) continue;
            if (how == INTEGERS) finish_long(2, &job->out, sums, pixel, count, channel);
            else finish(&job->out, sums, pixel, count, channel);
            pixel += count, count = 0;
        }
    }
}

static TARGET void slide(const void *job, ptrdiff_t task, char *scratch) {
    const sliding *s = job;
    const ptrdiff_t parts = pieces(s->x.channels, s->span), bands = pieces(s->x.down.output, s->band);
    const ptrdiff_t image = task / parts / bands, row = task / parts % bands * s->band;
    const ptrdiff_t first = task % parts * s->span, end = lesser(first + s->span, s->x.channels);
#define CASE(size, how) \
    case size: \
        if (s->is_maximum) slide_panel(GREATEST, size, s, image, row, channel, (panel *)scratch); \
        else slide_panel(how, size, s, image, row, channel, (panel *)scratch); \
        break
    for (ptrdiff_t channel = first; channel < end; channel += PANEL)
        switch (s->x.element) { CASE(BYTE, FUSED); CASE(SHORT, INTEGERS); CASE(FLOAT, UNFUSED); }
#undef CASE
}
