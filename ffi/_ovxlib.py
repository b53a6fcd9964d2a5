"""Load ovxlib into this process."""

import functools
import threading
from typing import Any

from vx._core.errors import DriverError
from vx.ffi._layout import Layout, ffi

# Structs are opaque here; `Layout` reaches into them.
ffi.cdef("""
uint32_t vsi_nn_GetVersionMajor(void);
uint32_t vsi_nn_GetVersionMinor(void);
uint32_t vsi_nn_GetVersionPatch(void);
void *vsi_nn_CreateContext(void);
void *vsi_nn_CreateGraph(void *context, uint32_t max_tensors, uint32_t max_nodes);
void vsi_nn_ReleaseGraph(void **graph);
int32_t vsi_nn_SetGraphVersion(void *graph, uint32_t major, uint32_t minor, uint32_t patch);
uint32_t vsi_nn_AddTensor(void *graph, uint32_t id, void *attr, void *data);
void *vsi_nn_GetTensor(void *graph, uint32_t id);
void *vsi_nn_AddNode(void *graph, int32_t op, uint32_t inputs, uint32_t outputs, uint32_t *id);
int32_t vsi_nn_SetGraphInputs(void *graph, uint32_t *ids, uint32_t count);
int32_t vsi_nn_SetGraphOutputs(void *graph, uint32_t *ids, uint32_t count);
int32_t vsi_nn_SetupGraph(void *graph, int32_t sort);
int32_t vsi_nn_VerifyGraph(void *graph);
int32_t vsi_nn_RunGraph(void *graph);
int32_t vsi_nn_CopyDataToTensor(void *graph, void *tensor, void *data);
uint32_t vsi_nn_CopyTensorToBuffer(void *graph, void *tensor, void *buffer);
""")

LOCK = threading.RLock()
"""Held around every call, since graphs share one driver context."""


class Ovxlib:
    """The library, its layout, and the one context that this process keeps for good."""

    def __init__(self, path: str) -> None:
        try:
            self.c: Any = ffi.dlopen(path)
        except OSError as error:
            raise DriverError(
                f"{error}\nPut the folder of the vendor's libraries in LD_LIBRARY_PATH before "
                "Python starts, or pass isolate=True."
            ) from None
        self.version = (
            self.c.vsi_nn_GetVersionMajor(),
            self.c.vsi_nn_GetVersionMinor(),
            self.c.vsi_nn_GetVersionPatch(),
        )
        self.layout = Layout.for_version(".".join(map(str, self.version)))
        self.context = self.c.vsi_nn_CreateContext()
        if not self.context:
            raise DriverError(
                f"ovxlib {self.layout.version} ({path}) could not open the NPU; check that the "
                "device node is accessible and that all the vendor's libraries are of one release"
            )


@functools.cache
def open_ovxlib(path: str) -> Ovxlib:
    return Ovxlib(path)
