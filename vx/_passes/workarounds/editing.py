"""The queries and edits that workarounds share."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, Shape, TensorAttribute
from vx._npu.jobs import Job
from vx._npu.kinds import SINGLE_CONVOLUTION, SUMS, Kind
from vx._npu.predicates import (
    is_average_pool,
    is_foldable,
    is_max_pool,
    is_reshape,
    is_view,
)
from vx._npu.schedule import schedule
from vx._passes.dead_code import live_nodes
from vx._passes.emit import emit

Test = Callable[[OpNode], bool]

"""They take uint8 beside int8."""


def source_of(node: OpNode, across: Test = lambda _: False) -> OpNode | None:
    """The nearest node before `node`, along one computed input, that is not to look `across`."""
    source = _before(node)
    while source and across(source):
        source = _before(source)
    return source


def _before(node: OpNode) -> OpNode | None:
    computed = [x for x in node.inputs if not (x.is_const_tensor or x.is_placeholder)]
    return node.ir.producer(computed[0]) if len(computed) == 1 else None


def before_reshapes(ir: IR, x: Tensor) -> Tensor:
    """The tensor that `x` is a reshape of, or `x` itself."""
    while (producer := ir.producer(x)) and is_reshape(producer):
        x = producer.input(0)
    return x


def consumers_of(ir: IR, x: Tensor, across: Test) -> Iterator[OpNode]:
    """The nodes that read `x`, or read it through nodes to look `across`."""
    pending, seen = [x], set()
    while pending:
        for node in ir.consumers(pending.pop()):
            if node not in seen:
                seen.add(node)
                yield node
                pending += node.outputs if across(node) else ()


def is_fused_across(node: OpNode) -> bool:
    """Whether the driver can fuse the op after it into the job before it."""
    return is_view(node) or is_max_pool(node)


def real_values(constant: Tensor) -> Array:
    return constant.spec.dequantize(constant.copy_data_from_tensor())


def is_private(ir: IR, x: Tensor) -> bool:
    """Whether `x` is transient and has one reader, so that a fusion can remove it."""
    return x.spec.attr is TensorAttribute.TRANSIENT and len(ir.consumers(x)) == 1


def scheduled_jobs(ir: IR) -> dict[OpNode, Job]:
    """The job that each live node would now be part of. Ask through `ir.analysis`."""
    nodes = live_nodes(ir)
    program, _ = emit(ir, nodes)
    jobs = schedule(program, options_of(ir).target).jobs_by_node()
    return {node: jobs[emitted] for node, emitted in zip(nodes, program.nodes, strict=True)}


def runs_as_convolution(node: OpNode) -> bool:
    return node.kind in (*SINGLE_CONVOLUTION, *SUMS, Kind.REDUCE) or is_average_pool(node)


def repeat(node: OpNode, x: Tensor, out: Tensor | TensorSpec) -> Tensor:
    """Apply the op of `node` to another tensor, still under that node's origin."""
    y = node.op(x, out=out)
    new = node.ir.producer(y)
    assert new
    new.origin = node.origin
    return y


def transient_like(x: Tensor, shape: Shape = ()) -> TensorSpec:
    """The spec of a transient tensor in the encoding of `x`. Without `shape`, that is inferred."""
    return replace(x.spec.as_transient_spec(), shape=shape)


def layer_folded_into(node: OpNode) -> OpNode | None:
    """The layer into whose weights or bias the driver would fold the constant of `node`."""
    if not is_foldable(node):
        return None
    layer = source_of(node, across=lambda other: is_view(other) or is_foldable(other))
    return layer if layer and layer.kind in SINGLE_CONVOLUTION else None
