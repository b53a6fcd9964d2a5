"""The chips that vx knows, as data."""

import re
from dataclasses import dataclass
from typing import Any

from vx._core.errors import UnsupportedError

CORE, SHADER = PER_CHANNEL_MODES = "core", "shader"


@dataclass(frozen=True)
class Target:
    """A chip. A feature that is None was not measured: it is simulated as absent, with no claim."""

    name: str
    emulator_name: str
    multiplier_bits: int | None = None
    """Significant bits that the convolution core keeps of a float32 requantizing multiplier."""
    per_channel_on_core: bool | None = None
    """Whether the convolution core takes per-channel weights. If not, `per_channel` decides."""
    adds_on_core: bool | None = None
    """Whether that core can add a tensor to a convolution's result. If not, an Add is a
    convolution of its own, or runs in a shader."""
    adder_takes_relu: bool = True
    """With `adds_on_core`, whether a Relu after the sum joins the job too."""
    sum_rescales_into_concat: bool = True
    """Whether a sum that runs as a convolution takes in a DataConvert that feeds a Concat."""
    slopes_on_core: bool | None = None
    """Whether that core applies a LeakyRelu or a Prelu before it rounds."""
    interpolates_by_slope: bool | None = None
    """Whether the tensor processor adds a share of the rise to a table's knot, or weighs two."""
    int16_on_core: bool = True
    """Whether that core takes int16 data. If not, a shader runs such a layer."""
    has_stream_processor: bool = False
    """Whether one stands in place of the tensor processor, and shares its work with the core."""
    sums_to_float16: bool | None = None
    """Whether the driver has the core write a per-channel layer's sums as float16."""
    longest_pool_side: int = 15
    """An average pool with a longer side than this runs in a shader."""
    per_channel: str = SHADER
    """The driver's mode for per-channel weights: what the vendor ships, or a context's choice."""
    merge_limit: float = 0.35
    """In the mode "core", weights that are less uneven than this get one scale."""

    @property
    def is_listed(self) -> bool:
        return self.name in TARGETS


_OLDER_CORE: dict[str, Any] = {
    "per_channel_on_core": False,
    "adds_on_core": False,
    "slopes_on_core": False,
    "interpolates_by_slope": False,
    "sums_to_float16": False,
}
_AMLOGIC_CORE = _OLDER_CORE | {"longest_pool_side": 11, "sum_rescales_into_concat": False}
_NEWER_CORE: dict[str, Any] = {
    "per_channel_on_core": True,
    "adds_on_core": True,
    "slopes_on_core": True,
    "interpolates_by_slope": True,
    "per_channel": CORE,
}


def _chip(name: str, emulator_name: str, bits: int, core: dict[str, Any], **own: Any) -> Target:
    return Target(name, emulator_name, bits, **core | own)


TARGETS = {
    target.name: target
    for target in (
        _chip(
            "imx8mp",
            "VIP8000NANOSI_PLUS_PID0X9F",
            24,
            _OLDER_CORE,
            sums_to_float16=True,
            per_channel=CORE,
        ),
        _chip("a311d", "VIPNANOQI_PID0X88", 16, _AMLOGIC_CORE),
        _chip("s905d3", "VIPPICO_V3_PID0X99", 16, _AMLOGIC_CORE, int16_on_core=False),
        _chip("stm32mp25", "GCNANOULTRA31_VIP2_PID0X15", 16, _OLDER_CORE, longest_pool_side=11),
        _chip("t527", "VIP9000NANOSI_PLUS_PID0X10000016", 24, _NEWER_CORE),
        _chip(
            "a733", "VIP9000NANODI_PLUS_PID0X1000003B", 24, _NEWER_CORE, has_stream_processor=True
        ),
        _chip(
            "v853",
            "VIP9000PICO_PID0XEE",
            24,
            _NEWER_CORE,
            adder_takes_relu=False,
            interpolates_by_slope=False,
        ),
    )
}
DEFAULT_TARGET = "imx8mp"
WITH_ADDER = tuple(name for name, target in TARGETS.items() if target.adds_on_core)
WITHOUT_ADDER = tuple(name for name in TARGETS if name not in WITH_ADDER)
"""The two generations of the chips, by the feature that tells them apart."""
WITH_SHORT_MULTIPLIER = tuple(name for name in TARGETS if TARGETS[name].multiplier_bits == 16)
WITH_TENSOR_PROCESSOR = tuple(name for name in TARGETS if not TARGETS[name].has_stream_processor)


def find_target(name: str) -> Target:
    """A target by its own name or the emulator's. The driver checks names not listed here."""
    for target in TARGETS.values():
        if str(name).lower() in (target.name, target.emulator_name.lower()):
            return target
    if re.fullmatch(r"([A-Z0-9_]+_)?PID0X[0-9A-F]{1,8}", str(name).upper()):
        return Target(name.upper(), name.upper())
    raise UnsupportedError(
        f"unknown target {name!r}; use one of {', '.join(TARGETS)}, or a chip's name in the "
        f"emulator, such as {TARGETS[DEFAULT_TARGET].emulator_name}"
    )


def check_simulated(target: Target) -> None:
    if not target.is_listed:
        raise UnsupportedError(
            f"the simulator does not know the arithmetic of {target.name}; check the spelling, "
            f"or use backend 'driver' or one of {', '.join(TARGETS)}"
        )
