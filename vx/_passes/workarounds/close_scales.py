"""Rescaling between two scales that the driver takes for the same."""

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._npu.kinds import Kind
from vx._npu.predicates import centred_limits, is_asymmetric_8bit
from vx._npu.ranges import SCALE_TOLERANCE
from vx._passes.workarounds.barriers import separate
from vx._passes.workarounds.editing import (
    scheduled_jobs,
)
from vx._passes.workarounds.example import IMAGE, Example
from vx._passes.workarounds.registry import workaround

_FINE, _LESS_FINE = Quantization.asymmetric(1e-6, 100), Quantization.asymmetric(1.5e-6, 100)


def _seem_the_same(x: Tensor, y: Tensor) -> bool:
    if not is_asymmetric_8bit(x, y) or centred_limits(x.spec) != centred_limits(y.spec):
        return False
    return 0 < abs(x.spec.scale - y.spec.scale) < SCALE_TOLERANCE


def _faint_rectifier(g: Example) -> Tensor:
    x = g.input(IMAGE, quantization=Quantization.asymmetric(1.7e-6, 128))
    return ops.DataConvert()(ops.LeakyRelu(0.1)(x, out=_FINE), out=_LESS_FINE)


@workaround("close-scales", [Kind.CONCAT, Kind.DATACONVERT], _faint_rectifier)
def separate_rescaling(node: OpNode) -> bool:
    """Separate the two.

    The driver drops a rescale between scales within 1e-5 of each other, in a `DataConvert` or a
    `Concat`, and lets the op before it write in the new range.
    """
    close = [x for x in node.inputs if _seem_the_same(x, node.output) and not x.is_const_tensor]
    job = node.ir.analysis(scheduled_jobs).get(node) if close else None
    if job is None:
        return False
    is_joined = any(reader.kind == Kind.CONCAT for reader in node.ir.consumers(node.output))
    return (job.op.kind == node.kind or is_joined) and separate(node, close)
