"""Short ways to build the small graph that shows a fault."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.graph import Graph
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, Shape
from vx.ops._weighted import bias_spec

FINE = Quantization.asymmetric(0.05, 148)
"""An input's range."""
WIDE = Quantization.asymmetric(0.2, 131)
"""A layer's range."""
RECTIFIED = Quantization.asymmetric(0.1, 0)
"""A range that stands for a Relu, as in a quantized model."""
FIXED = Quantization.fixed_point(12)
"""A range for int16."""

IMAGE, BATCH = (10, 8, 3, 1), (10, 8, 3, 2)
LONG = 66_000
"""An axis that is too long for the driver's shaders."""


class Example:
    """A graph with seeded inputs and weights. They are uint8, since int8 hides some faults."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.feeds: list[Array] = []
        self.rng = np.random.default_rng(0)

    def input(
        self,
        shape: Shape = BATCH,
        datatype: str = "uint8",
        quantization: Quantization | None = None,
        data: npt.ArrayLike | None = None,
    ) -> Tensor:
        """Add an input. By default uint8 has the range `FINE`, and the stored `data` is noise."""
        quantization = quantization or (FINE if datatype == "uint8" else None)
        spec = TensorSpec(datatype, shape, "input", quantization)
        if data is None and spec.datatype.is_integer:
            data = self.rng.integers(*spec.datatype.limits, spec.array_shape, endpoint=True)
        elif data is None:
            data = self.rng.uniform(-4, 4, spec.array_shape)
        self.feeds.append(np.asarray(data).astype(spec.dtype).reshape(spec.array_shape))
        return self.graph.create_tensor(spec)

    def output(self, y: Tensor) -> Tensor:
        return self.graph.mark_output(y)

    def constant(self, real: npt.ArrayLike, quantization: Quantization = WIDE) -> Tensor:
        spec = TensorSpec("uint8", np.shape(real)[::-1], "constant", quantization)
        return self.graph.create_tensor(spec, spec.quantize(real))

    def weights(self, *shape: int) -> Tensor:
        """Add weights whose gain is near 1, if their last axis is the output channels."""
        scale = 0.02 / math.sqrt(math.prod(shape[:-1]))
        stored = self.rng.integers(1, 256, shape[::-1], np.uint8)
        return self.graph.create_constant(stored, Quantization.asymmetric(scale, 128))

    def bias(self, x: Tensor, kernel: Tensor, channels: int) -> Tensor:
        """Add a bias of zeros, in the form that the driver takes."""
        spec = bias_spec(x.spec, kernel.spec, channels)
        return self.graph.create_tensor(spec, np.zeros(channels, spec.dtype))

    def conv(
        self, x: Tensor, ksize: Shape = (1, 1), out: Quantization | TensorSpec = WIDE, **window: Any
    ) -> Tensor:
        """Convolve `x`, in 2-D or 3-D, to 4 channels."""
        op = ops.Conv3d(**window) if len(ksize) == 3 else ops.Conv2d(**window)
        return op(x, self.weights(*ksize, x.shape[-2], 4), out=out)

    def conv_per_channel(
        self, x: Tensor, ksize: Shape = (1, 1), out: Quantization | TensorSpec = WIDE, **window: Any
    ) -> Tensor:
        scales = Quantization.per_channel(3, [0.001, 0.003, 0.005, 0.01])
        stored = self.rng.integers(-127, 128, (4, x.shape[2], *ksize[::-1]), np.int8)
        return ops.Conv2d(**window)(x, self.graph.create_constant(stored, scales), out=out)

    def grouped_conv(self, x: Tensor, **window: Any) -> Tensor:
        op = ops.GroupedConv2d(group_number=2, **window)
        return op(x, self.weights(3, 3, x.shape[2] // 2, 4), out=WIDE)

    def dense(self, x: Tensor, axis: int = 0) -> Tensor:
        kernel = self.weights(math.prod(x.shape[: axis + 1]), 8)
        return ops.FullyConnected(axis)(x, kernel, out=WIDE)

    def pool(self, x: Tensor, kind: Any, size: int, stride: int, padding: Any = "valid") -> Tensor:
        return ops.Pool2d(kind, padding, (size, size), (stride, stride))(x)
