"""Questions about one op and its tensors, asked alike of the IR's nodes and of a program's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from vx._core.quantization import QuantType
from vx._core.spec import TensorSpec, same_encoding
from vx._core.types import DataType, TensorAttribute
from vx._npu.kinds import ANCHORS, MAY_BE_VIEW, SUMS, Kind

_SUFFIXES = {
    QuantType.ASYMMETRIC: ":asymmetric",
    QuantType.DYNAMIC_FIXED_POINT: ":fixed_point",
    QuantType.SYMMETRIC_PER_CHANNEL: ":per_channel",
    QuantType.ASYMMETRIC_PER_CHANNEL: ":per_channel_with_zero_points",
}


class Edge(Protocol):
    @property
    def spec(self) -> TensorSpec: ...


class MappedOp(Protocol):
    """An ovxlib op with its tensors."""

    @property
    def kind(self) -> str: ...

    @property
    def params(self) -> Mapping[str, Any]: ...

    @property
    def inputs(self) -> Sequence[Edge | None]: ...

    @property
    def outputs(self) -> Sequence[Edge | None]: ...

    @property
    def output(self) -> Edge: ...

    def input(self, index: int) -> Edge: ...


# Encodings.


def is_asymmetric_8bit(*edges: Edge | None) -> bool:
    """Whether each is uint8 or int8 with one scale and a zero point. ovxlib makes both uint8."""
    return all(
        edge
        and edge.spec.datatype in (DataType.UINT8, DataType.INT8)
        and edge.spec.quantization
        and edge.spec.quantization.type is QuantType.ASYMMETRIC
        for edge in edges
    )


def all_asymmetric_8bit(op: MappedOp) -> bool:
    return is_asymmetric_8bit(*op.inputs, *op.outputs)


def is_fixed_int16(*edges: Edge | None) -> bool:
    return all(
        edge
        and edge.spec.datatype is DataType.INT16
        and edge.spec.quantization
        and edge.spec.quantization.fl is not None
        for edge in edges
    )


def is_native_integer(*edges: Edge | None) -> bool:
    """Whether each has one of the two encodings between which the NPU's engines convert."""
    return all(is_asymmetric_8bit(edge) or is_fixed_int16(edge) for edge in edges)


def all_native_integers(op: MappedOp) -> bool:
    """Whether its inputs are all 8-bit or all int16, and its output is either."""
    is_alike = is_asymmetric_8bit(*op.inputs) or is_fixed_int16(*op.inputs)
    return is_alike and is_native_integer(*op.outputs)


def all_fixed_point(op: MappedOp) -> bool:
    """Whether its tensors, a bias aside, are all int8 or all int16 in dynamic fixed point."""
    inputs = op.inputs[:2] if op.kind in ANCHORS else op.inputs
    specs = [edge.spec for edge in (*inputs, *op.outputs) if edge]
    return {spec.datatype for spec in specs} in ({DataType.INT8}, {DataType.INT16}) and all(
        spec.quantization and spec.quantization.fl is not None for spec in specs
    )


def centred_limits(spec: TensorSpec) -> tuple[int, int]:
    """The least and the greatest `stored - zero_point`."""
    least, most = spec.datatype.limits
    return least - spec.zero_point, most - spec.zero_point


def unsigned_zero_point(spec: TensorSpec) -> int:
    """The zero point on the chip, where int8 has become uint8."""
    return spec.zero_point + (128 if spec.datatype is DataType.INT8 else 0)


def same_grid(a: TensorSpec, b: TensorSpec) -> bool:
    """Whether two quantized types represent the same real values."""
    return a.scale == b.scale and centred_limits(a) == centred_limits(b)


def keeps_grid(op: MappedOp) -> bool:
    """Whether it is an 8-bit op that has no need to requantize."""
    y = op.output.spec
    return all_asymmetric_8bit(op) and all(x and same_grid(x.spec, y) for x in op.inputs)


def real_range(spec: TensorSpec) -> tuple[float, float]:
    if not spec.quantization:
        return -math.inf, math.inf
    least, most = centred_limits(spec)
    return least * spec.scale, most * spec.scale


