"""The table of converters, and what each of them receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from vx._core.ir import IR
from vx._formats.common.table import Converters
from vx._formats.common.values import Expr

Converter: TypeAlias = Callable[..., Expr | Sequence[Expr]]
"""Takes a `Call`, the node's inputs by position and its attributes by name.

An attribute that it does not name is refused, and so is an argument that does not fit its
annotation. Its docstring, if it has one, gives its limits in the table of supported ops.
"""
Ints: TypeAlias = Sequence[int]

CONVERTERS = Converters[Converter]()
converts = CONVERTERS.converts


@dataclass(frozen=True)
class Call:
    name: str
    """The op's name, without its domain."""
    opset: int
    output_count: int
    ir: IR
