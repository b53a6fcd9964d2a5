"""Ops with random parameters, and inputs that suit them. Shapes are NumPy's, as in `In`."""

import math

from tests.support.case import In, bias, weights
from vx import ops


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def number(rng, least, most):
    return int(rng.integers(least, most, endpoint=True))


def numbers(rng, count, least, most):
    return [number(rng, least, most) for _ in range(count)]


def flag(rng):
    return bool(rng.integers(2))


def shape(rng, least_rank=1, most_rank=5):
    rank = number(rng, least_rank, most_rank)
    return tuple(numbers(rng, rank, 1, 17 if rank < 3 else 9 - rank))


def image(rng):
    return (number(rng, 1, 2), number(rng, 1, 4), *numbers(rng, 2, 4, 9))


def axis_of(rng, x):
    return number(rng, -len(x), len(x) - 1)


def some_axes(rng, x):
    return sorted(rng.permutation(len(x))[: number(rng, 1, len(x))].tolist())


def resized(x, axis, size):
    sizes = list(x)
    sizes[~axis] = size
    return tuple(sizes)


def broadcast_from(rng, x):
    return tuple(pick(rng, [size, size, 1]) for size in x[number(rng, 0, len(x) - 1) :])


def activation(rng):
    alpha = round(rng.uniform(0.1, 0.9), 2)
    plain = [ops.Relu, ops.Relu1, ops.Relu6, ops.Sigmoid, ops.Tanh, ops.HardSwish, ops.Swish]
    choices = [ops.LeakyRelu(alpha), ops.Elu(alpha), ops.Clip(-alpha, 2), ops.Linear(alpha, -1)]
    return pick(rng, [*choices, *(cls() for cls in plain)]), [In(shape(rng), -4, 7)]


def function(rng):
    cls = pick(rng, [ops.Abs, ops.Neg, ops.Square, ops.Sqrt, ops.Rsqrt, ops.Exp, ops.Log, ops.Sin])
    return cls(), [In(shape(rng), 1 if cls in (ops.Sqrt, ops.Rsqrt, ops.Log) else -2, 3)]


def conversion(rng):
    return ops.DataConvert(), [In(shape(rng), -9, 20)]


def arithmetic(rng):
    cls = pick(rng, [ops.Add, ops.Sub, ops.Multiply, ops.Div, ops.Maximum, ops.Minimum, ops.Less])
    x = shape(rng)
    other = In(broadcast_from(rng, x), 1 if cls is ops.Div else -3, 5, const=flag(rng))
    return cls(), [In(x, -9, 7), other]


def reduction(rng):
    x = shape(rng)
    cls = pick(rng, [ops.ReduceMean, ops.ReduceSum, ops.ReduceMax, ops.ReduceMin])
    return cls(some_axes(rng, x), flag(rng)), [x]


def along_axis(rng):
    x = shape(rng)
    axis = axis_of(rng, x)
    scan = ops.CumSum(axis, number(rng, 0, 1), number(rng, 0, 1))
    choices = [ops.ArgMax(axis), ops.ArgMin(axis), scan, ops.L2Normalization(axis)]
    return pick(rng, [*choices, ops.Softmax(1.0, axis)]), [x]


def transposition(rng):
    x = shape(rng, 2, 6)
    return ops.Transpose(rng.permutation(len(x)).tolist()), [x]


def rearrangement(rng):
    x = shape(rng, 1, 4)
    choices = [ops.Reverse(some_axes(rng, x)), ops.Tile(numbers(rng, len(x), 1, 2))]
    return pick(rng, [*choices, ops.Reshape(rng.permutation(x).tolist())]), [x]


def padding(rng):
    x = shape(rng)
    front, back = ([number(rng, 0, min(size - 1, 2)) for size in x[::-1]] for _ in range(2))
    mode = pick(rng, ["constant", "edge", "symmetric", "reflect"])
    return ops.Pad(front, back, number(rng, 0, 2), mode), [x]


def slicing(rng):
    x = shape(rng)
    begin = [number(rng, 0, size - 1) for size in x[::-1]]
    end = [number(rng, first + 1, size) for first, size in zip(begin, x[::-1], strict=True)]
    return ops.StridedSlice(begin, end, numbers(rng, len(x), 1, 3)), [x]


