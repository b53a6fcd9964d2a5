"""Resizing and sampling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common.arithmetic import along, cast
from vx._formats.common.refusals import choose, refuse_if
from vx._formats.common.regions import AlignedRoiAlign
from vx._formats.common.resize import resample, resize_linear, resize_nearest
from vx._formats.common.values import (
    Expr,
    apply,
    constant,
    dtype_of,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    static,
    static_ints,
)
from vx._formats.onnx.converters.table import Call, Ints, converts
from vx.ops._enums import PadMode, PoolType, ResizeType
from vx.ops._window import require_addressable

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_SAMPLINGS = {
    "linear": ResizeType.BILINEAR,
    "bilinear": ResizeType.BILINEAR,
    "nearest": ResizeType.NEAREST_NEIGHBOR,
}
_BORDERS = {"zeros": PadMode.CONSTANT, "border": PadMode.EDGE, "reflection": PadMode.REFLECT}


@dataclass(frozen=True)
class _Axis:
    size: int
    count: int
    scale: np.float32
    """As the model gives it, which need not be `count / size`."""

    def places(self, rule: str, region: Sequence[float] = (0, 1)) -> Array:
        """Where each output element lies in the input. float32 decides ties, as in ONNX Runtime."""
        check_computable([self.count])
        index, half = np.arange(self.count, dtype=np.float32), np.float32(0.5)
        centred = (index + half) / self.scale - half
        last, steps = np.float32(self.size - 1), np.float32(max(self.count - 1, 1))
        start, end = np.asarray(region, np.float32)
        cropped = start * last + index * (end - start) * last / steps
        unused = np.float32(self.size) - np.float32(self.count) / self.scale
        rules: dict[str, Array] = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + unused * half,
            "pytorch_half_pixel": centred if self.count > 1 else index,
            "align_corners": index * last / steps,
            "asymmetric": index / self.scale,
            "tf_half_pixel_for_nn": (index + half) / self.scale,
            "tf_crop_and_resize": cropped if self.count > 1 else index + (start + end) * last / 2,
        }
        return choose("coordinate_transformation_mode", rule, rules)


def _scaled(x: Expr, axes: Ints, scales: Array) -> dict[int, _Axis]:
    if scales.shape != (len(axes),):
        raise GraphError(f"its scales have shape {scales.shape}, not ({len(axes)},)")
    resized = {}
    for axis, scale in zip(axes, np.asarray(scales, np.float32), strict=True):
        size = shape_of(x)[axis]
        if not 1 <= size * float(scale) < 2**31:
            raise GraphError(f"a scale of {scale} does not fit an axis of {size}")
        resized[axis] = _Axis(size, int(np.float32(size) * scale), scale)
    return resized


def _sized(x: Expr, axes: Ints, counts: Ints, policy: str) -> dict[int, _Axis]:
    sizes = [shape_of(x)[axis] for axis in axes]
    if min(counts) < 1:
        raise GraphError(f"its sizes are {counts}")
    scales = [np.float32(c) / np.float32(s) for c, s in zip(counts, sizes, strict=True)]
    policies = {"stretch": None, "not_larger": min(scales), "not_smaller": max(scales)}
    if common := choose("keep_aspect_ratio_policy", policy, policies):
        scales, counts = [common] * len(axes), [int(common * size + 0.5) for size in sizes]
    return dict(zip(axes, map(_Axis, sizes, counts, scales), strict=True))


@converts("Upsample")
def upsample(call: Call, x: Expr, scales: Expr, *, mode: str = "nearest") -> Expr:
    axes = _scaled(x, range(rank_of(x)), static(scales, "scales"))
    places = {index: axis.places("asymmetric") for index, axis in axes.items()}
    if choose("mode", mode, _SAMPLINGS) is ResizeType.BILINEAR:
        return resize_linear(x, places)
    rounded = {i: (np.ceil if axes[i].scale < 1 else np.floor)(at) for i, at in places.items()}
    return resize_nearest(x, rounded)


@converts("Resize")
def resize(
    call: Call,
    x: Expr,
    roi: Expr | None = None,
    scales: Expr | None = None,
    sizes: Expr | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Expr:
    """Every mode. A rule that the NPU's `Resize` lacks becomes gathers or matrix products."""
    if call.opset == 10 and roi:  # the second input is the scales
        return upsample(call, x, roi, mode=mode)
    axes = [numpy_axis(axis, rank_of(x)) for axis in axes or range(rank_of(x))]
    if counts := static_ints(sizes or (), "sizes"):
        resized = _sized(x, axes, counts, keep_aspect_ratio_policy)
    else:
        resized = _scaled(x, axes, static(scales or constant([]), "scales"))
    rule = coordinate_transformation_mode
    if rule == "tf_crop_and_resize":
        regions = static(roi or constant([]), "roi").reshape(2, len(axes)).T.tolist()
        places = {i: resized[i].places(rule, at) for i, at in zip(axes, regions, strict=True)}
    else:
        places = {i: axis.places(rule) for i, axis in resized.items() if axis.scale != 1}

    if mode == "nearest":
        rounding = choose("nearest_mode", nearest_mode, _ROUNDINGS)
        x = resize_nearest(x, {index: rounding(at) for index, at in places.items()})
    elif mode == "linear" and not antialias:
        x = resize_linear(x, places)
    else:
        refuse_if(dtype_of(x).kind != "f", f"it filters {dtype_of(x)}; vx filters only floats")
        cubic = choose("mode", mode, {"linear": None, "cubic": cubic_coeff_a})
        for index, at in places.items():
            width = max(1 / float(resized[index].scale), 1) if antialias else 1
            weights = _filter(at, resized[index].size, width, cubic, bool(exclude_outside))
            x = resample(x, index, weights)

    for index, at in places.items() if rule == "tf_crop_and_resize" else ():
        if (outside := (at < 0) | (at > resized[index].size - 1)).any():
            mask = along(constant(outside), index, x)
            x = apply(ops.Select(), mask, like(x, extrapolation_value), x)
    return x


