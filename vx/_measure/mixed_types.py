"""Probes of int16 in fixed point, and of layers that lead to it from 8 bits, or back."""

import math

import numpy as np

import vx
from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx._measure.draw import Draw, Layer, family
from vx._npu.predicates import real_range
from vx.ops._enums import PadType, PoolType

_FLOAT32 = vx.TensorSpec("float32")
_DIRECTIONS = ((8, 16), (16, 8), (16, 16))


def _spec(draw: Draw, bits: int, peak: float, shape: Shape = ()) -> vx.TensorSpec:
    """An encoding that reaches to about `peak`. With a shape, it is an input's."""
    role = "input" if shape else "transient"
    if bits == 8:
        return draw.spec(draw.scale(float(f"{peak / 128:.1g}")), draw.size(100, 155), shape, role)
    fl = min(round(math.log2(2**15 / peak)), 15)
    return vx.TensorSpec("int16", shape, role, vx.Quantization.fixed_point(fl))


def _input(draw: Draw, bits: int, shape: Shape | None = None) -> Tensor:
    spec = _spec(draw, bits, draw.pick(2, 4, 8, 16), shape or draw.image_shape())
    return draw.feed(spec, draw.stored(spec))


def _peak(x: Tensor) -> float:
    return max(map(abs, real_range(x.spec)))


def _layer(draw: Draw, x: Tensor, bits: int, op: Operation, shape: Shape, axis: int) -> Tensor:
    """Apply `op` with a gain of about 1. `axis` is that of the kernel's output channels."""
    channels, peak = shape[axis], math.sqrt(shape[axis] / math.prod(shape))
    if x.datatype.bits == 16:
        quantization = vx.Quantization.fixed_point(round(math.log2(2**15 / peak)))
    elif draw.variant % 4 == 3:
        quantization = vx.Quantization.per_channel(axis, [draw.scale(peak / 128)] * channels)
    else:
        quantization = vx.Quantization.asymmetric(draw.scale(peak / 128))
    spec = vx.TensorSpec(f"int{x.datatype.bits}", shape, "constant", quantization)
    weights = draw.graph.create_tensor(spec, draw.stored(spec))
    bias = draw.random.randint(-9000, 9000, channels).astype(np.int32)
    return op(x, weights, bias, out=_spec(draw, bits, _peak(x)))


def _convolve(draw: Draw, x: Tensor, bits: int) -> Tensor:
    side, multiplier, depth = draw.pick(1, 1, 3, 5), draw.pick(0, 0, 1), x.shape[2]
    shape = (side, side, depth, 1 if multiplier else depth)
    op = ops.Conv2d(PadType.SAME, multiplier=multiplier)
    return _layer(draw, x, bits, op, shape, 2 if multiplier else 3)


def _direction(draw: Draw) -> tuple[int, int]:
    return _DIRECTIONS[draw.variant % 3]


@family(18)
def mixed_layer(draw: Draw) -> Tensor:
    before, after = _direction(draw)
    if draw.variant < 12:
        return _convolve(draw, _input(draw, before), after)
    x = _input(draw, before, (draw.pick(16, 300, 1280), draw.pick(1, 3)))
    return _layer(draw, x, after, ops.FullyConnected(), (x.shape[0], 50), 1)


@family(10)
def mixed_conversion(draw: Draw) -> Tensor:
    before, after = (*_DIRECTIONS[:2], (16, 32), (32, 16), (8, 16))[draw.variant % 5]
    if before == 32:
        out, spec = _spec(draw, 16, 4), vx.TensorSpec("float32", draw.image_shape(), "input")
        halves = draw.random.randint(-70_000, 70_000, spec.array_shape) / 2
        return ops.DataConvert()(
            draw.feed(spec, np.float32(out.scale) * halves.astype("f4")), out=out
        )
    x = _input(draw, before)
    return ops.DataConvert()(x, out=_FLOAT32 if after == 32 else _spec(draw, after, _peak(x)))


_ACTIVATIONS = (
    *(ops.Sigmoid(), ops.Tanh(), ops.Swish(), ops.HardSwish(), ops.Relu6(), ops.Relu()),
    *(
        ops.LeakyRelu(0.1),
        ops.Gelu(),
        ops.Gelu(False),
        ops.HardSigmoid(1 / 6, 0.5),
        ops.Clip(-1, 2.1),
    ),
)


