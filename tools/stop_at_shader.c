/* Sets a graph up, but stops where ovxlib has found a shader for it: building one takes seconds. */
#include <setjmp.h>

static jmp_buf found;

/* Loaded before the driver, this stands in for OpenVX's function of the same name. */
void *vxCreateProgramWithSource(void *context, unsigned count, void *sources, void *lengths) {
    longjmp(found, 1);
}

int set_up_to_first_shader(int (*set_up)(void *graph, int sort), void *graph) {
    if (setjmp(found))
        return 0;
    return set_up(graph, 0);
}
