"""From the work that a model gives the NPU to milliseconds on a board.

`timing.json` is written by benchmarks/latency, which fits it to published times, and never by hand.
"""

import functools
import json
import operator
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple, Self

from vx._npu.chips import Target

MACS_PER_CORE = 192
"""In a cycle: 64 units, each with a dot product of 3."""


class Units(NamedTuple):
    """How many of each engine a chip has, as the driver's log says."""

    cores: int
    tensor_processors: int
    shaders: int


UNITS = {
    "imx8mp": Units(6, 3, 1),
    "a311d": Units(8, 4, 1),
    "s905d3": Units(2, 1, 1),
    "stm32mp25": Units(2, 1, 2),
    "t527": Units(6, 2, 1),
    "a733": Units(8, 1, 1),  # the stream processor counts as the tensor processor
    "v853": Units(3, 1, 1),
}


@dataclass(frozen=True)
class Work:
    """What some jobs ask of a chip. The time of a sum is the sum of the times."""

    runs: float = 0
    jobs: float = 0
    memory_bytes: float = 0
    core_cycles: float = 0
    """At the peak rate of MACs."""
    stall_cycles: float = 0
    """Those that the core loses to a layer's shape."""
    processed: float = 0
    """The values of each tensor processor."""
    streamed: float = 0
    """The values of the stream processor."""
    shaded: float = 0
    """The values of each shader core."""
    resampled: float = 0
    """Those of them that a bilinear resize writes."""
    shader_macs: float = 0
    """For each shader core, in 8-bit MACs. Wider types count for more."""
    shader_depthwise_macs: float = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Timing:
    """How fast a chip is on its usual boards."""

    megahertz: float
    cycles: Work
    """For one of each."""

    def milliseconds(self, work: Work) -> float:
        cycles: float = sum(map(operator.mul, vars(work).values(), vars(self.cycles).values()))
        return cycles / self.megahertz / 1000


@dataclass(frozen=True)
class Fit:
    listed: Timing
    """For the work in the driver's list of jobs."""
    rough: Timing
    """For the work that shapes alone tell."""
    published_times: int


def find_fit(target: Target) -> Fit | None:
    """None for a chip that vx does not list."""
    entry = _fits().get(target.name)
    if not entry:
        return None
    timings = (Timing(entry["megahertz"], Work(**entry[key])) for key in ("listed", "rough"))
    return Fit(next(timings), next(timings), entry["published_times"])


@functools.cache
def _fits() -> dict[str, Any]:
    return dict(json.loads(resources.files("vx._npu").joinpath("timing.json").read_text()))
