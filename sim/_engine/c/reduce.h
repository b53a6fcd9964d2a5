/* Functions of lines of adjacent values. */

/* A key is a value above the distance from the line's end, so the first of equals is greatest. */
INLINE int32_t first_greatest(const uint8_t *line, int32_t length) {
    vint keys = {0}, left;
    UNROLLED for (int i = 0; i < LANES; i++) left[i] = length - i;
    for (int32_t i = 0; i < length; i += LANES, left -= LANES) {
        const vint key = (widen((const char *)line + i) << 23 | left) & (left > 0);
        keys = (vint)choose(key > keys, (vfloat)key, (vfloat)keys);
    }
    int32_t best = 0;
    _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) best = keys[i] > best ? keys[i] : best;
    return length - (best & 0x7FFFFF);
}

INLINE double sum_of(const float *line, ptrdiff_t length) {
    double sums[8] = {0}, total = 0;
    ptrdiff_t i = 0;
    for (; i + 8 <= length; i += 8)
        for (int lane = 0; lane < 8; lane++) sums[lane] += line[i + lane];
    for (; i < length; i++) total += line[i];
    for (int lane = 0; lane < 8; lane++) total += sums[lane];
    return total;
}

INLINE void softmax(const float *restrict line, float *restrict y, ptrdiff_t length, float beta) {
    float peaks[8], peak = line[0];
    for (int lane = 0; lane < 8; lane++) peaks[lane] = peak;
    ptrdiff_t i = 0;
    for (; i + 8 <= length; i += 8)
        for (int lane = 0; lane < 8; lane++)
            peaks[lane] = peaks[lane] > line[i + lane] ? peaks[lane] : line[i + lane];
    for (; i < length; i++) peak = peak > line[i] ? peak : line[i];
    for (int lane = 0; lane < 8; lane++) peak = peak > peaks[lane] ? peak : peaks[lane];
    for (i = 0; i < length; i++) y[i] = exp_of((line[i] - peak) * beta);
    const float share = (float)(1 / sum_of(y, length));
    for (i = 0; i < length; i++) y[i] *= share;
}

/* As sim/_arithmetic/normalization.py defines it. `table` has the power for each step below the peak.
   All the lines take each stage together, so that short ones need not wait for their own stores. */
INLINE void shader_softmax(int element, const reduction *r, ptrdiff_t first, ptrdiff_t lines, float *scratch) {
    const ptrdiff_t length = r->length, pitch = length + 4;
#define AT(i) (element == BYTE ? ((const uint8_t *)x)[i] : ((const int16_t *)x)[i])
    for (ptrdiff_t line = 0; line < lines; line++) {
        const char *x = r->x + (first + line) * length * element;
        float *powers = scratch + line * pitch;
        int32_t peak = INT16_MIN;
        for (ptrdiff_t i = 0; i < length; i++) peak = AT(i) > peak ? AT(i) : peak;
        for (ptrdiff_t i = 0; i < length; i++) powers[i] = r->table[peak - AT(i)];
        memset(powers + length, 0, 4 * sizeof *powers);
    }
#undef AT
    for (float *powers = scratch; powers < scratch + lines * pitch; powers += pitch) {
        float total = 0;
        for (const float *p = powers; p < powers + length; p += r->sums_in_fours ? 4 : 1)
            total += r->sums_in_fours ? (float)((double)p[0] + p[1] + p[2] + p[3]) : *p;
        powers[pitch - 1] = 1 / total;
    }
    for (ptrdiff_t line = 0; line < lines; line++)
        for (ptrdiff_t i = 0; i < length; i += PANEL) {
            const float *powers = scratch + line * pitch;
            panel stored;
            UNROLLED for (int v = 0; v < 2; v++) {
                const vfloat share = (vfloat)load(powers + i + v * LANES) * powers[pitch - 1];
                stored[v] = round_to_integers(share * r->gain + r->offset, r->least, INT16_MAX);
            }
            char *y = r->y + ((first + line) * length + i) * r->y_element;
            store_panel(r->y_element, y, stored, lesser(PANEL, length - i));
        }
}

/* Sixteen threads of a shader each sum their share. `offset` is the epsilon. */
INLINE void layer_norm(const reduction *r, const float *restrict x, float *restrict y) {
    typedef float threads __attribute__((vector_size(64)));
    threads sums = {0}, squares = {0};
    for (ptrdiff_t i = 0; i < r->length; i += 16) {
        threads some = {0};
        if (i + 16 <= r->length) memcpy(&some, x + i, sizeof some);
        else memcpy(&some, x + i, (r->length - i) * sizeof *x);
        sums += some, squares += some * some;
    }
    float sum = 0, square = 0;
    for (int i = 0; i < 16; i++) sum += sums[i], square += squares[i];
    const float share = 1.0f / r->length, mean = sum * share;
    const float inverse = 1 / __builtin_sqrt(square * share - mean * mean + r->offset);
    for (ptrdiff_t i = 0; i < r->length; i++) {
        const float gain = r->gamma[i] * inverse;
        y[i] = r->beta[i] - gain * mean + gain * x[i];
    }
}

static TARGET void reduce(const void *job, ptrdiff_t task, char *scratch) {
    const reduction r = *(const reduction *)job;
    const ptrdiff_t first = task * r.chunk, lines = lesser(r.chunk, r.count - first);
    float *powers = (float *)scratch;
    if (r.function == SHADER_SOFTMAX && r.x_element == BYTE) shader_softmax(BYTE, &r, first, lines, powers);
    else if (r.function == SHADER_SOFTMAX) shader_softmax(SHORT, &r, first, lines, powers);
    else for (ptrdiff_t i = first; i < first + lines; i++) {
        const void *x = r.x + i * r.length * r.x_element;
        void *y = r.y + i * (r.function < SOFTMAX ? 1 : r.length) * r.y_element;
        if (r.function == ARGMAX) *(int32_t *)y = first_greatest(x, r.length);
        else if (r.function == MEAN) *(float *)y = sum_of(x, r.length) / r.length;
        else if (r.function == SOFTMAX) softmax(x, y, r.length, r.gain);
        else layer_norm(&r, x, y);
    }
}
