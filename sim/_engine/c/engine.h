/* What Python and C share. cffi reads this file too, so it has no directives.

   A tensor holds bytes, which are 8-bit values counted from their type's least, or int16, or
   floats. The size of an element tells which.
   Kernels read up to SLACK bytes past a tensor's end, and check nothing: Python has. */

enum { BLOCK = 48, RANK = 8, SLACK = 256 };
enum { BYTE = 1, SHORT = 2, FLOAT = 4 };

typedef struct {
    ptrdiff_t size, output, ksize, stride, dilation, before;
} axis;

/* Windows on channel-last images. Strides are in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t image_stride, row_stride, pixel_stride, images, channels;
    axis down, across;
    int element, zero_point;
} windows;

/* How sums become the output. sim/_arithmetic defines each kind. */
enum { CORE, SHADER, STREAM, HALF, REAL, SLOPES, ADDER, STREAM_ADDER };
typedef struct {
    int kind;
    const uint8_t *needs_double; /* for each panel: whether float32 would round */
    char *y;                     /* pixels, one after another */
    int element;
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

/* A task is BLOCK pixels by `span` channels. Each matrix of weights serves `pixels` of them. */
typedef struct {
    windows x;
    epilogue out;
    const int32_t *weights; /* [matrix][panel][depth][channel] */
    const int32_t *offsets; /* [depth]: of each word of a window, in the scratch */
    const uint8_t *carries; /* [panel][depth]: whether the sums of int16 must make room first */
    ptrdiff_t depth, span, pixels;
    ptrdiff_t line;     /* the scratch's bytes for each row of the kernel */
    ptrdiff_t adjacent; /* so many of a window's values lie together, and fill whole words */
    int shift;          /* what was taken off each weight to fit it in 8 bits */
    int is_unfused;     /* whether a product of floats is rounded before it is added */
} convolution;

/* A depthwise convolution or a pool. A task is `band` rows by `span` channels. */
typedef struct {
    windows x;
    epilogue out;
    const int32_t *weights[2]; /* [panel][row][word][channel]; for int16, two planes */
    const char *padding;       /* a panel of the input's elements */
    axis words;                /* the window across a row of the scratch */
    ptrdiff_t step;            /* the pixels from one word there to the next */
    ptrdiff_t ring, width;     /* the rows, a power of two, and the words of each */
    ptrdiff_t band, span;
    int is_uniform;            /* whether one row of weights serves all rows and panels */
    int is_maximum;
} sliding;

enum {
    COPY, LOOK_UP, LOOK_UP_PAIR,
    AFFINE, SHADER_SUM, CORE_SUM, PRODUCT, SHORT_PRODUCT,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, PRELU, SQUARE_ROOT, SIGMOID, TANH, ERF
};
typedef struct {
    char *data;
    ptrdiff_t stride[RANK]; /* in bytes, innermost first */
    int element;
    float zero_point, gain;
} strided;

/* y = function(a, b). A task is `chunk` elements. */
typedef struct {
    int function, rank;
    ptrdiff_t size[RANK], count, chunk;
    strided y, a, b;
    const void *table;
    float bias, offset, least, most;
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
enum { ARGMAX, MEAN, SOFTMAX, SHADER_SOFTMAX, LAYER_NORM };
typedef struct {
    int function, x_element, y_element;
    const char *x;
    char *y;
    ptrdiff_t count, length, chunk;
    float gain, offset, least;
    const float *table, *gamma, *beta;
    int sums_in_fours;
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
    uint32_t taken; /* a bit for each part of a step */
    uint32_t done;
} progress;

/* Those that this processor has, the fastest first, and then null. */
const instruction_set *vx_instruction_set(int index);

/* Up to so many threads call this with one `shared`, which starts as zeros for each step. */
void vx_run(const step *steps, ptrdiff_t count, progress *shared, int thread, int threads, char *scratch);
