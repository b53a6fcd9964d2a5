"""Fit a layer's integer weights and bias to the inputs that it will really get.

1. Refit: regress the float layer's results on the quantized inputs, which undoes earlier error.
2. Choose the weights' range, and round with error feedback.
3. Put the mean effect of that rounding into the bias.

Without enough rows to refit, the bias is not fitted to earlier error either. Most of a sparse
layer's results lie far below zero, and to match their mean would lower the few that pass the Relu.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType
from vx._passes.simplify.fold_affine import channel_axis, kernel_channel_axis
from vx._quantize.clamps import Clamp
from vx._quantize.patches import Moments, count_groups, measure_moments
from vx._quantize.ranges import asymmetric, fixed_point
from vx._quantize.rounding import Grid, Rounder
from vx.ops._weighted import bias_spec

Constant = tuple[TensorSpec, Array]

_LONGEST_PATCH = 4608  # 3 x 3 x 512, whose covariance takes 170 MB
_ROWS_TO_REFIT = 20  # for each weight of an output; fewer would fit noise
_RIDGE = 0.01
_DAMPING = 0.01
_LEAST_SCALE = 1e-9
_GREATEST_BIAS = 2**29  # steps


class Fitted(NamedTuple):
    kernel: Constant
    bias: Constant
    noise: Array
    """The deviation that rounding the kernel adds to each channel of the result."""


def fit_layer(
    layer: OpNode, stored: Array, encoding: TensorSpec, wanted: Array, clamp: Clamp | None = None
) -> Fitted:
    """The kernel and the bias that best turn the batch `stored` into `wanted`, or its line."""
    ir, kernel = layer.ir, layer.input(1)
    channels = layer.output.shape[channel_axis(layer)]
    given = [ir.data(x).ravel() for x in layer.inputs[2:] if x.is_const_tensor]
    bias = given[0].astype(np.float64) if given else np.zeros(channels)
    axis = kernel_channel_axis(layer, channels)
    weights = ir.data(kernel).astype(np.float64).reshape(1, 1 if axis is None else channels, -1)
    if clamp:
        weights, bias = weights * clamp.gains[:, None], bias * clamp.gains + clamp.offsets

    is_windowed = isinstance(layer.op, ops.Conv2d | ops.GroupedConv2d | ops.FullyConnected)
    moments = None
    if is_windowed and weights.shape[2] <= _LONGEST_PATCH:
        moments = measure_moments(layer, stored, encoding, wanted)
        if clamp:
            gains, offsets = (
                each.reshape(moments.mean_y.shape) for each in (clamp.gains, clamp.offsets)
            )
            mean_y, yx = moments.mean_y * gains + offsets, moments.yx * gains[..., None]
            moments = replace(moments, mean_y=mean_y, yx=yx)
        weights = weights.reshape(count_groups(layer), -1, weights.shape[2])
        if moments.rows >= _ROWS_TO_REFIT * weights.shape[2]:
            weights = _refit(weights, moments)
            bias = moments.mean_y.ravel() - _mean_result(weights, moments)
        rounder = Rounder(weights, _damped(moments))
    else:
        rounder = Rounder(weights, np.ones((1, weights.shape[2])))

    least_scales = np.maximum(np.abs(bias) / encoding.scale / _GREATEST_BIAS, _LEAST_SCALE)
    grid, spec = _choose_grid(rounder, weights, encoding.datatype, axis, least_scales)
    rounded = rounder.round(grid)
    errors = weights - rounded
    if moments:
        bias = bias + _mean_result(errors, moments)
        variances = (errors @ moments.xx * errors).sum(2)
    else:
        variances = np.square(errors).sum(2) * encoding.dequantize(stored[0]).var()
        variances /= channels / variances.size
    steps = np.rint(rounded / grid.scale) + spec.zero_point
    spec = replace(spec, shape=kernel.shape)
    steps_of_bias = bias_spec(encoding, spec, channels)
    return Fitted(
        (spec, steps.astype(spec.dtype).reshape(spec.array_shape)),
        (steps_of_bias, steps_of_bias.quantize(bias)),
        np.sqrt(variances.ravel().clip(0)).astype(np.float32),
    )


def draft_layer(layer: OpNode, encoding: TensorSpec) -> Constant:
    """A kernel of the type that `fit_layer` gives, rounded to nearest."""
    kernel = layer.input(1)
    real = layer.ir.data(kernel)
    low, high = min(float(real.min()), 0), max(float(real.max()), 0)
    if encoding.datatype is DataType.INT16:
        spec = fixed_point(low, high)
    elif encoding.datatype is DataType.UINT8:
        spec = asymmetric(DataType.UINT8, low, high)
    else:
        axis = kernel_channel_axis(layer, layer.output.shape[channel_axis(layer)])
        scale = max(-low, high, _LEAST_SCALE) / 127
        quantization = (
            Quantization.asymmetric(scale)
            if axis is None
            else Quantization.per_channel(axis, [scale] * kernel.shape[axis])
        )
        spec = TensorSpec(DataType.INT8, quantization=quantization)
    spec = replace(spec, shape=kernel.shape)
    return spec, spec.quantize(real)


def _refit(weights: Array, moments: Moments) -> Array:
    """Least squares, with a ridge towards the weights as they are."""
    ridge = _RIDGE * _mean_variance(moments) * np.eye(weights.shape[2])
    unexplained = moments.yx - weights @ moments.xx
    change = np.linalg.solve(moments.xx + ridge, unexplained.swapaxes(1, 2))
    return np.asarray(weights + change.swapaxes(1, 2))


def _damped(moments: Moments) -> Array:
    """The covariance, trusted less the fewer rows it rests on."""
    covariance, length = moments.xx, moments.xx.shape[1]
    diagonal, variances = np.arange(length), covariance.diagonal(0, 1, 2)
    doubt = min(length / moments.rows, 1)
    covariance[:, diagonal, diagonal] += (
        doubt * variances + _DAMPING * _mean_variance(moments)[:, 0]
    )
    return covariance


def _mean_variance(moments: Moments) -> Array:
    """For each group, as (groups, 1, 1). It is above zero even where the input is constant."""
    variances = moments.xx.diagonal(0, 1, 2).mean(1)
    return np.asarray(variances + 1e-4 * variances.mean() + 1e-20)[:, None, None]


def _mean_result(weights: Array, moments: Moments) -> Array:
    return np.asarray(weights @ moments.mean_x[..., None]).ravel()


def _choose_grid(
    rounder: Rounder, weights: Array, datatype: DataType, axis: int | None, least_scales: Array
) -> tuple[Grid, TensorSpec]:
    """uint8 data takes one scale and zero point, and int8 data a scale a channel."""
    if datatype is DataType.INT16:
        spec = fixed_point(0, max(np.abs(weights).max(), least_scales.max() * 32767))
        return Grid(np.asarray(spec.scale), -32767, 32767), spec
    if datatype is DataType.UINT8:
        grid = rounder.per_tensor(least_scales.max())
        quantization = Quantization.asymmetric(grid.scale.item(), -grid.least)
    elif axis is None:
        grid = rounder.per_channel(least_scales.max())
        quantization = Quantization.asymmetric(grid.scale.item())
    else:
        grid = rounder.per_channel(least_scales.reshape(*weights.shape[:2], 1))
        quantization = Quantization.per_channel(axis, grid.scale.ravel().tolist())
    return grid, TensorSpec(datatype, quantization=quantization)
