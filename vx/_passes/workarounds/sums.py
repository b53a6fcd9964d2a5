"""Faults in where and how the driver runs an Add or a Sub."""

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._npu.chips import WITH_ADDER, WITH_SHORT_MULTIPLIER, WITHOUT_ADDER
from vx._npu.jobs import Engine, Residual
from vx._npu.kinds import SUMS, Kind
from vx._npu.predicates import (
    all_asymmetric_8bit,
    all_fixed_point,
    centred_limits,
    has_adder_form,
    is_average_pool,
    is_fixed_int16,
    is_view,
    unsigned_zero_point,
)
from vx._npu.ranges import ADDER_VALUE, MULTIPLIERS
from vx._npu.sums import suits_adder
from vx._passes.workarounds.barriers import materialize, separate
from vx._passes.workarounds.editing import (
    consumers_of,
    is_private,
    scheduled_jobs,
    source_of,
)
from vx._passes.workarounds.example import FINE, FIXED, IMAGE, RECTIFIED, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import ResizeType


def _sliced_residual(g: Example) -> Tensor:
    x = ops.Slice(4, (1, 0, 1, 0), (9, 8, 4, 1))(g.input((10, 8, 6, 1)))
    return ops.Add()(x, g.conv(x), out=WIDE)


@workaround("adder-misreads-slice", SUMS, _sliced_residual, chips=WITH_ADDER)
def separate_sliced_terms(node: OpNode) -> bool:
    """Separate the two.

    The driver misreads a slice that is a term of an 8-bit `Add` or `Sub`.
    """

    def is_sliced(x: Tensor) -> bool:
        source = node.ir.producer(x)
        if source and is_view(source):
            source = source_of(source, across=is_view)
        return source is not None and source.kind == Kind.STRIDED_SLICE

    return has_adder_form(node) and separate(node, filter(is_sliced, node.inputs))


def _resnet_block_end(g: Example) -> Tensor:
    shortcut = g.input((10, 8, 4, 1), quantization=Quantization.asymmetric(0.053, 162))
    total = ops.Add()(g.conv(g.input(IMAGE), out=FINE), shortcut, out=WIDE)
    return ops.Relu()(total, out=Quantization.asymmetric(0.0185, 0))


@workaround("adder-saturates", SUMS, _resnet_block_end, chips=("t527", "v853"), is_simulated=True)
def keep_adder_in_range(node: OpNode) -> bool:
    """Separate the sum from its terms, so that it is a job of its own, without the Relu.

    The driver lets the core's adder saturate at 511.5 steps of the output, which a term passes
    when a fused `Relu` has a much finer scale.
    """
    job = node.ir.analysis(scheduled_jobs).get(node) if has_adder_form(node) else None
    if job is None or not (residual := job.epilogue.residual):
        return False
    second, y = job.op.input(-1).spec, job.op.output.spec
    return _saturates(residual, second, y, job.epilogue.relu) and separate(node)


def _saturates(residual: Residual, second: TensorSpec, y: TensorSpec, relu: bool) -> bool:
    """Whether some pair of terms gives a result that the adder's range spoils."""

    def limited(steps: Array) -> Array:
        return steps.clip(-ADDER_VALUE, ADDER_VALUE)

    least, most = centred_limits(residual.clamp)
    first = np.linspace(0 if residual.relu_first else least, most, 33)[:, None]
    first *= residual.clamp.scale / y.scale
    gain = residual.sign * second.scale / y.scale
    offset, stored = np.array(-unsigned_zero_point(second) * gain), np.linspace(0, 255, 33) * gain
    actual = limited(limited(first) + limited(offset)) + limited(stored)
    floor, ceiling = centred_limits(y)
    results = np.clip([first + offset + stored, actual], 0 if relu else floor, ceiling)
    return bool(np.ptp(results, axis=0).max() > 1)


def _sum_of_dead_branches(g: Example) -> Tensor:
    x = g.input(IMAGE, quantization=Quantization.asymmetric(1e-35, 0))
    return ops.Add()(ops.Reverse([0])(x), ops.Reverse([1])(x), out=FINE)


