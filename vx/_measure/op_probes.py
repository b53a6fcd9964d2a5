"""Probes of Softmax, extremes, further curves, Matmul, LayerNormalization, resizes and moves."""

import math
from typing import Any

import numpy as np

import vx
from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx._measure import chains
from vx._measure.draw import Choice, Draw, Layer, family
from vx.ops._enums import PadMode, ResizeType

_FLOAT32 = vx.TensorSpec("float32")


def _in_turn(draw: Draw, *choices: Choice) -> Choice:
    """Unlike `pick`, this is sure to reach each choice."""
    return choices[draw.variant % len(choices)]


@family(34)
def softmax_sums(draw: Draw) -> Tensor:
    """A float32 result shows every bit of the exponentials and of their sum."""
    shape, axis = _in_turn(
        draw,
        ((2, 40), 0), ((7,), 0), ((16, 4, 21), 0), ((1001, 1), 0), ((4096, 2), 0),
        ((19, 3, 4, 2), 0), ((30, 16), 1), ((21, 16, 4), 1), ((4, 16, 21, 1), 1),
        ((1, 37, 5, 2), 1), ((21, 4, 16, 1), 2), ((1, 1, 1001, 1), 2), ((5, 3, 2), 2),
        ((3, 1, 4096, 2), 2), ((3, 2, 2, 19), 3), ((1, 1, 1, 19), 3), ((1, 5, 19, 1), 2),
    )  # fmt: skip
    x = draw.input(shape, draw.scale() * draw.pick(0.01, 1, 1, 3, 30))
    return ops.Softmax(draw.pick(1, 1, 0.7, 2.1), axis)(x, out=_FLOAT32)


@family(12)
def softmax_ties(draw: Draw) -> Tensor:
    """Of many lines, those with a result nearest to a tie."""
    length, axis = _in_turn(draw, (16, 0), (16, 1), (16, 2), (3, 0), (10, 0), (5, 1))
    out = draw.spec(draw.pick(1 / 256, 1 / 255, 0.0017), draw.pick(0, 0, 77))
    spec = draw.spec(draw.scale() / 4, shape=(length, 20_000))
    lines = draw.stored(spec)
    powers = np.exp(lines * spec.scale)
    steps = powers / powers.sum(1, keepdims=True) / out.scale
    # Rounded and stable, so that every processor picks the same lines.
    gaps = np.abs(steps % 1 - 0.5).min(1).round(10)
    nearest = np.sort(np.argsort(gaps, kind="stable")[:24])
    data = np.moveaxis(lines[nearest].reshape(1, 4, 6, length), 3, ~axis).copy()
    x = draw.feed(vx.TensorSpec(spec.datatype, data.shape[::-1], "input", spec.quantization), data)
    return ops.Softmax(axis=axis)(x, out=out)


@family(6)
def softmax_at_the_limits(draw: Draw) -> Tensor:
    """The least and the greatest scales, and more lines than one axis can count."""
    shape, axis, scale, out_scale = (
        ((16, 40), 0, 1.01e-5, 0.099), ((900, 5), 0, 0.05, 1.01e-5), ((40, 16), 1, 99, 1 / 256),
        ((2, 33_000, 2), 0, 0.05, 1 / 256), ((260, 260, 3, 1), 2, 0.05, 1 / 255),
        ((8400, 16, 1), 1, 0.1, 1 / 256),
    )[draw.variant]  # fmt: skip
    return ops.Softmax(axis=axis)(draw.input(shape, scale), out=draw.spec(out_scale, 0))


@family(20)
def extreme(draw: Draw) -> Tensor:
    image = draw.image_shape()
    a = draw.input(_in_turn(draw, image, image[:3], (draw.size(30, 90), 11), (500,)))
    shape = draw.pick(a.shape, a.shape, (1, 1, *a.shape[2:]), a.shape[:1], (1,))
    scale = draw.scale(a.spec.scale)
    gain = _in_turn(draw, 1, 1, 1 / 128, 128, 1.5)
    b = draw.pick(draw.input, draw.input, draw.constant)(shape, scale * gain)
    op, out = draw.pick(ops.Maximum(), ops.Minimum()), draw.spec(scale)
    return op(*draw.pick((a, b), (b, a)), out=draw.pick(out, out, out, a.quantization))


