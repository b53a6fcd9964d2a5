/* A convolution as a matrix product: a row for each pixel's window, times panels of weights.
   The windows overlap in a padded copy of the pixels that a task needs. */

enum { INTEGERS, PAIRS, FUSED, UNFUSED, GREATEST }; /* how terms are combined */

/* Append `count` values, or with no `x` the padding, and as many more as make whole vectors. */
INLINE char *append(int element, char *restrict row, const char *restrict x, vint padding,
                    ptrdiff_t count) {
    const int size = element == BYTE ? 4 / GROUP : element;
    for (ptrdiff_t i = 0; i < count * size; i += sizeof(vint)) {
        const vint words = !x ? padding : size == element ? load(x + i) : widen_pairs(x + i / size);
        memcpy(row + i, &words, sizeof words);
    }
    return row + count * size;
}

/* Copy what some pixels read, a line for each row of the kernel, and tell where each window starts. */
INLINE void stage(int element, const convolution *c, ptrdiff_t pixel, ptrdiff_t pixels, char *lines,
                  const char **starts) {
    const windows x = c->x;
    const axis h = x.across, v = x.down;
    const ptrdiff_t pitch = x.channels * (element == BYTE ? 4 / GROUP : element);
    const vint padding = splat(x.zero_point * (GROUP == 2 ? 0x10001u : 0x1010101u));
    ptrdiff_t column = pixel % h.output, row = pixel / h.output % v.output;
    for (ptrdiff_t image = pixel / h.output / v.output; pixels; column = 0) {
        const ptrdiff_t run = lesser(pixels, h.output - column), left = column * h.stride - h.before;
        const ptrdiff_t width = (run - 1) * h.stride + (h.ksize - 1) * h.dilation + 1;
        const ptrdiff_t before = left < 0 ? lesser(-left, width) : 0;
        const ptrdiff_t inside = lesser(h.size - left, width) - before;
        for (ptrdiff_t j = 0, down = row * v.stride - v.before; j < v.ksize; j++, down += v.dilation) {
            char *line = lines + j * c->line;
            ptrdiff_t rest = width;
            if (down >= 0 && down < v.size && inside > 0) {
                const char *source = x.data + image * x.image_stride + down * x.row_stride +
                                     (left + before) * x.pixel_stride;
                const ptrdiff_t together = x.pixel_stride == x.channels * element ? inside : 1;
                line = append(element, line, NULL, padding, before * x.channels);
                for (ptrdiff_t i = 0; i < inside; i += together)
                    line = append(element, line, source + i * x.pixel_stride, padding, together * x.channels);
                rest -= before + inside;
            }
            append(element, line, NULL, padding, rest * x.channels);
        }
        for (ptrdiff_t i = 0; i < run; i++) *starts++ = lines + i * h.stride * pitch;
        lines += width * pitch, pixels -= run;
        if (++row == v.output) row = 0, image++;
    }
}

/* What the shift of the weights takes from each window's products. */
INLINE void sum_windows(const convolution *c, const char **starts, ptrdiff_t count, int32_t *totals) {
    const ptrdiff_t whole = (c->adjacent - 1) & -sizeof(vint), words = pieces(c->adjacent, 4);
    vint last = {0};
    memset(&last, 1, c->adjacent - whole);
    for (ptrdiff_t r = 0; r < count; r++) {
        vint sums = {0};
        for (ptrdiff_t word = 0; word < c->depth; word += words) {
            const char *x = starts[r] + c->offsets[word];
            sums = dot(sums, load(x + whole), last);
            for (ptrdiff_t k = 0; k < whole; k += sizeof sums) sums = dot(sums, load(x + k), splat(0x1010101));
        }
        int32_t total = 0;
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) total += sums[i];
        totals[r] = total * c->shift;
    }
}

typedef struct {
    const char **starts;
    const int32_t *totals, *offsets, *weights;
    const uint8_t *carries;
    ptrdiff_t depth;
} product;

/* `height` rows by `width` vectors of sums, which stay in registers. Those of int16 carry their
   upper halves into the next RUN of `sums`, wherever they could overflow. */
