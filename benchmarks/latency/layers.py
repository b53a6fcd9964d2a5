"""Quantized layers with random weights, for networks of which only the time matters."""

import numpy as np

import vx
from vx import ops


class Net:
    """Builds a graph for one picture. Tensors are (W, H, C, 1)."""

    def __init__(self, context, *, datatype, channels_last):
        """int8 weights have a scale a channel."""
        self.graph = context.create_graph()
        self.datatype, self.channels_last = datatype, channels_last
        self.rng = np.random.default_rng(0)

    def range(self):
        """One for all tensors, since quantizers give the parts of a Concat the same."""
        return {
            "uint8": vx.Quantization.asymmetric(0.05, 128),
            "int8": vx.Quantization.asymmetric(0.05, 0),
            "int16": vx.Quantization.fixed_point(10),
        }.get(self.datatype)

    def input(self, size, channels=3):
        shape = (channels, size, size, 1) if self.channels_last else (size, size, channels, 1)
        x = self.graph.create_tensor(vx.TensorSpec(self.datatype, shape, "input", self.range()))
        return ops.Transpose((1, 2, 0, 3))(x) if self.channels_last else x

    def weights(self, shape, channel_dim):
        """Bell-shaped like trained ones, since the driver compresses them."""
        steps = self.rng.laplace(0, 14, shape).clip(-127, 127)
        scales = self.rng.uniform(0.001, 0.004, shape[~channel_dim]).tolist()
        stored, *quantization = {
            "uint8": (steps.round() + 128, vx.Quantization.asymmetric(0.002, 128)),
            "int8": (steps.round(), vx.Quantization.per_channel(channel_dim, scales)),
            "int16": (256 * steps, vx.Quantization.fixed_point(17)),
            "float16": (steps / 500,),
        }[self.datatype]
        return self.graph.create_constant(stored.astype(self.datatype), *quantization)

    def conv(self, x, channels, size=1, stride=1, padding="same", dilation=1):
        """With a Relu or none: converters leave that to the output's range."""
        height, width = size if isinstance(size, tuple) else (size, size)
        kernel = self.weights((channels, x.shape[2], height, width), 3)
        return ops.Conv2d(padding, (stride, stride), dilation=(dilation, dilation))(
            x, kernel, out=self.range()
        )

    def depthwise(self, x, stride=1):
        kernel = self.weights((1, x.shape[2], 3, 3), 2)
        return ops.Conv2d("same", (stride, stride), multiplier=1)(x, kernel, out=self.range())

    def dense(self, x, features):
        kernel = self.weights((features, x.spec.size), 1)
        return ops.FullyConnected()(ops.Reshape((x.spec.size, 1))(x), kernel, out=self.range())

    def linear(self, x, features):
        return self.apply(ops.FullyConnected(), x, self.weights((features, x.shape[0]), 1))

    def layer_norm(self, x):
        ones = np.ones(x.shape[0], np.float32)
        return self.apply(
            ops.LayerNormalization(0), x, *map(self.graph.create_constant, (ones, ones))
        )

    def batch_norm(self, x):
        """Where no layer takes it in, converters write a depthwise one."""
        return self.apply(ops.Conv2d(multiplier=1), x, self.weights((1, x.shape[2], 1, 1), 2))

    def prelu(self, x):
        slopes = np.float16(self.rng.uniform(0.1, 0.3, (1, x.shape[2], 1, 1)))
        return self.apply(ops.Prelu(2), x, self.graph.create_constant(slopes))

    def shortcut(self, x, channels, stride):
        """MediaPipe's: pooled, and padded with channels of zeros."""
        x, missing = self.pool(x, 2, 2) if stride > 1 else x, channels - x.shape[2]
        return ops.Pad([0] * 4, [0, 0, missing, 0])(x) if missing else x

    def leaky(self, x, channels, size=1, stride=1):
        return self.apply(ops.LeakyRelu(0.1), self.conv(x, channels, size, stride))

    def enlarge(self, x, size):
        op = ops.Resize("bilinear", half_pixel_centers=True, target_height=size, target_width=size)
        return op(x) if size > x.shape[0] else x

    def apply(self, op, *inputs):
        return op(*inputs, out=self.range())

    def silu(self, x, channels, size=1, stride=1):
        return self.apply(ops.Swish(), self.conv(x, channels, size, stride))

    def add(self, a, b):
        return self.apply(ops.Add(), a, b)

    def concat(self, *parts):
        return self.apply(ops.Concat(2), *parts)

    def pool(self, x, size, stride, padding="same", kind="max"):
        return ops.Pool2d(kind, padding, (size, size), (stride, stride))(x)

    def average(self, x):
        return self.pool(x, x.shape[0], 1, "valid", "avg")

    def upsample(self, x):
        return ops.Resize("nearest_neighbor", 2)(x)

    def softmax(self, x):
        scores = vx.Quantization.asymmetric(1 / 256, -128 * (self.datatype == "int8"))
        return ops.Softmax(axis=0)(ops.Reshape((x.spec.size, 1))(x), out=scores)

    def rows(self, x, length):
        """A head's result, channels last, as rows of that length."""
        return ops.Reshape((length, x.spec.size // length))(ops.Transpose((2, 0, 1, 3))(x))
