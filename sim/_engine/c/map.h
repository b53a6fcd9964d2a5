/* Copies and elementwise functions, between tensors with any strides. */

INLINE float calculate(int function, float a, float b) {
    switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MINIMUM: return (a < b) | (a != a) ? a : b;
    case MAXIMUM: return (a > b) | (a != a) ? a : b;
    case PRELU: return a > 0 ? a : b * a;
    case SQUARE_ROOT: return __builtin_sqrtf(a);
    case SIGMOID: return sigmoid_of(a);
    case TANH: return tanh_of(a);
    case ERF: return __builtin_erff(a);
    default: return a;
    }
}

INLINE uint8_t quantize(float scaled) {
    scaled = scaled > 0 ? scaled : 0; /* also a NaN */
    return (uint8_t)(int)((scaled < UINT8_MAX ? scaled : UINT8_MAX) + ROUNDER - ROUNDER);
}

INLINE void map_each(int function, const mapping *m, ptrdiff_t count, char *restrict y,
                     const char *a, const char *b, ptrdiff_t y_stride, ptrdiff_t a_stride,
                     ptrdiff_t b_stride) {
    const uint8_t *table = m->table;
    const float gain = m->gain, offset = m->offset;
    for (ptrdiff_t i = 0; i < count; i++, y += y_stride, a += a_stride, b += b_stride)
        switch (function) {
        case COPY_BYTE: *y = *a; break;
        case LOOK_UP: *y = table[(uint8_t)*a]; break;
        case LOOK_UP_PAIR: *y = table[(uint8_t)*a | (uint8_t)*b << 8]; break;
        case LOOK_UP_FLOAT: *(float *)y = ((const float *)table)[(uint8_t)*a]; break;
        case QUANTIZE: *y = quantize(*(const float *)a * gain + offset); break;
        default: *(float *)y = calculate(function, *(const float *)a, *(const float *)b);
        }
}

/* The usual strides get loops of their own, which the compiler can vectorize. */
INLINE void map_row(int function, const mapping *m, ptrdiff_t count, char *y, const char *a,
                    const char *b) {
    const int in = function == COPY_BYTE || (function >= LOOK_UP && function < QUANTIZE) ? 1 : 4;
    const int out = function == LOOK_UP_FLOAT || function == COPY_FLOAT || function >= ADD ? 4 : 1;
    const int is_binary = function == LOOK_UP_PAIR || (function >= ADD && function <= PRELU);
    const ptrdiff_t y_stride = m->y.stride[0], a_stride = m->a.stride[0], b_stride = m->b.stride[0];
    if (y_stride == out && a_stride == in && (!is_binary || !b_stride))
        map_each(function, m, count, y, a, b, out, in, 0);
    else if (y_stride == out && a_stride == in && b_stride == in && is_binary)
        map_each(function, m, count, y, a, b, out, in, in);
    else if (y_stride == out && !a_stride && function <= COPY_FLOAT)
        map_each(function, m, count, y, a, b, out, 0, 0);
    else
        map_each(function, m, count, y, a, b, y_stride, a_stride, b_stride);
}

INLINE void map_chunk(int function, const mapping *m, ptrdiff_t start) {
    ptrdiff_t index[RANK], y = 0, a = 0, b = 0, rest = start;
    for (int d = 0; d < m->rank; rest /= m->size[d++]) {
        index[d] = rest % m->size[d];
        y += index[d] * m->y.stride[d], a += index[d] * m->a.stride[d];
        b += index[d] * m->b.stride[d];
    }
    for (ptrdiff_t left = lesser(m->chunk, m->count - start); left;) {
        ptrdiff_t move = lesser(left, m->size[0] - index[0]);
        map_row(function, m, move, m->y.data + y, m->a.data + a, m->b.data + b);
        left -= move;
        for (int d = 0, carries = 1; carries && d < m->rank; d++, move = 1) {
            carries = index[d] + move == m->size[d];
            move = carries ? -index[d] : move;
            index[d] += move;
            y += move * m->y.stride[d], a += move * m->a.stride[d], b += move * m->b.stride[d];
        }
    }
}

static TARGET void map(const void *job, ptrdiff_t task, char *scratch) {
    const mapping *m = job;
#define CASE(function) case function: map_chunk(function, m, task * m->chunk); break
    switch (m->function) {
        CASE(COPY_BYTE); CASE(COPY_FLOAT); CASE(LOOK_UP); CASE(LOOK_UP_FLOAT); CASE(LOOK_UP_PAIR);
        CASE(QUANTIZE);
        CASE(ADD); CASE(SUBTRACT); CASE(MULTIPLY); CASE(DIVIDE); CASE(MINIMUM);
        CASE(MAXIMUM); CASE(PRELU); CASE(SQUARE_ROOT); CASE(SIGMOID); CASE(TANH); CASE(ERF);
    }
#undef CASE
}
