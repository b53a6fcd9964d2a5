/* What Python and C share. cffi reads this file too, so it has no directives.

   A tensor holds bytes, which are 8-bit values counted from their type's least, or floats.
   Kernels read up to SLACK bytes past a tensor's end, and check nothing: Python has. */

enum { BLOCK = 48, RANK = 8, SLACK = 256 };

typedef struct {
    ptrdiff_t size, output, ksize, stride, dilation, before;
} axis;

/* Windows on channel-last images. Strides are in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t image_stride, row_stride, pixel_stride, images, channels;
    axis down, across;
    int is_float, zero_point;
} windows;

/* How sums become the output. sim/_arithmetic defines each kind. */
enum { CORE, SHADER, STREAM, HALF, REAL, SLOPES, ADDER, STREAM_ADDER };
typedef struct {
    int kind;
    int is_narrow; /* whether float32 is enough */
    char *y;       /* pixels, one after another */
    ptrdiff_t channels;
    const int32_t *bias; /* these have a value for each channel, in whole panels */
    const float *multiplier, *offset;
    float least, most, zero_point;
    double to_half;
    double low, high; /* the range that the layer alone would have had */
    const double *negative, *floor;
    const char *residual;
    double gain, constant;
    int relu_first;
} epilogue;

/* A task is BLOCK pixels by `span` channels. */
typedef struct {
    windows x;
    epilogue out;
    const int32_t *weights; /* [panel][depth][channel], in words of 32 bits */
    ptrdiff_t depth, span;
    int shift; /* what was taken off each weight to fit it in 8 bits */
} convolution;

/* A depthwise convolution or a pool. A task is `band` rows by `span` channels. */
typedef struct {
    windows x;
    epilogue out;
    const float *weights; /* [panel][tap][channel] */
    ptrdiff_t panel_stride, tap_stride, band, span;
    ptrdiff_t ring, width; /* the rows, a power of two, and the pixels that the scratch holds */
    float padding;
    int is_maximum;
} sliding;

enum {
    COPY_BYTE, COPY_FLOAT, LOOK_UP, LOOK_UP_FLOAT, LOOK_UP_PAIR, QUANTIZE,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, PRELU, SQUARE_ROOT, SIGMOID, TANH, ERF
};
typedef struct {
    char *data;
    ptrdiff_t stride[RANK]; /* in bytes, innermost first */
} strided;

/* y = function(a, b). A task is `chunk` elements. */
typedef struct {
    int function, rank;
    ptrdiff_t size[RANK], count, chunk;
    strided y, a, b;
    const void *table;
    float gain, offset;
} mapping;

/* A task is `band` rows of the output. `x` gives the input, and the output's size. */
enum { NEAREST, BILINEAR, BILINEAR_IN_HALVES, SHORT_WEIGHTS };
typedef struct {
    int method;
    windows x;
    char *y;
    const int32_t *rows, *columns; /* the two sources of each */
    const float *down, *across;    /* the second one's share */
    const uint32_t *weights;       /* four for each pixel, in units of 2^-24 */
    float gain, zero_point;
    ptrdiff_t band;
} resizing;

/* A function of each line of adjacent values. A task is `chunk` lines. */
enum { ARGMAX, MEAN, SOFTMAX };
typedef struct {
    int function;
    const char *x;
    char *y;
    ptrdiff_t count, length, chunk;
    float beta;
} reduction;

typedef void (*kernel)(const void *job, ptrdiff_t task, char *scratch);

typedef struct {
    const char *name;
    int panel;        /* channels that go through the registers together */
    int group;        /* 8-bit weights in a word: 4, or 2 that are widened */
    int least_weight; /* with a group of 4 */
    kernel convolve, slide, map, resize, reduce;
} instruction_set;

typedef struct {
    kernel run;
    const void *job;
    ptrdiff_t tasks;
} step;

typedef struct {
    ptrdiff_t taken, done;
} progress;

/* Those that this processor has, the fastest first, and then null. */
const instruction_set *vx_instruction_set(int index);

/* Any number of threads may call this with one `shared`, which starts as zeros. */
void vx_run(const step *steps, ptrdiff_t count, progress *shared, char *scratch);
