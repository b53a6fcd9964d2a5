/* Depthwise convolutions and pools. A panel of channels goes down the image, through a ring of
   padded rows. A word there holds two taps of integers, or one float. int16 meets the two bytes
   of its weights in turn. */

enum { ABREAST = RUN - BLOCK }; /* pixels, so that eight sums are under way */

INLINE void stage_pixel(int how, int element, const char *x, const char *next, panel staged) {
    UNROLLED for (ptrdiff_t v = 0, at = 0; v < 2; v++, at += LANES * element)
        if (how != PAIRS) staged[v] = (vint)load_floats(element, x + at);
        else staged[v] = (load_integers(element, x + at) & (element == BYTE ? -1 : 0xFFFF)) |
                         (vint)((vuint)load_integers(element, next + at) << 16);
}

INLINE void stage_row(int how, int element, const sliding *s, const char *image, ptrdiff_t row,
                      panel *staged) {
    const ptrdiff_t stride = s->x.pixel_stride, gap = how == PAIRS ? s->x.across.dilation : 0;
    const ptrdiff_t size = row >= 0 && row < s->x.down.size ? s->x.across.size : 0;
    const char *x = image + (size ? row * s->x.row_stride : 0);
#define OR_PADDING(at) (at >= 0 && at < size ? x + (at) * stride : s->padding)
    for (ptrdiff_t i = 0, at = -s->x.across.before; i < s->width; i++, at += s->step) {
        for (; at >= 0 && at + gap < size && i < s->width - 1; i++, at += s->step)
            stage_pixel(how, element, x + at * stride, x + (at + gap) * stride, staged[i]);
        stage_pixel(how, element, OR_PADDING(at), OR_PADDING(at + gap), staged[i]);
    }
#undef OR_PADDING
}

INLINE vint combine(int how, vint total, vint x, const int32_t *weights) {
    if (how == GREATEST) return (vint)larger((vfloat)x, (vfloat)total) | ((vfloat)x != (vfloat)x);
    if (how == PAIRS) return dot_pairs(total, x, load(weights));
    return (vint)((vfloat)total + (vfloat)x * (vfloat)load(weights)); /* as NumPy rounds */
}

/* The results for ABREAST pixels, from `column` on. `top` is their first row in the ring. */
INLINE void slide_abreast(int how, int element, const sliding *s, axis h, const panel *ring,
                          ptrdiff_t top, ptrdiff_t column, const int32_t *weights, panel *sums) {
    const axis *down = &s->x.down;
    panel totals[ABREAST];
    UNROLLED for (int p = 0; p < ABREAST; p++)
        totals[p][0] = totals[p][1] = how == GREATEST ? (vint)load_floats(element, s->padding) : splat(0);
    for (ptrdiff_t j = 0; j < down->ksize; j++) {
        const ptrdiff_t row = (top + j * down->dilation) & (s->ring - 1);
        const panel *tap = ring + row * s->width + column * h.stride;
        for (ptrdiff_t i = h.ksize; i--; tap += h.dilation, weights += PANEL)
            UNROLLED for (int p = 0; p < ABREAST; p++)
                UNROLLED for (int v = 0; v < 2; v++)
                    totals[p][v] = combine(how, totals[p][v], tap[p * h.stride][v], weights + v * LANES);
        weights -= s->is_uniform ? h.ksize * PANEL : 0;
    }
    const int is_ready = element == FLOAT || how == PAIRS;
    UNROLLED for (int p = 0; p < ABREAST; p++)
        UNROLLED for (int v = 0; v < 2; v++)
            sums[p][v] = is_ready ? totals[p][v] : __builtin_convertvector((vfloat)totals[p][v], vint);
}

INLINE void slide_panel(int how, int element, const sliding *job, ptrdiff_t image, ptrdiff_t first,
                        ptrdiff_t channel, panel *ring) {
    const sliding s = *job; /* a copy, which no store can change */
    const axis h = s.words, down = s.x.down;
    const char *x = s.x.data + image * s.x.image_stride + channel * element;
    const int is_long = how == PAIRS && element == SHORT;
    const ptrdiff_t last = lesser(first + s.band, down.output) - 1;
    const ptrdiff_t own_weights = s.is_uniform ? 0 : channel * down.ksize * h.ksize;
    ptrdiff_t pixel = (image * down.output + first) * h.output, staged = 0, count = 0;
    panel sums[2 * RUN];
    for (ptrdiff_t row = first; row <= last; row++) {
        const ptrdiff_t top = row * down.stride, bottom = top + (down.ksize - 1) * down.dilation;
        for (staged = staged > top ? staged : top; staged <= bottom; staged++)
            stage_row(how, element, &s, x, staged - down.before,
                      ring + (staged & (s.ring - 1)) * s.width);
        for (ptrdiff_t column = 0; column < h.output; column += ABREAST) {
            for (int high = 0; high <= is_long; high++) {
                const int32_t *weights = s.weights[high] + own_weights;
                panel *y = sums + high * RUN + count;
                /* With a known window, neighbouring pixels share their loads. */
#define SLIDE(across) slide_abreast(how, element, &s, across, ring, top, column, weights, y)
#define CASE(terms, k, d) \
    if (how == terms && h.ksize == k && h.stride == 1 && h.dilation == d) \
        SLIDE(((axis){.ksize = k, .stride = 1, .dilation = d}))
                CASE(PAIRS, 2, 2);
                else CASE(PAIRS, 2, 1);
                else CASE(UNFUSED, 3, 1);
                else CASE(UNFUSED, 5, 1);
                else SLIDE(h);
#undef CASE
#undef SLIDE
            }
            count += lesser(ABREAST, h.output - column);
            if (count < BLOCK && (row < last || column + ABREAST < h.output)) continue;
            if (is_long) finish_long(8, &job->out, sums, pixel, count, channel);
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
        switch (s->x.element) { CASE(BYTE, PAIRS); CASE(SHORT, PAIRS); CASE(FLOAT, UNFUSED); }
#undef CASE
}
