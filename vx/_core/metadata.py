"""What a model's file says about it, beyond its ops."""

from dataclasses import dataclass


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
