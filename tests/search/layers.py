"""The layers that blocks are made of. Images are (N, C, H, W), and axes are NumPy's."""

import math

import numpy as np

from vx import ops

ACTIVATIONS = ("relu", "relu6", "silu", "swish", "leaky", "hard_swish", "prelu", "none")
_AS_RANGE = {"relu": (0, math.inf), "relu6": (0, 6)}
_AS_OP = {
    "relu": ops.Relu(),
    "relu6": ops.Relu6(),
    "swish": ops.Swish(),
    "leaky": ops.LeakyRelu(0.1),
    "hard_swish": ops.HardSwish(),
    "gelu": ops.Gelu(),
    "sigmoid": ops.Sigmoid(),
    "tanh": ops.Tanh(),
}


def activated(s, make, activation):
    """`make(bounds)` adds a layer. Converters leave a clamp to its range, or keep it as an op."""
    if activation in _AS_RANGE and s.is_affine and s.chance(0.7):
        return make(_AS_RANGE[activation])
    return activate(s, make(None), activation)


def activate(s, x, activation):
    if activation == "silu":
        gate = s.apply(ops.Sigmoid(), x)
        if s.rare(0.1):  # calibration has not seen the largest inputs
            gate.bounds = (0, np.quantile(gate.real, 0.8))
        return s.apply(ops.Multiply(), *s.pick((x, gate), (x, gate), (gate, x)))
    if activation == "prelu":
        return s.apply(ops.Prelu(2), x, s.constant(s.rng.uniform(0.05, 0.6, x.shape[1])))
    if activation in ("relu", "relu6") and s.chance(0.3):
        return s.move(_AS_OP[activation], x)
    return x if activation == "none" else s.apply(_AS_OP[activation], x)


def same_pad(s, x, size, stride=1, dilation=1):
    """As PyTorch pads, or as TensorFlow does."""
    span = (size - 1) * dilation + 1
    if s.chance(0.5):
        return (span // 2, (span - 1) // 2) * 2
    totals = [max((n - 1) // stride * stride + span - n, 0) for n in x.shape[:1:-1]]
    return tuple(side for total in totals for side in (total // 2, total - total // 2))


def conv(s, x, channels, size=1, activation="none", stride=1, depthwise=False, dilation=1):
    pad = same_pad(s, x, size, stride, dilation)
    if stride > 1 and any(pad) and s.chance(0.5):  # an export from PyTorch to TFLite
        x, pad = s.move(ops.Pad((*pad[::2], 0, 0), (*pad[1::2], 0, 0)), x), (0,) * 4
    op = ops.Conv2d("auto", (stride,) * 2, (dilation,) * 2, int(depthwise), pad=pad)
    shape = (1, x.shape[1], size, size) if depthwise else (channels, x.shape[1], size, size)
    return activated(s, lambda b: s.weighted(op, x, shape, int(depthwise), b), activation)


def depthwise(s, x, size=3, activation="none", stride=1, dilation=1):
    return conv(s, x, None, size, activation, stride, True, dilation)


def along_row(x, size, other=1):
    """A (W, H) pair with `size` along the image's longer side."""
    return (size, other) if x.shape[3] >= x.shape[2] else (other, size)


def conv1d(s, x, channels, size, activation="none", stride=1, dilation=1):
    span = (size - 1) * dilation
    pad = sum(along_row(x, (span // 2, span - span // 2), (0, 0)), ())
    op = ops.Conv2d("auto", along_row(x, stride), along_row(x, dilation), pad=pad)
    shape = (channels, x.shape[1], *along_row(x, size)[::-1])
    return activated(s, lambda bounds: s.weighted(op, x, shape, 0, bounds), activation)


def pool1d(s, x, kind):
    window = along_row(x, s.pick(2, 3))
    return s.move(ops.Pool2d(kind, ksize=window, stride=along_row(x, 2)), x)


def layer_norm(s, x):
    beta, gamma = (s.constant(s.rng.uniform(low, 1.5, x.shape[-1])) for low in (-1, 0.5))
    beta.scheme = gamma.scheme = "float32"
    return s.apply(ops.LayerNormalization(0), x, beta, gamma)


def dense(s, x, features, activation="none", axis=0):
    shape = (features, math.prod(x.shape[~axis:]))
    return activated(s, lambda b: s.weighted(ops.FullyConnected(axis), x, shape, 0, b), activation)


def add(s, a, b, activation="none"):
    op = ops.Sub() if s.chance(0.04) else ops.Add()
    a, b = s.pick((a, b), (b, a))
    return activated(s, lambda bounds: s.apply(op, a, b, bounds=bounds), activation)


def with_number(s, op, x, number, bounds=None):
    shape = s.pick((1,), (1,) * x.real.ndim)
    return s.apply(op, x, s.constant(np.full(shape, number)), bounds=bounds)


def pool(s, x, kind, size, stride):
    op = ops.Pool2d(kind, ksize=(size,) * 2, stride=(stride,) * 2, pad=same_pad(s, x, size, stride))
    return s.move(op, x) if kind == "max" or s.chance(0.7) else s.apply(op, x)


def global_average(s, x):
    if s.chance(0.5):
        return s.apply(ops.ReduceMean((0, 1), True), x)
    return s.pick(s.move, s.apply)(ops.Pool2d("avg", ksize=x.shape[:1:-1]), x)


def concat(s, parts, axis=1):
    op = ops.Concat(parts[0].real.ndim - 1 - axis)
    if s.shares_ranges and s.chance(0.3):  # the converter requantizes a part in place of tying it
        parts = [s.apply(ops.DataConvert(), x) if s.chance(0.4) else x for x in parts]
    return (s.move if s.shares_ranges else s.apply)(op, *parts)


def take(s, x, axis, start, stop, stride=1):
    begin, end, strides = [0] * x.real.ndim, list(x.shape), [1] * x.real.ndim
    begin[axis], end[axis], strides[axis] = start, stop, stride
    return s.move(ops.StridedSlice(begin[::-1], end[::-1], strides[::-1]), x)


def split(s, x, count, axis=1):
    size = x.shape[axis] // count
    return [take(s, x, axis, part * size, (part + 1) * size) for part in range(count)]


def reshape(s, x, *shape):
    return s.move(ops.Reshape(x.real.reshape(shape).shape[::-1]), x)


def transpose(s, x, *perm):
    return s.move(ops.Transpose([len(perm) - 1 - axis for axis in perm[::-1]]), x)


def upsample(s, x):
    kind = s.pick("nearest", "nearest", "bilinear", "transposed", "shuffle")
    if kind == "transposed":
        return s.weighted(ops.DeConv2d(stride=(2, 2)), x, (s.pick(4, 8), x.shape[1], 2, 2))
    if kind == "shuffle":
        return s.move(ops.DepthToSpace(2), conv(s, x, 16, 3))
    if kind == "nearest":
        return s.move(ops.Resize("nearest_neighbor", 2), x)
    flags = s.pick({}, {"half_pixel_centers": True}, {"align_corners": True})
    return s.move(ops.Resize("bilinear", 2, **flags), x)
