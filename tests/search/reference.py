"""What each op means, in float64 NumPy. Nothing here calls vx."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vx import ops


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def windows(x, ksize, stride, pad, dilation=(1, 1), fill=0.0):
    """(N, C, H, W) as (N, C, rows, columns, kernel H, kernel W)."""
    x = np.pad(x, [(0, 0), (0, 0), pad[2:], pad[:2]], constant_values=fill)
    spans = [(size - 1) * gap + 1 for size, gap in zip(ksize, dilation, strict=True)]
    view = sliding_window_view(x, spans[::-1], axis=(2, 3))
    return view[:, :, :: stride[1], :: stride[0], :: dilation[1], :: dilation[0]]


def convolve(x, w, b, stride, pad, dilation, groups):
    taps = windows(x, w.shape[:1:-1], stride, pad, dilation)
    parts = zip(np.split(taps, groups, 1), np.split(w, groups), strict=True)
    sums = [np.tensordot(part, kernel, ((1, 4, 5), (1, 2, 3))) for part, kernel in parts]
    return (np.concatenate(sums, -1) + b).transpose(0, 3, 1, 2)


def conv(op, x, w, b):
    if op.multiplier:
        return convolve(x, w.swapaxes(0, 1), b, op.stride, op.pad, op.dilation, x.shape[1])
    return convolve(x, w, b, op.stride, op.pad, op.dilation, 1)


def deconv(op, x, w, b):
    """Only with a kernel as large as the stride."""
    y = np.einsum("nchw,ocij->nohiwj", x, w)
    return y.reshape(*y.shape[:2], y.shape[2] * y.shape[3], -1) + b[:, None, None]


def pool(op, x):
    window = op.ksize, op.stride, op.pad
    if op.type.name == "MAX":
        return windows(x, *window, fill=-np.inf).max((4, 5))
    counted = windows(np.ones_like(x), *window, fill=float(op.type.name == "AVG"))
    return windows(x, *window).sum((4, 5)) / counted.sum((4, 5))


def resize(op, x):
    for axis in (2, 3):
        size, count = x.shape[axis], int(x.shape[axis] * op.factor)
        if op.type.name == "NEAREST_NEIGHBOR":
            x = x.repeat(int(op.factor), axis)
            continue
        half = op.half_pixel_centers / 2
        ratio = (size - 1) / (count - 1) if op.align_corners else size / count
        places = ((np.arange(count) + half) * ratio - half).clip(0, size - 1)
        shares = np.maximum(1 - np.abs(places[:, None] - np.arange(size)), 0)
        x = np.moveaxis(np.tensordot(x, shares, (axis, 1)), -1, axis)
    return x


def softmax(op, x):
    powers = np.exp(x - x.max(~op.axis, keepdims=True))
    return powers / powers.sum(~op.axis, keepdims=True)


def layer_norm(op, x, beta, gamma):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + op.eps) * gamma + beta


def space_to_depth(op, x):
    n, c, h, w = x.shape
    blocks = x.reshape(n, c, h // 2, 2, w // 2, 2).transpose(0, 3, 5, 1, 2, 4)
    return blocks.reshape(n, 4 * c, h // 2, w // 2)


def depth_to_space(op, x):
    n, c, h, w = x.shape
    blocks = x.reshape(n, 2, 2, c // 4, h, w).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(n, c // 4, 2 * h, 2 * w)


def strided_slice(op, x):
    return x[tuple(map(slice, op.begin_dims, op.end_dims, op.stride_dims))[::-1]]


MEANINGS = {
    ops.Add: lambda _, a, b: a + b,
    ops.Concat: lambda op, *parts: np.concatenate(parts, ~op.axis),
    ops.Conv2d: conv,
    ops.DataConvert: lambda _, x: x,
    ops.DeConv2d: deconv,
    ops.DepthToSpace: depth_to_space,
    ops.FullyConnected: lambda op, x, w, b: x.reshape(*x.shape[: ~op.axis], -1) @ w.T + b,
    ops.Gelu: lambda _, x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ops.GroupedConv2d: lambda op, *xs: convolve(*xs, op.strides, op.pad, (1, 1), op.group_number),
    ops.HardSwish: lambda _, x: x * (x + 3).clip(0, 6) / 6,
    ops.LayerNormalization: layer_norm,
    ops.LeakyRelu: lambda op, x: np.where(x > 0, x, op.alpha * x),
    ops.Matmul: lambda op, a, b: a @ (b.swapaxes(-1, -2) if op.transpose_b else b),
    ops.Maximum: lambda _, a, b: np.maximum(a, b),
    ops.Minimum: lambda _, a, b: np.minimum(a, b),
    ops.Multiply: lambda _, a, b: a * b,
    ops.Pad: lambda op, x: np.pad(x, list(zip(op.front_size, op.back_size, strict=True))[::-1]),
    ops.Pool2d: pool,
    ops.Prelu: lambda _, x, alpha: np.where(x > 0, x, x * alpha[:, None, None]),
    ops.ReduceMax: lambda op, x: x.max(tuple(~a for a in op.axis), keepdims=op.keep_dims),
    ops.ReduceMean: lambda op, x: x.mean(tuple(~a for a in op.axis), keepdims=op.keep_dims),
    ops.Relu: lambda _, x: x.clip(0),
    ops.Relu6: lambda _, x: x.clip(0, 6),
    ops.Reshape: lambda op, x: x.reshape(op.target_shape[::-1]),
    ops.Resize: resize,
    ops.Sigmoid: lambda _, x: sigmoid(x),
    ops.Softmax: softmax,
    ops.SpaceToDepth: space_to_depth,
    ops.StridedSlice: strided_slice,
    ops.Sub: lambda _, a, b: a - b,
    ops.Swish: lambda _, x: x * sigmoid(x),
    ops.Tanh: lambda _, x: np.tanh(x),
    ops.Transpose: lambda op, x: x.transpose([~axis for axis in op.perm[::-1]]),
}


def evaluate(op, *inputs):
    return MEANINGS[type(op)](op, *inputs)
