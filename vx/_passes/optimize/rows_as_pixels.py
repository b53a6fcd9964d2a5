"""Run a transformer's layers as convolutions, with as few transpositions as will do.

The driver transposes the rows of each FullyConnected there and back. Written out, most of those
transpositions cancel against each other, or merge with those of attention's heads.
"""

import math

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._passes.optimize.editing import like, note_rearranged
from vx._passes.rewriter import apply_rewrites
from vx.ops._pointwise import Binary, Unary

_WIDTHS = range(64, 7, -1)  # of an image that the core takes in one tile
_MOST_AXES = 4


def rows_as_pixels(ir: IR) -> None:
    """Give each row a pixel.

    FullyConnected ─ Gelu ─ FullyConnected     becomes
    Transpose ─ Conv2d(1x1) ─ Gelu ─ Conv2d(1x1) ─ Transpose
    """
    images: dict[Tensor, Tensor] = {}
    results: set[Tensor] = set()

    def rewrite(node: OpNode) -> bool:
        if _is_batched(node):
            x, kernel, *bias = node.inputs
            if x not in images or images[x].shape[2] != kernel.shape[0]:
                images[x] = _as_image(x, kernel.shape[0])
            y = ops.Conv2d()(images[x], like(kernel, ir.data(kernel)[..., None, None]), *bias)
        elif isinstance(node.op, Unary | Binary) and results.issuperset(node.inputs):
            if any(x.shape != node.output.shape for x in node.inputs):
                return False
            y = node.op(*map(images.__getitem__, node.inputs))
        else:
            return False
        note_rearranged(y, node)
        images[node.output] = y
        results.add(node.output)
        ops.Reshape(node.output.shape)(ops.Transpose((2, 0, 1, 3))(y), out=node.output)
        return True

    apply_rewrites(ir, [rewrite])


def _is_batched(node: OpNode) -> bool:
    if not isinstance(node.op, ops.FullyConnected) or computed(node.inputs[1:]):
        return False
    features, rows = node.input(1).shape[1], node.output.spec.size // node.input(1).shape[1]
    return (
        node.output.datatype.is_float and node.output.shape[0] == features and rows >= min(_WIDTHS)
    )


def _as_image(x: Tensor, features: int) -> Tensor:
    rows = x.spec.size // features
    width = next((width for width in _WIDTHS if rows % width == 0), rows)
    return ops.Transpose((1, 2, 0, 3))(ops.Reshape((features, width, rows // width, 1))(x))


def merge_moves(ir: IR) -> None:
    """Make each chain of reshapes and transpositions one transposition at most, of few axes."""
    apply_rewrites(ir, [_merge_chain])


def _is_shuffle(node: OpNode) -> bool:
    is_move = isinstance(node.op, ops.Transpose) or node.has(Trait.KEEPS_ORDER)
    return is_move and node.output.datatype.is_float and not node.input(0).is_const_tensor


def _merge_chain(last: OpNode) -> bool:
    ir = last.ir
    if not _is_shuffle(last):
        return False
    readers = ir.consumers(last.output)
    if len(readers) == 1 and _is_shuffle(readers[0]) and last.output not in ir.interface:
        return False  # the chain goes on
    chain = [last]
    while (earlier := chain[0].sole_source) and _is_shuffle(earlier):
        chain.insert(0, earlier)
    transposes = [node for node in chain if isinstance(node.op, ops.Transpose)]
    x, axes = chain[0].input(0), _follow(chain)
    is_plain = len(transposes) < 2 and all(n.output.spec.rank <= _MOST_AXES for n in transposes)
    if is_plain or axes is None or len(axes) > _MOST_AXES:
        return False
    if len(axes) > 1:
        stored = sorted(axes, key=lambda axis: axis[1])
        x = ops.Reshape([size for size, _ in stored])(x)
        x = ops.Transpose([stored.index(axis) for axis in axes])(x)
    ops.Reshape(last.output.shape)(x, out=last.output)
    return True


_Axes = list[tuple[int, int]]
"""Sizes and strides, innermost first."""


def _follow(chain: list[OpNode]) -> _Axes | None:
    """The chain's result as a view of its input, if it is one."""
    axes = [(chain[0].input(0).spec.size, 1)]
    for node in chain:
        if isinstance(node.op, ops.Transpose):
            groups = [_take(axes, size) for size in node.input(0).shape]
            if [math.prod(n for n, _ in group) for group in groups] != list(node.input(0).shape):
                return None
            axes = _merged([axis for at in node.op.perm for axis in groups[at]])
    return axes


def _take(axes: _Axes, wanted: int) -> _Axes:
    """Remove the innermost axes that make up `wanted` values, as far as they divide it."""
    taken = []
    while axes and (size := math.gcd(wanted, axes[0][0])) > 1 and size in (wanted, axes[0][0]):
        whole, stride = axes.pop(0)
        taken.append((size, stride))
        axes[:0] = [(whole // size, stride * size)] * (whole > size)
        wanted //= size
    return taken


def _merged(axes: _Axes) -> _Axes:
    merged: _Axes = []
    for size, stride in axes:
        if merged and stride == math.prod(merged[-1]):
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        else:
            merged.append((size, stride))
    return merged