def joining(rng):
    x = shape(rng)
    axis, sizes = axis_of(rng, x), numbers(rng, number(rng, 2, 3), 1, 4)
    if flag(rng):
        return ops.Split(axis, sizes), [resized(x, axis, sum(sizes))]
    return ops.Concat(axis), [resized(x, axis, size) for size in sizes]


def gathering(rng):
    x = shape(rng, 1, 4)
    axis = axis_of(rng, x)
    indices = In(shape(rng, 1, 2), 0, x[~axis] - 1, const=flag(rng), datatype="int32")
    return ops.Gather(axis), [x, indices]


def blocks(rng):
    (batch, channels, height, width), size = numbers(rng, 4, 1, 3), number(rng, 2, 3)
    if flag(rng):
        op = ops.DepthToSpace(size, mode=pick(rng, ["dcr", "crd"]))
        return op, [(batch, channels * size**2, height, width)]
    op = pick(rng, [ops.SpaceToDepth([size, size]), ops.Space2Batch([size, size], [0] * 4)])
    return op, [(batch, channels, height * size, width * size)]


def convolution(rng):
    x, kernel, count = image(rng), numbers(rng, 2, 1, 3), number(rng, 1, 5)
    window = {"pad": numbers(rng, 4, 0, 2), "stride": numbers(rng, 2, 1, 3)}
    window["dilation"] = pick(rng, [[1, 1], numbers(rng, 2, 1, 2)])
    if flag(rng):
        return ops.Conv2d(**window), [x, weights(count, x[1], *kernel), bias(count)]
    multiplier = number(rng, 1, 2)
    count = x[1] * multiplier
    filters = weights(1, count, *kernel, channel_axis=1)
    return ops.Conv2d(**window, multiplier=multiplier), [x, filters, bias(count)]


def deconvolution(rng):
    x, kernel, count = image(rng), numbers(rng, 2, 2, 3), number(rng, 1, 4)
    op = ops.DeConv2d(stride=numbers(rng, 2, 1, 3), pad=numbers(rng, 4, 0, 1))
    return op, [x, weights(count, x[1], *kernel), bias(count)]


def dense(rng):
    x, count = shape(rng, 2, 4), number(rng, 1, 9)
    axis = number(rng, 0, len(x) - 2)
    return ops.FullyConnected(axis), [x, weights(count, math.prod(x[~axis:])), bias(count)]


def product(rng):
    x, across = shape(rng, 2, 4), flag(rng)
    matrix = (x[-1], number(rng, 1, 6))
    other = (*pick(rng, [(), x[:-2]]), *(matrix[::-1] if across else matrix))
    return ops.Matmul(transpose_b=across), [x, other]


def pooling(rng):
    ksize = numbers(rng, 2, 1, 4)
    pad = [number(rng, 0, size // 2) for size in ksize for _ in range(2)]
    kind = pick(rng, ["max", "avg", "avg_android"])
    return ops.Pool2d(kind, ksize=ksize, stride=numbers(rng, 2, 1, 3), pad=pad), [image(rng)]


def resizing(rng):
    corners, centres = pick(rng, [(False, False), (True, False), (False, True)])
    kind = pick(rng, ["nearest_neighbor", "bilinear"])
    return ops.Resize(kind, 0, corners, centres, *numbers(rng, 2, 1, 12)), [image(rng)]


def normalization(rng):
    x = shape(rng, 3, 4)
    op, count, size = pick(
        rng,
        [
            (ops.BatchNorm(0.1), 4, x[1]),
            (ops.InstanceNormalization(0.1), 2, x[1]),
            (ops.LayerNormalization(0, 0.1), 2, x[-1]),
        ],
    )
    return op, [x, *[In((size,), 0.5, 2, const=True, datatype="float32")] * count]


WITHOUT_SHADERS = (transposition, slicing, joining, convolution, dense, pooling)
"""On 8-bit data these mostly compile no shader, which takes the emulator seconds."""
FAMILIES = (
    *WITHOUT_SHADERS,
    *(activation, function, conversion, arithmetic, reduction, along_axis, rearrangement),
    *(padding, gathering, blocks, deconvolution, product, resizing, normalization),
)