def _every_value(draw: Draw) -> Tensor:
    shape = draw.pick((256,), (32, 8), (8, 8, 4), (8, 4, 4, 2))
    scale = _in_turn(draw, 0.00101, 9.9, draw.scale() / 4, *[draw.scale()] * 7, draw.scale() * 5)
    spec = draw.spec(scale, shape=shape, role="input")
    least, most = spec.datatype.limits
    return draw.feed(spec, np.arange(least, most + 1).astype(spec.dtype).reshape(spec.array_shape))


@family(12)
def gelu(draw: Draw) -> Tensor:
    x = _every_value(draw)
    out = draw.spec(max(draw.scale(x.spec.scale * draw.pick(0.5, 0.5, 0.02)), 0.00101))
    return ops.Gelu(approximate=bool(draw.variant % 2))(x, out=out)


@family(12)
def hard_sigmoid(draw: Draw) -> Tensor:
    op = ops.HardSigmoid(*_in_turn(draw, (1 / 6, 0.5), (0.2, 0.5), (0.23, 0.4)))
    return op(_every_value(draw), out=draw.spec(draw.pick(1 / 255, 1 / 256, 0.003), 0))


@family(14)
def clip(draw: Draw) -> Tensor:
    x, inf = _every_value(draw), math.inf
    bounds = _in_turn(draw, (-1.3, 2.1), (0, 6), (-1, 1), (0, 1), (0.1, inf), (-inf, 0.7), (-3, 3))
    return ops.Clip(*bounds)(x, out=draw.pick(None, draw.out(x.spec.scale / 2)))


def _product(
    draw: Draw, a: Tensor, b: Tensor, swap_a: bool = False, swap_b: bool = False
) -> Tensor:
    spread = 100 * math.isqrt(a.shape[swap_a])
    out = draw.spec(draw.scale(a.spec.scale * b.spec.scale * spread), draw.size(100, 155))
    return ops.Matmul(swap_a, swap_b)(a, b, out=out)


@family(24)
def matmul(draw: Draw) -> Tensor:
    inner = _in_turn(draw, 16, 1, 3, 49, 64, 100, 256, 32)
    rows, columns = (draw.pick(1, 7, 16, 30, 49, 130) for _ in "ab")
    outer = draw.pick((), (1,), (3,), (2, 1), (2, 2))
    swap_a, swap_b = draw.variant % 5 == 3, draw.variant % 5 in (1, 4)
    a = draw.centred_input((*((rows, inner) if swap_a else (inner, rows)), *outer))
    b = draw.centred_input((*((inner, columns) if swap_b else (columns, inner)), *outer))
    return _product(draw, a, b, swap_a, swap_b)


