"""The chips that vx knows, as data."""

import re
from dataclasses import dataclass

from vx._core.errors import UnsupportedError


@dataclass(frozen=True)
class Target:
    name: str
    emulator_name: str
    multiplier_bits: int = 24
    """Significant bits that the convolution core keeps of a float32 requantizing multiplier."""
    per_channel_on_core: bool = False
    """Whether the convolution core takes per-channel weights. If not, a shader does."""
    adds_on_core: bool = False
    """Whether that core can add a tensor to a convolution's result. If not, an Add is a
    convolution of its own, or runs in a shader."""
    slopes_on_core: bool = False
    """Whether that core applies a LeakyRelu or a Prelu before it rounds."""
    interpolates_exactly: bool = False
    """Whether the tensor processor rounds once between a table's knots, not three times."""
    converts_on_tp: bool = False
    """Whether the tensor processor converts to and from float32. If not, a shader does."""
    depthwise_dilation: int | None = None
    """The widest dilation that it gets right in a depthwise convolution, if some are wrong."""
    two_by_one_on_core: bool = True
    """Whether the convolution core takes a kernel 2 wide and 1 high. If not, a shader does."""


TARGETS = {
    target.name: target
    for target in (
        Target("imx8mp", "VIP8000NANOSI_PLUS_PID0X9F"),
        Target(
            "a311d",
            "VIPNANOQI_PID0X88",
            multiplier_bits=16,
            depthwise_dilation=4,
            two_by_one_on_core=False,
        ),
        Target("s905d3", "VIPPICO_V3_PID0X99", multiplier_bits=16, two_by_one_on_core=False),
        Target(
            "stm32mp25", "GCNANOULTRA31_VIP2_PID0X15", multiplier_bits=16, two_by_one_on_core=False
        ),
        Target(
            "t527",
            "VIP9000NANOSI_PLUS_PID0X10000016",
            per_channel_on_core=True,
            adds_on_core=True,
            slopes_on_core=True,
            interpolates_exactly=True,
            converts_on_tp=True,
        ),
        Target(
            "a733", "VIP9000NANODI_PLUS_PID0X1000003B", per_channel_on_core=True, adds_on_core=True
        ),
        Target("v853", "VIP9000PICO_PID0XEE", per_channel_on_core=True, adds_on_core=True),
    )
}
DEFAULT_TARGET = "imx8mp"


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
