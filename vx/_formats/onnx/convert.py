"""Turn an ONNX model into a graph. An ONNX shape reversed is a vx shape, so no data moves."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from vx._context import Context
from vx._core.errors import GraphError, ModelError, UnsupportedError, blame
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.limits import MAX_OPS
from vx._core.tensor import Tensor, computed
from vx._core.text import printable
from vx._formats.common.arithmetic import cast
from vx._formats.common.finish import Output, add_input, cut_off, finish
from vx._formats.common.given import Given, InputShapes
from vx._formats.common.importer import Importer, Refusal, check_op_count
from vx._formats.common.refusals import blaming_the_file, damaged, expect_count
from vx._formats.common.values import (
    REFUSED,
    Constant,
    Expr,
    computed_bytes,
    datatype_of,
    dtype_of,
    static,
)
from vx._formats.onnx import functions
from vx._formats.onnx.converters import CONVERTERS
from vx._formats.onnx.converters.signatures import call_checked, check_inputs
from vx._formats.onnx.converters.table import Call
from vx._formats.onnx.corners import follow_spec
from vx._formats.onnx.cut import cut_graph, reads
from vx._formats.onnx.dynamic import undo_dynamic_quantization
from vx._formats.onnx.fallback import also_on_host
from vx._formats.onnx.reader import declared_bytes, read_attribute, read_tensor, read_type
from vx._formats.onnx.region import Region, declared_types

FIRST_OPSET = 9
_FALLBACK = "\nWith fallback='cpu', or --fallback cpu, ONNX Runtime runs what vx cannot."
_ZERO = onnx.helper.make_tensor("zero", onnx.TensorProto.FLOAT, [], [0])


def convert(
    model: onnx.ModelProto, folder: Path, context: Context, given: Given, falls_back: bool
) -> Graph:
    check_op_count(functions.unfolded_size(model))
    undo_dynamic_quantization(model.graph)
    on_host: dict[str, str] = {}
    while True:
        conversion = _Conversion(model, folder, Importer(context, given), falls_back, on_host)
        graph = conversion.run()
        more = also_on_host(graph) if falls_back else {}
        if more.keys() <= on_host.keys():
            return graph
        on_host |= more


def _named_sizes(inputs: Sequence[onnx.ValueInfoProto], shapes: InputShapes) -> dict[str, int]:
    """The open sizes that the given shapes fix, by their names, where those agree."""
    pairs = {
        (size.dim_param, number)
        for x in inputs
        for size, number in zip(x.type.tensor_type.shape.dim, shapes.get(x.name, ()), strict=False)
    }
    names = Counter(name for name, _ in pairs)
    return {name: number for name, number in pairs if name and names[name] == 1}


def _input(importer: Importer, declared: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> Expr:
    name, values = str(declared.name), importer.given.values
    given = importer.given.shapes.get(name)
    remedy = f"give its shape with input_shapes={{{name!r}: (...)}}"
    with blame(f"input {name!r}"):
        dtype, shape = read_type(declared)
        datatype_of(dtype)
        if given is None and shape is None and name not in values:
            raise ModelError(f"it has no rank; {remedy}")
        if given is None and 0 in (shape or ()):
            raise UnsupportedError(f"it is empty, and the NPU has no empty tensors; {remedy}")
    if shape and None in shape[1:]:
        named = zip(declared.type.tensor_type.shape.dim, shape, strict=True)
        shape = [sizes.get(size.dim_param, number) for size, number in named]
    try:
        rank = np.ndim(values.get(name, 0)) if given is None else len(given)
        return add_input(importer, name, dtype, [None] * rank if shape is None else shape)
    except GraphError as error:
        raise ModelError(f"input {name!r}: {error}") from None


def _read_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if not versions:
        raise damaged("it names no opset")
    if versions[0] < FIRST_OPSET:
        raise UnsupportedError(
            f"it has opset {versions[0]}, and vx reads {FIRST_OPSET} and later; "
            "raise it with onnx.version_converter"
        )
    if versions[0] > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(
            f"it has opset {versions[0]}, and the installed onnx package knows up to {newest}; "
            "run: pip install --upgrade onnx"
        )
    return int(versions[0])


@dataclass(frozen=True)
class _Scope:
    """The model's graph, a function's body or a branch."""

    values: MutableMapping[str, Expr | None]
    """None is an omitted input of a function."""
    opset: int
    prefix: str = ""
    depth: int = 0
    is_function: bool = False
    """Then its names are its own, and the file declares nothing of them."""

    def read(self, name: str) -> Expr | None:
        if name and str(name) not in self.values:
            raise damaged(f"{name!r} is read before it is written")
        return self.values[str(name)] if name else None


def _output(declared: onnx.ValueInfoProto, scope: _Scope) -> Output:
    value = scope.read(declared.name)
    if value is None:
        raise damaged("an output has no value")
    is_int64 = declared.type.tensor_type.elem_type == onnx.TensorProto.INT64
    return Output(str(declared.name), value, is_int64)


class _Conversion:
    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path,
        importer: Importer,
        falls_back: bool,
        on_host: Mapping[str, str],
    ) -> None:
        self._model, self._folder, self._importer = model, folder, importer
        self._falls_back, self._on_host = falls_back, on_host
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._count = 0

    def run(self) -> Graph:
        importer, scope = self._importer, _Scope({}, _read_opset(self._model))
        self.add_initializers(self._model.graph, scope)
        inputs, nodes, outputs = cut_graph(self._model.graph, importer.given)
        sizes = _named_sizes(inputs, importer.given.shapes)
        for declared in inputs:
            if (name := str(declared.name)) not in scope.values:
                scope.values[name] = _input(importer, declared, sizes)
        self.add_nodes(nodes, scope, [y.name for y in outputs])
        importer.check_supported("" if self._falls_back else _FALLBACK)
        return follow_spec(finish(importer, [_output(declared, scope) for declared in outputs]))

    def add_initializers(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        if graph.sparse_initializer:
            raise UnsupportedError("it has sparse initializers; export it with dense ones")
        self._importer.count_constants(sum(map(declared_bytes, graph.initializer)))
        for tensor in graph.initializer:
            scope.values[str(tensor.name)] = read_tensor(tensor, self._folder)

    def add_nodes(
        self, nodes: Sequence[tuple[int, onnx.NodeProto]], scope: _Scope, ends: Iterable[str]
    ) -> None:
        """`ends` are the names that are read after the last of them."""
        last_read = {name: at for at, (_, node) in enumerate(nodes) for name in reads(node)}
        last_read |= dict.fromkeys(ends, len(nodes))
        region: Region | None = None
        for at, (index, node) in enumerate(nodes):
            self._count += 1
            if self._count > MAX_OPS or scope.depth > functions.MAX_DEPTH:
                raise UnsupportedError(
                    f"its functions and branches unfold into more than {MAX_OPS} nodes, "
                    f"or {functions.MAX_DEPTH} levels; check whether one calls itself"
                )
            where = f"{scope.prefix}{printable(node.name) or f'ONNX node {index}'}"
            if region and any(name in region.written for name in reads(node)):
                region.add(node, scope.values)
            elif cause := self._convert(node, where, scope):
                declared = {} if scope.is_function else self._declared
                region = region or Region(self._model, cause, declared, self._falls_back)
                region.add(node, scope.values)
            if region:
                needed = [name for name in region.written if last_read.get(name, at) > at]
                rest = (later for _, later in islice(nodes, at + 1, None))
                if region.is_constant or region.can_end(needed, rest) or at + 1 == len(nodes):
                    self._end(region, needed, scope)
                    region = None

    @cached_property
    def _declared(self) -> dict[str, onnx.TypeProto]:
        return declared_types(self._model)

    def _convert(self, node: onnx.NodeProto, where: str, scope: _Scope) -> Refusal | None:
        """Build the node's outputs, or else return why the host should compute them."""
        op, refusals = _op_name(node), self._importer.refusals
        if where in self._on_host:
            return Refusal(op, where, self._on_host[where])
        known = len(self._importer.ir.tensors)
        results = self._add(node, where, scope)
        is_refused = not results and refusals and refusals[-1].where == where
        if is_refused and (self._falls_back or op == "NonZero"):
            return refusals.pop()
        created = self._importer.ir.tensors[known:]
        for number, tensor in enumerate(created if op in CONVERTERS else ()):
            if not tensor.is_const_tensor:
                tensor.name = f"{where}:{number}"
        values = results or [REFUSED] * len(node.output)
        self._name(zip(map(str, node.output), values, strict=False), created, scope)
        return None

    def _end(self, region: Region, needed: Sequence[str], scope: _Scope) -> None:
        known, cause = len(self._importer.ir.tensors), region.cause
        results = None
        if needed and not region.follows_refusal:
            results = self._importer.attempt(cause.op, cause.where, lambda: region.end(needed))
        values = results or dict.fromkeys(needed, REFUSED)
        self._name(values.items(), self._importer.ir.tensors[known:], scope)

    def _name(
        self, results: Iterable[tuple[str, Expr | None]], created: Sequence[Tensor], scope: _Scope
    ) -> None:
        for name, result in results:
            if isinstance(result, Tensor) and result in created:
                result.name = f"{scope.prefix}{name}" if name else result.name
            elif isinstance(result, Constant) and not result.name and result is not REFUSED:
                result = replace(result, name=name)
            scope.values[name] = result if scope.depth else cut_off(self._importer, name, result)

    def _add(self, node: onnx.NodeProto, where: str, scope: _Scope) -> Sequence[Expr | None] | None:
        """The node's outputs, or None if it is refused or follows one that is."""
        op = _op_name(node)
        inputs = [scope.read(name) for name in node.input]
        function = self._functions.get((node.domain, node.op_type, node.overload))
        if not (function or op in CONVERTERS or op in functions.EXPANDED or op == "If"):
            is_dynamic = re.search("Integer|DynamicQuant", op)
            remedy = "; run `vx quantize` on the model's float source" if is_dynamic else ""
            self._importer.refuse(op, where, f"vx has no converter for this op{remedy}")
            return None
        if REFUSED in inputs:
            return None
        with blaming_the_file(op, where):
            if op == "If":
                return self._branch(node, where, scope, inputs)
            if not function and node.domain in ("", "ai.onnx"):
                _check_against_schema(node, scope.opset, f"{op} ({where})")
            if op in functions.EXPANDED:
                return self._call_standard(node, where, scope, inputs)
            if function:
                return self._call(functions.bound_body(function, node), where, scope, inputs)
            return self._importer.attempt(op, where, lambda: self._build(node, scope, inputs))

    def _build(
        self, node: onnx.NodeProto, scope: _Scope, inputs: Sequence[Expr | None]
    ) -> Sequence[Expr]:
        converter = CONVERTERS[_op_name(node)]
        name, ir = _op_name(node).rpartition(".")[2], self._importer.ir
        call = Call(name, scope.opset, len(node.output), ir)
        attributes = {str(a.name): read_attribute(a, self._folder) for a in node.attribute}
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        check_inputs(node, scope.opset, inputs)
        results = call_checked(converter, call, *inputs, **attributes)
        results = results if isinstance(results, Sequence) else [results]
        self._importer.count_constants(computed_bytes(results, inputs))
        if missing := [name for name in node.output[len(results) :] if name]:
            raise UnsupportedError(f"vx does not compute its output {missing[0]!r}")
        return results

    def _call(
        self,
        function: onnx.FunctionProto,
        where: str,
        outer: _Scope,
        inputs: Sequence[Expr | None],
    ) -> Sequence[Expr | None]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        scope = _Scope(values, outer.opset, f"{where}/", outer.depth + 1, is_function=True)
        self.add_nodes(list(enumerate(function.node)), scope, function.output)
        return [values.get(name) for name in function.output]

    def _call_standard(
        self, node: onnx.NodeProto, where: str, scope: _Scope, inputs: Sequence[Expr | None]
    ) -> Sequence[Expr | None] | None:
        """The steps inside the op work in float32, so that float16 is rounded to only once."""
        is_half = inputs[0] is not None and dtype_of(inputs[0]) == np.float16
        if is_half:
            inputs = self._recast(where, inputs, np.float16, np.float32)
        function = functions.standard_function(node, scope.opset, inputs)
        results = self._call(functions.bound_body(function, node), where, scope, inputs)
        return self._recast(where, results, np.float32, np.float16) if is_half else results

    def _recast(
        self, where: str, values: Sequence[Expr | None], old: type, new: type
    ) -> Sequence[Expr | None]:
        def build() -> list[Expr | None]:
            return [
                cast(x, new) if x and x is not REFUSED and dtype_of(x) == old else x for x in values
            ]

        return self._importer.attempt("Cast", where, build) or values

    def _branch(
        self, node: onnx.NodeProto, where: str, outer: _Scope, inputs: Sequence[Expr | None]
    ) -> Sequence[Expr | None] | None:
        ir = self._importer.ir

        def choose_branch() -> onnx.GraphProto:
            expect_count("inputs", conditions := [x for x in inputs if x], 1)
            if isinstance(conditions[0], Tensor):
                name = _deciding_input(conditions[0], ir)
                raise UnsupportedError(
                    "its condition is computed at run time; fix the input that decides it, "
                    f"with input_values={{{name!r}: ...}} or --input-value"
                )
            expect_count("conditions", taken := static(conditions[0], "condition").ravel(), 1)
            name = "then_branch" if taken.item() else "else_branch"
            graphs: list[onnx.GraphProto] = [
                given.g for given in node.attribute if given.name == name and given.HasField("g")
            ]
            if not graphs:
                raise GraphError(f"it has no graph in attribute {name!r}")
            return graphs[-1]

        branch = self._importer.attempt("If", where, choose_branch)
        if branch is None:
            return None
        values = ChainMap({}, outer.values)
        scope = replace(outer, values=values, prefix=f"{where}/", depth=outer.depth + 1)
        self.add_initializers(branch, scope)
        self.add_nodes(list(enumerate(branch.node)), scope, [y.name for y in branch.output])
        return [scope.read(output.name) for output in branch.output]


def _deciding_input(x: Tensor, ir: IR) -> str:
    while (node := ir.producer(x)) and computed(node.inputs):
        x = computed(node.inputs)[0]
    return x.name


def _op_name(node: onnx.NodeProto) -> str:
    standard = node.domain in ("", "ai.onnx")
    return printable(node.op_type if standard else f"{node.domain}.{node.op_type}")


def _check_against_schema(node: onnx.NodeProto, opset: int, label: str) -> None:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    bare = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
    # The checker would open the files of external tensors, and `read_tensor` checks tensors anyway.
    for attribute in node.attribute:
        is_tensor = attribute.type == onnx.AttributeProto.TENSOR
        bare.attribute.append(
            onnx.helper.make_attribute(attribute.name, _ZERO) if is_tensor else attribute
        )
    try:
        onnx.checker.check_node(bare, context)
    except onnx.checker.ValidationError as error:
        raise damaged(f"{label}: {str(error).splitlines()[0].rstrip('.')}") from None