@workaround("sum-multiplier-out-of-range", SUMS, _sum_of_dead_branches, chips=WITHOUT_ADDER)
def add_extremes_in_a_shader(node: OpNode) -> bool:
    """Run the sum in a shader.

    The driver runs a sum as a convolution, with a convolution's limits on its multiplier.
    """
    if not all_asymmetric_8bit(node):
        return False
    multiplier = max(x.spec.scale for x in node.inputs) / 255 / node.output.spec.scale
    # The core takes a sum only if its terms are virtual.
    is_in_range = MULTIPLIERS[0] <= multiplier <= MULTIPLIERS[1]
    return not is_in_range and materialize(node, node.inputs)


def _dead_residual(g: Example) -> Tensor:
    x, scales = (
        g.input(IMAGE, quantization=Quantization.asymmetric(1e-7, 28)),
        [1e-33, 2e-33, 3e-33, 4e-33],
    )
    stored = g.rng.integers(-127, 128, (4, 3, 3, 3), np.int8)
    kernel = g.graph.create_constant(stored, Quantization.per_channel(3, scales))
    dead = ops.Conv2d(pad=(1, 1, 1, 1))(x, kernel, out=Quantization.asymmetric(1e-37, 126))
    return ops.Add()(dead, g.input((10, 8, 4, 1)), out=FINE)


@workaround("dead-layer-in-adder", SUMS, _dead_residual, chips=WITH_ADDER)
def separate_vanishing_terms(node: OpNode) -> bool:
    """Separate the two.

    The driver crashes as it fuses a sum into a layer whose scale is a vanishing share of the sum's.
    """
    least = node.output.spec.scale * MULTIPLIERS[0] * 2**16  # a layer's sums have 16 bits to spare
    faint = [x for x in node.inputs if x.spec.scale < least and node.ir.producer(x)]
    return has_adder_form(node) and separate(node, faint)


def _narrowing_residual(g: Example) -> Tensor:
    stored = g.rng.integers(-9999, 9999, (4, 3, 1, 1), np.int16)
    kernel = g.graph.create_constant(stored, Quantization.fixed_point(15))
    narrow = TensorSpec(DataType.UINT8, quantization=FINE)
    layer = ops.Conv2d()(g.input(IMAGE, "int16", FIXED), kernel, out=narrow)
    return ops.Add()(layer, g.input((10, 8, 4, 1)), out=WIDE)


@workaround("int16-layer-in-adder", SUMS, _narrowing_residual, chips=("v853",))
def separate_narrowing_terms(node: OpNode) -> bool:
    """Separate the two.

    The driver gets an 8-bit sum wrong as part of an int16 layer.
    """
    layers = (x for x in map(node.ir.producer, node.inputs) if x and x.kind == Kind.CONV2D)
    wide = [layer.output for layer in layers if layer.input(0).datatype.bits == 16]
    return has_adder_form(node) and separate(node, wide)


def _sum_of_16x8(g: Example) -> Tensor:
    a, b = (g.input(IMAGE, "int16", Quantization.asymmetric(scale)) for scale in (2.4e-4, 1.1e-4))
    return ops.Add()(ops.Reverse([0])(a), ops.Reverse([0])(b), out=a.quantization)


@workaround("free-scale-int16-sum", SUMS, _sum_of_16x8, chips=WITH_SHORT_MULTIPLIER)
def add_int16_in_a_shader(node: OpNode) -> bool:
    """Run the sum in a shader.

    The driver gets a sum of int16 with a free scale wrong as a convolution.
    """
    terms = [x for x in node.inputs if x.quantization and x.datatype is DataType.INT16]
    return not is_fixed_int16(*terms) and materialize(node, terms)


def _ghost_block(g: Example) -> Tensor:
    x = ops.Conv2d()(g.input(), g.weights(1, 1, 3, 8), out=WIDE)
    joined = ops.Concat(2)(g.conv(x), g.input((10, 8, 4, 2), quantization=WIDE))
    return ops.Add()(x, joined, out=WIDE)


