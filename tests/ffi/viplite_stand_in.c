/* VIPLite's calls, computed on the vendor's emulator. Build with CHIP, VERSION and NEWEST defined.

   It refuses what the real library is known to refuse. As with a real cache, data moves between a
   mapped buffer and the NPU only when it is flushed. STAND_IN_FAULT makes one thing go wrong. */
#include <VX/vx.h>
#include <VX/vx_khr_import_kernel.h>
#include <VX/vx_khr_nn.h>
#include <stdlib.h>
#include <string.h>

enum { IO = -2, ARGUMENTS = -3, NO_MEMORY = -6, INVALID = -7, MISSING = -8, UNPREPARED = -9 };
enum { TABLES = 376, ENTRY = 116, MOST = 32 };

typedef struct { uint32_t rank, sizes[6], type, quantization, scale, zero_point, memory; } params;
typedef struct { params p; uint32_t bytes; char *cached, *memory; vx_tensor tensor; } buffer;
typedef struct {
    char *binary;
    uint32_t first[2], count[2];
    buffer *bound[2][MOST];
    int is_prepared;
    vx_graph graph;
    vx_kernel kernel;
} network;

static vx_context context;
int stand_in_handles;

static int fault(const char *name) {
    return getenv("STAND_IN_FAULT") && !strcmp(getenv("STAND_IN_FAULT"), name);
}

static uint32_t word(const void *data, size_t at) { return *(const uint32_t *)((const char *)data + at); }

int vip_init(void) { return fault("device") ? IO : (context = vxCreateContext(), 0); }
int vip_destroy(void) { return vxReleaseContext(&context), stand_in_handles ? abort() : (void)0, 0; }
uint32_t vip_get_version(void) { return VERSION; }

int vip_query_hardware(int property, uint32_t size, uint32_t *value) {
    return property || size != 4 || !context ? ARGUMENTS : (*value = CHIP, 0);
}

int vip_create_network(const void *data, uint32_t size, int kind, network **made) {
    if (kind != 2) return ARGUMENTS;
    if (memcmp(data, "VPMN", 4) || word(data, 4) > NEWEST || word(data, 8) != CHIP) return INVALID;
    network *n = *made = calloc(1, sizeof *n);
    n->binary = memcpy(malloc(size), data, size);
    for (int side = 0; side < 2; side++)
        n->first[side] = word(data, TABLES + 8 * side), n->count[side] = word(data, TABLES + 8 * side + 4) / ENTRY;
    return stand_in_handles++, 0;
}

int vip_query_network(network *n, int property, uint32_t *value) {
    if (property == 7) return value[0] = 1250, value[1] = 870000, 0;
    return property == 1 || property == 2 ? (*value = n->count[property - 1], 0) : ARGUMENTS;
}

static int query(network *n, int side, uint32_t index, int property, void *value) {
    static const int places[] = {36, 0, 4, 28, 40, 44, 48, 52}, sizes[] = {4, 4, 24, 4, 4, 4, 4, 64};
    if (index >= n->count[side] || property < 0 || property > 7) return ARGUMENTS;
    if (fault("properties") && property == 3) property = 1;
    memcpy(value, n->binary + n->first[side] + index * ENTRY + places[property], sizes[property]);
    return 0;
}

int vip_query_input(network *n, uint32_t i, int property, void *value) { return query(n, 0, i, property, value); }
int vip_query_output(network *n, uint32_t i, int property, void *value) { return query(n, 1, i, property, value); }

