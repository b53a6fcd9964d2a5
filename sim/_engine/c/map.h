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
INLINE vfloat calculate(int function, int out, const mapping *m, vfloat a, vfloat b) {
    switch (function) {
    case AFFINE: return out == FLOAT ? a * m->a.gain : a * m->a.gain + m->offset;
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

/* `rows` rows of `count` elements. */
typedef struct {
    ptrdiff_t count, rows;
    char *y;
    const char *a, *b;
} tile;

#define EACH_ROW(m, t) \
    for (; t.rows--; t.y += m->y.stride[1], t.a += m->a.stride[1], t.b += m->b.stride[1])

/* An `element` of 0 stands for any, with any stride. */
INLINE void read_panel(int element, const strided *from, const char *x, ptrdiff_t i, ptrdiff_t count,
                       vfloat *values) {
    const ptrdiff_t size = element ? element : from->element, stride = element ? element : from->stride[0];
    panel gathered;
    x += i * stride;
    if (!stride) {
        values[0] = values[1] = splat_float(load_floats(size, x)[0] - from->zero_point);
        return;
    }
    if (stride != size) {
        gathered[0] = gathered[1] = splat(0);
        copy_apart(size, count, (char *)gathered, size, x, stride);
        x = (const char *)gathered;
    }
    UNROLLED for (int v = 0; v < 2; v++) values[v] = load_floats(size, x + v * LANES * size) - from->zero_point;
}

INLINE void calculate_tile(int function, int in, int out, const mapping *m, tile t) {
    const ptrdiff_t size = out ? out : function >= ADD ? FLOAT : m->y.element;
    const ptrdiff_t stride = out ? out : m->y.stride[0];
    EACH_ROW(m, t) for (ptrdiff_t i = 0; i < t.count; i += PANEL) {
        const ptrdiff_t some = lesser(PANEL, t.count - i);
        vfloat first[2], second[2] = {0};
        panel results, packed;
        read_panel(in, &m->a, t.a, i, some, first);
        if (function > AFFINE && function <= PRELU) read_panel(in, &m->b, t.b, i, some, second);
        UNROLLED for (int v = 0; v < 2; v++) {
            const vfloat real = calculate(function, size, m, first[v], second[v]);
            results[v] = size == FLOAT ? (vint)real : round_to_integers(real, m->least, m->most);
        }
        store_panel(size, stride != size ? (char *)packed : t.y + i * size, results, some);
        if (stride != size) copy_apart(size, some, t.y + i * stride, stride, (char *)packed, size);
    }
}

INLINE void look_up_each(int function, int in, int out, const mapping *m, tile t) {
    EACH_ROW(m, t) _Pragma("GCC unroll 4") for (ptrdiff_t i = 0; i < t.count; i++) {
        const char *a = t.a + i * m->a.stride[0];
        ptrdiff_t index = in == SHORT ? *(const int16_t *)a - INT16_MIN : (uint8_t)*a;
        if (function == LOOK_UP_PAIR) index |= (uint8_t)t.b[i * m->b.stride[0]] << 8;
        memcpy(t.y + i * m->y.stride[0], (const char *)m->table + index * out, out);
    }
}

INLINE void map_tile(int function, const mapping *m, tile t) {
    const int in = m->a.element, out = m->y.element;
    const int is_dense = m->y.stride[0] == out && m->a.stride[0] == in && m->b.stride[0] == in &&
                         m->b.element == in;
    if (function >= AFFINE) {
#define CASE(is_usual, from, to) \
    if ((is_usual) && is_dense && in == from && out == to) return calculate_tile(function, from, to, m, t)
        CASE(function < SHORT_PRODUCT, BYTE, BYTE); CASE(function < ADD, SHORT, SHORT);
        CASE(function == AFFINE, BYTE, FLOAT); CASE(function == AFFINE, FLOAT, BYTE);
#undef CASE
        calculate_tile(function, 0, 0, m, t);
    } else if (is_dense && (function == COPY || (function == LOOK_UP && in == BYTE && out == BYTE)))
        EACH_ROW(m, t) for (ptrdiff_t i = 0; i < t.count * out; i += sizeof(vint)) {
            const vint bytes = function == COPY ? load(t.a + i) : look_up(m->table, load(t.a + i));
            store(t.y + i, bytes, lesser(sizeof bytes, t.count * out - i));
        }
    else if (function == COPY)
        EACH_ROW(m, t) copy_apart(out, t.count, t.y, m->y.stride[0], t.a, m->a.stride[0]);
#define CASE(from, to) \
    else if (in == from && out == to && (from == BYTE || function == LOOK_UP)) \
        look_up_each(function, from, to, m, t)
    CASE(BYTE, BYTE); CASE(BYTE, SHORT); CASE(BYTE, FLOAT);
    CASE(SHORT, BYTE); CASE(SHORT, SHORT); CASE(SHORT, FLOAT);
#undef CASE
}

static TARGET void map(const void *job, ptrdiff_t task, char *scratch) {
    const mapping copy = *(const mapping *)job, *m = &copy; /* which no store can change */
    const ptrdiff_t end = lesser((task + 1) * m->chunk, m->count);
    for (ptrdiff_t at = task * m->chunk; at < end;) {
        tile t = {lesser(end - at, m->size[0] - at % m->size[0]), 1, m->y.data, m->a.data, m->b.data};
        for (ptrdiff_t d = 0, rest = at; d < m->rank; rest /= m->size[d++]) {
            const ptrdiff_t index = rest % m->size[d];
            t.y += index * m->y.stride[d], t.a += index * m->a.stride[d], t.b += index * m->b.stride[d];
            if (d == 1 && t.count == m->size[0]) t.rows = lesser((end - at) / t.count, m->size[1] - index);
        }
        at += t.count * t.rows;
#define CASE(function) case function: map_tile(function, m, t); break
        switch (m->function) {
            CASE(COPY); CASE(LOOK_UP); CASE(LOOK_UP_PAIR);
            CASE(AFFINE); CASE(SHADER_SUM); CASE(CORE_SUM); CASE(PRODUCT); CASE(SHORT_PRODUCT);
            CASE(ADD); CASE(SUBTRACT); CASE(MULTIPLY); CASE(DIVIDE); CASE(MINIMUM);
            CASE(MAXIMUM); CASE(PRELU); CASE(SQUARE_ROOT); CASE(SIGMOID); CASE(TANH); CASE(ERF);
        }
#undef CASE
    }
}
