"""What the vendors ship around each chip."""

from dataclasses import dataclass

from vx._npu.chips import TARGETS, Target

GALCORE = "/dev/galcore"
"""The device node of the full driver, which ovxlib needs."""
VIPCORE = "/dev/vipcore"
"""The device node of VIPLite, which only runs network binaries."""


@dataclass(frozen=True)
class Board:
    device: str
    newest_format: int | None = None
    """The newest NBG format that the stock image is known to load, where that is known."""


BOARDS = {
    "imx8mp": Board(GALCORE),
    "a311d": Board(GALCORE, 0x1000F),
    "s905d3": Board(GALCORE, 0x1000F),
    "stm32mp25": Board(GALCORE, 0x1001E),
    "t527": Board(VIPCORE, 0x1001E),
    "a733": Board(VIPCORE, 0x20000),
    "v853": Board(VIPCORE, 0x10014),
}


def chip_id(target: Target) -> int:
    """The id that the chip reports, with which every emulator name ends."""
    return int(target.emulator_name.rpartition("PID0X")[2], 16)


def target_of_chip(number: int) -> Target:
    known = (target for target in TARGETS.values() if chip_id(target) == number)
    return next(known, Target(f"PID0X{number:X}", f"PID0X{number:X}"))


def describe_chip(number: int) -> str:
    name = target_of_chip(number).name
    return f"{name} (chip {number:#x})" if name in TARGETS else f"chip {number:#x}"