@family(3 * len(_ACTIVATIONS))
def mixed_activation(draw: Draw) -> Tensor:
    (before, after), op = _direction(draw), _ACTIVATIONS[draw.variant // 3]
    x = _input(draw, before, (32, 32, 4, 1))
    is_bounded = isinstance(op, ops.Sigmoid | ops.Tanh | ops.HardSigmoid)
    return op(x, out=_spec(draw, after, 1 if is_bounded else _peak(x)))


def _operands(draw: Draw, bits: int) -> tuple[Tensor, Tensor]:
    """Inputs, transients, a layer's result, or a second operand that is broadcast."""
    a = _input(draw, bits)
    form = draw.variant // 3 % 6
    if form == 5:
        spec = _spec(draw, bits, _peak(a), (1,)).as_transient_spec()
        return a, draw.graph.create_tensor(spec, draw.stored(spec))
    b = _input(draw, bits, (1, 1, *a.shape[2:]) if form == 4 else a.shape)
    if form == 1:
        return ops.Reverse([0])(a), ops.Reverse([0])(b)
    return (_convolve(draw, a, bits) if form in (2, 3) else a), b


@family(36)
def mixed_sum(draw: Draw) -> Tensor:
    before, after = _direction(draw)
    a, b = _operands(draw, before)[:: draw.pick(1, -1)]
    op = draw.pick(ops.Add(), ops.Add(), ops.Sub())
    return op(a, b, out=_spec(draw, after, (_peak(a) + _peak(b)) / draw.pick(1, 2)))


@family(18)
def mixed_product(draw: Draw) -> Tensor:
    before, after = _direction(draw)
    a, b = _operands(draw, before)[:: draw.pick(1, -1)]
    return ops.Multiply()(a, b, out=_spec(draw, after, _peak(a) * _peak(b) / 2))


@family(8)
def int16_matmul(draw: Draw) -> Tensor:
    inner, rows, columns = draw.pick(3, 16, 64, 100), draw.pick(1, 7, 30), draw.pick(7, 16, 49)
    outer, swap_a, swap_b = draw.pick((), (3,), (2, 2)), draw.variant == 7, draw.variant % 2 == 0
    a = _input(draw, 16, (*((rows, inner) if swap_a else (inner, rows)), *outer))
    b = _input(draw, 16, (*((inner, columns) if swap_b else (columns, inner)), *outer))
    out = _spec(draw, 16, _peak(a) * _peak(b) * math.sqrt(inner) / 2)
    return ops.Matmul(swap_a, swap_b)(a, b, out=out)


@family(9)
def mixed_normalization(draw: Draw) -> Tensor:
    before, after = _direction(draw)
    x = _input(draw, before, (draw.pick(10, 64, 100), 7, draw.pick(1, 3)))
    if draw.variant < 3:
        beta, gamma = draw.random.uniform(0.5, 1.5, (2, x.shape[0])).astype(np.float32)
        return ops.LayerNormalization(0)(x, beta, gamma, out=_spec(draw, after, 4))
    return ops.Softmax(axis=draw.variant // 6)(x, out=_spec(draw, after, 1))


@family(12)
def widened(draw: Draw) -> Tensor:
    """Ops that vx runs in float32, between conversions."""
    x = _input(draw, 16, (*draw.pick((7, 7), (14, 10), (56, 56)), 16, draw.pick(1, 2)))
    if draw.variant % 3:
        axes = (0, 1)[: draw.variant % 3]
        return ops.ReduceMean(axes, True)(x, out=_spec(draw, draw.pick(8, 16), _peak(x) / 4))
    spec = _spec(draw, 16, 1, (16,)).as_transient_spec()
    return ops.Prelu(2)(x, draw.graph.create_tensor(spec, draw.stored(spec)), out=x.quantization)


_FOLLOWERS: tuple[Layer, ...] = (
    lambda draw, x: ops.Relu()(x),
    lambda draw, x: ops.Relu()(x, out=_spec(draw, draw.pick(8, 16), _peak(x) / 2)),
    lambda draw, x: ops.DataConvert()(x, out=_spec(draw, 24 - x.datatype.bits, _peak(x))),
    lambda draw, x: ops.DataConvert()(x, out=_spec(draw, 16, _peak(x) / 2)),
    lambda draw, x: ops.HardSwish()(x, out=_spec(draw, draw.pick(8, 16), _peak(x))),
    lambda draw, x: ops.LeakyRelu(0.1)(x, out=_spec(draw, draw.pick(8, 16), _peak(x))),
    lambda draw, x: ops.Pool2d(PoolType.MAX, PadType.VALID, (2, 2), (2, 2))(x),
    lambda draw, x: ops.Multiply()(
        x, ops.Sigmoid()(x, out=_spec(draw, x.datatype.bits, 1)), out=x.quantization
    ),
)


@family(6 * len(_FOLLOWERS))
def mixed_fusion(draw: Draw) -> Tensor:
    """A layer or a sum, and an op that the driver might take into it."""
    before, after = _direction(draw)
    x = _input(draw, before, (12, 10, 6, 1))
    if draw.variant // 3 % 2:
        a, b = (ops.Reverse([axis])(x) for axis in (0, 1))
        y = ops.Add()(a, b, out=_spec(draw, after, 2 * _peak(x)))
    else:
        y = _convolve(draw, x, after)
    return _FOLLOWERS[draw.variant // 6](draw, y)
