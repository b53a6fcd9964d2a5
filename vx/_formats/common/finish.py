"""The two ends of a graph made of `Expr`s: its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vx._core.builder import GraphBuilder
from vx._core.graph import Graph
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.importer import Importer
from vx._formats.common.int64 import narrowed_input, widened_output
from vx._formats.common.values import Constant, Expr, as_tensor, datatype_of


@dataclass(frozen=True)
class Output:
    name: str
    value: Expr
    is_int64: bool = False
    """Whether the model declares int64, which a tensor's own type does not tell."""


def add_input(
    importer: Importer, name: str, dtype: np.dtype[Any], shape: Sequence[int | None]
) -> Expr:
    """What ops should read for the model's input."""
    datatype = DataType.INT64 if dtype == np.int64 else datatype_of(dtype)
    x = importer.add_input(name, TensorSpec(datatype), shape)
    if x.is_const_tensor:
        return Constant(importer.ir.data(x), name=name)
    return narrowed_input(x) if datatype is DataType.INT64 else x


def cut_off(importer: Importer, name: str, value: Expr | None) -> Expr | None:
    """What ops should read for the model's tensor `name`: a new input, if the cut is there."""
    if name not in importer.cut.inputs or not isinstance(value, Tensor):
        return value
    return importer.add_input(name, value.spec, value.spec.array_shape)


def finish(importer: Importer, outputs: Sequence[Output]) -> Graph:
    importer.check_supported()
    return importer.finish([(y.name, _output_tensor(importer.ir, y)) for y in outputs])


def _output_tensor(graph: GraphBuilder, output: Output) -> Tensor:
    value = output.value
    tensor = as_tensor(graph, Constant(value.real) if isinstance(value, Constant) else value)
    return widened_output(tensor, output.name) if output.is_int64 else tensor
