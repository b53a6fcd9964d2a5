"""Probes of convolutions, sums, pools and activations. Each function is a family of them."""

from typing import Any

import numpy as np

import vx
from vx import ops
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx._measure.draw import Draw, family
from vx.ops._enums import PadMode, PadType, PoolType, ResizeType


def _convolve(draw: Draw, x: Tensor, per_channel: bool) -> Tensor:
    ksize = draw.pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (2, 3), (7, 1))
    stride = draw.pick((1, 1), (1, 1), (2, 2), (2, 1), (3, 3))
    dilation = draw.pick((1, 1), (1, 1), (2, 2)) if stride == (1, 1) != ksize else (1, 1)
    multiplier, depth = draw.pick(0, 0, 1, 1, 2), x.shape[2]
    padding = PadType.SAME if dilation != (1, 1) else draw.pick(PadType.SAME, PadType.VALID)
    op = ops.Conv2d(padding, stride, dilation, multiplier)
    if multiplier:
        return draw.weighted(op, x, (*ksize, depth * multiplier, 1), 2, per_channel)
    return draw.weighted(op, x, (*ksize, depth, draw.size(2, 16)), 3, per_channel)


def _connect(draw: Draw, per_channel: bool) -> Tensor:
    features = draw.pick(8, 64, 100, 640, 1280)
    x = draw.centred_input((features, draw.pick(1, 1, 3, 16)))
    return draw.weighted(ops.FullyConnected(), x, (features, draw.size(2, 200)), 1, per_channel)


@family(16)
def convolution(draw: Draw) -> Tensor:
    return _convolve(draw, draw.centred_input(), per_channel=False)


@family(12)
def per_channel_convolution(draw: Draw) -> Tensor:
    return _convolve(draw, draw.centred_input(), per_channel=True)


@family(8)
def fully_connected(draw: Draw) -> Tensor:
    return _connect(draw, per_channel=False)


@family(4)
def per_channel_fully_connected(draw: Draw) -> Tensor:
    return _connect(draw, per_channel=True)