def is_copied_by_ovxlib(edge: Edge) -> bool:
    """Whether it is an int8 tensor with memory, for which ovxlib makes a virtual uint8 copy."""
    has_memory = edge.spec.attr not in (TensorAttribute.TRANSIENT, TensorAttribute.CONSTANT)
    return has_memory and edge.spec.datatype is DataType.INT8 and is_asymmetric_8bit(edge)


def constants(edges: Iterable[Edge | None]) -> list[TensorSpec]:
    return [x.spec for x in edges if x and x.spec.attr is TensorAttribute.CONSTANT]


# Ops.


def is_view(op: MappedOp) -> bool:
    """Whether no byte moves or changes, so that the driver may drop the op."""
    if op.kind not in MAY_BE_VIEW:
        return False
    x, y = op.input(0).spec, op.output.spec
    if op.kind == Kind.PERMUTE:
        moved = [axis for axis in op.params["perm"] if (*x.shape, 1)[axis] > 1]
        return moved == sorted(moved)
    return x.size == y.size and same_encoding(x, y)


def is_reshape(op: MappedOp) -> bool:
    return op.kind == Kind.RESHAPE2


def is_one_stretch(cut: MappedOp) -> bool:
    """Whether a slice's elements follow one another in its input's memory."""
    x, y = cut.input(0).spec.shape, cut.output.spec.shape
    first = next((axis for axis, size in enumerate(x) if y[axis] != size), len(x))
    return max(*cut.params["stride_dims"], *y[first + 1 :], 1) == 1


def is_max_pool(op: MappedOp) -> bool:
    return op.kind == Kind.POOL and op.params["type"] == "VX_NN_POOLING_MAX"


def is_average_pool(op: MappedOp) -> bool:
    return op.kind == Kind.POOL and "AVG" in op.params["type"]


def is_mean(op: MappedOp) -> bool:
    return op.kind == Kind.REDUCE and op.params["type"] == "VSI_NN_REDUCE_MEAN"


def skips_padding(op: MappedOp) -> bool:
    """Whether it is an average pool with padding that it leaves out of the count."""
    return op.params.get("type") == "VX_NN_POOLING_AVG_ANDROID" and any(op.params["pad"])


def is_pointwise_convolution(op: MappedOp) -> bool:
    return op.kind == Kind.CONV2D and max(op.params["ksize"]) == 1


def is_batched_fully_connected(op: MappedOp) -> bool:
    """Whether it has several rows. The driver then transposes them before and after."""
    return op.kind == Kind.FCL2 and op.output.spec.shape[-1] > 1


def has_adder_form(op: MappedOp) -> bool:
    """Whether it is a sum of the shapes and types that the core's adder takes, if there is one."""
    if op.kind not in SUMS:
        return False
    a, b = op.input(0).spec, op.input(1).spec
    is_8bit = all(x.quantization and x.datatype.bits == 8 for x in (a, b, op.output.spec))
    return is_8bit and a.shape == b.shape and a.rank >= 3


def is_foldable(op: MappedOp) -> bool:
    """Whether it adds a constant, or multiplies by one number, as a layer can do in its place."""
    sizes = [spec.size for spec in constants(op.inputs)]
    return len(sizes) == 1 and (op.kind == Kind.ADD or (op.kind == Kind.MULTIPLY and sizes == [1]))


def is_batch_norm(first: MappedOp, second: MappedOp) -> bool:
    """Whether they multiply and then add by channel, so that the driver makes one op of them."""
    if (first.kind, second.kind) != (Kind.MULTIPLY, Kind.ADD) or second.output.spec.rank != 4:
        return False
    vector = (1, 1, second.output.spec.shape[2])
    operands = [constants(op.inputs) for op in (first, second)]
    return all(
        len(each) == 1 and each[0].rank == 4 and each[0].shape[:3] == vector for each in operands
    )


def sign_of(op: MappedOp) -> int:
    """The sign of a sum's second term."""
    return -1 if op.kind == Kind.SUBTRACT else 1


def type_name(spec: TensorSpec) -> str:
    return spec.datatype.value + (_SUFFIXES[spec.quantization.type] if spec.quantization else "")
