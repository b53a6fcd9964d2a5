"""Random tensors and layers for probes."""

import math
import zlib

import numpy as np

import vx
from vx import ops

_ROUND_RATIOS = (1, 1, 1 / 2, 2 / 3, 3 / 2, 2)


class Draw:
    """One probe's graph under construction, and the data for its inputs.

    Half of the variants are int8 and half uint8. Half have round scales, which put many results
    on a tie, where the order of float operations shows.
    """

    def __init__(self, graph, family, variant):
        self.graph, self.variant, self.data = graph, variant, []
        # Unlike Generator, RandomState promises the same numbers in every NumPy release.
        self.random = np.random.RandomState(zlib.crc32(f"{family}-{variant}".encode()))
        self.datatype = self.pick("int8", "uint8")
        self._round = self.pick(True, False)

    def pick(self, *choices):
        return choices[self.random.randint(len(choices))]

    def size(self, least, most):
        return int(self.random.randint(least, most + 1))

    def image_shape(self):
        return (self.size(7, 20), self.size(7, 20), self.size(1, 24), self.pick(1, 1, 1, 2))

    def scale(self, near=None):
        if near is None:
            return self.size(10, 90) / 1000 if self._round else self.random.uniform(0.01, 0.09)
        return near * (self.pick(*_ROUND_RATIOS) if self._round else self.random.uniform(0.5, 2))

    def spec(self, scale, zero_point=None, shape=(), role="transient"):
        """`zero_point` counts from the type's least value."""
        zero_point = self.size(0, 255) if zero_point is None else zero_point
        quantization = vx.Quantization.asymmetric(scale, zero_point + np.iinfo(self.datatype).min)
        return vx.TensorSpec(self.datatype, shape, role, quantization)

    def out(self, near):
        return self.spec(self.scale(near))

    def stored(self, spec):
        least, most = spec.datatype.limits
        return self.random.randint(least, most + 1, spec.array_shape).astype(spec.dtype)

    def feed(self, spec, data):
        self.data.append(data)
        return self.graph.create_tensor(spec)

    def input(self, shape=None, scale=None, zero_point=None):
        spec = self.spec(scale or self.scale(), zero_point, shape or self.image_shape(), "input")
        return self.feed(spec, self.stored(spec))

    def constant(self, shape, scale=None):
        spec = self.spec(scale or self.scale(), None, shape, "constant")
        return self.graph.create_tensor(spec, self.stored(spec))

    def centred_input(self, shape=None):
        return self.input(shape, zero_point=self.size(110, 145))

    def weighted(self, op, x, shape, channel_dim, per_channel=False, near=None):
        """Apply `op` with random weights of `shape`, a bias, and an output that seldom clips.

        The output's scale is about `near`, or else the input's.
        """
        channels = shape[channel_dim]
        spread = 100 * math.isqrt(math.prod(shape) // channels)
        scale = self.scale((near or x.spec.scale) / x.spec.scale / spread)
        if per_channel:
            scales = [self.scale(scale) for _ in range(channels)]
            quantization = vx.Quantization.per_channel(channel_dim, scales)
            spec = vx.TensorSpec("int8", shape, "constant", quantization)
        else:
            middle = 128 if self.datatype == "int8" else self.size(110, 145)
            spec = self.spec(scale, middle, shape, "constant")
        weights = self.graph.create_tensor(spec, self.stored(spec))
        bias = self.random.randint(-9000, 9000, channels).astype(np.int32)
        out = self.spec(self.scale(x.spec.scale * scale * spread), self.size(90, 165))
        return op(x, weights, self.graph.create_constant(bias), out=out)

    def pointwise(self, x, near=None):
        """A 1x1 convolution that keeps the shape."""
        depth = x.shape[2]
        return self.weighted(ops.Conv2d(), x, (1, 1, depth, depth), 3, near=near)
