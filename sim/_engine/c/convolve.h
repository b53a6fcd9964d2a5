/* A convolution as a matrix product: a row for each pixel's window, times panels of weights.
   int16 is two planes of bytes on either side, and so four products. */

enum { INTEGERS, FUSED, UNFUSED, GREATEST }; /* how terms are combined */

typedef struct {
    const char *data;
    ptrdiff_t stride;
} matrix;

/* A vector of a row: floats, or bytes as `dot` takes them. `high` picks a byte of each int16. */
INLINE vint load_operands(int element, int high, const char *x) {
    typedef uint16_t vpairs __attribute__((vector_size(sizeof(vint))));
    if (element != SHORT) return element == BYTE && GROUP == 2 ? widen_pairs(x) : load(x);
    vbytes halves[2];
    for (int v = 0; v < GROUP / 2; v++) {
        const vpairs picked = ((vpairs)load(x + v * sizeof(vint)) ^ 0x8000) >> 8 * high & 255;
        if (GROUP == 2) return (vint)picked;
        halves[v] = __builtin_convertvector(picked, vbytes);
    }
    return join(halves[0], halves[1]);
}

/* Append `count` values, or with no `x` the padding, and as many more as make whole vectors. */
INLINE char *append(int element, int high, char *restrict row, const char *restrict x, vint padding,
                    ptrdiff_t count) {
    const int size = element == FLOAT ? 4 : 4 / GROUP;
    for (ptrdiff_t i = 0; i < count * size; i += sizeof(vint)) {
        const vint words = x ? load_operands(element, high, x + i / size * element) : padding;
        memcpy(row + i, &words, sizeof words);
    }
    return row + count * size;
}

/* Copy the windows of some pixels into rows of `depth` words. */
INLINE void gather(int element, int high, const windows *source, ptrdiff_t pixel, ptrdiff_t pixels,
                   int32_t *rows, ptrdiff_t depth) {
    const windows x = *source;
    const axis h = x.across, v = x.down;
    const int is_dense = h.dilation == 1 && x.pixel_stride == x.channels * element;
    const uint32_t zero = element == SHORT ? 128 * high : x.zero_point;
    const vint padding = splat(zero * (GROUP == 2 ? 0x10001u : 0x1010101u));
    ptrdiff_t column = pixel % h.output, line = pixel / h.output % v.output;
    const char *image = x.data + pixel / h.output / v.output * x.image_stride;
    for (; pixels--; rows += depth) {
        const ptrdiff_t left = column * h.stride - h.before, top = line * v.stride - v.before;
        const int is_whole = is_dense && left >= 0 && left + h.ksize <= h.size;
        char *row = (char *)rows;
        for (ptrdiff_t j = 0, down = top; j < v.ksize; j++, down += v.dilation) {
            const ptrdiff_t start = down * x.row_stride;
            if (down < 0 || down >= v.size)
                row = append(element, high, row, NULL, padding, h.ksize * x.channels);
            else if (is_whole)
                row = append(element, high, row, image + start + left * x.pixel_stride, padding,
                             h.ksize * x.channels);
            else
                for (ptrdiff_t i = 0, at = left; i < h.ksize; i++, at += h.dilation) {
                    const char *tap = at < 0 || at >= h.size ? NULL : image + start + at * x.pixel_stride;
                    row = append(element, high, row, tap, padding, x.channels);
                }
        }
        if (++column == h.output && (column = 0, ++line == v.output))
            line = 0, image += pixels ? x.image_stride : 0;
    }
}

/* The sum of each row's bytes, by which the shift of the weights changes its products. */
INLINE void sum_rows(matrix rows, ptrdiff_t count, ptrdiff_t taps, int32_t *totals) {
    const ptrdiff_t whole = (taps - 1) & -sizeof(vint);
    vint last = {0};
    memset(&last, 1, taps - whole);
    for (ptrdiff_t r = 0; r < count; r++, rows.data += rows.stride) {
        vint sums = dot(splat(0), load(rows.data + whole), last);
        for (ptrdiff_t k = 0; k < whole; k += sizeof sums)
            sums = dot(sums, load(rows.data + k), splat(0x1010101));
        int32_t total = 0;
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) total += sums[i];
        totals[r] = total;
    }
}

