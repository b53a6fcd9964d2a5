"""From an exact accumulator to the output's centred integers."""

import numpy as np
import numpy.typing as npt

from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.curves import round_away
from vx._npu.jobs import Engine, Float16Scaling, Job
from vx._npu.predicates import centred_limits, unsigned_zero_point
from vx._npu.requantization import FLOAT16_SHIFT, to_float16
from vx.sim._values import working_dtype

_BLOCK = 1 << 14  # elements; their float64 copy stays in cache


class Requantizer:
    """Adds a bias and scales by channel, on contiguous arrays that are channel-last."""

    def __init__(
        self,
        bias: npt.ArrayLike,
        multiplier: npt.ArrayLike,
        y: TensorSpec,
        relu: bool = False,
        ceiling: float = np.inf,
    ) -> None:
        least, most = centred_limits(y) if y.datatype.is_integer else (-np.inf, np.inf)
        self._least: float = max(least, 0) if relu else least
        self._most: float = min(most, ceiling)
        self.dtype = working_dtype(y)
        biases, multipliers = np.array(np.broadcast_arrays(bias, multiplier), np.float64).reshape(
            2, -1
        )
        fits = self.dtype == np.float32 and np.array_equal(biases, biases.astype(np.float32))
        # Whole periods of the channels, long enough for NumPy's loops to run at full width.
        repeats = -(-min(_BLOCK, y.size) // biases.size)
        self._bias = np.tile(biases.astype(np.float32) if fits else biases, repeats)
        self._multiplier = np.tile(multipliers.astype(np.float32), repeats)

    def __call__(self, acc: Array) -> Array:
        """Work in place. The result is `acc`, or a copy if the output has another working type."""
        flat, period = acc.reshape(-1), len(self._bias)
        for start in range(0, flat.size, period):
            block = flat[start : start + period]
            self._scale(block, self._bias[: block.size], self._multiplier[: block.size])
        flat.clip(self._least, self._most, out=flat)
        return acc.astype(self.dtype, copy=False)

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        raise NotImplementedError


class CoreRequantizer(Requantizer):
    """`rint((acc + bias) * multiplier)` with an exact product, as on the convolution core."""

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        wide = acc.astype(np.float64)
        wide += bias
        wide *= multiplier
        acc[:] = np.rint(wide, out=wide)


class ShaderRequantizer(Requantizer):
    """`shader_round((acc + bias) * multiplier)`, each step in float32."""

    def __init__(
        self, bias: npt.ArrayLike, multiplier: npt.ArrayLike, y: TensorSpec, relu: bool = False
    ) -> None:
        self.offset = float(unsigned_zero_point(y))
        super().__init__(bias, multiplier, y, relu)

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        scaled = (acc + bias).astype(np.float32, copy=False)
        scaled *= multiplier
        scaled += self.offset
        np.subtract(np.rint(scaled, out=scaled), self.offset, out=acc)


class StreamRequantizer(ShaderRequantizer):
    """The same, but the zero point is added exactly."""

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        scaled = (acc + bias).astype(np.float32, copy=False) * multiplier
        acc[:] = np.rint(scaled.astype(np.float64) + self.offset) - self.offset


class Float16Requantizer(Requantizer):
    """`rint(float16(acc * multiplier) * gain + offset)`: the shader rounds only once."""

    def __init__(
        self, multiplier: float, scaling: Float16Scaling, y: TensorSpec, relu: bool
    ) -> None:
        self.offset, self._to_half = float(unsigned_zero_point(y)), np.float64(multiplier)
        super().__init__(scaling.offsets, scaling.gains * FLOAT16_SHIFT, y, relu)

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        scaled = to_float16(acc.astype(np.float64) * self._to_half).astype(np.float64)
        scaled *= multiplier / FLOAT16_SHIFT
        scaled += bias
        np.subtract(np.rint(scaled, out=scaled), self.offset, out=acc)


class FloatBias(Requantizer):
    """`acc + bias`, for float32 layers."""

    def _scale(self, acc: Array, bias: Array, multiplier: Array) -> None:
        acc += bias


_REQUANTIZERS: dict[Engine, type[Requantizer]] = {
    Engine.CORE: CoreRequantizer,
    Engine.SHADER: ShaderRequantizer,
    Engine.STREAM: StreamRequantizer,
}


def requantizer_for(job: Job, bias: npt.ArrayLike) -> Requantizer:
    """The requantizer of a job that runs as an integer convolution."""
    how = job.requantization
    assert how
    if how.scaling:
        y, relu = job.op.output.spec, job.epilogue.relu
        return Float16Requantizer(how.multipliers[0], how.scaling, y, relu)
    return _REQUANTIZERS[how.engine](bias, how.multipliers, job.op.output.spec, job.epilogue.relu)


def scale_of(spec: TensorSpec) -> np.float32:
    return np.float32(spec.scale)


def zero_point_of(spec: TensorSpec) -> np.float32:
    return np.float32(unsigned_zero_point(spec))


def range_in_steps(x: TensorSpec, y: TensorSpec) -> Array:
    """The least and the greatest value of `x`, in steps of `y`."""
    return np.array(centred_limits(x), np.float32) * scale_of(x) / scale_of(y)


def outgrows_float32(product: Array) -> Array:
    """Whether the core cuts bits off a product. It remembers that, even through a clamp."""
    return np.asarray(product.astype(np.float32) != product)


def round_cut(x: Array, is_cut: Array | bool) -> Array:
    """A value that lost bits only looks like a tie, so it rounds away from zero."""
    return np.where(is_cut, round_away(x), np.rint(x))


def shader_round(scaled: Array, y: TensorSpec) -> Array:
    """A shader adds the zero point in float32, which drops low bits, and only then rounds."""
    scaled += zero_point_of(y)
    return round_stored(scaled, y)


def round_stored(stored: Array, y: TensorSpec) -> Array:
    """Round float32 values that include the zero point to centred integers, in place."""
    np.rint(stored, out=stored)
    stored -= zero_point_of(y)
    return np.clip(stored, *centred_limits(y), out=stored)


def cut_to_16_bits(gain: np.float32) -> np.float32:
    """The gain as a shader's integer multiplier and shift hold it."""
    return (gain.view(np.uint32) & np.uint32(0xFFFFFF00)).view(np.float32)
