"""The fields of an `epilogue`, which takes a layer's sums to its output."""

import numpy as np
import numpy.typing as npt

from vx._core.types import Array
from vx._npu.jobs import Engine, Job
from vx._npu.predicates import unsigned_zero_point
from vx._npu.requantization import FLOAT16_SHIFT
from vx.sim._arithmetic.adder import Adder
from vx.sim._arithmetic.slopes import Gains
from vx.sim._engine.lowering import Lowering, are_finite, arithmetic_of
from vx.sim._engine.views import BYTE, CHANNEL_LAST, Declined, View, element_of, need
from vx.sim._engine.windows import Fields, by_channel

EXACT_IN_FLOAT32 = 1 << 24


def epilogue(
    lowering: Lowering,
    kind: str,
    channels: int,
    *,
    bias: npt.ArrayLike = 0,
    multiplier: npt.ArrayLike = 1,
    offset: npt.ArrayLike = 0,
    fits_float32: npt.ArrayLike = True,
    **fields: float,
) -> Fields:
    need(kind == "REAL" or are_finite(multiplier, offset))
    rounds = by_channel(lowering, np.logical_not(fits_float32), channels, np.uint8).array
    return {
        "kind": getattr(lowering.c, kind),
        "needs_double": View.of(rounds.reshape(-1, lowering.instruction_set.panel).max(1)),
        "bias": by_channel(lowering, bias, channels, np.int32),
        "multiplier": by_channel(lowering, multiplier, channels, np.float32),
        "offset": by_channel(lowering, offset, channels, np.float32),
        **fields,
    }


def float_epilogue(lowering: Lowering, job: Job, bias: Array) -> Fields:
    least, most = 0 if job.epilogue.relu else -np.inf, job.epilogue.ceiling or np.inf
    return epilogue(lowering, "REAL", len(bias), offset=bias, least=least, most=most)


def integer_epilogue(
    lowering: Lowering, job: Job, bias: Array, peaks: Array, idle: Array
) -> Fields:
    """`peaks` bound each channel's sums. `idle` is what they hold for an input of zeros."""
    how, channels = job.requantization, len(bias)
    assert how
    bias = bias * 0 if how.scaling else bias
    peaks = peaks + np.abs(bias)
    need(peaks.max() < 2**31)
    output = _output(job)
    bias = (bias.astype(np.int64) - idle).astype(np.int32)  # the sums wrap in the same way
    fits = peaks <= EXACT_IN_FLOAT32

    def of_kind(kind: str, **fields: npt.ArrayLike) -> Fields:
        fields = {"multiplier": how.multipliers, **fields}
        need(output["element"] == 1 or kind in ("CORE", "STREAM"))
        return epilogue(lowering, kind, channels, bias=bias, **fields) | output  # type: ignore[arg-type]

    if arithmetic_of(job) == "convolution_with_slopes":
        gains = Gains.of(job)
        need(are_finite(gains.down, gains.floor))
        wide = {"negative": gains.down, "floor": gains.floor}
        fields = {name: by_channel(lowering, x, channels, np.float64) for name, x in wide.items()}
        limits = {"low": gains.least, "high": gains.most}
        return of_kind("SLOPES", multiplier=gains.up, fits_float32=False) | fields | limits
    if job.epilogue.residual:
        kind = "STREAM_ADDER" if lowering.target.has_stream_processor else "ADDER"
        return of_kind(kind, fits_float32=False) | _residual(lowering, job)
    if how.scaling:
        gains16, to_half = how.scaling.gains * FLOAT16_SHIFT, float(how.multipliers[0])
        need(0 <= FLOAT16_SHIFT - to_half <= FLOAT16_SHIFT / EXACT_IN_FLOAT32)
        offsets, spare_bit = how.scaling.offsets, to_half != FLOAT16_SHIFT  # to break a tie with
        need(are_finite(gains16, offsets))
        fits = (peaks <= EXACT_IN_FLOAT32 >> spare_bit) & ~_has_false_tie(gains16, offsets)
        half = of_kind("HALF", multiplier=gains16, offset=offsets, fits_float32=fits)
        return half | {"to_half": to_half}
    if how.engine is not Engine.CORE:
        return of_kind(how.engine.name, offset=output["zero_point"])
    # Wherever float32 would round a sum, the result may saturate all the same.
    saturates = how.multipliers * EXACT_IN_FLOAT32 > 256 ** output["element"]
    return of_kind("CORE", fits_float32=fits | saturates)


def _has_false_tie(gains: Array, offsets: Array) -> Array:
    """For each channel, whether float32 could round a result onto a tie, in finish_halves."""
    found: Array = (gains % 2.0**-24 != 0) | (offsets % 2.0**-16 != 0)  # coarser ones are exact
    doubtful = found & (gains >= 2.0**-24)
    gain, offset = (each[doubtful, None].astype(np.float64) for each in (gains, offsets))
    ties = np.arange(0.5, 255)
    fractions, exponents = np.frexp((ties - offset) / gain)
    nearest = np.rint(np.ldexp(np.rint(fractions * 2**11), exponents - 11))
    misses = np.abs(nearest * gain + offset - ties)
    found[doubtful] = ((misses > 0) & (misses <= np.abs(ties - np.rint(offset)) * 2**-24)).any(1)
    return found


def long_epilogue(lowering: Lowering, job: Job, bias: Array, place: int) -> Fields:
    """For the sums of int16, whose upper part counts in units of `place`."""
    how = job.requantization
    if not how or how.engine is Engine.SHADER or job.epilogue.residual or job.epilogue.slopes:
        raise Declined
    upper, lower = np.divmod(bias.astype(np.float64), place)
    need(np.abs(upper).max() < 2**29 and not (lower % 1).any())
    gains = how.multipliers
    fits = gains * place * EXACT_IN_FLOAT32 >= 2**17  # a larger upper part saturates all the same
    if how.engine is Engine.CORE:
        fits &= np.isin(gains, 0.5 ** np.arange(23))
    terms = {"bias": upper, "offset": lower, "multiplier": gains, "fits_float32": fits}
    return epilogue(lowering, how.engine.name, len(bias), **terms) | _output(job)


def _output(job: Job) -> Fields:
    dtype, zero_point = element_of(job.op.output.spec), unsigned_zero_point(job.op.output.spec)
    least = zero_point if job.epilogue.relu else np.iinfo(dtype).min
    return {"element": dtype.itemsize, "zero_point": zero_point, "least": least}


def _residual(lowering: Lowering, job: Job) -> Fields:
    adder, other = Adder.of(job), lowering.view(job.op.input(-1), CHANNEL_LAST)
    need(
        other.dtype == BYTE and are_finite(*adder) and other.shape == job.op.output.spec.array_shape
    )
    return {
        "residual": lowering.dense(other, CHANNEL_LAST),
        "low": adder.least,
        "high": adder.most,
        "gain": adder.gain,
        "constant": adder.constant,
        "relu_first": adder.relu_first,
    }
