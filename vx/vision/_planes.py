"""Ops that part a camera's frame into planes, and crop and resize those."""

from dataclasses import replace

from vx import ops
from vx._core.builder import GraphBuilder
from vx._core.camera import PLANAR, Camera
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._data.fitting import Fitting, Size
from vx.ops._enums import PoolType, ResizeType

# The driver's shader for a bilinear resize that rescales is simulated exactly, and the one that
# does not has faults. So the frame's scale is a little off, by much less than a step.
_NUDGE = 1 + 2**-11
_LARGEST_BLOCK = 8  # which every chip averages on its core


def resized_planes(
    graph: GraphBuilder,
    camera: Camera,
    fitting: Fitting,
    grid: Quantization,
    count: int,
    is_smooth: bool,
) -> tuple[Tensor, Tensor]:
    """A new input for frames, and its first `count` planes as (W, H, C, 1) in `grid`."""
    source, size = fitting.source, fitting.target[2:]
    is_plain = source[2:] in (size, (2 * size[0], 2 * size[1]))
    own = grid if is_plain else replace(grid, scales=(grid.scales[0] * _NUDGE,))
    frame = graph.create_tensor(TensorSpec("uint8", camera.shape[::-1], "input", own))
    planes = []
    for x in _split(frame, camera, count):
        across, down = camera.width // x.shape[0], camera.height // x.shape[1]
        start = (source.left // across, source.top // down, 0, 0)
        length = (source.width // across, source.height // down, *x.shape[2:])
        x = x if length == x.shape else ops.Slice(0, start, length)(x)
        planes.append(
            _resize(
                _averaged(x, size) if is_smooth else x,
                size,
                grid,
                may_repeat=across > 1 and not is_smooth,
            )
        )
    return frame, planes[0] if len(planes) == 1 else ops.Concat(2)(*planes)


def _split(frame: Tensor, camera: Camera, count: int) -> list[Tensor]:
    """The planes, each as (W, H, C, 1). YUV gives its brightness, and then its two colours."""
    width, height = camera.width, camera.height
    if camera.format in PLANAR:
        planes = [_deinterleave(ops.Slice(0, (0, 0), (width, height))(frame), width, height)]
        return planes if count == 1 else [*planes, _colours(frame, camera)]
    if camera.stride:
        rows = ops.Slice(0, (0, 0), (camera.row_bytes, height))(frame)
        frame = ops.Reshape((-1, width, height))(rows)
    if camera.format != "yuyv":
        return [_deinterleave(frame, width, height)]
    return [
        _deinterleave(ops.Slice(0, (byte, 0, 0), (1, width, height))(frame), across, height)
        for byte, across in enumerate((width, width // 2)[:count])
    ]


def _colours(frame: Tensor, camera: Camera) -> Tensor:
    width, height = camera.width // 2, camera.height // 2
    if camera.format != "i420":
        return _deinterleave(
            ops.Slice(0, (0, camera.height), (2 * width, height))(frame), width, height
        )
    rows = ops.Slice(0, (0, camera.height), (-1, height))(frame)
    planes = ops.Reshape((-1, height, 2, 1))(rows)  # their rows have half the stride
    return ops.Slice(0, (0,) * 4, (width, height, 2, 1))(planes) if camera.stride else planes


def _averaged(x: Tensor, size: Size) -> Tensor:
    """Average blocks of pixels, where a bilinear resize alone would skip most of them."""
    block = [
        min(max(side // target, 1), _LARGEST_BLOCK)
        for side, target in zip(x.shape, size, strict=False)
    ]
    if max(block) == 1 or x.shape[:2] == (2 * size[0], 2 * size[1]):
        return x
    return ops.Pool2d(PoolType.AVG, ksize=block, stride=block)(x)


def _deinterleave(x: Tensor, width: int, height: int) -> Tensor:
    depth = x.spec.size // (width * height)
    if depth == 1:
        return ops.Reshape((width, height, 1, 1))(x)
    pixels = ops.Reshape((depth, width, height, 1))(x)
    return ops.Transpose((1, 2, 0, 3))(pixels)


def _resize(x: Tensor, size: Size, grid: Quantization, may_repeat: bool) -> Tensor:
    width, height = size
    if x.shape[:2] == (2 * width, 2 * height):  # which is what bilinear gives
        return ops.Pool2d(PoolType.AVG, ksize=(2, 2), stride=(2, 2))(x, out=grid)
    if x.shape[:2] != size:
        # OpenCV too repeats the colour of YUV where it has fewer pixels than the brightness.
        repeats = may_repeat and 1 <= max(width / x.shape[0], height / x.shape[1]) <= 2
        kind = ResizeType.NEAREST_NEIGHBOR if repeats else ResizeType.BILINEAR
        resize = ops.Resize(kind, 0, False, True, height, width)
        x = resize(x) if repeats else resize(x, out=grid)
    return x if x.quantization == grid else ops.DataConvert()(x, out=grid)
