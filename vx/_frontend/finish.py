"""The two ends of a graph made of `Value`s: its inputs, and its outputs after simplification."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vx._core.graph import Graph
from vx._core.operation import HostOp
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, Shape
from vx._frontend.fold_affine import fold_affine
from vx._frontend.fuse_quantization import fuse_quantization
from vx._frontend.importer import Importer
from vx._frontend.label_integers import label_integers
from vx._frontend.steps import needed, read_steps, write_steps
from vx._frontend.values import Constant, Value, as_tensor, datatype_of, narrow


class ConvertInt64(HostOp):
    """Between int64, which the driver converts neither from nor to, and int32."""

    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def compute(self, x: Array) -> Sequence[Array]:
        return [narrow(x)]


@dataclass(frozen=True)
class Output:
    name: str
    value: Value
    is_int64: bool = False
    """Whether the model declares int64, which a tensor's own type does not tell."""


def add_input(
    importer: Importer, name: str, dtype: np.dtype[Any], shape: Sequence[int | None]
) -> Tensor:
    """The tensor that ops should read for the model's input."""
    spec = TensorSpec(datatype_of(dtype))
    if dtype != np.int64:
        return importer.add_input(name, spec, shape)
    wide = importer.add_input(name, TensorSpec(DataType.INT64), shape)
    return ConvertInt64(name=f"input {name!r}")(wide, out=spec)


def finish(importer: Importer, outputs: Sequence[Output]) -> Graph:
    """Fold batch norms, fuse quantization, drop what no output needs, and mark the outputs."""
    importer.check_supported()
    graph = importer.graph
    tensors = [_output_tensor(graph, output) for output in outputs]
    steps = fold_affine(needed(read_steps(graph), tensors), tensors)
    steps = fuse_quantization(label_integers(steps, tensors), tensors)
    write_steps(graph, needed(steps, tensors), tensors)
    return importer.finish([(output.name, y) for output, y in zip(outputs, tensors, strict=True)])


def _output_tensor(graph: Graph, output: Output) -> Tensor:
    value = output.value
    tensor = as_tensor(graph, Constant(value.real) if isinstance(value, Constant) else value)
    if not output.is_int64:
        return tensor
    return ConvertInt64(name=f"output {output.name!r}")(tensor, out=TensorSpec(DataType.INT64))
