"""The ovxlib ops that the model reasons about, and their traits.

A node's kind is a string, since a user's op may name any of ovxlib's. A trait is a set of kinds.
"""

from enum import StrEnum
from typing import TypeAlias


class Kind(StrEnum):
    """An op's name after `VSI_NN_OP_`."""

    ABS = "ABS"
    ADD = "ADD"
    BATCH_NORM = "BATCH_NORM"
    CAST = "CAST"
    CLIP = "CLIP"
    CONCAT = "CONCAT"
    CONV2D = "CONV2D"
    CONV3D = "CONV3D"
    DATACONVERT = "DATACONVERT"
    DECONVOLUTION = "DECONVOLUTION"
    DEPTH2SPACE = "DEPTH2SPACE"
    DIVIDE = "DIVIDE"
    FCL2 = "FCL2"
    GATHER = "GATHER"
    GELU = "GELU"
    GROUPED_CONV2D = "GROUPED_CONV2D"
    HARD_SIGMOID = "HARD_SIGMOID"
    LAYER_NORM = "LAYER_NORM"
    LEAKY_RELU = "LEAKY_RELU"
    LINEAR = "LINEAR"
    MATRIXMUL = "MATRIXMUL"
    MAXIMUM = "MAXIMUM"
    MINIMUM = "MINIMUM"
    MULTIPLY = "MULTIPLY"
    NBG = "NBG"
    PAD = "PAD"
    PAD2 = "PAD2"
    PERMUTE = "PERMUTE"
    POOL = "POOL"
    PRELU = "PRELU"
    REDUCE = "REDUCE"
    RELU = "RELU"
    RELU1 = "RELU1"
    RELU6 = "RELU6"
    RESHAPE2 = "RESHAPE2"
    RESIZE = "RESIZE"
    REVERSE = "REVERSE"
    SHUFFLECHANNEL = "SHUFFLECHANNEL"
    SIGMOID = "SIGMOID"
    SOFTMAX = "SOFTMAX"
    SPACE2DEPTH = "SPACE2DEPTH"
    STRIDED_SLICE = "STRIDED_SLICE"
    SUBTRACT = "SUBTRACT"
    SWISH = "SWISH"
    TANH = "TANH"
    TILE = "TILE"


Trait: TypeAlias = frozenset[str]


def _trait(*kinds: str) -> Trait:
    return frozenset(kinds)


# Layers with weights.
ANCHORS = _trait(Kind.CONV2D, Kind.FCL2)
"""Run as one job, into which the driver fuses the ops after them."""
DECOMPOSED = _trait(Kind.CONV3D, Kind.DECONVOLUTION, Kind.GROUPED_CONV2D)
"""The driver builds them from plain convolutions."""
WEIGHTED = ANCHORS | DECOMPOSED
"""Their inputs are data, a kernel and a bias."""
SINGLE_CONVOLUTION = WEIGHTED - {Kind.GROUPED_CONV2D}
"""One convolution computes all their channels, so it can take in the op after them."""

# What an anchor can take in.
ROUNDING = _trait(Kind.RELU, Kind.DATACONVERT)
"""The anchor rounds straight to their output."""
SLOPED = _trait(Kind.LEAKY_RELU, Kind.PRELU)
SUMS = _trait(Kind.ADD, Kind.SUBTRACT)

# Data movement.
PADS = _trait(Kind.PAD, Kind.PAD2)
CONVERSIONS = _trait(Kind.DATACONVERT, Kind.CAST)
SHUFFLES = _trait(Kind.PERMUTE, Kind.DEPTH2SPACE)
"""The driver moves a rectifier back across them, into a convolution."""
RESCALING_MOVES = _trait(Kind.CONCAT, Kind.DATACONVERT, Kind.PERMUTE, Kind.RESHAPE2)
"""Moves whose way of requantizing is known."""
DATA_MOVEMENT = (
    RESCALING_MOVES
    | PADS
    | {Kind.DEPTH2SPACE, Kind.REVERSE, Kind.SHUFFLECHANNEL, Kind.SPACE2DEPTH, Kind.STRIDED_SLICE}
)
MAY_BE_VIEW = RESCALING_MOVES | {Kind.STRIDED_SLICE, Kind.PAD}
"""With some parameters they change no byte, and the driver drops them."""
SEE_THROUGH = SHUFFLES | PADS | {Kind.RESHAPE2, Kind.POOL, Kind.STRIDED_SLICE, Kind.RESIZE}
"""The driver may fuse an activation across them."""

CURVES = _trait(Kind.RELU1, Kind.RELU6, Kind.SIGMOID, Kind.SWISH, Kind.TANH)
"""The tensor processor interpolates them from a table."""
SAMPLED_CURVES = _trait(Kind.CLIP, Kind.HARD_SIGMOID)
"""The same, but the driver fills that table from a coarser one that ovxlib gives it."""
