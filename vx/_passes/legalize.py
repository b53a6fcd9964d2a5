"""Bring every node to a form that ovxlib takes."""

from collections.abc import Sequence
from dataclasses import replace

from vx._core.errors import UnsupportedError
from vx._core.ir import IR, OpNode
from vx._core.operation import CompositeOp, DirectMapOp, HostOp, Operation
from vx._core.quantization import finest_int16
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType, TensorAttribute
from vx._npu.kinds import CONVERSIONS
from vx._npu.predicates import is_fixed_int16, is_native_integer, real_range
from vx._passes.fit import fit_declared_shape
from vx._passes.rewriter import apply_rewrites
from vx._passes.type_rules import find_refused
from vx.ops._convert import DataConvert
from vx.ops._moving import converted
from vx.ops._retyping import through_float32


def bind_state(ir: IR) -> None:
    """Make inputs and outputs of the state, which the host carries from run to run.

    variable ─ Add ─ update     becomes     input ─ Add ─ output
    """
    for tensor in ir.interface:
        if not tensor.is_const_tensor:
            is_written = ir.producer(tensor) is not None
            ir.set_role(tensor, TensorAttribute.OUTPUT if is_written else TensorAttribute.INPUT)


def legalize(ir: IR) -> None:
    """Expand each `CompositeOp`, and let each `DirectMapOp` rewrite itself, until none does.

    x ─ Conv1d ─ y     becomes     x ─ Reshape ─ Conv2d(with a bias) ─ Reshape ─ y
    """
    apply_rewrites(ir, LEGALIZATIONS, then=LEGALIZATIONS)


def _expand(node: OpNode) -> bool:
    op = node.op
    if op.native_form():
        name = type(op).__name__
        raise UnsupportedError(f"it expands into {name}, which must be in the NPU's layout")
    if isinstance(op, HostOp):
        return False
    start = node.ir.checkpoint()
    if isinstance(op, CompositeOp):
        op.expand(node.inputs, node.outputs)
    elif not isinstance(op, DirectMapOp):
        raise UnsupportedError("derive it from vx.DirectMapOp or vx.CompositeOp")
    elif not op.rewrite(node.inputs, node.outputs):
        return False
    written = {y for new in node.ir.built_since(start) for y in new.outputs}
    for y in node.outputs:
        if not (y.is_placeholder or y in written):
            raise UnsupportedError(f"its expansion leaves {y} unwritten; pass that as out=")
    return True


def convert_apart(node: OpNode) -> bool:
    """Give an op int16 or float32 where the driver refuses its mix of integers.

    uint8 ─ Gelu ─ int16     becomes     uint8 ─ DataConvert ─ int16 ─ Gelu ─ int16
    """
    refused = () if node.kind in CONVERSIONS else find_refused(node)
    if "int16:asymmetric" in refused:
        return through_float32(node.op, node.inputs, node.outputs)
    if not (refused and is_native_integer(*node.inputs, node.output)):
        return False
    if len({x.datatype.bits for x in (*node.inputs, node.output)}) == 1:
        return False
    return through_int16(node.op, node.inputs, node.output)


def through_int16(op: Operation, inputs: Sequence[Tensor], y: Tensor) -> bool:
    """Apply `op` with each 8-bit tensor in the finest int16 that holds its range."""
    wide = [converted(x, as_int16(x)) for x in inputs]
    if is_fixed_int16(y):
        op(*wide, out=y)
    else:
        DataConvert()(op(*wide, out=as_int16(y)), out=y)
    return True


def as_int16(x: Tensor) -> TensorSpec:
    """The encoding of an 8-bit tensor's values in int16. Any other keeps its own."""
    if x.datatype.bits != 8:
        return replace(x.spec.as_transient_spec(), shape=())
    least, most = real_range(x.spec)
    return TensorSpec(DataType.INT16, quantization=finest_int16(max(-least, most)))


LEGALIZATIONS = (fit_declared_shape, _expand)
