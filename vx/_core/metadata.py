"""What a model's file says about it, beyond its ops."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vx._core.recipe import Recipe

MOST_FIXED_VALUES = 8


@dataclass(frozen=True)
class Metadata:
    labels: tuple[str, ...] = ()
    task: str = ""
    """Ultralytics' word, such as "detect" or "pose". Other exporters give none."""
    keypoints: tuple[int, ...] = ()
    """How many a box has, and how many numbers each has."""
    end_to_end: bool = False
    """Whether the model selects its own boxes."""
    rearranged: tuple[str, ...] = ()
    """The tensors whose values the quantizer has put in another order than the source's."""
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    """For each picture input that has one, by name."""
    family: str = ""
    """A detector's, as `Detector` names it."""
    anchors: tuple[float, ...] = ()
    raw_head: tuple[str, ...] = ()
    """The tensors at which `Detector` cuts the model, to decode the rest on the host."""
    has_own_labels: bool = False
    """Whether the user gave the labels, so that others can only be a mistake."""
    input_values: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The inputs of a few numbers that have become constants, which a program may go on feeding."""
    binaries: Mapping[str, tuple[bytes, ...]] = field(default_factory=dict, repr=False)
    """One for each segment, by the fingerprint of the graph that they were compiled from."""
    binary_mode: str = ""
    """The mode for per-channel weights in which that was done."""

    def recipe(self, name: str) -> Recipe:
        return self.recipes.get(name, Recipe())
