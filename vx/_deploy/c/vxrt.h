/* Run one network binary, over OpenVX or VIPLite. Use a network from one thread at a time.

   A function that can fail returns 0, or -1 with the cause and the remedy in the network's `error`. */
#ifndef VXRT_H
#define VXRT_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The values are those of a binary's own header. */
typedef enum {
    VXRT_FLOAT32, VXRT_FLOAT16, VXRT_UINT8, VXRT_INT8, VXRT_UINT16, VXRT_INT16,
    VXRT_INT32 = 8, VXRT_UINT32, VXRT_INT64, VXRT_BOOL8 = 16
} vxrt_type;
typedef enum { VXRT_PLAIN, VXRT_FIXED_POINT, VXRT_AFFINE } vxrt_quantization;

typedef struct {
    const char *name;
    vxrt_type type;
    uint32_t rank, sizes[6]; /* innermost first */
    size_t bytes;
    vxrt_quantization quantization;
    float scale; /* a real value is (stored - zero_point) * scale */
    int32_t zero_point, fraction_bits;

    /* For a picture: its real value is (pixel - mean) / std, unless std is 0. With a camera,
       the input is that camera's frame, and the binary does all this itself. */
    float mean[3], std[3];
    int is_bgr;
    const char *fit, *camera;

    /* The library keeps the state. Such an input has a `start`, and an output's number. */
    const void *start;
    int update, is_state;
} vxrt_tensor;

typedef struct {
    const char *target, *emulator_name, *family;
    uint32_t chip_id, format, bytes, checksum;
    const vxrt_tensor *inputs, *outputs;
    const char *const *labels;
    int input_count, output_count, label_count;
} vxrt_model;

typedef struct {
    const vxrt_model *model;
    void **inputs, **outputs; /* write and read these, which hold stored values */
    char error[512];
    unsigned char *binary;
    struct vxrt_runtime *runtime;
} vxrt_network;

/* `model` is `&vx_model`, from model.h. Call vxrt_close afterwards, even if this fails. */
int vxrt_open(vxrt_network *network, const vxrt_model *model, const char *path);
int vxrt_run(vxrt_network *network);
void vxrt_reset_state(vxrt_network *network);
void vxrt_close(vxrt_network *network);

/* Between real values and an element of a tensor, of any type but float16 and int64. */
float vxrt_get(const vxrt_tensor *tensor, const void *data, size_t index);
void vxrt_set(const vxrt_tensor *tensor, void *data, size_t index, float real);

/* What each runtime provides, and what it may call. */
int vxrt_start(vxrt_network *network, uint32_t *chip_id, uint32_t *newest_format);
int vxrt_load(vxrt_network *network);
int vxrt_execute(vxrt_network *network);
void vxrt_stop(vxrt_network *network);
int vxrt_fail(vxrt_network *network, const char *format, ...);
int vxrt_check_device(vxrt_network *network, const char *device);

#ifdef __cplusplus
}
#endif
#endif
