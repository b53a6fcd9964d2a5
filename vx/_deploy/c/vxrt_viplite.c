/* The runtime of Allwinner's boards, VIPLite 1.13 or 2.0. It is opened by name as the program
   starts, so that building needs none of the vendor's files. */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "vxrt.h"

enum { CHIP_ID = 0, FROM_MEMORY = 2, FLUSH = 1, INVALIDATE = 2, OUT_OF_MEMORY = -6 };

typedef struct {
    uint32_t rank, sizes[6];
    int32_t type, quantization;
    union { int32_t fraction_bits; float scale; } step;
    int32_t zero_point;
    uint32_t memory_type;
} buffer_params;

#define CALLS(CALL)                                                 \
    CALL(int, init, (void))                                         \
    CALL(int, destroy, (void))                                      \
    CALL(uint32_t, get_version, (void))                             \
    CALL(int, query_hardware, (int, uint32_t, void *))              \
    CALL(int, create_network, (const void *, uint32_t, int, void **)) \
    CALL(int, prepare_network, (void *))                            \
    CALL(int, set_input, (void *, uint32_t, void *))                \
    CALL(int, set_output, (void *, uint32_t, void *))               \
    CALL(int, run_network, (void *))                                \
    CALL(int, finish_network, (void *))                             \
    CALL(int, destroy_network, (void *))                            \
    CALL(int, create_buffer, (buffer_params *, uint32_t, void **))  \
    CALL(uint32_t, get_buffer_size, (void *))                       \
    CALL(void *, map_buffer, (void *))                              \
    CALL(int, unmap_buffer, (void *))                               \
    CALL(int, flush_buffer, (void *, int))                          \
    CALL(int, destroy_buffer, (void *))

#define DECLARE(result, name, parameters) result(*name) parameters;
static struct { CALLS(DECLARE) } vip;
static int users; /* the runtime is one for the process */

struct vxrt_runtime {
    void *network;
    int is_prepared;
    void *buffers[]; /* the inputs, and then the outputs */
};

static int check(vxrt_network *network, int status, const char *action) {
    const char *remedy = status == -5 || status == OUT_OF_MEMORY ? "close other models"
                         : status == -7 || status == -10 ? "run `vx compile` for this board again"
                         : status == -2 ? "use the libraries of the kernel module's release"
                                        : "reload the vipcore module, and run `vx doctor`";
    if (!status) return 0;
    return vxrt_fail(network, "VIPLite failed to %s (status %d); %s", action, status, remedy);
}

static int open_library(vxrt_network *network) {
    static const char *const names[][2] = {
        {"libVIPhal.so", "libNBGlinker.so"}, {"libVIPuser.so", "libVIPlite.so"}};
    void *library = NULL, *symbol;
    for (int i = 0; i < 2 && !library; i++) {
        dlopen(names[i][0], RTLD_LAZY | RTLD_GLOBAL);
        library = dlopen(names[i][1], RTLD_LAZY);
    }
    if (!library)
        return vxrt_fail(network, "cannot load libNBGlinker.so or libVIPlite.so (%s); add their "
                         "folder to LD_LIBRARY_PATH", dlerror());
#define FIND(result, name, parameters)                                                         \
    if (!(symbol = dlsym(library, "vip_" #name)))                                              \
        return vxrt_fail(network, "this VIPLite has no vip_" #name "; use version 1.13 or 2.0"); \
    memcpy(&vip.name, &symbol, sizeof symbol);
    CALLS(FIND)
    const int status = vip.init();
    return status && vxrt_check_device(network, "/dev/vipcore") ? -1 : check(network, status, "start");
}

int vxrt_start(vxrt_network *network, uint32_t *chip_id, uint32_t *newest_format) {
    const size_t count = (size_t)(network->model->input_count + network->model->output_count);
    struct vxrt_runtime *r = calloc(1, sizeof *r + count * sizeof(void *));
    if (!r) return vxrt_fail(network, "there is no memory for the runtime");
    if (!users && open_library(network)) return free(r), -1;
    network->runtime = r, users++;
    *newest_format = (vip.get_version() >> 16 & 255) > 1 ? 0x20000 : 0x1001E;
    return check(network, vip.query_hardware(CHIP_ID, sizeof *chip_id, chip_id), "name its chip");
}

static int create_buffer(vxrt_network *network, const vxrt_tensor *x, void **buffer) {
    buffer_params params = {x->rank, {0}, x->type, x->quantization, {x->fraction_bits}, x->zero_point, 0};
    memcpy(params.sizes, x->sizes, sizeof params.sizes);
    if (x->quantization == VXRT_AFFINE) params.step.scale = x->scale;
    if (check(network, vip.create_buffer(&params, sizeof params, buffer), "create a buffer"))
        return *buffer = NULL, -1;
    if (vip.get_buffer_size(*buffer) >= x->bytes) return 0;
    return vxrt_fail(network, "VIPLite's buffers are not as vx knows them; run `vx doctor`");
}

int vxrt_load(vxrt_network *network) {
    const vxrt_model *m = network->model;
    struct vxrt_runtime *r = network->runtime;
    void *created = NULL;
    if (check(network, vip.create_network(network->binary, m->bytes, FROM_MEMORY, &created),
              "load the binary"))
        return -1;
    r->network = created;
    if (check(network, vip.prepare_network(r->network), "prepare the network")) return -1;
    r->is_prepared = 1;
    for (int i = 0; i < m->input_count + m->output_count; i++) {
        const int is_input = i < m->input_count, n = is_input ? i : i - m->input_count;
        if (create_buffer(network, is_input ? &m->inputs[n] : &m->outputs[n], &r->buffers[i]) ||
            check(network, (is_input ? vip.set_input : vip.set_output)(r->network, (uint32_t)n, r->buffers[i]),
                  "bind a buffer"))
            return -1;
    }
    return 0;
}

static int copy(vxrt_network *network, void *buffer, void *data, size_t bytes, int is_input) {
    if (!is_input && check(network, vip.flush_buffer(buffer, INVALIDATE), "refresh an output"))
        return -1;
    void *mapped = vip.map_buffer(buffer);
    if (!mapped) return check(network, OUT_OF_MEMORY, "map a buffer");
    memcpy(is_input ? mapped : data, is_input ? data : mapped, bytes);
    vip.unmap_buffer(buffer);
    return is_input ? check(network, vip.flush_buffer(buffer, FLUSH), "flush an input") : 0;
}

int vxrt_execute(vxrt_network *network) {
    const vxrt_model *m = network->model;
    void **buffers = network->runtime->buffers;
    for (int i = 0; i < m->input_count; i++)
        if (copy(network, *buffers++, network->inputs[i], m->inputs[i].bytes, 1)) return -1;
    if (check(network, vip.run_network(network->runtime->network), "run the network")) return -1;
    for (int i = 0; i < m->output_count; i++)
        if (copy(network, *buffers++, network->outputs[i], m->outputs[i].bytes, 0)) return -1;
    return 0;
}

void vxrt_stop(vxrt_network *network) {
    struct vxrt_runtime *r = network->runtime;
    if (r->is_prepared) vip.finish_network(r->network);
    if (r->network) vip.destroy_network(r->network);
    for (int i = 0; i < network->model->input_count + network->model->output_count; i++)
        if (r->buffers[i]) vip.destroy_buffer(r->buffers[i]);
    if (!--users) vip.destroy();
}