INLINE void multiply_tile(int how, int height, int width, product p, ptrdiff_t first, panel *sums) {
    vint tile[TILE][2];
    vfloat real[TILE][2];
    const char *starts[TILE];
    UNROLLED for (int r = 0; r < height; r++) {
        starts[r] = p.starts[first + r];
        UNROLLED for (int v = 0; v < width; v++) {
            tile[r][v] = splat(how == INTEGERS && p.totals ? p.totals[first + r] : 0);
            real[r][v] = splat_float(0);
            if (how == PAIRS) sums[RUN + first + r][v] = splat(0);
        }
    }
    for (ptrdiff_t k = 0; k < p.depth; k++, p.weights += PANEL) {
        if (how == PAIRS && p.carries[k])
            UNROLLED for (int r = 0; r < height; r++)
                UNROLLED for (int v = 0; v < width; v++)
                    sums[RUN + first + r][v] += tile[r][v] >> 16, tile[r][v] &= 0xFFFF;
        const panel w = {load(p.weights), load(p.weights + LANES)};
        const ptrdiff_t offset = p.offsets[k];
        UNROLLED for (int r = 0; r < height; r++) {
            int32_t word;
            memcpy(&word, starts[r] + offset, sizeof word);
            const vint x = splat(word);
            UNROLLED for (int v = 0; v < width; v++)
                if (how == FUSED) real[r][v] = multiply_add((vfloat)x, (vfloat)w[v], real[r][v]);
                else if (how == UNFUSED) real[r][v] += (vfloat)x * (vfloat)w[v];
                else tile[r][v] = how == PAIRS ? dot_pairs(tile[r][v], x, w[v]) : dot(tile[r][v], x, w[v]);
        }
    }
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < width; v++)
            sums[first + r][v] = how < FUSED ? tile[r][v] : (vint)real[r][v];
}

INLINE void multiply_rows(int how, int width, product p, ptrdiff_t count, panel *sums) {
    ptrdiff_t r = 0;
    for (; r + TILE <= count; r += TILE) multiply_tile(how, TILE, width, p, r, sums);
    for (; r + TILE / 2 <= count; r += TILE / 2) multiply_tile(how, TILE / 2, width, p, r, sums);
    for (; r < count; r++) multiply_tile(how, 1, width, p, r, sums);
}

/* A function of its own, so that the tile has every register. */
static __attribute__((noinline)) TARGET void multiply(int how, int is_wide, const product *p,
                                                      ptrdiff_t count, panel *sums) {
#define CASE(k) \
    case k: return is_wide ? multiply_rows(k, 2, *p, count, sums) : multiply_rows(k, 1, *p, count, sums)
    switch (how) {
        CASE(INTEGERS); CASE(PAIRS); CASE(FUSED);
        default: multiply_rows(UNFUSED, 2, *p, count, sums);
    }
#undef CASE
}

static TARGET void convolve(const void *job, ptrdiff_t task, char *scratch) {
    const convolution *c = job;
    const int element = c->x.element;
    const int how = element == BYTE ? INTEGERS : element == SHORT ? PAIRS : c->is_unfused ? UNFUSED : FUSED;
    const ptrdiff_t parts = pieces(c->out.channels, c->span), blocks = pieces(c->pixels, BLOCK);
    const ptrdiff_t matrix = task / parts / blocks, within = task / parts % blocks * BLOCK;
    const ptrdiff_t pixel = matrix * c->pixels + within, count = lesser(BLOCK, c->pixels - within);
    const ptrdiff_t first = task % parts * c->span, end = lesser(first + c->span, c->out.channels);

    const char *starts[BLOCK];
    int32_t totals[BLOCK];
    if (element == BYTE) stage(BYTE, c, pixel, count, scratch, starts);
    else stage(element, c, pixel, count, scratch, starts);
    if (c->shift) sum_windows(c, starts, count, totals);

    panel sums[2 * RUN]; /* the lanes past the last channel hold anything */
    product p = {starts, c->shift ? totals : NULL, c->offsets, .depth = c->depth};
    for (ptrdiff_t channel = first; channel < end; channel += PANEL) {
        const ptrdiff_t word = (matrix * pieces(c->out.channels, PANEL) + channel / PANEL) * c->depth;
        p.weights = c->weights + word * PANEL;
        if (how == PAIRS) p.carries = c->carries + word;
        multiply(how, c->out.channels - channel > LANES, &p, count, sums);
        if (how == PAIRS) finish_long(16, &c->out, sums, pixel, count, channel);
        else finish(&c->out, sums, pixel, count, channel);
    }
}
