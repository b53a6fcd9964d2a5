"""RoiAlign with pixels at half coordinates, as torchvision's `aligned=True` has them."""

from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.operation import HostOp
from vx._core.spec import TensorSpec
from vx._core.types import Array, Shape


class AlignedRoiAlign(HostOp):
    """`ops.RoiAlign` cannot stand in: it widens a region of under one pixel to a whole one."""

    selects = False

    height: int
    width: int
    scale: float
    samples: int
    """In each bin, along each axis. 0 is one a pixel."""

    def infer(self, x: TensorSpec, rois: TensorSpec, batch_index: TensorSpec) -> Shape:
        like = ops.RoiAlign(self.height, self.width, self.scale, self.scale, self.samples)
        return like.infer(x, rois, batch_index)

    def compute(self, x: Array, rois: Array, batch_index: Array) -> Sequence[Array]:
        if not (np.isfinite(rois).all() and np.isin(batch_index, range(len(x))).all()):
            raise GraphError("a region is not finite, or names no image; check the inputs")
        corners = rois.astype(np.float32) * np.float32(self.scale) - np.float32(0.5)
        regions = [
            self._weights(top, bottom, self.height, x.shape[2])
            @ x[image]
            @ self._weights(left, right, self.width, x.shape[3]).T
            for image, (left, top, right, bottom) in zip(batch_index, corners, strict=True)
        ]
        return [np.stack(regions)]

    def _weights(self, start: float, end: float, bins: int, size: int) -> Array:
        """Of each pixel in each bin, along one axis."""
        length = (end - start) / np.float32(bins)
        samples = self.samples or max(int(np.ceil(length)), 0)
        check_computable((bins, samples, size))
        places = start + (np.arange(bins * samples) + 0.5) * length / max(samples, 1)
        weights = np.maximum(1 - abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0)
        weights *= ((places >= -1) & (places <= size))[:, None]
        return np.asarray(weights.reshape(bins, samples, size).sum(1) / max(samples, 1), np.float32)
