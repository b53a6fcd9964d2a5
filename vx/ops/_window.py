"""The geometry of a window that slides over a tensor's innermost axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_AXIS_SIZE
from vx._core.program import Params
from vx._core.types import Shape
from vx.ops._checks import require, require_sizes
from vx.ops._enums import PadType, RoundType

_MOST_PADDING = 2**22


@dataclass(frozen=True)
class Window:
    """Everything is explicit here, so that the driver has no rounding of its own to do."""

    ksize: Shape
    stride: Shape
    dilation: Shape
    pad: Shape
    """Before and after, for each axis in turn."""
    output: Shape

    @property
    def params(self) -> Params:
        """The fields that ovxlib's convolutions share."""
        return {
            "ksize": self.ksize,
            "stride": self.stride,
            "dilation": self.dilation,
            "pad": self.pad,
        }


def slide(
    sizes: Sequence[int],
    ksize: Sequence[int],
    stride: Sequence[int],
    padding: PadType,
    pad: Sequence[int],
    dilation: Sequence[int] | None = None,
    round_type: RoundType = RoundType.FLOOR,
) -> Window:
    """Slide a window over axes of the given `sizes`. A dilation of 0 acts as 1, as in TIM-VX."""
    count = len(sizes)
    dilation = (1,) * count if dilation is None else dilation
    require_sizes("ksize", ksize, count, least=1)
    require_sizes("stride", stride, count, least=1)
    require_sizes("dilation", dilation, count, least=0)
    require_sizes("pad", pad, 2 * count, least=0)
    require(
        padding in (PadType.AUTO, PadType.NONE) or not any(pad),
        f"pad {pad} conflicts with padding {padding.name}; give one or the other",
    )
    dilation = tuple(max(step, 1) for step in dilation)
    pads: list[int] = []
    output = []
    for axis, (size, step) in enumerate(zip(sizes, stride, strict=True)):
        span = (ksize[axis] - 1) * dilation[axis] + 1
        before, after = pad[2 * axis : 2 * axis + 2]
        if padding is PadType.SAME:
            total = max((size - 1) // step * step + span - size, 0)
            before, after = total // 2, total - total // 2
        room = before + size + after - span
        require(
            room >= 0,
            f"the window spans {span} on axis {axis} but the padded input has {room + span}; "
            "pad more, or check the layout",
        )
        require_addressable(f"axis {axis}", size, room // step + 1)
        if round_type is RoundType.CEILING:
            after += -room % step
            room += -room % step
        pads += (before, after)
        output.append(room // step + 1)
    padded = [size + sum(pads[2 * axis : 2 * axis + 2]) for axis, size in enumerate(sizes)]
    require(
        math.prod(padded) - math.prod(sizes) <= _MOST_PADDING,
        f"padding makes {tuple(sizes)} into {tuple(padded)}, past the limit of "
        f"{_MOST_PADDING} added positions; use a smaller window, or pad less",
    )
    return Window(tuple(ksize), tuple(stride), dilation, tuple(pads), tuple(output))


def require_filled(window: Window) -> None:
    require(
        all(pad < window.ksize[index // 2] for index, pad in enumerate(window.pad)),
        f"with pad {window.pad}, some windows of {window.ksize} hold only padding; pad less",
    )


def require_addressable(name: str, *sizes: int) -> None:
    """Past the limit the driver reports success, and is wrong."""
    if max(sizes) > MAX_AXIS_SIZE:
        raise UnsupportedError(
            f"{name} reaches {max(sizes):,}, past the driver's limit of {MAX_AXIS_SIZE:,} "
            "elements; compute it in pieces"
        )
