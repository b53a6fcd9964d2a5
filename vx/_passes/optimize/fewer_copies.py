"""Rewrite float layers into equal forms that give the tensor processor less to copy."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._core.types import DataLayout
from vx._passes.optimize.strided_stem import fold_stride_into_stem, note_rearranged
from vx._passes.rewriter import apply_rewrites
from vx.ops._checks import splice
from vx.ops._enums import PadMode, PadType, ResizeType
from vx.ops._pointwise import Unary

_WIDTHS = range(64, 7, -1)  # of an image that the core takes in one tile


def spare_copies(ir: IR) -> None:
    """Join tensors whole, fold pads and temperatures, and run perceptrons as convolutions."""
    apply_rewrites(ir, [_join_whole, _fold_pad, _fold_temperature, _perceptron_as_convolutions])


def spare_reshuffles(ir: IR) -> None:
    """Reorder the work round a stride or an enlargement. The newer cores need neither."""
    if not options_of(ir).target.adds_on_core:
        apply_rewrites(ir, [fold_stride_into_stem, _upsample_late])


def _join_whole(node: OpNode) -> bool:
    """Join a tensor and not its parts, which the driver would copy.

    x ─ Split ═ a, b ─ Concat(a, b, c)     becomes     Concat(x, c)
    """
    if not isinstance(node.op, ops.Concat):
        return False
    axis, inputs = node.op.axis % node.output.spec.rank, node.inputs
    for start, first in enumerate(inputs):
        whole, reached = _stretch(first, axis)[0], 0
        for end, part in enumerate(inputs[start:], start + 1):
            if whole is first or _stretch(part, axis) != (whole, reached):
                break
            reached += part.shape[axis]
            if reached == whole.shape[axis] and len(inputs) > end - start:
                node.op(*inputs[:start], whole, *inputs[end:], out=node.output)
                return True
    return False


def _stretch(part: Tensor, axis: int) -> tuple[Tensor, int]:
    """The tensor that `part` was cut from along `axis` alone, and where in it `part` starts."""
    cut = part.graph.producer(part) if isinstance(part.graph, IR) else None
    if cut is None or not isinstance(cut.op, ops.Split | ops.StridedSlice | ops.Slice):
        return part, 0
    whole = cut.input(0)
    if splice(part.shape, axis, 0) != splice(whole.shape, axis, 0):
        return part, 0
    if isinstance(cut.op, ops.Split):
        return whole, sum(cut.op.slices[: cut.outputs.index(part)])
    if isinstance(cut.op, ops.Slice):
        return (part, 0) if any(step != 1 for step in cut.op.step) else (whole, cut.op.start[axis])
    is_plain = set(cut.params["stride_dims"]) == {1}
    return (whole, cut.params["begin_dims"][axis]) if is_plain else (part, 0)


def _fold_pad(node: OpNode) -> bool:
    """Let a convolution pad for itself."""
    if not isinstance(node.op, ops.Conv2d):
        return False
    pad = node.ir.producer(node.input(0))
    if not pad or not isinstance(pad.op, ops.Pad | ops.PadV2):
        return False
    front, back = pad.op.front_size, pad.op.back_size
    if pad.op.const_val or pad.op.mode is not PadMode.CONSTANT or any((*front[2:], *back[2:])):
        return False
    total = np.add(node.params["pad"], (front[0], back[0], front[1], back[1])).tolist()
    if max(total) >= min(node.params["ksize"]):
        return False
    op = replace(node.op, padding=PadType.AUTO, pad=total)
    op(pad.input(0), *node.inputs[1:], out=node.output)
    return True


def _fold_temperature(node: OpNode) -> bool:
    """Let a Softmax scale its own input, as attention does with a Multiply."""
    product = node.sole_source
    if not (product and isinstance(node.op, ops.Softmax) and product.op == ops.Multiply()):
        return False
    x, factor = sorted(product.inputs, key=lambda tensor: tensor.is_const_tensor)
    if not factor.is_const_tensor or factor.spec.size > 1 or x.shape != node.output.shape:
        return False
    beta = node.op.beta * node.ir.data(factor).item()
    if not 0 < beta < math.inf:
        return False
    replace(node.op, beta=beta)(x, out=node.output)
    return True


def _perceptron_as_convolutions(second: OpNode) -> bool:
    """Give each row a pixel. The driver would transpose the wide middle there and back.

    FullyConnected ─ Gelu ─ FullyConnected     becomes
    Transpose ─ Conv2d(1x1) ─ Gelu ─ Conv2d(1x1) ─ Transpose
    """
    activation = second.sole_source
    first = activation and isinstance(activation.op, Unary) and activation.sole_source
    if not (activation and first and _is_batched(first) and _is_batched(second)):
        return False
    features, hidden = first.input(1).shape
    rows = first.output.spec.size // hidden
    if second.input(1).shape[0] != hidden:
        return False
    width = next((width for width in _WIDTHS if rows % width == 0), rows)
    with first.ir.before(first):
        x = ops.Reshape((features, width, rows // width, 1))(first.input(0))
    for node in (first, activation, second):
        with node.ir.before(node):
            x = node.op(x) if node is activation else _convolve_rows(node, x)
        note_rearranged(x, node)
    ops.Reshape(second.output.shape)(x, out=second.output)
    return True


def _is_batched(node: OpNode) -> bool:
    if not isinstance(node.op, ops.FullyConnected) or not node.input(1).is_const_tensor:
        return False
    return node.output.spec.size >= min(_WIDTHS) * node.input(1).shape[1]


def _convolve_rows(layer: OpNode, image: Tensor) -> Tensor:
    _, kernel, *bias = layer.inputs
    weights = layer.ir.create_constant(layer.ir.data(kernel)[..., None, None], name=kernel.name)
    return ops.Conv2d(input_layout=DataLayout.CWHN)(image, weights, *bias)


def _upsample_late(layer: OpNode) -> bool:
    """Convolve a coarse map before it is enlarged, so that fewer channels are copied.

    Concat(Resize(a), b) ─ Conv2d(1x1)     becomes     Add(Resize(Conv2d(a)), Conv2d(b))
    """
    join = layer.sole_source
    if not (join and isinstance(layer.op, ops.Conv2d) and join.op == ops.Concat(2)):
        return False
    ir, (_, kernel, *bias), params = layer.ir, layer.inputs, layer.params
    is_pointwise = max(*params["ksize"], *params["stride"]) == 1 and not any(params["pad"])
    is_pointwise &= not layer.op.multiplier
    resize = join.sole_source if len(join.inputs) == 2 else None
    if not (resize and isinstance(resize.op, ops.Resize) and kernel.is_const_tensor):
        return False
    coarse, fine = resize.input(0), join.input(1)
    narrows = layer.output.shape[2] < coarse.shape[2] and coarse.spec.size < resize.output.spec.size
    if resize.op.type is not ResizeType.NEAREST_NEIGHBOR or not (is_pointwise and narrows):
        return False
    halves = np.split(ir.data(kernel), [coarse.shape[2]], axis=1)
    first, second = (ir.create_constant(half.copy(), name=kernel.name) for half in halves)
    terms = [ops.Conv2d()(coarse, first), ops.Conv2d()(fine, second, *bias)]
    terms.append(resize.op(terms[0]))
    for term in terms:
        note_rearranged(term, layer)
    ops.Add()(terms[2], terms[1], out=layer.output)
    return True
