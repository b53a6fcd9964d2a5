"""Build and run a program in ovxlib. Nothing here depends on which ops it holds."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from vx._core.errors import DriverError, blame
from vx._core.program import Node, Program, Value
from vx._core.types import Array
from vx.ffi._layout import ffi
from vx.ffi._ovxlib import LOCK, Ovxlib
from vx.ffi._tensors import empty_packed, shape_fields, type_fields, unpack

_NO_ID = 0xFFFFFFFF  # VSI_NN_TENSOR_ID_NA
_NEXT_ID = 0xFFFFFFFE  # VSI_NN_TENSOR_ID_AUTO
_POLICIES = {
    "overflow_policy": "VX_CONVERT_POLICY_SATURATE",
    "rounding_policy": "VX_ROUND_POLICY_TO_NEAREST_EVEN",
    "down_scale_size_rounding": "VX_NN_DS_SIZE_ROUNDING_FLOOR",
}


class DriverGraph:
    """A verified ovxlib graph in this process."""

    def __init__(self, ovxlib: Ovxlib, program: Program) -> None:
        self._c, self._layout = ovxlib.c, ovxlib.layout
        self._program = program
        self._ids: dict[Value, int] = {}
        self._buffers: list[Any] = []
        with LOCK:
            self._graph = self._c.vsi_nn_CreateGraph(ovxlib.context, 0, 0)
            if not self._graph:
                raise DriverError("the driver could not create a graph; close some other graphs")
            self._release = weakref.finalize(self, _release, self._c, self._graph, self._buffers)
            try:
                _check(self._c.vsi_nn_SetGraphVersion(self._graph, *ovxlib.version), "version")
                self._build()
            except BaseException:
                self._release()
                raise

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with LOCK:
            for value, array in zip(self._program.inputs, inputs, strict=True):
                self._write(value, array)
            _check(self._c.vsi_nn_RunGraph(self._graph), "run")
            return [self._read(value) for value in self._program.outputs]

    def close(self) -> None:
        self._release()

    def _build(self) -> None:
        program = self._program
        for value in program.values():
            self._add_tensor(value)
        for uid, node in enumerate(program.nodes):
            with blame(node.label):
                self._add_node(node, uid)
        for declare, values in (
            (self._c.vsi_nn_SetGraphInputs, program.inputs),
            (self._c.vsi_nn_SetGraphOutputs, program.outputs),
        ):
            if values and not declare(self._graph, [self._ids[v] for v in values], len(values)):
                raise DriverError("the driver refused the graph's list of inputs or outputs")
        _check(self._c.vsi_nn_SetupGraph(self._graph, False), "set up")
        self._check_shapes()
        _check(self._c.vsi_nn_VerifyGraph(self._graph), "verify")

    def _add_tensor(self, value: Value) -> None:
        spec = value.spec
        attr = ffi.new("char[]", self._layout.sizes["tensor_attr"])
        fields = type_fields(spec) | ({} if value.is_transient else shape_fields(spec))
        self._buffers += self._layout.fill(attr, "tensor.attr", fields)
        self._ids[value] = self._c.vsi_nn_AddTensor(self._graph, _NEXT_ID, attr, ffi.NULL)
        if self._ids[value] == _NO_ID:
            raise DriverError(
                f"the driver could not create tensor {value.name!r} ({spec}); "
                "it may be out of memory, or its libraries may not match the kernel's"
            )
        if value.is_transient:
            # A shape given at creation allocates the tensor, and a Reshape or a Concat
            # can then no longer be a view.
            self._layout.fill(self._tensor(value), "tensor.attr", shape_fields(spec))
        elif value.data is not None:
            self._write(value, value.data)

    def _add_node(self, node: Node, uid: int) -> None:
        layout = self._layout
        kind = layout.constant(f"VSI_NN_OP_{node.kind}")
        c_node = self._c.vsi_nn_AddNode(
            self._graph, kind, len(node.inputs), len(node.outputs), ffi.NULL
        )
        if not c_node:
            raise DriverError(f"the driver could not create a {node.kind} node")
        layout.fill(c_node, "node", {"uid": uid})
        layout.fill(c_node, "node.vx_param", _POLICIES)
        self._buffers += layout.fill(c_node, f"node.nn_param.{node.member}", node.params)
        for side, values in (("input", node.inputs), ("output", node.outputs)):
            slots = layout.read(c_node, f"node.{side}.tensors")
            for index, value in enumerate(values):
                slots[index] = self._ids[value] if value else _NO_ID

    def _check_shapes(self) -> None:
        """Some ops overwrite their output's shape, and the driver would then overrun buffers."""
        for node in self._program.nodes:
            for value in filter(None, node.outputs):
                tensor = self._tensor(value)
                rank = self._layout.read(tensor, "tensor.attr.dim_num")
                shape = tuple(self._layout.read(tensor, "tensor.attr.size"))[:rank]
                if [n for n in shape if n != 1] != [n for n in value.spec.shape if n != 1]:
                    raise DriverError(
                        f"{node.label}: the driver gives {value.name!r} shape {shape} where vx "
                        f"expects {value.spec.shape}; please report this as a bug in vx"
                    )

    def _tensor(self, value: Value) -> Any:
        tensor = self._c.vsi_nn_GetTensor(self._graph, self._ids[value])
        if not tensor:
            raise DriverError(f"the driver has lost tensor {value.name!r}")
        return tensor

    def _write(self, value: Value, array: Array) -> None:
        data = ffi.from_buffer(np.ascontiguousarray(array))
        status = self._c.vsi_nn_CopyDataToTensor(self._graph, self._tensor(value), data)
        _check(status, f"write {value.name!r} in")

    def _read(self, value: Value) -> Array:
        packed = empty_packed(value.spec)
        buffer = ffi.from_buffer(packed)
        count = self._c.vsi_nn_CopyTensorToBuffer(self._graph, self._tensor(value), buffer)
        uncounted = value.spec.datatype.bits == 4 and value.spec.rank == 1  # ovxlib says 0
        if count != packed.nbytes and not uncounted:
            raise DriverError(f"the driver gave {count} of {packed.nbytes} bytes of {value.name!r}")
        return unpack(packed, value.spec)


def _check(status: int, action: str) -> None:
    if status:
        raise DriverError(f"the driver failed to {action} the graph (status {status})")


def _release(c: Any, graph: Any, buffers: list[Any]) -> None:
    with LOCK:
        c.vsi_nn_ReleaseGraph(ffi.new("void **", graph))
    buffers.clear()
