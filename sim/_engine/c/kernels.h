/* Every kernel, for the instruction set whose file includes this one. That file defines
   LANES, TILE (the rows of a product that fit the registers), GROUP, LEAST_WEIGHT, FUSES,
   TARGET, and the functions that vector.h declares. */
#include "functions.h"
#include "finish_in_double.h"

#include "finish.h"

#include "convolve.h"
#include "map.h"
#include "reduce.h"
#include "resize.h"
#include "slide.h"

#define INSTRUCTION_SET(name) \
    const instruction_set name = {#name, PANEL, GROUP, LEAST_WEIGHT, convolve, slide, map, resize, reduce}
