"""Put a camera's preprocessing in front of a model, as ordinary 8-bit ops.

frame ─ planes ─ crop ─ resize ─ colour matrix ─ pad ─ normalize ─ the model's layout
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._analysis.models import open_graph
from vx._core.camera import Camera
from vx._core.errors import UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.ir import IR
from vx._core.origin import Origin
from vx._core.quantization import Quantization
from vx._core.recipe import Recipe
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor
from vx._core.types import Array, DataLayout, DataType, TensorAttribute
from vx._data.fitting import PADDING, place
from vx._data.preprocessing import Preprocessing, image_geometry
from vx._formats.common.description import camera_input_name
from vx._npu.predicates import is_asymmetric_8bit, unsigned_zero_point
from vx.vision._planes import resized_planes
from vx.vision._recipes import preprocessing_of

_BYTES = (DataType.UINT8, DataType.INT8)
_PIXELS = Quantization.asymmetric(1, 0)
_LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # of red and of blue
_TO_GREY = np.array([[0.299, 0.587, 0.114]])


def with_camera(
    model: PathLike | Graph,
    camera: Camera,
    *,
    fit: str | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    bgr: bool | None = None,
) -> Graph:
    """A copy of `model` that takes `camera`'s frames, as uint8 of `camera.shape`.

    Args:
        fit: "letterbox" keeps the whole frame and centres it on grey, "corner" does so at the top
            left, "crop" keeps the middle, and "stretch" distorts.
        mean, std: A pixel, from 0 to 255, becomes `(pixel - mean) / std`.
        bgr: Whether the model takes blue first. `mean` and `std` are in the model's order.

    Each defaults to what the model was saved with, and then to its family's, if it is a detector.
    Any other model is stretched, and an 8-bit input takes pixels as they are.
    """
    graph = open_graph(model)
    if len(graph.inputs) != 1:
        raise UnsupportedError(f"the model has {len(graph.inputs)} inputs; give one that takes one")
    given = replace(Recipe.of(mean, std, fit, bgr), camera=camera)
    return add_front(graph, preprocessing_of(graph, given))


def add_front(graph: Graph, prepare: Preprocessing) -> Graph:
    """The model with the recipe's camera, unless it has that already."""
    recipe, camera = prepare.recipe, prepare.recipe.camera
    assert camera
    if recipe.size:
        return graph
    if any(isinstance(op, ops.NBG) for op in graph.operations):
        raise UnsupportedError("a network binary cannot change; give `vx compile` the camera")
    prepare.check()
    ir, _ = IR.from_graph(graph)
    first, x = ir.nodes[0], _past_conversion(ir, ir.inputs[0])
    height, width, depth, channels_first = image_geometry(x.spec.array_shape)
    fitting = place((camera.width, camera.height), (width, height), recipe)
    grid = _pixel_grid(x.spec, prepare)
    matrix, black = _colour_matrix(camera, depth, bool(recipe.bgr))
    if np.array_equal(matrix, np.eye(3)[::-1]) and _reverse_first_layer(ir, x, prepare):
        matrix = np.eye(3)

    start = ir.checkpoint()
    with ir.before(first):
        frame, y = resized_planes(
            ir, camera, fitting, grid or _PIXELS, len(black), prepare.is_smooth
        )
        if not np.array_equal(matrix, np.eye(depth)):
            zero = y.spec.zero_point
            y = _mix(y, matrix, matrix @ (zero - black) - zero, y.spec)
        y = _pad(y, fitting.target[:2], (width, height))
        y = _convert(y, x.spec) if grid else _normalize(y, prepare, x.spec)
        y = y if channels_first else ops.Transpose((2, 0, 1, 3))(y)
        y = y if y.shape == x.shape else ops.Reshape(x.shape)(y)
    for node in ir.built_since(start):
        node.origin = Origin(type(node.op).__name__, "camera")
    recipe = replace(recipe, size=(width, height), is_calibrated=False)
    frame.name = camera_input_name(recipe)
    with_metadata(ir, replace(metadata_of(ir), recipes={frame.name: recipe}))
    if conversion := ir.producer(x):
        ir.erase(conversion)
    ir.replace_all_uses(x, y)
    ir.set_inputs([frame])
    return ir.into_graph()


def _unsigned(spec: TensorSpec) -> Quantization:
    return Quantization.asymmetric(spec.scale, unsigned_zero_point(spec))


def _past_conversion(ir: IR, x: Tensor) -> Tensor:
    """The result of the model's own first conversion to 8 bits, which the front can write."""
    match ir.consumers(x):
        case [node] if isinstance(node.op, ops.DataConvert) and is_asymmetric_8bit(node.output):
            return x if node.output in ir.outputs else node.output
    return x


def _pixel_grid(spec: TensorSpec, prepare: Preprocessing) -> Quantization | None:
    """A quantization under which a pixel's byte means its normalized value, if there is one."""
    if spec.datatype in _BYTES and spec.quantization:
        levels = np.arange(256)[:, None] + spec.datatype.limits[0]
        error = spec.dequantize(levels) - prepare.ramp()
        if abs(error).max() <= 0.501 * spec.scale:  # a mean of 127.5 is half a step from 128
            return _unsigned(spec)
    (mean, *means), (std, *stds) = map(set, prepare.scaling)
    is_plain = not means and not stds and mean in range(256) and std > 0
    return Quantization.asymmetric(1 / std, int(mean)) if is_plain else None


def _colour_matrix(camera: Camera, depth: int, bgr: bool) -> tuple[Array, Array]:
    """The model's channels are `matrix @ (planes - black)`."""
    if camera.format == "grey" or (camera.is_yuv and depth == 1):
        is_limited = camera.is_yuv and not camera.full_range
        return np.full((depth, 1), 255 / 219 if is_limited else 1), np.array([16 * is_limited])
    from_rgb = _TO_GREY if depth == 1 else np.eye(3)[:: -1 if bgr else 1]
    if not camera.is_yuv:
        return from_rgb @ np.eye(3)[:: -1 if camera.format == "bgr" else 1], np.zeros(3, int)
    red, blue = _LUMA_WEIGHTS[camera.matrix]
    to_red, to_blue, green = 2 * (1 - red), 2 * (1 - blue), 1 - red - blue
    to_rgb = np.array(
        [[1, 0, to_red], [1, -to_blue * blue / green, -to_red * red / green], [1, to_blue, 0]]
    )
    gains = np.ones(3) if camera.full_range else 255 / np.array([219, 224, 224])
    order = [0, 2, 1] if camera.format == "nv21" else [0, 1, 2]
    return from_rgb @ (to_rgb * gains)[:, order], np.array(
        [0 if camera.full_range else 16, 128, 128]
    )


def _reverse_first_layer(ir: IR, x: Tensor, prepare: Preprocessing) -> bool:
    """Make the first convolution take its channels in the other order, if nothing else cares."""
    if any(map(np.ptp, prepare.scaling)):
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


def _normalize(pixels: Tensor, prepare: Preprocessing, result: TensorSpec) -> Tensor:
    mean, std = (np.broadcast_to(v, pixels.shape[2]) for v in prepare.scaling)
    if result.datatype in _BYTES and result.quantization:
        y = _mix(
            pixels,
            np.diag(1 / std),
            -mean / std,
            TensorSpec("uint8", quantization=_unsigned(result)),
        )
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