@family(8)
def matmul_at_the_limits(draw: Draw) -> Tensor:
    """The longest sides, the tallest stack, and the ends of the gains and of the zero points."""
    inner, rows, columns, stack, gain, zero_point = (
        (1024, 5, 8, 1, 1.01 * 2**-16, 128), (8, 1024, 4, 1, 0.002, 0),
        (2, 4, 1024, 1, 0.99, 128), (400, 6, 12, 16, 0.0002, 255),
    )[draw.variant // 2]  # fmt: skip
    swap_b = bool(draw.variant % 2)
    a = draw.input((inner, rows, stack), zero_point=zero_point)
    b = draw.input((*((inner, columns) if swap_b else (columns, inner)), stack), zero_point=128)
    return ops.Matmul(False, swap_b)(a, b, out=draw.spec(a.spec.scale * b.spec.scale / gain, 128))


def _normalize(draw: Draw, x: Tensor, out: Any) -> Tensor:
    beta, gamma = (
        draw.graph.create_constant(
            np.asarray(draw.random.uniform(least, 1.5, x.shape[0]), np.float32)
        )
        for least in (-1.5, 0.5)
    )
    return ops.LayerNormalization(0, draw.pick(1e-5, 1e-12))(x, beta, gamma, out=out)


@family(14)
def layer_normalization(draw: Draw) -> Tensor:
    shape = _in_turn(
        draw, (2, 9), (70,), (16, 30), (192, 7, 1), (100, 3, 2, 2), (768, 5), (4096, 2)
    )
    if draw.variant < 7:
        return _normalize(draw, draw.input(shape), draw.spec(draw.scale(), draw.size(100, 155)))
    spec = vx.TensorSpec("float32", shape, "input")
    data = draw.random.uniform(-2, 3, spec.array_shape) * draw.pick(0.001, 1, 1000)
    return _normalize(draw, draw.feed(spec, np.asarray(data, np.float32)), _FLOAT32)


def _indices(draw: Draw, shape: Shape, length: int) -> Tensor:
    return draw.graph.create_constant(draw.random.randint(0, length, shape).astype(np.int32))


@family(24)
def bilinear_of_any_size(draw: Draw) -> Tensor:
    x = draw.input((draw.size(2, 24), draw.size(2, 24), draw.pick(1, 3, 8), draw.pick(1, 1, 2)))
    corners, half_pixel = _in_turn(draw, (False, False), (True, False), (False, True))
    factors = (0.125, 0.5, 0.7, 0.9) + (() if half_pixel else (1, 1.5, 2, 2.3, 3, 7.7, 16))
    width, height = (math.ceil(side * draw.pick(*factors)) for side in x.shape[:2])
    out = draw.out(x.spec.scale) if half_pixel or draw.variant % 2 else None
    return ops.Resize(ResizeType.BILINEAR, 0, corners, half_pixel, height, width)(x, out=out)


@family(8)
def bilinear_rescaled_to_ties(draw: Draw) -> Tensor:
    """A whole factor and a round gain put many results on a tie."""
    x = draw.input((draw.size(4, 9), draw.size(4, 9), 8, 1))
    out = draw.spec(x.spec.scale * draw.pick(0.7, 0.9, 1.1, 1.3, 2), draw.pick(100, 123))
    return ops.Resize(ResizeType.BILINEAR, _in_turn(draw, 2, 4, 2, 4, 2, 4, 3, 8))(x, out=out)


@family(1)
def bilinear_with_tiny_weights(draw: Draw) -> Tensor:
    """Enough pixels to show that a subnormal weight counts as zero."""
    return ops.Resize(ResizeType.BILINEAR, 0, True, False, 211, 257)(draw.input((30, 30, 4, 1)))


_INTEGERS = (
    ("int16", vx.Quantization.asymmetric(0.003, 77)),
    ("int16", vx.Quantization.fixed_point(9)),
    ("int8", vx.Quantization.fixed_point(4)),
    ("int16", None),
    ("int32", None),
    ("int8", None),
    ("uint8", None),
)
_BYTES = (
    ("uint8", vx.Quantization.asymmetric(0.1, 7)),
    ("int8", vx.Quantization.asymmetric(0.1, 7)),
)
_MOVES: tuple[Layer, ...] = (
    lambda draw, x: ops.Transpose(draw.random.permutation(4).tolist())(x),
    lambda draw, x: ops.Reshape((30, -1))(x),
    lambda draw, x: ops.Reverse([draw.size(0, 2)])(x),
    lambda draw, x: ops.DepthToSpace(2)(x),
    lambda draw, x: ops.SpaceToDepth((2, 2))(x),
    lambda draw, x: ops.ShuffleChannel(2, 2)(x),
    lambda draw, x: ops.StridedSlice((1, 0, 1, 0), (5, 9, 3, 1), (draw.size(1, 2), 1, 1, 1))(x),
    lambda draw, x: ops.Pad((1, 2, draw.size(0, 1), 0), (2, 0, 0, 0), draw.size(0, 2))(x),
    lambda draw, x: ops.PadV2((1, 2, 0, 0), (2, 0, 0, 0), draw.pick(0.3, 2.5, -1.7))(x),
    lambda draw, x: ops.Pad((1, 2, 0, 0), (2, 0, 0, 0), 0, PadMode(draw.pick("edge", "reflect")))(
        x
    ),
    lambda draw, x: ops.Concat(draw.size(0, 3))(x, ops.Reverse([0])(x)),
)


def _any_bits(
    draw: Draw, shape: Shape, datatype: str, quantization: vx.Quantization | None = None
) -> Tensor:
    """An input of every bit pattern but the infinities and NaN, so subnormals too."""
    spec = vx.TensorSpec(datatype, shape, "input", quantization)
    bits = draw.random.randint(0, 256, spec.size * spec.dtype.itemsize).astype(np.uint8)
    data = bits.view(spec.dtype).reshape(spec.array_shape)
    return draw.feed(spec, np.where(np.isfinite(data), data, 0).astype(spec.dtype))


@family(33)
def integer_move(draw: Draw) -> Tensor:
    x = _any_bits(draw, (6, 10, 4, draw.pick(1, 2)), *_in_turn(draw, *_INTEGERS))
    return _in_turn(draw, *_MOVES)(draw, x)


def _copy(draw: Draw, x: Tensor) -> Tensor:
    return ops.DataConvert()(x)


@family(12)
def float32_move(draw: Draw) -> Tensor:
    x = _any_bits(draw, (6, 10, 4, draw.pick(1, 2)), "float32")
    return _in_turn(draw, *_MOVES, _copy)(draw, x)


@family(22)
def gather(draw: Draw) -> Tensor:
    encoding = _in_turn(draw, *_BYTES, *_INTEGERS, ("float16", None), ("float32", None))
    x = _any_bits(draw, draw.image_shape()[: draw.size(1, 4)], *encoding)
    axis = draw.size(0, len(x.shape) - 1)
    shape = draw.pick((1,), (9,), (3, 2)) if len(x.shape) < 4 else (9,)
    spec = vx.TensorSpec("int32", shape, "input")
    fed = draw.random.randint(-x.shape[axis], x.shape[axis], spec.array_shape).astype(np.int32)
    indices = (
        draw.feed(spec, fed) if draw.pick(True, False) else _indices(draw, shape, x.shape[axis])
    )
    return ops.Gather(axis)(x, indices)


@family(10)
def tile(draw: Draw) -> Tensor:
    encoding = _in_turn(draw, *_BYTES, *_INTEGERS, ("float16", None))
    x = _any_bits(draw, (draw.pick(1, 5, 16), 3, 4, 1)[: draw.size(2, 4)], *encoding)
    return ops.Tile([draw.size(1, 3), *(draw.size(2, 3) for _ in x.shape[1:])])(x)


def _beside(draw: Draw, x: Tensor, op: Operation) -> Tensor:
    return op(x, chains.LAYERS["pointwise"](draw, x), out=draw.out(x.spec.scale))


_MIDDLES: tuple[Layer, ...] = (
    lambda draw, x: ops.Softmax(axis=draw.size(0, 2))(x, out=draw.spec(1 / 256, 0)),
    lambda draw, x: _beside(draw, x, draw.pick(ops.Maximum(), ops.Minimum())),
    lambda draw, x: draw.pick(ops.Maximum(), ops.Minimum())(
        x, draw.constant((1,), x.spec.scale), out=draw.out(x.spec.scale)
    ),
    lambda draw, x: ops.Gelu()(x, out=draw.out(x.spec.scale)),
    lambda draw, x: ops.HardSigmoid(1 / 6, 0.5)(x, out=draw.spec(1 / 255, 0)),
    lambda draw, x: ops.Clip(*draw.pick((0, 6), (-1.3, 2.1)))(x, out=draw.out(x.spec.scale)),
    lambda draw, x: _product(draw, x, draw.centred_input((x.shape[0], x.shape[0], *x.shape[2:]))),
    lambda draw, x: ops.Gather(draw.size(0, 2))(x, _indices(draw, (6,), min(x.shape[:3]))),
)
_BEFORE = ("pointwise", "transpose", "rescale", "add", "reshape")
_AFTER = ("pointwise", "rescale", "rescaled_relu", "transpose", "add", "add_constant", "leaky_relu")


@family(len(_MIDDLES) * len(_AFTER))
def between_layers(draw: Draw) -> Tensor:
    """Each op above with a layer on either side, which the driver might fuse with it."""
    x = draw.centred_input((16, 16, draw.pick(1, 4), 1))
    x = chains.LAYERS[_in_turn(draw, *_BEFORE)](draw, x)
    return chains.LAYERS[_in_turn(draw, *_AFTER)](draw, _in_turn(draw, *_MIDDLES)(draw, x))


@family(12)
def beyond_the_stream(draw: Draw) -> Tensor:
    """Shapes that even a chip with a stream processor leaves to a shader."""
    x = draw.centred_input((draw.size(5, 12), draw.size(5, 12), draw.size(3, 8), 2))
    if draw.variant % 3 == 2:
        return ops.ReduceMean([1], True)(x, out=draw.spec(draw.scale(x.spec.scale / 2), 128))
    other = draw.centred_input((*x.shape[:3], 1))
    if draw.variant % 3:
        return ops.Add()(x, other, out=draw.spec(draw.scale(x.spec.scale + other.spec.scale), 128))
    return ops.Multiply()(
        x, other, out=draw.spec(draw.scale(64 * x.spec.scale * other.spec.scale), 128)
    )
