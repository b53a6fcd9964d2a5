"""What an op says of itself, so that passes and the quantizer need no lists of classes."""

from enum import Flag, auto
from typing import TypeAlias

Range: TypeAlias = tuple[float, float]


class Trait(Flag):
    NONE = 0
    LAYER = auto()
    """Its inputs are data, a kernel and a bias."""
    PRODUCT = auto()
    """It sums products, as a layer or a Matmul does."""
    ARITHMETIC = auto()
    """It adds, subtracts or multiplies two tensors."""
    SELECTS = auto()
    """Each output element is one of its data's, whatever the scale and zero point."""
    PADS = auto()
    """Each is one of its data's, or a constant."""
    RESAMPLES = auto()
    """It pools or resizes, and so stays within its input's range."""
    JOINS = auto()
    """All its inputs are data."""
    KEEPS_ORDER = auto()
    """Its elements keep their values and their order."""
    PASSES_GAINS = auto()
    """A positive factor on a channel of its input comes out as the same factor."""
    STEPPED = auto()
    """It is a function that jumps."""
    SUITS_8_BITS = auto()
    """8 bits hold its results well. Those of Exp or Rsqrt span too many octaves."""
    NEEDS_PEAKS = auto()
    """Its inputs' rare large values decide its result, so they must not saturate."""
    FLOAT_PARAMETERS = auto()
    """Its inputs after the first stay in float beside quantized data."""
    READS_STORED = auto()
    """It works on stored integers, and so has no float form."""
