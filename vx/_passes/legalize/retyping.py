"""Apply an op in other types than its tensors have."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from vx import ops
from vx._core.ir import OpNode
from vx._core.operation import Operation
from vx._core.quantization import Quantization, finest_int16
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._npu.kinds import CONVERSIONS, Kind
from vx._npu.predicates import is_fixed_int16, is_native_integer, real_range
from vx._passes.type_rules import find_refused
from vx.ops._retyping import FLOAT32, to_float32

INTEGERS = tuple(datatype for datatype in DataType if datatype.is_integer)


def in_whole_bytes(x: TensorSpec) -> TensorSpec:
    """An 8-bit encoding for booleans and 4-bit integers. Any other is its own."""
    if x.datatype is DataType.BOOL8:
        return TensorSpec(DataType.UINT8, quantization=Quantization.asymmetric(1.0))
    return replace(x, datatype=DataType(x.dtype.name))


def converted(x: Tensor, like: TensorSpec) -> Tensor:
    """`x` in the encoding of `like`. A constant stays a constant."""
    if same_encoding(x.spec, like):
        return x
    spec = TensorSpec(like.datatype, x.shape, quantization=like.quantization)
    if not x.is_const_tensor:
        return ops.DataConvert()(x, out=spec)
    stored = x.copy_data_from_tensor()
    real = x.spec.dequantize(stored) if x.quantization else stored
    return x.graph.create_tensor(spec, spec.quantize(real), name=x.name)


def through_float32(node: OpNode, also: Collection[DataType] = ()) -> bool:
    """Apply its op in float32 where its tensors are quantized, float16 or of the types `also`."""

    def is_narrow(x: Tensor) -> bool:
        return bool(x.quantization) or x.datatype in (DataType.FLOAT16, *also)

    results = node.op.apply(
        *(to_float32(x) if is_narrow(x) else x for x in node.inputs),
        out=[FLOAT32 if is_narrow(y) else y for y in node.outputs],
    )
    for result, y in zip(results, node.outputs, strict=True):
        if result is not y:
            ops.DataConvert()(result, out=y)
    return True


def widen_types(node: OpNode, *types: DataType) -> bool:
    """Apply its op in float32, if any of its tensors has one of these types."""
    return any(x.datatype in types for x in node.tensors) and through_float32(node, types)


def through_int16(op: Operation, inputs: Sequence[Tensor], y: Tensor) -> bool:
    """Apply `op` with each 8-bit tensor in the finest int16 that holds its range."""
    wide = [converted(x, as_int16(x)) for x in inputs]
    if is_fixed_int16(y):
        op(*wide, out=y)
    else:
        ops.DataConvert()(op(*wide, out=as_int16(y)), out=y)
    return True


def as_int16(x: Tensor) -> TensorSpec:
    """The encoding of an 8-bit tensor's values in int16. Any other keeps its own."""
    if x.datatype.bits != 8:
        return replace(x.spec.as_transient_spec(), shape=())
    least, most = real_range(x.spec)
    return TensorSpec(DataType.INT16, quantization=finest_int16(max(-least, most)))


def convert_apart(node: OpNode) -> bool:
    """Give an op int16 or float32 where the driver refuses its mix of integers.

    uint8 ─ Gelu ─ int16     becomes     uint8 ─ DataConvert ─ int16 ─ Gelu ─ int16
    """
    refused = () if node.kind in CONVERSIONS else find_refused(node)
    if "int16:asymmetric" in refused or (refused and node.kind == Kind.PRELU):
        return through_float32(node)
    data = node.inputs[:1] if node.has(Trait.FLOAT_PARAMETERS) else node.inputs
    if not (refused and is_native_integer(*data, node.output)):
        return False
    if len({x.datatype.bits for x in (*data, node.output)}) == 1:
        return False
    return through_int16(node.op, node.inputs, node.output)
