"""Build the quantized graph from the float model, a node at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vx import ops
from vx._backend import SIMULATOR
from vx._context import Context, with_settings
from vx._core.graph import Graph, carried_state, initial_state, metadata_of, with_metadata
from vx._core.ir import IR, OpNode
from vx._core.operation import HostOp, Operation
from vx._core.spec import TensorSpec, same_encoding
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._core.types import Array, DataType, TensorAttribute
from vx._data.preprocessing import is_image
from vx._npu.predicates import real_range
from vx._quantize.clamps import Clamps
from vx._quantize.encodings import FLOATS, Encodings
from vx._quantize.execute import Batches
from vx._quantize.fit import Constant, draft_layer
from vx._quantize.precision import Precision
from vx._quantize.ranges import asymmetric, fixed_point, union
from vx._quantize.traits import shares_encoding


@dataclass(frozen=True)
class Problem:
    """What stays the same from one attempt at quantizing a model to the next."""

    source: Graph
    model: IR
    """The source in float32."""
    feeds: Batches
    """Its inputs and its state, on the samples to fit."""
    reference: Context
    """Where it runs."""
    context: Context
    """Where the result will."""
    drafts: dict[tuple[OpNode, DataType], Constant] = field(default_factory=dict)
    """The rounded kernels, which a search for types needs again and again."""

    @property
    def simulator(self) -> Context:
        return with_settings(self.context, SIMULATOR, self.context.target)


class Builder:
    """Gives the graph its final structure and ranges, but weights that are only rounded."""

    def __init__(self, problem: Problem, encodings: Encodings, clamps: Clamps) -> None:
        self._problem, self._encodings, self._clamps = problem, encodings, clamps
        self._clamped = {curve.sole_source: curve for curve in clamps}
        self._ir = IR(problem.context)
        self._versions: dict[Tensor, list[Tensor]] = {}
        """For each float tensor, the one that stands for it, and then that one's conversions."""
        self.counterparts: dict[OpNode, OpNode] = {}
        """The quantized node for each float one, unless a range took its place."""

    def build(self) -> Graph:
        self._add_inputs()
        self._add_nodes()
        self._add_outputs()
        metadata = metadata_of(self._problem.model)
        recipes = dict(metadata.recipes)
        for old, new in zip(self._problem.source.inputs, self._ir.inputs, strict=True):
            if is_image(new.spec) and not same_encoding(old.spec, new.spec):
                recipes[new.name] = replace(metadata.recipe(new.name), is_calibrated=True)
        return with_metadata(self._ir.into_graph(), replace(metadata, recipes=recipes))

    def _add_nodes(self) -> None:
        for node in self._problem.model.nodes:
            self._add(node)

    def _weights(self, layer: OpNode, x: Tensor) -> Sequence[Constant]:
        drafts, key = self._problem.drafts, (layer, x.datatype)
        if key not in drafts:
            drafts[key] = draft_layer(layer, x.spec)
        return [drafts[key]]

    def _add_inputs(self) -> None:
        problem = self._problem
        for x, given in zip(problem.model.inputs, problem.source.inputs, strict=True):
            encoding = self._encodings.of(x) if problem.model.consumers(x) else given.spec
            if given.quantization and given.datatype.bits == 8:  # its bytes keep their meaning
                encoding = given.spec
            spec = replace(encoding, shape=x.shape, attr=TensorAttribute.INPUT)
            self._start(x, self._ir.create_tensor(spec, name=x.name))
        firsts = initial_state(problem.source).items()
        for x, (given, first) in zip(initial_state(problem.model), firsts, strict=True):
            data = given.spec.dequantize(first) if x.datatype.is_float else first
            self._start(x, self._ir.create_tensor(x.spec, data, name=x.name))

    def _start(self, x: Tensor, new: Tensor) -> None:
        self._versions[x] = [new]

    def _add_outputs(self) -> None:
        ir, problem = self._ir, self._problem
        for variable, update in carried_state(problem.model).items():
            new = self._versions[variable][0]
            ir.carry(new, self._in_encoding(update, new.spec, "state"))
        for y, given in zip(problem.model.outputs, problem.source.outputs, strict=True):
            new = self._versions[y][0]
            if new.spec.attr is not TensorAttribute.TRANSIENT:
                new = ops.Reshape(new.shape, name=f"copy to {given.name!r}")(new)
            ir.mark_output(new).name = given.name

    def _add(self, node: OpNode) -> None:
        precision = self._encodings.precisions[node]
        is_traded = node in self._clamps
        op = node.op
        inputs = self._versions[node.input(0)][:1] if is_traded else self._operands(node, precision)
        bounds = (self._clamps[node].floor, math.inf) if is_traded else node.clamp_bounds
        if bounds and inputs[0].quantization:
            clamp = _needed_clamp(inputs[0].spec, self._encodings.of(node.output), *bounds)
            if clamp is None:
                self._versions[node.output] = [inputs[0]]
                if inputs[0].spec.attr is TensorAttribute.TRANSIENT:
                    inputs[0].name = node.output.name
                return
            op, inputs = clamp, inputs[:1]
        written = self._clamped.get(node, node).outputs
        outputs = [
            self._create_result(y, self._encodings.of(final))
            for y, final in zip(node.outputs, written, strict=True)
        ]
        self.counterparts[node] = self._apply(op, inputs, outputs, node.origin.layer)
        self._versions |= {y: [new] for y, new in zip(node.outputs, outputs, strict=True)}

    def _operands(self, node: OpNode, precision: Precision) -> list[Tensor]:
        is_layer = node.has(Trait.LAYER) and node.output.datatype.is_float
        if is_layer and precision not in FLOATS and not computed(node.inputs[1:]):
            x = self._operand(node, 0, precision)
            constants = self._weights(node, x)
            names = node.input(1).name, f"{node.output.name}:bias"
            pairs = zip(constants, names, strict=False)
            return [x, *(self._ir.create_tensor(*constant, name=name) for constant, name in pairs)]
        return [self._operand(node, index, precision) for index in range(len(node.inputs))]

    def _operand(self, node: OpNode, index: int, precision: Precision) -> Tensor:
        x, op, encodings = node.inputs[index], node.op, self._encodings
        if x.is_placeholder:
            return self._ir.create_tensor_placeholder()
        encoding: TensorSpec | None = None
        if not x.datatype.is_float:
            encoding = x.spec
        elif isinstance(op, HostOp) and not x.is_const_tensor:
            return self._versions[x][0]
        elif (node.has(Trait.FLOAT_PARAMETERS) and index) or (node.has(Trait.LAYER) and index > 1):
            encoding = FLOATS[Precision.FLOAT32]
        elif shares_encoding(node) and x in node.data_inputs:
            encoding = encodings.of(node.output)
        if x.is_const_tensor:
            real = node.ir.data(x)
            spec = replace(encoding or self._for_constant(real, precision), shape=x.shape)
            data = spec.quantize(real) if x.datatype.is_float else real
            return self._ir.create_tensor(spec.as_transient_spec(), data, name=x.name)
        return self._in_encoding(x, encoding or encodings.of(x, precision), node.origin.layer)

    def _for_constant(self, real: Array, precision: Precision) -> TensorSpec:
        if precision in FLOATS:
            return FLOATS[precision]
        finite = real[np.isfinite(real)]
        span = union([(float(finite.min(initial=0)), float(finite.max(initial=0)))])
        is_wide = precision is Precision.INT16
        return fixed_point(*span) if is_wide else asymmetric(self._encodings.byte, *span)

    def _in_encoding(self, x: Tensor, encoding: TensorSpec, layer: str) -> Tensor:
        versions = self._versions[x]
        for version in versions:
            if same_encoding(version.spec, encoding):
                return version
        converted = self._create_result(x, encoding)
        converted.name = f"{x.name}:{encoding.datatype.value}"
        self._apply(ops.DataConvert(), versions[:1], [converted], layer)
        versions.append(converted)
        return converted

    def _create_result(self, like: Tensor, encoding: TensorSpec) -> Tensor:
        if like.is_placeholder:
            return self._ir.create_tensor_placeholder()
        spec = replace(encoding.as_transient_spec(), shape=like.shape)
        return self._ir.create_tensor(spec, name=like.name)

    def _apply(
        self, op: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor], layer: str
    ) -> OpNode:
        start = self._ir.checkpoint()
        replace(op, name=layer).apply(*inputs, out=outputs)
        (node,) = self._ir.built_since(start)
        return node


def _needed_clamp(x: TensorSpec, y: TensorSpec, low: float, high: float) -> Operation | None:
    """The plainest op that clamps so, or None if the range of `x` already does."""
    least, most = real_range(x)
    cuts_below, cuts_above = low > least + x.scale / 2, high < most - x.scale / 2
    if not (cuts_below or cuts_above):
        return None if same_encoding(x, y) else ops.DataConvert()
    if low == 0 and not cuts_above:
        return ops.Relu()
    if low == 0 and abs(high - 6) < x.scale:
        return ops.Relu6()
    return ops.Clip(max(low, least), min(high, most))