@family(8)
def fully_connected_fusion(draw: Draw) -> Tensor:
    x = draw.centred_input((64, (1, 6)[draw.variant % 2]))
    y = draw.weighted(ops.FullyConnected(), x, (64, 100), 1)
    return (ops.Relu(), ops.DataConvert())[draw.variant // 4](y, out=draw.out(y.spec.scale / 3))


@family(6)
def fully_connected_and_constant(draw: Draw) -> Tensor:
    y = _connect(draw, per_channel=False)
    constant = draw.constant(draw.pick(y.shape[:1], (y.shape[0], 1)), y.spec.scale / 4)
    return ops.Add()(*draw.pick((y, constant), (constant, y)), out=draw.out(y.spec.scale))


@family(14)
def large_layer(draw: Draw) -> Tensor:
    """Sizes at which the driver might split a layer, or move it to another engine."""
    if draw.variant < 6:
        features = (2, 257, 1021, 4096, 8191, 16384)[draw.variant]
        x = draw.centred_input((features, draw.pick(1, 4)))
        return draw.weighted(ops.FullyConnected(), x, (features, 24), 1)
    side, stride, dilation, depth = (
        (15, 1, 1, 2), (11, 4, 1, 3), (3, 1, 6, 2), (1, 1, 1, 300)
    )[draw.variant % 4]  # fmt: skip
    is_depthwise, width = draw.variant >= 10, (side - 1) * dilation + 4 * stride
    op = ops.Conv2d(PadType.VALID, (stride, stride), (dilation, dilation), int(is_depthwise))
    shape, channel_dim = (
        ((side, side, depth, 1), 2) if is_depthwise else ((side, side, depth, 8), 3)
    )
    return draw.weighted(op, draw.centred_input((width, width, depth, 1)), shape, channel_dim)


def _second_operand(draw: Draw, a: Tensor) -> Tensor:
    shape = draw.pick(a.shape, a.shape, (1, 1, *a.shape[2:]), a.shape[:1], (1,))
    return draw.pick(draw.input, draw.input, draw.constant)(shape)


def _any_shape(draw: Draw) -> Shape:
    image = draw.image_shape()
    return draw.pick(image, image, image[:3], (draw.size(30, 90), 11), (1, 1, 300, 1), (500,))


@family(16)
def add_inputs(draw: Draw) -> Tensor:
    a = draw.centred_input(_any_shape(draw))
    b = _second_operand(draw, a)
    op = draw.pick(ops.Add(), ops.Add(), ops.Sub())
    return op(*draw.pick((a, b), (b, a)), out=draw.out(a.spec.scale + b.spec.scale))


@family(16)
def add_transients(draw: Draw) -> Tensor:
    shape = draw.image_shape()
    scales = draw.scale(), draw.scale() * draw.pick(1, 1, 1, 1, 15, 1 / 15)
    a, b = (ops.Relu()(draw.input(shape, scale, draw.size(0, 100))) for scale in scales)
    return draw.pick(ops.Add(), ops.Add(), ops.Sub())(a, b, out=draw.out(sum(scales)))


@family(8)
def add_of_coarse_steps(draw: Draw) -> Tensor:
    shape = draw.image_shape()
    scales = draw.pick(0.3, 0.6, 1, 3), draw.pick(0.5, 0.99, 1.19, 1.21, 2)
    a, b = (ops.Reverse([0])(draw.input(shape, scale, 128)) for scale in scales)
    return draw.pick(ops.Add(), ops.Sub())(a, b, out=draw.spec(sum(scales) * 0.9, 128))


@family(6)
def add_with_gain(draw: Draw) -> Tensor:
    """A sum so much finer than its terms that no core's adder takes it."""
    shape, scale = draw.image_shape(), draw.scale()
    a, b = (ops.Reverse([0])(draw.input(shape, draw.scale(scale), 128)) for _ in "ab")
    return draw.pick(ops.Add(), ops.Sub())(a, b, out=draw.spec(scale / 5, 128))


@family(40)
def residual(draw: Draw) -> Tensor:
    """A convolution and a sum, in the forms that decide whether a core's adder joins them."""
    x, scale, stride = draw.centred_input(), draw.scale(), draw.pick((1, 1), (1, 1), (2, 2))

    def term() -> Tensor:
        ksize = draw.pick((1, 1), (1, 1), (3, 3), (2, 1))
        multiplier = draw.pick(0, 0, 1)
        shape, channel_dim = (
            ((*ksize, x.shape[2], 1), 2) if multiplier else ((*ksize, x.shape[2], x.shape[2]), 3)
        )
        op = ops.Conv2d(PadType.SAME, stride, multiplier=multiplier)
        y = draw.weighted(op, x, shape, channel_dim, near=scale)
        after = draw.pick(None, None, ops.Relu(), ops.DataConvert())
        return after(y, out=draw.spec(draw.scale(scale), draw.size(0, 130))) if after else y

    a, b = [term(), term()][:: draw.pick(1, -1)]
    op = draw.pick(ops.Add(), ops.Add(), ops.Sub())
    y = op(a, b, out=draw.spec(draw.scale(max(a.spec.scale, b.spec.scale)), draw.size(60, 190)))
    after = draw.pick(None, ops.Relu(), ops.DataConvert())
    return after(y, out=draw.spec(draw.scale(y.spec.scale), draw.size(0, 130))) if after else y


@family(24)
def multiply(draw: Draw) -> Tensor:
    a = draw.centred_input(_any_shape(draw))
    b = _second_operand(draw, a)
    factor = draw.pick(1, 1, 0.3, 3)
    out = draw.out(100 * factor * a.spec.scale * b.spec.scale)
    return ops.Multiply(factor)(*draw.pick((a, b), (b, a)), out=out)


@family(6)
def batch_norm(draw: Draw) -> Tensor:
    """The product's range is so wide that it cannot saturate, and the two ops stay merged."""
    x = draw.input((*draw.image_shape()[:3], 1))
    factors, offsets = (draw.constant((1, 1, *x.shape[2:]), draw.scale() / n) for n in (10, 1))
    product = ops.Multiply()(*draw.pick((x, factors), (factors, x)), out=draw.spec(1, 128))
    return ops.Add()(product, offsets, out=draw.out(x.spec.scale + offsets.spec.scale))


@family(16)
def batch_norm_of_statistics(draw: Draw) -> Tensor:
    """Every other variant is in int16, whose fine steps show the last bits of each factor."""
    shape = draw.size(9, 20), draw.size(9, 20), draw.size(60, 130), 1
    if draw.variant % 2:
        bits = draw.size(9, 13)
        spec = vx.TensorSpec("int16", shape, "input", vx.Quantization.fixed_point(bits))
        x = draw.feed(spec, draw.stored(spec))
        out = vx.TensorSpec(
            "int16", quantization=vx.Quantization.fixed_point(bits - draw.size(0, 1))
        )
    else:
        x = draw.input(shape)
        out = draw.out(2 * x.spec.scale)
    mean, variance, gamma, beta = draw.random.uniform(-2, 2, (4, shape[2])).astype(np.float32)
    return ops.BatchNorm(1e-5)(x, mean, np.abs(variance) + 0.25, gamma, beta, out=out)


def _pool(draw: Draw, kind: Any, x: Tensor, out: Any) -> Tensor:
    ksize = draw.pick((2, 2), (3, 3), (3, 3), (3, 2), (4, 4), (5, 5), (6, 1))
    stride = draw.pick((1, 1), (1, 1), (2, 2), (2, 2), (3, 3), (2, 1))
    return ops.Pool2d(kind, draw.pick(PadType.SAME, PadType.VALID), ksize, stride)(x, out=out)


@family(32)
def average_pool(draw: Draw) -> Tensor:
    x = draw.centred_input()
    return _pool(draw, draw.pick(PoolType.AVG, PoolType.AVG_ANDROID), x, draw.out(x.spec.scale / 2))


def _planes(draw: Draw) -> Tensor:
    sides = draw.pick((2, 2), (4, 4), (7, 7), (8, 8), (5, 25), (3, 4), (6, 6), (16, 18))
    return draw.centred_input((*sides, draw.size(100, 300), draw.pick(1, 1, 2)))


@family(16)
def global_pool(draw: Draw) -> Tensor:
    x = _planes(draw)
    op = ops.Pool2d(PoolType.AVG, ksize=x.shape[:2], stride=draw.pick((1, 1), x.shape[:2]))
    return op(x, out=draw.out(x.spec.scale / 4))


@family(16)
def mean(draw: Draw) -> Tensor:
    axes: Shape
    if draw.pick(True, False):
        x, axes = _planes(draw), (0, 1)
    else:
        x, axes = draw.centred_input(draw.image_shape()[: draw.size(2, 4)]), (draw.size(0, 1),)
    return ops.ReduceMean(axes, draw.pick(True, False))(x, out=draw.out(x.spec.scale / 4))


@family(10)
def max_pool(draw: Draw) -> Tensor:
    x = draw.input()
    return _pool(draw, PoolType.MAX, x, draw.pick(None, draw.out(x.spec.scale)))


@family(30)
def curve(draw: Draw) -> Tensor:
    x = draw.centred_input(_any_shape(draw))
    op, scale, zero_point = draw.pick(
        (ops.Sigmoid(), 1 / 256, 0),
        (ops.Tanh(), 1 / 128, 128),
        (ops.Relu1(), draw.scale(1 / 128), 128),
        (ops.Relu6(), draw.scale(6 / 255), draw.size(0, 30)),
        (ops.Swish(), draw.scale(x.spec.scale), draw.size(0, 60)),
        (ops.HardSwish(), draw.scale(x.spec.scale), draw.size(0, 60)),
    )
    return op(x, out=draw.spec(scale, zero_point))


@family(4)
def gated(draw: Draw) -> Tensor:
    x = draw.centred_input()
    gate = ops.Sigmoid()(x, out=draw.spec(1 / 256, 0))
    out = draw.spec(draw.scale(x.spec.scale / 2), draw.size(0, 60))
    return ops.Multiply()(*draw.pick((x, gate), (gate, x)), out=out)


@family(12)
def rectifier(draw: Draw) -> Tensor:
    x = draw.input(_any_shape(draw))
    op = draw.pick(ops.Relu(), ops.LeakyRelu(0.1), ops.LeakyRelu(draw.random.uniform(0, 1)))
    return op(x, out=draw.out(x.spec.scale))


@family(16)
def prelu(draw: Draw) -> Tensor:
    x = draw.centred_input()
    return ops.Prelu(2)(
        x, draw.constant(x.shape[2:3], draw.scale() / 10), out=draw.out(x.spec.scale)
    )


@family(16)
def sloped_convolution(draw: Draw) -> Tensor:
    x = _convolve(draw, draw.centred_input(), per_channel=draw.variant % 4 == 3)
    out = draw.spec(draw.scale(x.spec.scale), draw.size(60, 190))
    if draw.pick(True, False):
        return ops.LeakyRelu(draw.pick(0.1, 0.2, 0.35, 0.9))(x, out=out)
    return ops.Prelu(2)(x, draw.constant(x.shape[2:3], draw.scale() / 10), out=out)


@family(12)
def rescale(draw: Draw) -> Tensor:
    x = draw.input(_any_shape(draw))
    draw.datatype = draw.pick("uint8", "int8")
    return ops.DataConvert()(x, out=draw.pick(draw.out(x.spec.scale), draw.spec(x.spec.scale)))


@family(4)
def quantize(draw: Draw) -> Tensor:
    out, spec = draw.spec(draw.scale()), vx.TensorSpec("float32", _any_shape(draw), "input")
    halves = draw.random.randint(-300, 300, spec.array_shape) / 2
    return ops.DataConvert()(draw.feed(spec, np.asarray(halves * out.scale, np.float32)), out=out)


@family(3)
def dequantize(draw: Draw) -> Tensor:
    return ops.DataConvert()(draw.input(_any_shape(draw)), out=vx.TensorSpec("float32"))


@family(20)
def move(draw: Draw) -> Tensor:
    x = draw.input((12, 10, 8, draw.pick(1, 2)))
    moves = (
        ops.Transpose(draw.random.permutation(4).tolist()),
        ops.Reshape((30, -1)),
        ops.Reverse([draw.size(0, 2)]),
        ops.DepthToSpace(2),
        ops.SpaceToDepth((2, 2)),
        ops.ShuffleChannel(2, 2),
        ops.StridedSlice((1, 0, 2, 0), (11, 9, 7, 1), (draw.size(1, 2), 1, 1, 1)),
        ops.Pad((1, 2, draw.size(0, 1), 0), (2, 0, 0, 0), draw.size(0, 2)),
        ops.Pad((1, 2, 0, 0), (2, 0, 0, 0), 0, PadMode(draw.pick("edge", "reflect", "symmetric"))),
    )
    if index := draw.variant // 2 % (len(moves) + 1):
        return moves[index - 1](x)
    return ops.Concat(draw.size(0, 3))(x, ops.Reverse([0])(x))


@family(10)
def concat(draw: Draw) -> Tensor:
    a = draw.input(_any_shape(draw))
    op = ops.Concat(draw.size(0, len(a.shape) - 1))
    return op(a, draw.input(a.shape), out=draw.pick(None, draw.out(a.spec.scale)))


def _resize(draw: Draw, kind: Any) -> Tensor:
    x, factor = draw.input(), draw.pick(2, 2, 2, 3, 4, 1.5, 0.5)
    flags = draw.pick((False, False), (True, False), (False, True))
    return ops.Resize(kind, factor, *flags)(x, out=draw.pick(None, None, draw.out(x.spec.scale)))


@family(8)
def resize_nearest(draw: Draw) -> Tensor:
    return _resize(draw, ResizeType.NEAREST_NEIGHBOR)


@family(16)
def resize_bilinear(draw: Draw) -> Tensor:
    return _resize(draw, ResizeType.BILINEAR)


@family(8)
def resize_by_powers_of_two(draw: Draw) -> Tensor:
    x, factor = draw.input((draw.size(1, 9), draw.size(1, 9), 3, 1)), draw.pick(2, 2, 4, 8, 16)
    corners, half_pixel = draw.pick((False, False), (True, False), (False, True))
    width, height = (max(side - corners, 1) * factor + corners for side in x.shape[:2])
    return ops.Resize(ResizeType.BILINEAR, 0, corners, half_pixel, height, width)(x)


@family(8)
def transposed_convolution(draw: Draw) -> Tensor:
    x, side, step = draw.centred_input(), draw.size(2, 4), draw.size(1, 2)
    op = ops.DeConv2d(pad_type=draw.pick(PadType.SAME, PadType.VALID), stride=(step, step))
    shape = (side, side, x.shape[2], draw.size(2, 8))
    return draw.weighted(op, x, shape, 3, per_channel=draw.variant >= 4)


@family(3)
def softmax(draw: Draw) -> Tensor:
    x = draw.input((draw.pick(2, 10, 12, 100), 20), draw.scale() * 2)
    return ops.Softmax()(x, out=draw.spec(1 / 256, 0))


@family(6)
def curve_after_ties(draw: Draw) -> Tensor:
    """Many sums fall on a tie, where a stream processor rounds otherwise than the core."""
    x = draw.input((16, 16, 1, 1), 0.01, 128)
    scales = vx.Quantization.per_channel(3, [0.025] * 96) if draw.variant > 3 else None
    kernel = draw.graph.create_constant(
        np.ones((96, 1, 1, 1), np.int8), scales or vx.Quantization.asymmetric(0.025)
    )
    bias = np.arange(15_000, 130_000, 1200, dtype=np.int32)
    y = ops.Conv2d()(x, kernel, bias, out=draw.spec(0.3, 36 + draw.variant))
    return ops.HardSwish()(y, out=draw.spec(0.3, 0))