@workaround("shortcut-round-concat", SUMS, _ghost_block)
def add_batch_in_a_shader(node: OpNode) -> bool:
    """Materialize the result of the Concat, which puts the sum in a shader.

    The driver fails to verify a sum that it runs as a convolution, on a batch, whose second term
    is a `Concat` that is computed from its first.
    """
    ir, (a, b) = node.ir, node.inputs
    concat = ir.producer(b)
    if concat is None or concat.kind != Kind.CONCAT or b.spec.rank != 4 or b.shape[3] == 1:
        return False
    job = ir.analysis(scheduled_jobs).get(node)
    if job is None or not (job.as_convolution or all_fixed_point(node)):
        return False
    return concat in consumers_of(ir, a, lambda other: other is not node) and materialize(node, [b])


def _skip_connection(g: Example) -> Tensor:
    x = g.conv(g.input(IMAGE))
    down = g.conv(x, (3, 3), RECTIFIED, stride=(2, 2), pad=(1, 1, 1, 1))
    return ops.Add()(ops.Resize(ResizeType.NEAREST_NEIGHBOR, 2)(down), x, out=WIDE)


@workaround(
    "shortcut-round-stride", SUMS, _skip_connection, chips=WITHOUT_ADDER, shown_on="stm32mp25"
)
def add_skip_connection_in_a_shader(node: OpNode) -> bool:
    """Materialize the second term, which puts the sum in a shader.

    The driver pads with the wrong zero point in a strided `Conv2d` or 2x2 average that leads from
    a sum's second term to its first, if it runs the sum as a convolution.
    """
    ir, (a, b) = node.ir, node.inputs
    if not all_asymmetric_8bit(node) or unsigned_zero_point(a.spec) == unsigned_zero_point(b.spec):
        return False
    readers = consumers_of(ir, b, lambda other: is_view(other) or other.kind == Kind.PAD)
    layers = [
        layer
        for layer in filter(_pads_and_strides, readers)
        if ir.producer(a) in (layer, *consumers_of(ir, layer.output, lambda op: op is not node))
    ]
    if not layers:
        return False
    jobs = ir.analysis(scheduled_jobs)
    on_core = any(jobs[layer].engine is Engine.CORE for layer in layers if layer in jobs)
    return on_core and jobs[node].as_convolution and materialize(node, [b])


def _pads_and_strides(node: OpNode) -> bool:
    is_dense = node.kind == Kind.CONV2D and not node.params["multiplier"]
    is_halving = is_average_pool(node) and tuple(node.params["ksize"]) == (2, 2)
    if not (is_dense or is_halving) or max(node.params["stride"]) == 1:
        return False
    source = node.ir.producer(node.input(0))
    return any(node.params["pad"]) or (source is not None and source.kind == Kind.PAD)


def _projected_shortcut(g: Example) -> Tensor:
    x = ops.Relu()(g.input(IMAGE))
    return ops.Add()(g.conv(g.input(IMAGE)), g.conv(x), out=Quantization.asymmetric(0.13, 120))


@workaround("sum-of-two-layers", SUMS, _projected_shortcut, chips=WITH_ADDER, symptom="bits")
def leave_one_layer_to_add(node: OpNode) -> bool:
    """Separate the sum from its terms, but for one plain convolution.

    The driver fuses a sum of two convolutions into either of them, by an order of its own that
    depends on the whole graph. It also rebuilds some layers to fuse a sum into them.
    """
    ir = node.ir
    if not has_adder_form(node) and not is_fixed_int16(*node.inputs):
        return False
    jobs = ir.analysis(scheduled_jobs)
    if (job := jobs.get(node)) is None:
        return False
    sources = [source for x in node.inputs if (source := ir.producer(x))]
    if not job.is_modelled:
        layers = [x for x in sources if is_private(ir, x.output) and _is_plain_layer(x)]
        kept = layers[:1] if len(sources) == 2 else []
        return separate(node, [x.output for x in sources if x not in kept])
    if job.op.kind != Kind.CONV2D:
        return False
    layers = [x for x in sources if is_private(ir, x.output) and jobs[x].op.kind == Kind.CONV2D]
    return separate(node, [x.output for x in layers if not jobs[x].epilogue.residual])


def _is_plain_layer(node: OpNode) -> bool:
    if node.kind != Kind.CONV2D or node.params["multiplier"]:
        return False
    return max(*node.params["stride"], *node.params["dilation"]) == 1 and suits_adder(node)
