/* The runtime of boards with the full driver, and of the vendor's emulator. */
#define _POSIX_C_SOURCE 200809L
#include <VX/vx.h>
#include <VX/vx_khr_import_kernel.h>
#include <VX/vx_khr_nn.h>
#include <stdlib.h>

#include "vxrt.h"

struct vxrt_runtime {
    vx_context context;
    vx_graph graph;
    vx_kernel kernel;
    vx_node node;
    vx_tensor tensors[]; /* the inputs, and then the outputs */
};

static int count_of(const vxrt_model *model) { return model->input_count + model->output_count; }

static const vxrt_tensor *tensor_at(const vxrt_model *model, int index) {
    const int output = index - model->input_count;
    return output < 0 ? &model->inputs[index] : &model->outputs[output];
}

static int check(vxrt_network *network, vx_status status, const char *action) {
    if (status == VX_SUCCESS) return 0;
    return vxrt_fail(network, "the driver failed to %s (status %d); check that it loads format "
                     "%#x, and that its libraries match the kernel's", action, (int)status,
                     (unsigned)network->model->format);
}

static int check_made(vxrt_network *network, void *reference, const char *action) {
    return check(network, reference ? vxGetStatus((vx_reference)reference) : VX_FAILURE, action);
}

int vxrt_start(vxrt_network *network, uint32_t *chip_id, uint32_t *newest_format) {
#ifdef VXRT_EMULATED
    if (!getenv("VSIMULATOR_CONFIG")) /* which is read before the program starts */
        return vxrt_fail(network, "the emulator has no chip; set VSIMULATOR_CONFIG=%s",
                         network->model->emulator_name);
#else
    if (vxrt_check_device(network, "/dev/galcore")) return -1; /* the driver would exit */
    setenv("USE_GPU_INFERENCE", "0", 0); /* or NXP's 3D GPU may run the graph */
#endif
    struct vxrt_runtime *r = network->runtime =
        calloc(1, sizeof *r + (size_t)count_of(network->model) * sizeof(vx_tensor));
    if (!r) return vxrt_fail(network, "there is no memory for the runtime");
    if (check_made(network, r->context = vxCreateContext(), "start")) return -1;
    vx_hardware_caps_params_t caps = {0};
    if (check(network, vxQueryHardwareCaps(r->context, &caps, sizeof caps), "name its chip"))
        return -1;
    *chip_id = caps.customerID;
    *newest_format = network->model->format; /* OpenVX has no call that tells */
    return 0;
}

static vx_enum data_format(vxrt_type type) {
    switch (type) {
    case VXRT_FLOAT32: return VX_TYPE_FLOAT32;
    case VXRT_FLOAT16: return VX_TYPE_FLOAT16;
    case VXRT_UINT8: return VX_TYPE_UINT8;
    case VXRT_INT8: return VX_TYPE_INT8;
    case VXRT_UINT16: return VX_TYPE_UINT16;
    case VXRT_INT16: return VX_TYPE_INT16;
    case VXRT_INT32: return VX_TYPE_INT32;
    case VXRT_UINT32: return VX_TYPE_UINT32;
    case VXRT_INT64: return VX_TYPE_INT64;
    default: return VX_TYPE_BOOL8;
    }
}

static vx_tensor create_tensor(vx_context context, const vxrt_tensor *x) {
    vx_tensor_create_params_t params = {0};
    union { vx_uint32 narrow[6]; vx_size wide[6]; } sizes; /* as the driver was built */
    for (uint32_t axis = 0; axis < x->rank; axis++)
        if (sizeof *params.sizes == sizeof *sizes.narrow) sizes.narrow[axis] = x->sizes[axis];
        else sizes.wide[axis] = x->sizes[axis];
    params.num_of_dims = x->rank;
    params.sizes = (void *)&sizes;
    params.data_format = data_format(x->type);
    if (x->quantization == VXRT_FIXED_POINT) {
        params.quant_format = VX_QUANT_DYNAMIC_FIXED_POINT;
        params.quant_data.dfp.fixed_point_pos = (vx_int8)x->fraction_bits;
    } else if (x->quantization == VXRT_AFFINE) {
        params.quant_format = VX_QUANT_AFFINE_SCALE;
        params.quant_data.affine.scale = x->scale;
        params.quant_data.affine.zeroPoint = x->zero_point;
    }
    return vxCreateTensor2(context, &params, sizeof params);
}

int vxrt_load(vxrt_network *network) {
    struct vxrt_runtime *r = network->runtime;
    r->kernel = vxImportKernelFromURL(r->context, VX_VIVANTE_IMPORT_KERNEL_FROM_POINTER,
                                      (const vx_char *)network->binary);
    if (check_made(network, r->kernel, "load the binary") ||
        check_made(network, r->graph = vxCreateGraph(r->context), "create a graph") ||
        check_made(network, r->node = vxCreateGenericNode(r->graph, r->kernel), "create a node"))
        return -1;
    for (int i = 0; i < count_of(network->model); i++) {
        vx_tensor tensor = r->tensors[i] = create_tensor(r->context, tensor_at(network->model, i));
        if (check_made(network, tensor, "create a tensor") ||
            check(network, vxSetParameterByIndex(r->node, (vx_uint32)i, (vx_reference)tensor),
                  "bind a tensor"))
            return -1;
    }
    return check(network, vxVerifyGraph(r->graph), "verify the graph");
}

static int copy(vxrt_network *network, int index, void *data, vx_enum usage) {
    const vxrt_tensor *x = tensor_at(network->model, index);
    vx_size starts[6] = {0}, ends[6], strides[6], stride = x->bytes;
    for (uint32_t axis = x->rank; axis--;) {
        ends[axis] = x->sizes[axis];
        strides[axis] = stride /= x->sizes[axis];
    }
    return check(network, vxCopyTensorPatch(network->runtime->tensors[index], x->rank, starts, ends,
                                            strides, data, usage, VX_MEMORY_TYPE_HOST),
                 "copy a tensor");
}

int vxrt_execute(vxrt_network *network) {
    const int inputs = network->model->input_count;
    for (int i = 0; i < inputs; i++)
        if (copy(network, i, network->inputs[i], VX_WRITE_ONLY)) return -1;
    if (check(network, vxProcessGraph(network->runtime->graph), "run the graph")) return -1;
    for (int i = 0; i < network->model->output_count; i++)
        if (copy(network, inputs + i, network->outputs[i], VX_READ_ONLY)) return -1;
    return 0;
}

static int is_made(void *reference) {
    return reference && vxGetStatus((vx_reference)reference) == VX_SUCCESS;
}

void vxrt_stop(vxrt_network *network) {
    struct vxrt_runtime *r = network->runtime;
    if (is_made(r->node)) vxReleaseNode(&r->node);
    if (is_made(r->graph)) vxReleaseGraph(&r->graph);
    if (is_made(r->kernel)) vxReleaseKernel(&r->kernel);
    for (int i = 0; i < count_of(network->model); i++)
        if (is_made(r->tensors[i])) vxReleaseTensor(&r->tensors[i]);
    if (is_made(r->context)) vxReleaseContext(&r->context);
}