def _filter(places: Array, size: int, width: float, cubic: float | None, inside: bool) -> Array:
    """The weight of each input element in each output element. `cubic` is Keys's coefficient."""
    require_addressable("the resized axis", len(places))  # before seconds go into the weights
    margin = int(2 * width) + 2
    check_computable((len(places), size + 2 * margin))
    distance = np.abs(places[:, None] - np.arange(-margin, size + margin)) / width
    if cubic is None:
        weights = np.maximum(1 - distance, 0)
    else:
        near = ((cubic + 2) * distance - (cubic + 3)) * distance**2 + 1
        far = cubic * (distance - 1) * (distance - 2) ** 2
        weights = np.select([distance <= 1, distance < 2], [near, far])
    kept: Array = weights[:, margin:-margin]
    if not inside:  # beyond its ends, the input repeats them
        kept[:, 0] += weights[:, :margin].sum(axis=1)
        kept[:, -1] += weights[:, -margin:].sum(axis=1)
    totals = kept.sum(axis=1, keepdims=True)
    return kept / np.where(totals, totals, 1)


@converts("GridSample")
def grid_sample(
    call: Call,
    x: Expr,
    grid: Expr,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Expr:
    """2-D, linear or nearest."""
    border = choose("padding_mode", padding_mode, _BORDERS)
    return apply(
        ops.GridSample(choose("mode", mode, _SAMPLINGS), bool(align_corners), border), x, grid
    )


@converts("RoiAlign")
def roi_align(
    call: Call,
    x: Expr,
    rois: Expr,
    batch_indices: Expr,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Expr:
    """Mode `avg`. `half_pixel` runs on the host; the NPU's op takes regions inside the image."""
    choose("mode", mode, {"avg": None})
    rules = {"half_pixel": call.opset >= 16, "output_half_pixel": False}
    if choose("coordinate_transformation_mode", coordinate_transformation_mode, rules):
        aligned = AlignedRoiAlign(output_height, output_width, spatial_scale, sampling_ratio)
        return apply(aligned, x, rois, cast(batch_indices, np.int32))
    ratio, samples = 1 / spatial_scale, sampling_ratio
    op = ops.RoiAlign(output_height, output_width, ratio, ratio, samples, samples)
    return apply(op, x, rois, cast(batch_indices, np.int32))


@converts("MaxRoiPool")
def max_roi_pool(
    call: Call, x: Expr, rois: Expr, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Expr:
    return apply(ops.RoiPool(PoolType.MAX, spatial_scale, pooled_shape[::-1]), x, rois)
