"""Put a camera's preprocessing in front of a model, as ordinary 8-bit ops.

frame ─ planes ─ crop ─ resize ─ colour matrix ─ pad ─ normalize ─ the model's layout
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._analysis.models import open_graph
from vx._core.errors import Error, UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.origin import Origin
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import Array, DataLayout, DataType, TensorAttribute
from vx._data.inputs import Normalization, check_takes_images, encode_pixels, image_geometry
from vx._npu.predicates import is_asymmetric_8bit
from vx.vision._camera import Camera, Front, read_input_name
from vx.vision._placement import PADDING, check_fit, place
from vx.vision._planes import resized_planes

_BYTES = (DataType.UINT8, DataType.INT8)
_PIXELS = Quantization.asymmetric(1, 0)
_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
_YUV_BLACK = (16, 128, 128)
_TO_GREY = np.array([[0.299, 0.587, 0.114]])


def with_camera(
    model: PathLike | Graph,
    camera: Camera,
    *,
    fit: str = "letterbox",
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    bgr: bool = False,
) -> Graph:
    """A copy of `model` that takes `camera`'s frames, as uint8 of `camera.shape`.

    Args:
        fit: "letterbox" keeps the whole frame and centres it on grey, "corner" does so at the top
            left, "crop" keeps the middle, and "stretch" distorts.
        mean, std: A pixel, from 0 to 255, becomes `(pixel - mean) / std`. Without them, an 8-bit
            input takes pixels as they are.
        bgr: Whether the model takes blue first. `mean` and `std` are in the model's order.
    """
    graph = open_graph(model)
    if any(isinstance(op, ops.NBG) for op in graph.operations):
        raise UnsupportedError("a network binary cannot change; give `vx compile` the camera")
    normalization = Normalization.from_options(mean, std)
    ir, _ = IR.from_graph(graph)
    x = _image_input(ir)
    check_takes_images(x.spec, normalization)
    normalization = normalization or _implied(x.spec)
    first, x = ir.nodes[0], _past_conversion(ir, x)
    height, width, depth, channels_first = image_geometry(x.spec.array_shape)
    placement = place((camera.width, camera.height), (width, height), check_fit(fit))
    grid = _pixel_grid(x.spec, normalization)
    matrix, black = _colour_matrix(camera, depth, bgr)
    if np.array_equal(matrix, np.eye(3)[::-1]) and _reverse_first_layer(ir, x, normalization):
        matrix = np.eye(3)

    start = ir.checkpoint()
    with ir.before(first):
        frame, y = resized_planes(ir, camera, placement, grid or _PIXELS, len(black))
        if not np.array_equal(matrix, np.eye(depth)):
            zero = y.spec.zero_point
            y = _mix(y, matrix, matrix @ (zero - black) - zero, y.spec)
        y = _pad(y, placement.target[:2], (width, height))
        y = _convert(y, x.spec) if grid else _normalize(y, normalization, x.spec)
        y = y if channels_first else ops.Transpose((2, 0, 1, 3))(y)
        y = y if y.shape == x.shape else ops.Reshape(x.shape)(y)
    for node in ir.built_since(start):
        node.origin = Origin(type(node.op).__name__, "camera")
    frame.name = str(Front(camera, fit, (width, height)))
    if conversion := ir.producer(x):
        ir.erase(conversion)
    ir.replace_all_uses(x, y)
    ir.set_inputs([frame])
    return ir.into_graph()


def _image_input(ir: IR) -> Tensor:
    if len(ir.inputs) != 1:
        raise UnsupportedError(f"the model has {len(ir.inputs)} inputs; give one that takes one")
    if front := read_input_name(ir.inputs[0].name):
        raise Error(f"the model takes {front.camera} already; give one without a camera")
    return ir.inputs[0]


def _implied(spec: TensorSpec) -> Normalization:
    """What makes the pixels span an 8-bit input."""
    return Normalization([spec.zero_point - spec.datatype.limits[0]], [1 / spec.scale])


def _past_conversion(ir: IR, x: Tensor) -> Tensor:
    """The result of the model's own first conversion to 8 bits, which the front can write."""
    match ir.consumers(x):
        case [node] if isinstance(node.op, ops.DataConvert) and is_asymmetric_8bit(node.output):
            return x if node.output in ir.outputs else node.output
    return x


def _pixel_grid(spec: TensorSpec, normalization: Normalization) -> Quantization | None:
    """A quantization under which a pixel's byte means its normalized value, if there is one."""
    if spec.datatype in _BYTES and spec.quantization:
        ramp = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
        error = spec.dequantize(encode_pixels(ramp, spec, None)) - normalization(ramp)
        if abs(error).max() <= 0.501 * spec.scale:  # a mean of 127.5 is half a step from 128
            return Quantization.asymmetric(spec.scale, int(_implied(spec).mean[0]))
    (mean, *means), (std, *stds) = set(normalization.mean), set(normalization.std)
    is_plain = not means and not stds and mean in range(256) and std > 0
    return Quantization.asymmetric(1 / std, int(mean)) if is_plain else None


