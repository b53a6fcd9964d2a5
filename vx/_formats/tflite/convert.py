"""Turn a TFLite subgraph into a graph. A TFLite shape reversed is a vx shape, so no data moves."""

import functools
import inspect
import itertools
from collections.abc import Sequence
from dataclasses import replace

from vx._context import Context
from vx._core.builder import GraphBuilder
from vx._core.errors import GraphError, ModelError, UnsupportedError, blame
from vx._core.graph import Graph
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute
from vx._formats.common.cut import Cut, needed_ops
from vx._formats.common.given import NOTHING, Given
from vx._formats.common.importer import Importer
from vx._formats.tflite.control import CONTROL_OPS
from vx._formats.tflite.converters import find_converter
from vx._formats.tflite.converters.table import Call, Converter, EmptyResultError
from vx._formats.tflite.model import SourceOp, Subgraph
from vx._formats.tflite.tensors import (
    create_stored,
    declared_spec,
    from_input,
    inner_spec,
    to_output,
)

_MOST_OPS_WRITTEN_OUT = 20_000


def convert(subgraph: Subgraph, context: Context, given: Given = NOTHING) -> Graph:
    conversion = Conversion(subgraph, Importer(context, given), widen=True)
    for op in subgraph.ops:
        conversion.add(op)
    return conversion.finish(subgraph.outputs)


def cut_subgraph(subgraph: Subgraph, cut: Cut) -> Subgraph:
    if not cut:
        return subgraph
    computed = (*subgraph.inputs, *(index for op in subgraph.ops for index in op.outputs))
    indices = {subgraph.tensors[index].name: index for index in computed}
    cut.check_names(indices)
    given = [indices[name] for name in cut.inputs]
    outputs = tuple(indices[name] for name in cut.outputs) or subgraph.outputs
    # An op with no output updates state, so it counts as writing what is always needed.
    ops = needed_ops(subgraph.ops, lambda op: (op.inputs, op.outputs or outputs), outputs, given)
    inputs = tuple(dict.fromkeys((*given, *subgraph.inputs)))
    return replace(subgraph, ops=tuple(ops), inputs=inputs, outputs=outputs)


