"""The queries and edits that workarounds share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape, TensorAttribute
from vx._npu.jobs import Job
from vx._npu.kinds import SINGLE_CONVOLUTION, SLOPED, SUMS, Kind
from vx._npu.predicates import (
    is_asymmetric_8bit,
    is_average_pool,
    is_foldable,
    is_max_pool,
    is_reshape,
    is_view,
    unsigned_zero_point,
)
from vx._npu.schedule import schedule
from vx._passes.dead_code import live_nodes
from vx._passes.emit import emit
from vx.ops._moving import converted

Test = Callable[[OpNode], bool]

_MIXES_SIGNS = SUMS | {Kind.MULTIPLY, Kind.RELU}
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


def materialize(ir: IR, *tensors: Tensor) -> bool:
    """Give memory to those that are transient. The driver fuses only across a virtual tensor."""
    virtual = [x for x in tensors if x.spec.attr is TensorAttribute.TRANSIENT]
    for x in virtual:
        ir.set_role(x, TensorAttribute.VARIABLE)
    return bool(virtual)


def materialize_input(node: OpNode) -> bool:
    return materialize(node.ir, node.input(0))


def read_from_memory(node: OpNode, inputs: Iterable[Tensor]) -> bool:
    """Materialize those inputs, int8 as uint8. ovxlib would read int8 through a virtual copy."""
    ir, chosen = node.ir, list(inputs)
    is_join = node.kind == Kind.CONCAT  # whose tensors are all of one type
    unsigned = {x: _as_uint8(x) for x in dict.fromkeys(node.inputs if is_join else chosen)}
    operands = [unsigned.get(x, x) for x in node.inputs]
    if is_join and operands[0].datatype is not node.output.datatype:
        ops.DataConvert()(node.op(*operands, out=_unsigned(node.output.spec)), out=node.output)
    else:
        ir.rewire(node, operands)
    return materialize(ir, *(unsigned[x] for x in chosen))


def _as_uint8(x: Tensor) -> Tensor:
    is_signed = x.datatype is DataType.INT8 and is_asymmetric_8bit(x)
    return converted(x, _unsigned(x.spec)) if is_signed else x


def _unsigned(spec: TensorSpec) -> TensorSpec:
    shifted = Quantization.asymmetric(spec.scale, unsigned_zero_point(spec))
    return TensorSpec(DataType.UINT8, quantization=shifted)


def insert_copies(node: OpNode, inputs: Iterable[Tensor]) -> bool:
    """Make `node` read copies of `inputs`. The driver keeps a copy with memory at both ends."""
    ir, copies = node.ir, {}
    for x in dict.fromkeys(inputs):
        if x.spec.attr is not TensorAttribute.VARIABLE or not _is_copy(ir.producer(x)):
            # ovxlib would copy int8 again at each end.
            source = _as_uint8(x) if node.kind in _MIXES_SIGNS else x
            copies[x] = ops.DataConvert()(source, out=source.spec.as_transient_spec())
            copies[x].name = x.name
            materialize(ir, source, copies[x])
    ir.rewire(node, [copies.get(x, x) for x in node.inputs])
    return bool(copies)


def copy_computed_inputs(node: OpNode) -> bool:
    return insert_copies(node, filter(node.ir.producer, node.inputs))


def _is_copy(node: OpNode | None) -> bool:
    return node is not None and node.kind == Kind.DATACONVERT and is_view(node)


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


def keep_apart(node: OpNode, x: Tensor) -> bool:
    """Keep `node` out of the job that writes `x`. That takes a copy only where memory will not do.

    The newer cores fuse a layer, a sum or a product, and a rectifier beside it, across memory.
    """
    ir = node.ir
    if options_of(ir).target.adds_on_core and node.kind in _MIXES_SIGNS | SLOPED:
        neighbours = (node, ir.producer(x), *ir.consumers(node.output))
        if any(other and other.kind in (*SUMS, Kind.MULTIPLY) for other in neighbours):
            return insert_copies(node, [x])
    return read_from_memory(node, [x])
