"""Fourier transforms, as layers with tables of sines for weights, and noise."""

import math
import zlib

import numpy as np

from vx._core.errors import GraphError
from vx._core.graph import initial_state
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common import layers
from vx._formats.common.arithmetic import cast
from vx._formats.common.movement import pad, reshape, swap_axes, take_slices, transpose
from vx._formats.common.noise import Noise, draw
from vx._formats.common.values import (
    Expr,
    datatype_of,
    dtype_of,
    like,
    numpy_axis,
    shape_of,
    static,
    static_ints,
)
from vx._formats.onnx.converters.table import Call, Ints, converts
from vx._formats.onnx.reader import numpy_dtype


@converts("STFT")
def stft(
    call: Call,
    signal: Expr,
    frame_step: Expr,
    window: Expr | None = None,
    frame_length: Expr | None = None,
    *,
    onesided: int = 1,
) -> Expr:
    """A convolution, with a constant window."""
    (step,), (batch, length, *parts) = static_ints(frame_step, "frame_step"), shape_of(signal)
    if window:
        taper = static(window, "window")
    else:
        (size,) = static_ints(frame_length or [length], "frame_length")
        check_computable([size])
        taper = np.ones(size)
    bins = len(taper) // 2 + 1 if onesided else len(taper)
    table = _sines(bins, len(taper), len(taper), math.prod(parts), -1) * taper[:, None]
    if step < 1 or len(taper) > length:
        raise GraphError(f"frames of {len(taper)}, {step} apart, do not fit a signal of {length}")
    # With each hop's samples as channels, the stride is 1 and no axis is long.
    step = min(step, length + 1)
    taps, frames = -(-len(taper) // step), (length - len(taper)) // step + 1
    check_computable((2 * bins, taps * step, *parts))
    table = np.pad(table, [(0, 0), (0, 0), (0, taps * step - len(taper)), (0, 0)])
    kernel = like(signal, table.reshape(2 * bins, taps, -1).swapaxes(1, 2))
    hops = frames + taps - 1
    whole = pad(
        reshape(signal, (batch, -1)), (0, 0), (0, (hops * step - length) * math.prod(parts))
    )
    rows = swap_axes(reshape(whole, (batch, hops, -1)), 1, 2)
    y = layers.conv(rows, kernel, None, strides=[1], pads=[(0, 0)], dilations=[1], groups=1)
    return transpose(reshape(y, (batch, bins, 2, shape_of(y)[2])), (0, 3, 1, 2))


@converts("DFT")
def dft(
    call: Call,
    x: Expr,
    dft_length: Expr | None = None,
    along: Expr | None = None,
    *,
    axis: int | None = None,
    inverse: int = 0,
    onesided: int = 0,
) -> Expr:
    """A matrix product, so its cost is the square of its length."""
    default = [1 if axis is None else axis] if call.opset < 20 else [-2]
    axis = numpy_axis(static_ints(along or default, "axis")[0], len(shape_of(x)))
    given, is_real = shape_of(x)[axis], bool(inverse and onesided)
    (size,) = static_ints(dft_length or [2 * given - 2 if is_real else given], "dft_length")
    x = swap_axes(take_slices(x, {axis: slice(size // 2 + 1 if is_real else size)}), axis, -2)
    *outer, count, parts = shape_of(x)
    bins = size // 2 + 1 if onesided and not inverse else size
    table = _sines(bins, count, size, parts, 1 if inverse else -1) / (size if inverse else 1)
    if is_real:  # each bin stands for its mirror image too
        table = table[:, :1] * np.where(2 * np.arange(count) % size, 2, 1)[:, None]
    weights = like(x, table.reshape(-1, count * parts))
    y = layers.matmul(reshape(x, (math.prod(outer), count * parts)), weights, transpose_b=True)
    return swap_axes(reshape(y, (*outer, *table.shape[:2])), axis, -2)


def _sines(bins: int, count: int, size: int, parts: int, sign: int) -> Array:
    """Axes: the bin, its real and imaginary part, the sample, and the sample's parts."""
    if parts not in (1, 2) or min(size, count) < 1:
        raise GraphError(f"it has {count} samples of {parts} parts, for a length of {size}")
    check_computable((bins, 2, count, parts))
    turns = np.outer(np.arange(bins), np.arange(count)) % size / size
    waves = np.exp(2j * np.pi * sign * turns).round(14)[..., None] * np.array([1, 1j])[:parts]
    return np.stack([waves.real, waves.imag], 1)


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(
    call: Call,
    x: Expr | None = None,
    *,
    shape: Ints = (),
    dtype: int = 0,
    seed: float | None = None,
    mean: float = 0,
    scale: float = 1,
    low: float = 0,
    high: float = 1,
) -> Expr:
    """The host draws the numbers, from `vx.load`'s `seed`."""
    check_computable(shape := shape_of(x) if x else shape)
    is_normal = "Normal" in call.name
    op = Noise(shape[::-1], is_normal, *((mean, scale) if is_normal else (low, high - low)))
    own = len(initial_state(call.ir)) if seed is None else zlib.crc32(np.float32(seed).tobytes())
    kind = numpy_dtype(dtype) if dtype else dtype_of(x) if x else np.float32
    datatype_of(kind)
    return cast(draw(call.ir, op, own), kind)
