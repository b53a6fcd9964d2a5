"""What the simulator claims about one layer."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class LayerExactness:
    """How near the simulator's result is to the chip's, given equal inputs to the layer.

    Differences grow from layer to layer, so an output is exact only if all layers before it are.
    Claims rest on the vendor's emulator: see docs/arithmetic.md.
    """

    layer: str
    """The op that the layer came from, as errors name it. One op may become several layers."""
    kind: str
    """The ovxlib op, without `VSI_NN_OP_`."""
    engine: str | None
    """Where it runs, if that is known: "NN", "TP", "SH" or "host"."""
    status: Literal["exact", "within", "unmeasured"]
    steps: int | None
    """The greatest difference measured, in steps of the output: 0 if exact, None if unmeasured."""
