"""What the user says of a model's ends: shapes, inputs that become constants, and a cut."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from vx._core.errors import ModelError
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._formats.common.cut import WHOLE, Cut

InputShapes: TypeAlias = Mapping[str, Sequence[int]]
"""Shapes by input name, in the file's own order, which is NumPy's."""
InputValues: TypeAlias = Mapping[str, npt.ArrayLike]


@dataclass(frozen=True)
class Given:
    shapes: InputShapes = field(default_factory=dict)
    values: InputValues = field(default_factory=dict)
    cut: Cut = WHOLE

    def check_names(self, inputs: Collection[str]) -> None:
        for option, names in (("input_shapes", self.shapes), ("input_values", self.values)):
            for name in names.keys() - inputs:
                raise ModelError(f"{option} names {name!r}, but the inputs are {list(inputs)}")

    def shape(self, name: str, declared: Sequence[int | None]) -> tuple[int, ...]:
        """`declared` is outermost first, with None for an open size. An open batch is 1."""
        if name in self.shapes:
            given = tuple(self.shapes[name])
            if len(given) != len(declared):
                raise ModelError(
                    f"input_shapes gives {name!r} {len(given)} axes, but it has {len(declared)}: "
                    f"{tuple(declared)}"
                )
            return given
        if name in self.values and (own := self._numbers(name).shape) and len(own) == len(declared):
            return tuple(a if b is None else b for a, b in zip(own, declared, strict=True))
        if None in declared[1:]:
            raise ModelError(
                f"input {name!r} has open sizes, {tuple(declared)}; "
                f"fix them with input_shapes={{{name!r}: (...)}}, or a command's --input-shape"
            )
        return tuple(1 if size is None else size for size in declared)

    def value(self, name: str, spec: TensorSpec) -> Array:
        """The stored values of an input that becomes a constant. One number fills it."""
        real, shape = self._numbers(name), spec.array_shape
        if real.shape not in (shape, (), (1,), (spec.size,), shape[1:] * (shape[:1] == (1,))):
            raise ModelError(f"input_values gives {name!r} the shape {real.shape}; give {shape}")
        real = np.broadcast_to(real.ravel(), spec.size).reshape(shape)
        with np.errstate(all="ignore"):
            stored = spec.quantize(real) if spec.quantization else real.astype(spec.dtype)
        if not (spec.quantization or spec.datatype.is_float) and (stored != real).any():
            raise ModelError(
                f"input_values gives {name!r} the value {real[stored != real][0]}; "
                f"give one that its type, {spec.dtype}, can hold"
            )
        return stored

    def _numbers(self, name: str) -> Array:
        try:
            numbers = np.asarray(self.values[name])
        except ValueError:  # rows of different lengths
            numbers = np.asarray(None)
        if numbers.dtype.kind not in "biuf":
            raise ModelError(
                f"input_values gives {name!r} {self.values[name]!r:.40}; give a number or an array"
            )
        return numbers


NOTHING = Given()


def fix_inputs(graph: Graph, values: InputValues) -> Graph:
    """Make constants of some inputs, in a model that is a graph already."""
    given, (ir, _) = Given(values=values), IR.from_graph(graph)
    given.check_names([x.name for x in ir.inputs])
    for x in ir.inputs:
        if x.name in values:
            ir.make_constant(x, given.value(x.name, x.spec))
    ir.set_inputs(x for x in ir.inputs if not x.is_const_tensor)
    return ir.into_graph()
