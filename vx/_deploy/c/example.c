/* example MODEL.nb INPUT.raw...

   Runs the model on a file of stored values for each input, and writes output0.raw and so on.
   With several sets of files it runs once for each, and writes the last results. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "model.h"

static int read_input(vxrt_network *network, int index, const char *path) {
    const size_t wanted = vx_model.inputs[index].bytes;
    FILE *file = fopen(path, "rb");
    if (!file) return vxrt_fail(network, "cannot open %s: %s", path, strerror(errno));
    const int fits = fread(network->inputs[index], 1, wanted, file) == wanted && getc(file) == EOF;
    fclose(file);
    return fits ? 0 : vxrt_fail(network, "%s has the wrong size; give %zu bytes", path, wanted);
}

static int write_output(vxrt_network *network, int index) {
    const size_t bytes = vx_model.outputs[index].bytes;
    char path[32], partial[48];
    snprintf(path, sizeof path, "output%d.raw", index);
    snprintf(partial, sizeof partial, "%s.partial", path);
    FILE *file = fopen(partial, "wb");
    const int is_written = file && fwrite(network->outputs[index], 1, bytes, file) == bytes;
    if (file && !fclose(file) && is_written && !rename(partial, path)) return 0;
    vxrt_fail(network, "cannot write %s: %s", path, strerror(errno));
    remove(partial);
    return -1;
}

static void print_top_class(const vxrt_network *network) {
    const vxrt_tensor *y = &vx_model.outputs[0];
    size_t count = 1, best = 0;
    for (uint32_t axis = 0; axis < y->rank; axis++) count *= y->sizes[axis];
    if (count != (size_t)vx_model.label_count) return;
    for (size_t i = 1; i < count; i++)
        if (vxrt_get(y, network->outputs[0], i) > vxrt_get(y, network->outputs[0], best)) best = i;
    printf("%g %s\n", vxrt_get(y, network->outputs[0], best), vx_model.labels[best]);
}

static int run(vxrt_network *network, const char *path, char **files) {
    if (vxrt_open(network, &vx_model, path)) return -1;
    do {
        for (int i = 0; i < vx_model.input_count; i++)
            if (!vx_model.inputs[i].start && read_input(network, i, *files++)) return -1;
        if (vxrt_run(network)) return -1;
    } while (*files);
    for (int i = 0; i < vx_model.output_count; i++)
        if (!vx_model.outputs[i].is_state && write_output(network, i)) return -1;
    print_top_class(network);
    return 0;
}

int main(int count, char **arguments) {
    int inputs = 0;
    for (int i = 0; i < vx_model.input_count; i++) inputs += !vx_model.inputs[i].start;
    if (count < 2 + inputs || (inputs ? (count - 2) % inputs : count - 2)) {
        fprintf(stderr, "usage: example MODEL.nb INPUT.raw..., with %d file(s) a run\n", inputs);
        return 2;
    }
    vxrt_network network;
    const int failed = run(&network, arguments[1], arguments + 2);
    if (failed) fprintf(stderr, "example: %s\n", network.error);
    vxrt_close(&network);
    return failed ? 2 : 0;
}
