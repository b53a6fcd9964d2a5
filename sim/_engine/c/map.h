/* Copies and elementwise functions, between tensors with any strides. */

#define EACH_LANE(function, x) \
    _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) x[i] = function(x[i]); \
    return x

/* A product of int16 as a shader's float32 holds it: ties round upwards. */
INLINE vfloat short_product(vfloat a, vfloat b) {
    const vint exact = __builtin_convertvector(a, vint) * __builtin_convertvector(b, vint);
    const vfloat near = to_floats(exact);
    const vint lost = exact - __builtin_convertvector(near, vint);
    const vfloat above = to_floats(exact + lost);
    return choose((lost > 0) & (__builtin_convertvector(above, vint) == exact + lost), above, near);
}

/* Integers come without their zero points, and leave with theirs. */
INLINE vfloat calculate(int function, const mapping *m, vfloat a, vfloat b) {
    switch (function) {
    case AFFINE: return m->y.element == FLOAT ? a * m->a.gain : a * m->a.gain + m->offset;
    case SHADER_SUM: return a * m->a.gain + m->offset + b * m->b.gain;
    case CORE_SUM:
        a = a * m->a.gain + b * m->b.gain + m->bias;
        return round_product(a, splat_float(m->y.gain), 0) - ROUNDER + m->offset;
    case PRODUCT: return (a * b + m->bias) * m->y.gain + m->offset;
    case SHORT_PRODUCT: return short_product(a, b) * m->y.gain;
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MINIMUM: return choose((a < b) | (a != a), a, b);
    case MAXIMUM: return choose((a > b) | (a != a), a, b);
    case PRELU: return choose(a > 0, a, b * a);
    case SQUARE_ROOT: EACH_LANE(__builtin_sqrtf, a);
    case SIGMOID: EACH_LANE(sigmoid_of, a);
    case TANH: EACH_LANE(tanh_of, a);
    default: EACH_LANE(__builtin_erff, a);
    }
}

INLINE void copy_each(int element, ptrdiff_t count, char *y, ptrdiff_t y_stride, const char *x,
                      ptrdiff_t x_stride) {
    for (; count--; y += y_stride, x += x_stride) memcpy(y, x, element);
}

static TARGET void copy_apart(int element, ptrdiff_t count, char *y, ptrdiff_t y_stride,
                              const char *x, ptrdiff_t x_stride) {
    if (element == BYTE) copy_each(BYTE, count, y, y_stride, x, x_stride);
    else if (element == SHORT) copy_each(SHORT, count, y, y_stride, x, x_stride);
    else copy_each(FLOAT, count, y, y_stride, x, x_stride);
}

INLINE void read_panel(const strided *from, const char *x, ptrdiff_t count, vfloat *values) {
    const int element = from->element;
    panel gathered;
    if (!from->stride[0]) {
        values[0] = values[1] = splat_float(load_floats(element, x)[0] - from->zero_point);
        return;
    }
    if (from->stride[0] != element) {
        gathered[0] = gathered[1] = splat(0);
        copy_apart(element, count, (char *)gathered, element, x, from->stride[0]);
        x = (const char *)gathered;
    }
    UNROLLED for (int v = 0; v < 2; v++)
        values[v] = load_floats(element, x + v * LANES * element) - from->zero_point;
}

INLINE void calculate_row(int function, const mapping *m, ptrdiff_t count, char *y, const char *a,
                          const char *b) {
    const int element = m->y.element, is_apart = m->y.stride[0] != element;
    for (ptrdiff_t i = 0; i < count; i += PANEL) {
        const ptrdiff_t some = lesser(PANEL, count - i);
        vfloat first[2], second[2] = {0};
        panel results, packed;
        read_panel(&m->a, a + i * m->a.stride[0], some, first);
        if (function > AFFINE && function <= PRELU) read_panel(&m->b, b + i * m->b.stride[0], some, second);
        UNROLLED for (int v = 0; v < 2; v++) {
            const vfloat real = calculate(function, m, first[v], second[v]);
            results[v] = function >= ADD || element == FLOAT ? (vint)real : round_to_integers(real, m->least);
        }
        store_panel(function >= ADD ? FLOAT : element, is_apart ? (char *)packed : y + i * element, results, some);
        if (is_apart) copy_apart(element, some, y + i * m->y.stride[0], m->y.stride[0], (char *)packed, element);
    }
}

INLINE void look_up_each(int function, int in, int out, const mapping *m, ptrdiff_t count, char *y,
                         const char *a, const char *b) {
    for (; count--; y += m->y.stride[0], a += m->a.stride[0], b += m->b.stride[0]) {
        ptrdiff_t index = in == SHORT ? *(const int16_t *)a - INT16_MIN : (uint8_t)*a;
        if (function == LOOK_UP_PAIR) index |= (uint8_t)*b << 8;
        memcpy(y, (const char *)m->table + index * out, out);
    }
}

INLINE void map_row(int function, const mapping *m, ptrdiff_t count, char *y, const char *a,
                    const char *b) {
    const int in = m->a.element, out = m->y.element;
    const int is_dense = m->y.stride[0] == out && m->a.stride[0] == in;
    if (function >= AFFINE)
        calculate_row(function, m, count, y, a, b);
    else if (is_dense && (function == COPY || (function == LOOK_UP && in == BYTE && out == BYTE)))
        for (ptrdiff_t i = 0; i < count * out; i += sizeof(vint)) {
            const vint bytes = function == COPY ? load(a + i) : look_up(m->table, load(a + i));
            store(y + i, bytes, lesser(sizeof bytes, count * out - i));
        }
    else if (function == COPY)
        copy_apart(out, count, y, m->y.stride[0], a, m->a.stride[0]);
#define CASE(from, to) \
    else if (in == from && out == to) look_up_each(function, from, to, m, count, y, a, b)
    CASE(BYTE, BYTE); CASE(BYTE, SHORT); CASE(BYTE, FLOAT);
    CASE(SHORT, BYTE); CASE(SHORT, SHORT); CASE(SHORT, FLOAT);
#undef CASE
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
    const mapping copy = *(const mapping *)job, *m = &copy; /* which no store can change */
#define CASE(function) case function: map_chunk(function, m, task * m->chunk); break
    switch (m->function) {
        CASE(COPY); CASE(LOOK_UP); CASE(LOOK_UP_PAIR);
        CASE(AFFINE); CASE(SHADER_SUM); CASE(CORE_SUM); CASE(PRODUCT); CASE(SHORT_PRODUCT);
        CASE(ADD); CASE(SUBTRACT); CASE(MULTIPLY); CASE(DIVIDE); CASE(MINIMUM);
        CASE(MAXIMUM); CASE(PRELU); CASE(SQUARE_ROOT); CASE(SIGMOID); CASE(TANH); CASE(ERF);
    }
#undef CASE
}