/* `height` rows by `width` vectors of sums, which stay in registers. */
INLINE void multiply_tile(int how, int height, int width, matrix rows, ptrdiff_t first,
                          plane weights, ptrdiff_t depth, const int32_t *totals, panel *sums) {
    vint tile[TILE][2];
    vfloat real[TILE][2];
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < width; v++) {
            tile[r][v] = splat(GROUP == 4 && weights.shift ? totals[first + r] * weights.shift : 0);
            real[r][v] = splat_float(0);
        }
    const char *row = rows.data + first * rows.stride;
    for (; depth--; weights.words += PANEL, row += 4) {
        const panel w = {load(weights.words), load(weights.words + LANES)};
        UNROLLED for (int r = 0; r < height; r++) {
            int32_t word;
            memcpy(&word, row + r * rows.stride, sizeof word);
            const vint x = splat(word);
            UNROLLED for (int v = 0; v < width; v++)
                if (how == FUSED) real[r][v] = multiply_add((vfloat)x, (vfloat)w[v], real[r][v]);
                else if (how == UNFUSED) real[r][v] += (vfloat)x * (vfloat)w[v];
                else tile[r][v] = dot(tile[r][v], x, w[v]);
        }
    }
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int v = 0; v < 2; v++)
            sums[first + r][v] = v >= width ? splat(0) : how == INTEGERS ? tile[r][v] : (vint)real[r][v];
}

INLINE void multiply_rows(int how, int width, ptrdiff_t count, matrix rows, plane weights,
                          ptrdiff_t depth, const int32_t *totals, panel *sums) {
    ptrdiff_t r = 0;
    for (; r + TILE <= count; r += TILE) multiply_tile(how, TILE, width, rows, r, weights, depth, totals, sums);
    for (; r + 2 <= count; r += 2) multiply_tile(how, 2, width, rows, r, weights, depth, totals, sums);
    if (r < count) multiply_tile(how, 1, width, rows, r, weights, depth, totals, sums);
}

/* A function of its own, so that the tile has every register. */
static __attribute__((noinline)) TARGET void multiply(const convolution *c, plane weights,
                                                      ptrdiff_t channel, ptrdiff_t count, matrix rows,
                                                      const int32_t *totals, panel *sums) {
    const int is_float = c->x.element == FLOAT, is_wide = c->out.channels - channel > LANES;
    weights.words += channel * c->depth;
    if (c->is_unfused) multiply_rows(UNFUSED, 2, count, rows, weights, c->depth, totals, sums);
    else if (is_float && is_wide) multiply_rows(FUSED, 2, count, rows, weights, c->depth, totals, sums);
    else if (is_float) multiply_rows(FUSED, 1, count, rows, weights, c->depth, totals, sums);
    else if (is_wide) multiply_rows(INTEGERS, 2, count, rows, weights, c->depth, totals, sums);
    else multiply_rows(INTEGERS, 1, count, rows, weights, c->depth, totals, sums);
}

static TARGET void convolve(const void *job, ptrdiff_t task, char *scratch) {
    const convolution *c = job;
    const windows *x = &c->x;
    const ptrdiff_t parts = pieces(c->out.channels, c->span), blocks = pieces(c->pixels, BLOCK);
    const ptrdiff_t group = task / parts / blocks, within = task / parts % blocks * BLOCK;
    const ptrdiff_t pixel = group * c->pixels + within, count = lesser(BLOCK, c->pixels - within);
    const ptrdiff_t first = task % parts * c->span, end = lesser(first + c->span, c->out.channels);
    plane weights = c->weights[0];
    weights.words += group * pieces(c->out.channels, PANEL) * PANEL * c->depth;

    matrix rows[2];
    int32_t totals[2][BLOCK];
    for (int high = 0; high <= (x->element == SHORT); high++) {
        int32_t *copy = (int32_t *)scratch + high * (BLOCK * c->depth + LANES);
        rows[high] = (matrix){(char *)copy, 4 * c->depth};
        if (c->is_direct) rows[0] = (matrix){x->data + pixel * x->pixel_stride, x->pixel_stride};
        else if (x->element == FLOAT) gather(FLOAT, 0, x, pixel, count, copy, c->depth);
        else if (x->element == BYTE) gather(BYTE, 0, x, pixel, count, copy, c->depth);
        else gather(SHORT, high, x, pixel, count, copy, c->depth);
        if (weights.shift || c->weights[1].shift)
            sum_rows(rows[high], count, x->down.ksize * x->across.ksize * x->channels, totals[high]);
    }

    panel sums[4 * RUN];
    for (ptrdiff_t channel = first; channel < end; channel += PANEL) {
        multiply(c, weights, channel, count, rows[0], totals[0], sums);
        if (x->element != SHORT) {
            finish(&c->out, sums, pixel, count, channel);
            continue;
        }
        multiply(c, weights, channel, count, rows[1], totals[1], sums + RUN);
        multiply(c, c->weights[1], channel, count, rows[1], totals[1], sums + 2 * RUN);
        multiply(c, c->weights[1], channel, count, rows[0], totals[0], sums + 3 * RUN);
        for (ptrdiff_t r = 0; r < count; r++)
            UNROLLED for (int v = 0; v < 2; v++) sums[RUN + r][v] += sums[3 * RUN + r][v];
        finish_long(3, &c->out, sums, pixel, count, channel);
    }
}
