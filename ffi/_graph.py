"""Build and run a program in ovxlib. Nothing here depends on which ops it holds."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from vx._core.errors import DriverError, blame
from vx._core.program import Node, Program, Value
from vx._core.types import Array
from vx.ffi._compiling import export_binary, room_for_dump
from vx.ffi._layout import ffi
from vx.ffi._ovxlib import LOCK, NO_ID, Ovxlib
from vx.ffi._ports import MappedPort, Port
from vx.ffi._tensors import shape_fields, type_fields

_NEXT_ID = 0xFFFFFFFE  # VSI_NN_TENSOR_ID_AUTO
_POLICIES = {
    "overflow_policy": "VX_CONVERT_POLICY_SATURATE",
    "rounding_policy": "VX_ROUND_POLICY_TO_NEAREST_EVEN",
    "down_scale_size_rounding": "VX_NN_DS_SIZE_ROUNDING_FLOOR",
}

OUT_OF_MEMORY = "the driver has too little memory"
_NO_MEMORY = -8  # OpenVX's status


class DriverGraph:
    """A verified ovxlib graph in this process.

    The values in `mapped` live in those arrays. With `export`, `binary` is the graph as a
    network binary, or `ExportError` is raised.
    """

    def __init__(
        self,
        ovxlib: Ovxlib,
        program: Program,
        mapped: Mapping[Value, Array],
        *,
        export: bool = False,
    ) -> None:
        self._c, self._layout = ovxlib.c, ovxlib.layout
        self._program, self._mapped = program, mapped
        self._ids: dict[Value, int] = {}
        self._buffers: list[Any] = []
        with LOCK:
            self._graph = ovxlib.create_graph()
            self._release = weakref.finalize(self, _release, self._c, self._graph, self._buffers)
            try:
                _check(self._c.vsi_nn_SetGraphVersion(self._graph, *ovxlib.version), "version")
                self._build()
                with room_for_dump():
                    self.binary = export_binary(self._c, self._graph) if export else None
                    _check(self._c.vsi_nn_VerifyGraph(self._graph), "verify")
                self._inputs = [self._port(value) for value in program.inputs]
                self._outputs = [self._port(value) for value in program.outputs]
            except BaseException:
                self._release()
                raise

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with LOCK:
            for port, array in zip(self._inputs, inputs, strict=True):
                port.write(array)
            for port in self._outputs:
                port.flush()
            _check(self._c.vsi_nn_RunGraph(self._graph), "run")
            return [port.read() for port in self._outputs]

    def close(self) -> None:
        self._release()

    def _build(self) -> None:
        program = self._program
        for value in program.values():
            self._add_tensor(value)
        for uid, node in enumerate(program.nodes):
            with blame(node.origin):
                self._add_node(node, uid)
        for declare, values in (
            (self._c.vsi_nn_SetGraphInputs, program.inputs),
            (self._c.vsi_nn_SetGraphOutputs, program.outputs),
        ):
            if values and not declare(self._graph, [self._ids[v] for v in values], len(values)):
                raise DriverError("the driver refused the graph's list of inputs or outputs")
        if hasattr(self._c, "vsi_nn_SetGraphFastMode"):  # which cuts float32 to 16 bits
            _check(self._c.vsi_nn_SetGraphFastMode(self._graph, False), "set the precision of")
        _check(self._c.vsi_nn_SetupGraph(self._graph, False), "set up")
        self._check_shapes()

    def _add_tensor(self, value: Value) -> None:
        spec = value.spec
        attr = ffi.new("char[]", self._layout.sizes["tensor_attr"])
        fields = type_fields(spec) | ({} if value.is_transient else shape_fields(spec))
        self._buffers += self._layout.fill(attr, "tensor.attr", fields)
        add, memory = self._c.vsi_nn_AddTensor, ffi.NULL
        if value in self._mapped:
            add, memory = self._c.vsi_nn_AddTensorFromHandle, ffi.from_buffer(self._mapped[value])
            self._buffers.append(memory)
        self._ids[value] = add(self._graph, _NEXT_ID, attr, memory)
        if self._ids[value] == NO_ID:
            raise DriverError(
                f"the driver could not create tensor {value.name!r} ({spec}); "
                "it may be out of memory, or its libraries may not match the kernel's"
            )
        if value.is_transient:
            # A shape given at creation allocates the tensor, and a Reshape or a Concat
            # can then no longer be a view.
            self._layout.fill(self._tensor(value), "tensor.attr", shape_fields(spec))
        elif value.data is not None:
            self._port(value).write(value.data)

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
                slots[index] = self._ids[value] if value else NO_ID

    def _check_shapes(self) -> None:
        """Some ops overwrite their output's shape, and the driver would then overrun buffers."""
        for node in self._program.nodes:
            for value in filter(None, node.outputs):
                tensor = self._tensor(value)
                rank = self._layout.read(tensor, "tensor.attr.dim_num")
                shape = tuple(self._layout.read(tensor, "tensor.attr.size"))[:rank]
                if [n for n in shape if n != 1] != [n for n in value.spec.shape if n != 1]:
                    raise DriverError(
                        f"{node.origin}: the driver gives {value.name!r} shape {shape} where vx "
                        f"expects {value.spec.shape}; please report this as a bug in vx"
                    )

    def _tensor(self, value: Value) -> Any:
        tensor = self._c.vsi_nn_GetTensor(self._graph, self._ids[value])
        if not tensor:
            raise DriverError(f"the driver has lost tensor {value.name!r}")
        return tensor

    def _port(self, value: Value) -> Port:
        place = (self._c, self._graph, self._tensor(value), value)
        return MappedPort(*place, self._mapped[value]) if value in self._mapped else Port(*place)


def _check(status: int, action: str) -> None:
    if status == _NO_MEMORY:
        raise DriverError(
            f"{OUT_OF_MEMORY} to {action} the graph; close other graphs, or give this one a "
            "smaller input or batch"
        )
    if status:
        raise DriverError(f"the driver failed to {action} the graph (status {status})")


def _release(c: Any, graph: Any, buffers: list[Any]) -> None:
    with LOCK:
        c.vsi_nn_ReleaseGraph(ffi.new("void **", graph))
    buffers.clear()
