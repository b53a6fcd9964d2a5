"""Make the float model that a quantized one stands for."""

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.graph import Graph
from vx._core.ir import IR, OpNode
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import DataType, TensorAttribute
from vx._npu.predicates import real_range
from vx._passes.dead_code import eliminate_dead_code
from vx._passes.declared_shapes import fit_shapes
from vx.ops._weighted import bias_spec


def dequantized(graph: Graph) -> IR:
    """A copy of `graph` in float32. Its outputs are left transient, for passes to move."""
    ir, _ = IR.from_graph(graph)
    for y in ir.outputs:
        ir.set_role(y, TensorAttribute.TRANSIENT)
    fit_shapes(ir)
    _dequantize(ir)
    eliminate_dead_code(ir)
    return ir


def as_graph(ir: IR) -> Graph:
    """The graph of such an IR, which is used up."""
    outputs = ir.outputs
    ir.set_outputs(())
    for y in outputs:
        ir.mark_output(y if y.spec.attr is TensorAttribute.TRANSIENT else ops.Reshape(y.shape)(y))
    return ir.into_graph()


def _dequantize(ir: IR) -> None:
    """Make every real-valued tensor float32, and write out each range as a clamp.

    uint8 ─ Conv2d ─ uint8 from 0 to 6     becomes     float32 ─ Conv2d ─ Clip(0, 6) ─ float32
    """
    for node in ir.nodes:
        _check_has_float_form(node)
        if node.has(Trait.LAYER):
            _label_bias(node)
    for node in reversed(ir.nodes):
        if _may_saturate(node):
            _append_clip(node, *real_range(node.output.spec))
    for x in list(ir.tensors):
        spec = x.spec
        if spec.quantization or spec.datatype is DataType.FLOAT16:
            ir.set_spec(x, TensorSpec(DataType.FLOAT32, spec.shape, spec.attr))
            if x.is_const_tensor:
                ir.make_constant(x, spec.dequantize(ir.data(x)))
    for node in ir.nodes:
        is_idle = all(x.datatype.is_float for x in (*node.inputs, *node.outputs))
        if is_idle and isinstance(node.op, ops.DataConvert | ops.Cast):
            ir.replace_all_uses(node.output, node.input(0))
            ir.erase(node)


def _may_saturate(node: OpNode) -> bool:
    y = node.output
    if len(node.outputs) > 1 or not y.quantization or node.op.fixed_range:
        return False
    keeps_values = node.op.keeps_scale
    return not (
        keeps_values and all(real_range(x.spec) == real_range(y.spec) for x in node.data_inputs)
    )


def _check_has_float_form(node: OpNode) -> None:
    if isinstance(node.op, ops.NBG):
        raise UnsupportedError(
            "a network binary cannot be quantized; give the model that it was compiled from"
        )
    is_quantized = any(x.quantization for x in (*node.inputs, *node.outputs))
    if is_quantized and node.has(Trait.READS_STORED):
        raise UnsupportedError(
            f"{node.origin}: it works on stored integers, and so has no float form; "
            "cut the model there"
        )


def _label_bias(layer: OpNode) -> None:
    """Give a bias of plain integers the scale that it implies."""
    x, kernel, *rest = layer.inputs
    for bias in rest:
        if bias.is_const_tensor and bias.datatype.is_integer and not bias.quantization:
            steps = bias_spec(x.spec, kernel.spec, bias.spec.size).quantization
            labelled = layer.ir.create_constant(layer.ir.data(bias).ravel(), steps, name=bias.name)
            layer.ir.rewire(layer, [x, kernel, labelled])


def _append_clip(node: OpNode, low: float, high: float) -> None:
    ir, y = node.ir, node.output
    unclipped = ir.create_tensor(y.spec.as_transient_spec(), name=y.name)
    with ir.before(node):
        node.op.apply(*node.inputs, out=[unclipped])
        ops.Clip(low, high)(unclipped, out=y)
    ir.erase(node)
