/* What both runtimes share: the checks of the file, the buffers and the state. */
#define _POSIX_C_SOURCE 200809L
#include "vxrt.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = 12 };

int vxrt_fail(vxrt_network *network, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(network->error, sizeof network->error, format, arguments);
    va_end(arguments);
    return -1;
}

int vxrt_check_device(vxrt_network *network, const char *device) {
#ifdef VXRT_DEVICE
    device = VXRT_DEVICE;
#endif
    if (access(device, F_OK))
        return vxrt_fail(network, "there is no NPU at %s; load its kernel module", device);
    if (access(device, R_OK | W_OK))
        return vxrt_fail(network, "this user may not read and write %s; join its group", device);
    return 0;
}

static uint32_t word_at(const unsigned char *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static uint32_t crc32(const unsigned char *bytes, size_t count) {
    uint32_t table[256], crc = 0xFFFFFFFF;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320;
    }
    while (count--) crc = crc >> 8 ^ table[(crc ^ *bytes++) & 255];
    return ~crc;
}

/* One byte more than expected, so that a longer file shows. */
static int read_binary(vxrt_network *network, const char *path, size_t *size) {
    const size_t most = (size_t)network->model->bytes + 1;
    FILE *file = fopen(path, "rb");
    if (!file) return vxrt_fail(network, "cannot open %s: %s", path, strerror(errno));
    network->binary = malloc(most);
    *size = network->binary ? fread(network->binary, 1, most, file) : 0;
    const int failed = !network->binary || ferror(file), cause = errno;
    fclose(file);
    return failed ? vxrt_fail(network, "cannot read %s: %s", path, strerror(cause)) : 0;
}

/* The drivers check next to nothing in a binary, and abort on a bad one. */
static int check_binary(vxrt_network *network, const char *path, size_t size) {
    const vxrt_model *model = network->model;
    uint32_t chip_id = 0, newest = 0;
    if (size >= 4 && memcmp(network->binary, "VPMN", 4))
        return vxrt_fail(network, "%s is no network binary; give the project's model.nb", path);
    if (size >= HEADER_BYTES) {
        const unsigned format = word_at(network->binary + 4), chip = word_at(network->binary + 8);
        if (vxrt_start(network, &chip_id, &newest)) return -1;
        if (chip != chip_id)
            return vxrt_fail(network, "%s is for chip %#x, and this board has chip %#x; run "
                             "`vx compile` with its --target", path, chip, (unsigned)chip_id);
        if (format > newest)
            return vxrt_fail(network, "%s has format %#x, and this driver reads up to %#x; run "
                             "`vx compile` with an older --sdk", path, format, (unsigned)newest);
    }
    if (size < model->bytes)
        return vxrt_fail(network, "%s is truncated: it has %zu bytes of %u; copy it again", path,
                         size, (unsigned)model->bytes);
    if (size > model->bytes || crc32(network->binary, size) != model->checksum)
        return vxrt_fail(network, "%s is damaged, or is not the binary that model.h describes; "
                         "copy it again, or rebuild with its own header", path);
    return 0;
}

static int allocate(void ***buffers, const vxrt_tensor *tensors, int count) {
    if (!(*buffers = calloc((size_t)count + 1, sizeof **buffers))) return -1;
    for (int i = 0; i < count; i++)
        if (!((*buffers)[i] = calloc(1, tensors[i].bytes))) return -1;
    return 0;
}

static void release(void **buffers) {
    for (void **each = buffers; each && *each; each++) free(*each);
    free(buffers);
}

int vxrt_open(vxrt_network *network, const vxrt_model *model, const char *path) {
    size_t size = 0;
    memset(network, 0, sizeof *network);
    network->model = model;
    if (read_binary(network, path, &size) || check_binary(network, path, size)) return -1;
    if (allocate(&network->inputs, model->inputs, model->input_count) ||
        allocate(&network->outputs, model->outputs, model->output_count))
        return vxrt_fail(network, "there is no memory for the inputs and outputs");
    vxrt_reset_state(network);
    return vxrt_load(network);
}

int vxrt_run(vxrt_network *network) {
    if (vxrt_execute(network)) return -1;
    for (int i = 0; i < network->model->input_count; i++) {
        const vxrt_tensor *x = &network->model->inputs[i];
        if (x->start && x->update >= 0)
            memcpy(network->inputs[i], network->outputs[x->update], x->bytes);
    }
    return 0;
}

void vxrt_reset_state(vxrt_network *network) {
    for (int i = 0; i < network->model->input_count; i++) {
        const vxrt_tensor *x = &network->model->inputs[i];
        if (x->start) memcpy(network->inputs[i], x->start, x->bytes);
    }
}

void vxrt_close(vxrt_network *network) {
    if (network->runtime) vxrt_stop(network);
    release(network->inputs);
    release(network->outputs);
    free(network->runtime);
    free(network->binary);
    network->inputs = network->outputs = NULL;
    network->runtime = NULL;
    network->binary = NULL;
}

#define INTEGER_TYPES(CASE)                          \
    CASE(VXRT_BOOL8, uint8_t, 0, 1)                  \
    CASE(VXRT_UINT8, uint8_t, 0, UINT8_MAX)          \
    CASE(VXRT_INT8, int8_t, INT8_MIN, INT8_MAX)      \
    CASE(VXRT_UINT16, uint16_t, 0, UINT16_MAX)       \
    CASE(VXRT_INT16, int16_t, INT16_MIN, INT16_MAX)  \
    CASE(VXRT_UINT32, uint32_t, 0, UINT32_MAX)       \
    CASE(VXRT_INT32, int32_t, INT32_MIN, INT32_MAX)

float vxrt_get(const vxrt_tensor *tensor, const void *data, size_t index) {
    switch (tensor->type) {
#define GET(code, type, least, most) \
    case code: return (float)((double)((const type *)data)[index] - tensor->zero_point) * tensor->scale;
        INTEGER_TYPES(GET)
    case VXRT_FLOAT32: return ((const float *)data)[index];
    default: return NAN;
    }
}

void vxrt_set(const vxrt_tensor *tensor, void *data, size_t index, float real) {
    const double stored = rint((double)real / tensor->scale) + tensor->zero_point;
    switch (tensor->type) {
#define SET(code, type, least, most) \
    case code: ((type *)data)[index] = (type)fmin(fmax(stored, least), most); break;
        INTEGER_TYPES(SET)
    case VXRT_FLOAT32: ((float *)data)[index] = real; break;
    default: break;
    }
}
