import itertools

import numpy as np

from tests.cases.shape import EXACT
from tests.support.case import Case
from tests.support.onnx_ops import onnx_op
from vx import ops


def in_nhwc(reference):
    return lambda x: reference(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


def depth_to_space(block, mode="DCR"):
    return lambda x: onnx_op("DepthToSpace", blocksize=block, mode=mode)(np.float64(x))


def phases(across, down, axis, pad=(0, 0, 0, 0)):
    """Each position in a block as an image of its own, joined along `axis`."""

    def reference(x):
        x = np.pad(x, [(0, 0), (0, 0), pad[2:], pad[:2]])
        images = [x[..., i::down, j::across] for i in range(down) for j in range(across)]
        return np.concatenate(images, axis)

    return reference


def batch_to_space(across, down, crop):
    def reference(x):
        images = np.split(x, across * down)
        y = np.zeros(np.multiply(images[0].shape, (1, 1, down, across)), x.dtype)
        for image, (i, j) in zip(images, np.ndindex(down, across), strict=True):
            y[..., i::down, j::across] = image
        return y[..., crop[2] : y.shape[2] - crop[3], crop[0] : y.shape[3] - crop[1]]

    return reference


def reorg(stride):
    def reference(x):
        batch, channels, height, width = x.shape
        depth = channels // stride**2
        source, y = x.reshape(batch, depth, height * stride, width * stride), np.empty_like(x)
        for c, h, w in itertools.product(*map(range, x.shape[1:])):
            row, column = divmod(c // depth, stride)
            y[:, c, h, w] = source[:, c % depth, h * stride + row, w * stride + column]
        return y.reshape(batch, -1, height // stride, width // stride)

    return reference


def shuffle(order, axis):
    return lambda x: x.take(order, axis)


NONE, EDGES = (0, 0, 0, 0), (1, 2, 0, 1)

CASES = [
    Case(ops.DepthToSpace(2), [(2, 12, 4, 5)], depth_to_space(2), **EXACT),
    Case(ops.DepthToSpace(3, mode="crd"), [(2, 27, 4, 5)], depth_to_space(3, "CRD"), **EXACT),
    Case(ops.DepthToSpace(2, "CWHN"), [(2, 4, 5, 12)], in_nhwc(depth_to_space(2)), steps=0),
    Case(ops.SpaceToDepth([2, 2]), [(2, 3, 4, 10)], phases(2, 2, 1), **EXACT),
    Case(ops.SpaceToDepth([3, 2]), [(2, 3, 8, 15)], phases(3, 2, 1), **EXACT),
    Case(ops.SpaceToDepth([2, 2], "CWHN"), [(2, 4, 6, 3)], in_nhwc(phases(2, 2, 1)), steps=0),
    Case(ops.Reorg(2), [(2, 8, 4, 6)], reorg(2), **EXACT),
    Case(ops.Reorg(3), [(1, 9, 3, 6)], reorg(3), steps=0),
    Case(ops.Space2Batch([2, 2], NONE), [(2, 3, 4, 6)], phases(2, 2, 0), **EXACT),
    Case(ops.Space2Batch([3, 2], EDGES), [(2, 3, 7, 6)], phases(3, 2, 0, EDGES), **EXACT),
    Case(ops.Space2Batch([2, 2], NONE, "CWHN"), [(1, 4, 6, 3)], in_nhwc(phases(2, 2, 0)), steps=0),
    Case(ops.Batch2Space([2, 2], NONE), [(8, 3, 4, 5)], batch_to_space(2, 2, NONE), **EXACT),
    Case(ops.Batch2Space([3, 2], EDGES), [(12, 3, 4, 5)], batch_to_space(3, 2, EDGES), **EXACT),
    Case(ops.ShuffleChannel(2, 2), [(2, 6, 4, 5)], shuffle([0, 3, 1, 4, 2, 5], 1), **EXACT),
    Case(ops.ShuffleChannel(3, 0), [(4, 6)], shuffle([0, 2, 4, 1, 3, 5], 1), steps=0),
    Case(ops.ShuffleChannel(2, -1), [(4, 2, 3, 5, 6)], shuffle([0, 2, 1, 3], 0), steps=0),
]
