"""Ops that part a camera's frame into planes, and crop and resize those."""

from dataclasses import replace

from vx import ops
from vx._core.builder import GraphBuilder
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx.ops._enums import PoolType, ResizeType
from vx.vision._camera import Camera
from vx.vision._placement import Fitting, Size

# The driver's shader for a bilinear resize that rescales is simulated exactly, and the one that
# does not has faults. So the frame's scale is a little off, by much less than a step.
_NUDGE = 1 + 2**-11


def resized_planes(
    graph: GraphBuilder, camera: Camera, placement: Fitting, grid: Quantization, count: int
) -> tuple[Tensor, Tensor]:
    """A new input for frames, and its first `count` planes as (W, H, C, 1) in `grid`."""
    source, size = placement.source, placement.target[2:]
    is_plain = source[2:] in (size, (2 * size[0], 2 * size[1]))
    own = grid if is_plain else replace(grid, scales=(grid.scales[0] * _NUDGE,))
    frame = graph.create_tensor(TensorSpec("uint8", camera.shape[::-1], "input", own))
    planes = []
    for x in _split(frame, camera, count):
        across, down = camera.width // x.shape[0], camera.height // x.shape[1]
        start = (source.left // across, source.top // down, 0, 0)
        length = (source.width // across, source.height // down, *x.shape[2:])
        x = x if length == x.shape else ops.Slice(0, start, length)(x)
        planes.append(_resize(x, size, grid, is_colour=across > 1))
    return frame, planes[0] if len(planes) == 1 else ops.Concat(2)(*planes)


def _split(frame: Tensor, camera: Camera, count: int) -> list[Tensor]:
    width, height = camera.width, camera.height
    if camera.format not in ("nv12", "yuyv"):
        return [_deinterleave(frame, width, height)]
    parts: list[tuple[Shape, Shape, int]]
    if camera.format == "nv12":
        parts = [((0, 0), (width, height), width), ((0, height), (width, height // 2), width // 2)]
    else:
        parts = [
            ((0, 0, 0), (1, width, height), width),
            ((1, 0, 0), (1, width, height), width // 2),
        ]
    return [
        _deinterleave(ops.Slice(0, start, length)(frame), across, length[-1])
        for start, length, across in parts[:count]
    ]


def _deinterleave(x: Tensor, width: int, height: int) -> Tensor:
    depth = x.spec.size // (width * height)
    if depth == 1:
        return ops.Reshape((width, height, 1, 1))(x)
    pixels = ops.Reshape((depth, width, height, 1))(x)
    return ops.Transpose((1, 2, 0, 3))(pixels)


def _resize(x: Tensor, size: Size, grid: Quantization, is_colour: bool) -> Tensor:
    width, height = size
    if x.shape[:2] == (2 * width, 2 * height):  # which is what bilinear gives
        return ops.Pool2d(PoolType.AVG, ksize=(2, 2), stride=(2, 2))(x, out=grid)
    if x.shape[:2] != size:
        # OpenCV too repeats the colour of YUV where it has fewer pixels than the brightness.
        repeats = is_colour and 1 <= max(width / x.shape[0], height / x.shape[1]) <= 2
        kind = ResizeType.NEAREST_NEIGHBOR if repeats else ResizeType.BILINEAR
        resize = ops.Resize(kind, 0, False, True, height, width)
        x = resize(x) if repeats else resize(x, out=grid)
    return x if x.quantization == grid else ops.DataConvert()(x, out=grid)