class Conversion:
    """One subgraph on its way into `importer.ir`. The file loader and the delegate share it."""

    def __init__(self, subgraph: Subgraph, importer: Importer, widen: bool = False) -> None:
        """With `widen`, int64 inputs stay int64. Without it the caller narrows them to int32."""
        self.importer = importer
        self._sources = subgraph.tensors
        self._tensors: dict[int, Tensor] = {}
        self._variables: dict[int, Tensor] = {}
        self._refused: set[int] = set()
        self._empty: set[int] = set()
        self._within = ""
        self._ops_written_out = itertools.count()
        for index in subgraph.inputs:
            self._add_input(index, widen)

    def add(self, op: SourceOp) -> None:
        where, outputs = f"TFLite node {op.index}{self._within}", None
        try:
            if op.subgraphs and op.name in CONTROL_OPS:
                inputs: Sequence[Tensor | None] = [self.tensor(index) for index in op.inputs]
                outputs = self._write_out(op, where)
            else:
                build = functools.partial(self._build, op, find_converter(op.name))
                inputs = [None if self._is_omitted(i) else self.tensor(i) for i in op.inputs]
                outputs = self.importer.add_op(op.name, where, build, inputs)
        except (GraphError, UnsupportedError) as error:
            self.importer.refuse(op.name, where, error)
        if outputs is None:
            self._refused.update(op.outputs)
            return
        for index, tensor in zip(op.outputs, outputs, strict=False):  # an empty result is left out
            if self._sources[index].name in self.importer.cut.inputs and not self._within:
                continue
            self._tensors[index] = tensor
            if tensor not in inputs and tensor.spec.attr is not TensorAttribute.INPUT:
                tensor.name = self._sources[index].name or tensor.name

    def finish(self, outputs: Sequence[int]) -> Graph:
        self.importer.check_supported()
        results = [to_output(self.tensor(index), self._sources[index]) for index in outputs]
        self.carry_state()
        names = [self._sources[index].name for index in outputs]
        # Each op rounds where the file has it, so a float op between conversions stays one.
        return self.importer.finish(list(zip(names, results, strict=True)), fuses=False)

    def carry_state(self) -> dict[int, Tensor]:
        """After the last op: keep each variable's last value. Returns the variables by index."""
        for index, variable in self._variables.items():
            if self._tensors[index] is not variable:
                self.importer.ir.carry(variable, self._tensors[index])
        return self._variables

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            self._tensors[index] = self._create(index)
        return self._tensors[index]

    def _add_input(self, index: int, widen: bool) -> None:
        source = self._sources[index]
        shape = [None if axis in source.open_axes else n for axis, n in enumerate(source.shape)]
        try:
            is_fed = widen and source.name not in self.importer.given.values
            spec = declared_spec(source) if is_fed else inner_spec(source)
        except UnsupportedError as error:
            self.importer.refuse("input", repr(source.name), str(error))
            self._refused.add(index)
            return
        with blame(f"input {source.name!r}"):
            self._tensors[index] = from_input(self.importer.add_input(source.name, spec, shape))

    def _is_omitted(self, index: int) -> bool:
        if index < 0 or index in self._empty:
            return True
        return 0 in self._sources[index].shape and index not in self._tensors

    def _create(self, index: int) -> Tensor:
        source, graph = self._sources[index], self.importer.ir
        if index in self._refused:  # a stand-in, so that the ops after it are still tried
            return create_stored(graph, replace(source, data=None, is_variable=True))
        if self._is_omitted(index):
            raise UnsupportedError(f"{source.name!r} is empty, and the NPU has no empty tensors")
        if source.data is None and not source.is_variable:
            raise ModelError(f"it is damaged: tensor {source.name!r} is read before it is written")
        self.importer.count_constants(0 if source.data is None else source.data.size)
        tensor = create_stored(graph, source)
        if source.is_variable:
            self._variables[index] = tensor
        return tensor

    def _build(
        self,
        op: SourceOp,
        converter: Converter,
        graph: GraphBuilder,
        inputs: Sequence[Tensor | None],
    ) -> list[Tensor]:
        specs = [inner_spec(self._sources[index]) for index in op.outputs]
        call = Call(op.name, op.options, specs, graph, op.custom_options)
        _check_inputs(converter, call, inputs)
        try:
            results = converter(call, *inputs)
        except EmptyResultError:
            self._empty.update(op.outputs)
            return []
        except (ValueError, IndexError, ArithmeticError) as error:
            raise GraphError(f"its inputs or options are malformed: {error}") from error
        outputs = [results] if isinstance(results, Tensor) else list(results)
        if len(outputs) != len(op.outputs):
            raise GraphError(f"it has {len(op.outputs)} outputs, not {len(outputs)}")
        for index, tensor in zip(op.inputs, inputs, strict=True):
            if tensor in call.updates and index in self._variables:
                self._tensors[index] = call.updates[tensor]
        return outputs

    def _write_out(self, op: SourceOp, where: str) -> Sequence[Tensor]:
        routines = [functools.partial(self._call, subgraph, where) for subgraph in op.subgraphs]
        try:
            outputs = CONTROL_OPS[op.name]([self.tensor(index) for index in op.inputs], *routines)
            return [tensor for tensor, _ in zip(outputs, op.outputs, strict=True)]
        except ValueError:
            raise GraphError("its inputs or outputs do not fit its subgraphs") from None

    def _call(self, subgraph: Subgraph, where: str, arguments: Sequence[Tensor]) -> list[Tensor]:
        inner = Conversion(replace(subgraph, inputs=()), self.importer)
        inner._tensors = dict(zip(subgraph.inputs, arguments, strict=True))
        inner._within, inner._ops_written_out = f" within {where}", self._ops_written_out
        refusals = len(self.importer.refusals)
        if not subgraph.ops:  # calls of it take time all the same
            self._count_written_out()
        for op in subgraph.ops:
            self._count_written_out()
            inner.add(op)
        if len(self.importer.refusals) > refusals:
            raise UnsupportedError("it calls a subgraph that vx cannot convert")
        if inner._variables:
            raise UnsupportedError("it calls a subgraph that keeps state")
        return [inner.tensor(index) for index in subgraph.outputs]

    def _count_written_out(self) -> None:
        if next(self._ops_written_out) >= _MOST_OPS_WRITTEN_OUT:
            raise UnsupportedError(f"it unrolls into more than {_MOST_OPS_WRITTEN_OUT} ops")


def _check_inputs(converter: Converter, call: Call, inputs: Sequence[Tensor | None]) -> None:
    """Only an input that is annotated `Tensor | None` may be omitted."""
    signature = inspect.signature(converter)
    try:
        bound = signature.bind(call, *inputs)
    except TypeError as error:
        raise GraphError(f"its inputs do not fit: {error}") from None
    for name, value in bound.arguments.items():
        values = value if isinstance(value, tuple) else [value]
        if None in values and signature.parameters[name].annotation is Tensor:
            raise UnsupportedError(f"its input {name!r} is omitted or empty")