def _colour_matrix(camera: Camera, depth: int, bgr: bool) -> tuple[Array, Array]:
    """The model's channels are `matrix @ (planes - black)`."""
    is_yuv = camera.format in ("nv12", "yuyv")
    if camera.format == "grey" or (is_yuv and depth == 1):
        return np.ones((depth, 1)), np.zeros(1)
    to_rgb = _FROM_YUV if is_yuv else np.eye(3)[:: -1 if camera.format == "bgr" else 1]
    from_rgb = _TO_GREY if depth == 1 else np.eye(3)[:: -1 if bgr else 1]
    return from_rgb @ to_rgb, np.array(_YUV_BLACK if is_yuv else (0, 0, 0))


def _reverse_first_layer(ir: IR, x: Tensor, normalization: Normalization) -> bool:
    """Make the first convolution take its channels in the other order, if nothing else cares."""
    if len({*normalization.mean}) > 1 or len({*normalization.std}) > 1:
        return False
    while len(readers := ir.consumers(x)) == 1 and x not in ir.outputs:
        (node,) = readers
        if isinstance(node.op, ops.Conv2d) and not node.op.multiplier:
            _, kernel, *bias = node.inputs
            axis = {DataLayout.WHIcOc: 1, DataLayout.IcWHOc: 3}.get(node.op.kernel_layout)
            if not (axis and kernel.is_const_tensor and ir.data(kernel).shape[axis] == 3):
                return False
            flipped = ir.create_tensor(kernel.spec, np.flip(ir.data(kernel), axis))
            ir.rewire(node, [x, flipped, *bias])
            return True
        if not isinstance(node.op, ops.Pad | ops.PadV2) or list(node.data_inputs) != [x]:
            return False
        x = node.output
    return False


def _mix(x: Tensor, matrix: Array, offset: Array, result: TensorSpec) -> Tensor:
    """A 1x1 convolution. `offset` is in steps of `x`."""
    least, most = min(matrix.min(), 0), max(matrix.max(), 0)
    largest = np.abs(matrix[:, 0]).max()  # held exactly: for YUV, it weighs the brightness
    scale = largest / np.floor(255.4 * largest / (most - least))
    encoding = TensorSpec(
        "uint8", quantization=Quantization.asymmetric(scale, round(-least / scale))
    )
    kernel = x.graph.create_constant(
        encoding.quantize(matrix)[:, :, None, None], encoding.quantization
    )
    # Mid grey stays where the exact matrix puts it.
    drift = (matrix - encoding.dequantize(encoding.quantize(matrix))).sum(axis=1)
    steps = np.rint((offset + drift * (128 - x.spec.zero_point)) / scale).astype(np.int32)
    bias = x.graph.create_constant(steps, Quantization.asymmetric(scale * x.spec.scale, 0))
    return ops.Conv2d()(x, kernel, bias, out=_encoding(result))


def _pad(x: Tensor, corner: Sequence[int], size: Sequence[int]) -> Tensor:
    if x.shape[:2] == size:
        return x
    after = np.subtract(size, corner) - x.shape[:2]
    grey = float(x.spec.dequantize(PADDING))
    return ops.PadV2((*corner, 0, 0), (*after.tolist(), 0, 0), grey)(x)


def _normalize(pixels: Tensor, normalization: Normalization, result: TensorSpec) -> Tensor:
    mean, std = (np.broadcast_to(v, pixels.shape[2]) for v in vars(normalization).values())
    if result.datatype in _BYTES and result.quantization:
        unsigned = Quantization.asymmetric(result.scale, int(_implied(result).mean[0]))
        y = _mix(pixels, np.diag(1 / std), -mean / std, TensorSpec("uint8", quantization=unsigned))
        return _convert(y, result)
    centre, gain = (
        pixels.graph.create_constant(v.astype(np.float32).reshape(1, -1, 1, 1))
        for v in (mean, 1 / std)
    )
    real = _convert(pixels, TensorSpec("float32"))
    return _convert(ops.Multiply()(ops.Sub()(real, centre), gain), result)


def _convert(x: Tensor, result: TensorSpec) -> Tensor:
    if same_encoding(x.spec, result):
        return x
    return ops.DataConvert()(x, out=_encoding(result))


def _encoding(spec: TensorSpec) -> TensorSpec:
    return replace(spec, shape=(), attr=TensorAttribute.TRANSIENT)
