"""Ops that move blocks of an image between its width and height, its channels and its batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import DataLayout, Perm, Shape
from vx.ops._checks import require, require_rank, require_sizes, resolve_axis
from vx.ops._enums import DepthToSpaceMode
from vx.ops._moving import (
    Move,
)


class DepthToSpace(Move):
    """Spread channels over square blocks: (W, H, C, N) becomes (W * b, H * b, C / b², N).

    In mode DCR the channels of one output pixel lie together in the input, as in TensorFlow.
    In CRD the pixels of one output channel do, as in a pixel shuffle.
    """

    kind, member = "DEPTH2SPACE", "depth2space"
    traits = Trait.SELECTS

    block_size: int
    layout: DataLayout = DataLayout.WHCN
    mode: DepthToSpaceMode = DepthToSpaceMode.DCR

    def infer(self, x: TensorSpec) -> Shape:
        width, height, channels, batch = _image_shape(x)
        block = self.block_size
        require(block >= 1, f"block_size is {block}; give 1 or more")
        depth = _divide("the number of channels", channels, block * block)
        return (width * block, height * block, depth, batch)

    def nn_param(self) -> Params:
        return {"block_size": self.block_size, "mode": self.mode.value}


class SpaceToDepth(Move):
    """Fold blocks into channels: (W, H, C, N) becomes (W / bw, H / bh, C * bw * bh, N).

    `block_size` is (bw, bh). It undoes `DepthToSpace` in mode DCR.
    """

    kind, member = "SPACE2DEPTH", "space2depth"
    traits = Trait.SELECTS

    block_size: Sequence[int]
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> Shape:
        width, height, channels, batch = _image_shape(x)
        require_sizes("block_size", self.block_size, 2, least=1)
        across, down = self.block_size
        columns, rows = _divide("the width", width, across), _divide("the height", height, down)
        return (columns, rows, channels * across * down, batch)

    def nn_param(self) -> Params:
        return {"block_size": self.block_size}


class Reorg(Move):
    """YOLOv2's layer: (W, H, C, N) becomes (W / s, H / s, C * s², N), for the `stride` s.

    The elements come in Darknet's order, which is not `SpaceToDepth`'s. s² must divide C.
    """

    kind, member = "REORG", "reorg"

    stride: int

    def infer(self, x: TensorSpec) -> Shape:
        require(self.stride >= 1, f"stride is {self.stride}; give 1 or more")
        shape = SpaceToDepth((self.stride, self.stride)).infer(x)
        _divide("the number of channels", x.shape[2], self.stride**2)
        return shape

    def nn_param(self) -> Params:
        return {"stride": self.stride}


class Space2Batch(Move):
    """Pad an image (W, H, C, N) with zeros, and make one image of each position in a block.

    `block_size` is (width, height) and `pad` is (left, right, top, bottom).
    """

    kind, member = "SPACE2BATCH", "space2batch"
    traits = Trait.PADS

    block_size: Sequence[int]
    pad: Sequence[int]
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> Shape:
        width, height, channels, batch = _image_shape(x)
        require_sizes("block_size", self.block_size, 2, least=1)
        require_sizes("pad", self.pad, 4, least=0)
        across, down = self.block_size
        columns = _divide("the padded width", width + sum(self.pad[:2]), across)
        rows = _divide("the padded height", height + sum(self.pad[2:]), down)
        return (columns, rows, channels, batch * across * down)

    def nn_param(self) -> Params:
        return {"block_size": self.block_size, "block_size_num": 2, "pad": self.pad}


class Batch2Space(Move):
    """Interleave the images of a batch (W, H, C, N), then crop: the inverse of `Space2Batch`.

    `block_size` is (width, height) and `crop` is (left, right, top, bottom).
    """

    kind, member = "BATCH2SPACE", "batch2space"
    traits = Trait.PADS

    block_size: Sequence[int]
    crop: Sequence[int]
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> Shape:
        width, height, channels, batch = _image_shape(x)
        require_sizes("block_size", self.block_size, 2, least=1)
        require_sizes("crop", self.crop, 4, least=0)
        across, down = self.block_size
        columns, rows = width * across - sum(self.crop[:2]), height * down - sum(self.crop[2:])
        return (columns, rows, channels, _divide("the batch", batch, across * down))

    def nn_param(self) -> Params:
        return {"block_size": self.block_size, "block_size_num": 2, "crop": self.crop}


class ShuffleChannel(Move):
    """Cut axis `index_axis` into `num_groups` groups, and take one element from each in turn."""

    kind, member = "SHUFFLECHANNEL", "shufflechannel"
    traits = Trait.SELECTS

    num_groups: int
    index_axis: int

    def infer(self, x: TensorSpec) -> Shape:
        axis = resolve_axis(self.index_axis, x.rank)
        require(self.num_groups >= 1, f"num_groups is {self.num_groups}; give 1 or more")
        _divide(f"the size of axis {axis}", x.shape[axis], self.num_groups)
        return x.shape

    def nn_param(self, x: TensorSpec) -> Params:
        return {"group_number": self.num_groups, "axis": self.index_axis % x.rank}

    def permuted(self, perm: Perm) -> Self:
        return replace(self, index_axis=perm[self.index_axis])


def _image_shape(x: TensorSpec) -> Shape:
    require_rank("x", x, 4, "(W, H, C, N)")
    return x.shape


def _divide(what: str, size: int, divisor: int) -> int:
    require(size % divisor == 0, f"{what} is {size}; make it a multiple of {divisor}")
    return size // divisor