int vip_create_buffer(params *p, uint32_t size, buffer **made) {
    static const vx_enum types[] = {VX_TYPE_FLOAT32, VX_TYPE_FLOAT16, VX_TYPE_UINT8, VX_TYPE_INT8,
                                    VX_TYPE_UINT16, VX_TYPE_INT16, [8] = VX_TYPE_INT32, [16] = VX_TYPE_BOOL8};
    static const int widths[] = {4, 2, 1, 1, 2, 2, [8] = 4, [16] = 1};
    if (size != 48 || p->rank > 6 || p->type > 16) return ARGUMENTS;
    if (fault("memory") && stand_in_handles > 1) return NO_MEMORY;
    buffer *b = *made = calloc(1, sizeof *b);
    b->p = *p, b->bytes = widths[p->type];
    for (uint32_t axis = 0; axis < p->rank; axis++) b->bytes *= p->sizes[axis];
    b->cached = calloc(1, b->bytes), b->memory = calloc(1, b->bytes);
    vx_tensor_create_params_t t = {p->rank, b->p.sizes, types[p->type], p->quantization, {{0}}};
    memcpy(&t.quant_data, &p->scale, 8);
    b->tensor = vxCreateTensor2(context, &t, sizeof t);
    return stand_in_handles++, 0;
}

uint32_t vip_get_buffer_size(buffer *b) { return b->bytes; }
void *vip_map_buffer(buffer *b) { return b->cached; }
int vip_unmap_buffer(buffer *b) { return b ? 0 : ARGUMENTS; }

int vip_flush_buffer(buffer *b, int operation) {
    if (operation == 1 && !fault("flush")) memcpy(b->memory, b->cached, b->bytes);
    if (operation == 2) memcpy(b->cached, b->memory, b->bytes);
    return operation == 1 || operation == 2 ? 0 : ARGUMENTS;
}

int vip_destroy_buffer(buffer *b) {
    vxReleaseTensor(&b->tensor);
    return free(b->cached), free(b->memory), free(b), stand_in_handles--, 0;
}

int vip_prepare_network(network *n) { return n->is_prepared = 1, stand_in_handles++, 0; }

static int bind(network *n, int side, uint32_t index, buffer *b) {
    if (!n->is_prepared) return UNPREPARED;
    return index < n->count[side] ? (n->bound[side][index] = b, 0) : ARGUMENTS;
}

int vip_set_input(network *n, uint32_t index, buffer *b) { return bind(n, 0, index, b); }
int vip_set_output(network *n, uint32_t index, buffer *b) { return bind(n, 1, index, b); }

static int copy_all(network *n, int side, vx_enum usage) {
    for (uint32_t i = 0; i < n->count[side]; i++) {
        buffer *b = n->bound[side][i];
        vx_size starts[6] = {0}, ends[6], strides[6], stride = b->bytes;
        for (uint32_t axis = b->p.rank; axis--;) strides[axis] = stride /= ends[axis] = b->p.sizes[axis];
        if (vxCopyTensorPatch(b->tensor, b->p.rank, starts, ends, strides, b->memory, usage, VX_MEMORY_TYPE_HOST))
            return -1;
    }
    return 0;
}

int vip_run_network(network *n) {
    if (!n->is_prepared) return UNPREPARED;
    if (fault("hang")) return -1;
    for (int side = 0; side < 2; side++)
        for (uint32_t i = 0; i < n->count[side]; i++)
            if (!n->bound[side][i]) return MISSING;
    if (!n->graph) {
        n->kernel = vxImportKernelFromURL(context, VX_VIVANTE_IMPORT_KERNEL_FROM_POINTER, n->binary);
        vx_node node = vxCreateGenericNode(n->graph = vxCreateGraph(context), n->kernel);
        for (uint32_t side = 0, at = 0; side < 2; side++)
            for (uint32_t i = 0; i < n->count[side]; i++)
                vxSetParameterByIndex(node, at++, (vx_reference)n->bound[side][i]->tensor);
        if (vxVerifyGraph(n->graph)) return INVALID;
        vxReleaseNode(&node);
    }
    return copy_all(n, 0, VX_WRITE_ONLY) || vxProcessGraph(n->graph) || copy_all(n, 1, VX_READ_ONLY) ? -11 : 0;
}

int vip_finish_network(network *n) {
    if (!n->is_prepared) abort();
    if (n->graph) vxReleaseGraph(&n->graph), vxReleaseKernel(&n->kernel);
    return n->is_prepared = 0, stand_in_handles--, 0;
}

int vip_destroy_network(network *n) { return free(n->binary), free(n), stand_in_handles--, 0; }
