"""A Paddle program, whichever file format it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vx._core.errors import UnsupportedError

# By number in the protobuf format. The JSON format has the names.
_TYPE_NAMES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
}


@dataclass(frozen=True)
class OpDesc:
    """An op, with the names that the protobuf format gives to ops, inputs and attributes."""

    op: str
    where: str
    inputs: Mapping[str, Sequence[str]]
    outputs: Mapping[str, Sequence[str]]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    is_json: bool = False
    """Whether Paddle 3 wrote it, in which a few ops changed their results."""


@dataclass(frozen=True)
class Declared:
    """A tensor's type and shape. An open size is negative."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ProgramDesc:
    inputs: Mapping[str, Declared]
    parameters: Mapping[str, Declared]
    nodes: Sequence[OpDesc]
    outputs: Sequence[tuple[str, str]]
    """Each output's name, and the variable that it reads."""
    int64_variables: frozenset[str]


def numpy_dtype(paddle_type: int | str) -> np.dtype[Any]:
    name = paddle_type if isinstance(paddle_type, str) else _TYPE_NAMES.get(paddle_type)
    if name not in _TYPE_NAMES.values():
        raise UnsupportedError(
            f"it uses Paddle's data type {paddle_type!r}, which vx lacks; export it in float32"
        )
    return np.dtype(name)
