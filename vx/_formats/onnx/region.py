"""Gather the nodes that the host runs: one that vx refuses, and those that its shapes hold open.

    NonZero ─ GatherND ─ … ─ Pad ─ Reshape      becomes      one host op

A region ends where all that later nodes read of it has a fixed shape, and a type that the NPU has.
"""

import inspect
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from vx._core.errors import UnsupportedError
from vx._core.limits import MAX_DRIVER_RANK
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.importer import Refusal
from vx._formats.common.onnx_nodes import OnnxRuntime, Port, Selection, open_session, run_model
from vx._formats.common.selection import STEPS, write_steps
from vx._formats.common.values import REFUSED, Constant, Expr, apply_many, dtype_of, shape_of
from vx._formats.onnx.cut import reads
from vx._formats.onnx.reader import numpy_dtype, read_attribute

_SELECTION_OPSET = 13
_OUR_TYPES = {datatype.value for datatype in DataType}
_SMALL = 1024  # shapes and axes, which inference reads


class Region:
    def __init__(
        self,
        model: onnx.ModelProto,
        cause: Refusal,
        declared: Mapping[str, onnx.TypeProto],
        falls_back: bool,
    ) -> None:
        """`declared` has the types that the file gives, for what inference cannot tell."""
        self._model, self._declared, self._falls_back = model, declared, falls_back
        self.cause = cause
        self._nodes: list[onnx.NodeProto] = []
        self._sources: dict[str, Expr] = {}
        self._types: dict[str, onnx.TypeProto] = {}
        self.written: dict[str, None] = {}

    def add(self, node: onnx.NodeProto, values: Mapping[str, Expr | None]) -> None:
        for name in reads(node):
            if name not in self.written and (x := values.get(name)):
                self._sources[name], self._types[name] = x, self._type_of(name, x)
        self._nodes.append(node)
        inferred = self._infer(node)
        for name in filter(None, node.output):
            own, declared = inferred.get(name), self._declared.get(name)
            is_better = declared and (not own or (_port(name, declared) and not _port(name, own)))
            self._types[name] = (declared if is_better else own) or onnx.TypeProto()
            self.written[name] = None

    def can_end(self, needed: Collection[str], rest: Iterable[onnx.NodeProto]) -> bool:
        """A selection takes in the model's last moves, for which the NPU would start again."""
        if not all(_port(name, self._types[name]) for name in needed):
            return False
        reached, tail = set(needed), []
        for node in rest if self.cause.op == "NonZero" else ():
            if not reached.isdisjoint(reads(node)):
                reached.update(node.output)
                tail.append(node)
        last = self._declared.get(tail[-1].output[0]) if tail else None
        return not (last and _port("", last) and all(map(self._as_step, tail)))

    def end(self, needed: Collection[str]) -> dict[str, Expr]:
        """The values of the `needed` names."""
        names = list(needed)
        takes = [port for name in self._computed if (port := _port(name, self._types[name]))]
        if self.is_constant and self._falls_back:
            results = run_model(self._as_model(self._nodes, names).SerializeToString(), {}, names)
            if all(isinstance(each, np.ndarray) for each in results):
                return dict(zip(names, map(Constant, results), strict=True))
        if self._falls_back:
            open_session(self._as_model(self._nodes, names).SerializeToString())  # it may refuse
        gives = [port for name in names if (port := _port(name, self._types[name]))]
        if len(gives) < len(names) or not takes:
            name = next((name for name in names if not _port(name, self._types[name])), names[0])
            raise UnsupportedError(
                f"it leaves {name!r} with no fixed shape, or with a type or a rank that the NPU "
                "lacks; cut the model before it"
            )
        reason = f"{self.cause.op}: {self.cause.reason}"
        if len(self._nodes) > 1:
            reason += f", and {len(self._nodes) - 1} node(s) depend on its shapes"
        op = self._as_op(json.dumps(takes), json.dumps(gives), reason, names)
        return dict(
            zip(names, apply_many(op, *map(self._sources.get, self._computed)), strict=True)
        )

    @property
    def follows_refusal(self) -> bool:
        return REFUSED in self._sources.values()

    @property
    def is_constant(self) -> bool:
        draws = any(node.op_type in ("Bernoulli", "Multinomial") for node in self._nodes)
        return not (self._computed or draws)

    @property
    def _computed(self) -> list[str]:
        return [name for name, x in self._sources.items() if isinstance(x, Tensor)]

    def _as_op(self, takes: str, gives: str, reason: str, names: list[str]) -> Operation:
        steps = [self._as_step(node) for node in self._nodes]
        if self.cause.op == "NonZero" and all(steps):
            known = {name: x.real for name, x in self._sources.items() if isinstance(x, Constant)}
            return Selection(takes, gives, reason, write_steps(steps, known))
        if not self._falls_back:
            other = self._nodes[steps.index(None)].op_type
            raise UnsupportedError(f"its shape changes from run to run, which {other} cannot take")
        model = self._as_model(self._nodes, names).SerializeToString()
        return OnnxRuntime(takes, gives, reason, model)

    def _as_step(self, node: onnx.NodeProto) -> list[Any] | None:
        (opset, *_) = (e.version for e in self._model.opset_import if e.domain in ("", "ai.onnx"))
        step = None if node.domain or opset < _SELECTION_OPSET else STEPS.get(node.op_type)
        if not step:
            return None
        given = {a.name: read_attribute(a, Path()) for a in node.attribute}
        given = {name: x.real if isinstance(x, Constant) else x for name, x in given.items()}
        given |= {"to": numpy_dtype(given["to"]).name} if "to" in given else {}
        try:
            if given or not isinstance(step, np.ufunc | type(np.where)):
                inspect.signature(step).bind(*node.input, **given)
        except (TypeError, ValueError):
            return None
        is_plain = given.get("mode", "constant") == "constant"
        return [node.op_type, list(node.input), node.output[0], given] if is_plain else None

    def _type_of(self, name: str, x: Expr) -> onnx.TypeProto:
        kind: int = onnx.helper.np_dtype_to_tensor_dtype(dtype_of(x))
        if isinstance(x, Tensor) and x.datatype is DataType.INT32:  # as int64 is inside a graph
            declared = self._declared.get(name, onnx.TypeProto()).tensor_type.elem_type
            kind = declared or onnx.TensorProto.INT64
        return onnx.helper.make_tensor_type_proto(kind, shape_of(x))

    def _infer(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        names = list(filter(None, node.output))
        if node.domain in ("", "ai.onnx", "ai.onnx.ml") or not self._falls_back:
            inferred = _with_shapes(self._as_model([node], [], _SMALL))
            return {each.name: each.type for each in inferred.value_info}
        try:
            session = open_session(self._as_model([node], names).SerializeToString())
        except UnsupportedError:  # as it will again, where the region ends
            return {}
        return {
            y.name: onnx.helper.make_tensor_type_proto(
                onnx.TensorProto.DataType.Value(y.type[len("tensor(") : -1].upper()),
                y.shape or None,
            )
            for y in session.get_outputs()
            if y.type.startswith("tensor(")
        }

    def _as_model(
        self, nodes: list[onnx.NodeProto], outputs: list[str], largest: float = np.inf
    ) -> onnx.ModelProto:
        """Constants with more than `largest` values are inputs."""
        own = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in reads(node) if name in self._types)
        graph = onnx.helper.make_graph(nodes, "region", [], [])
        for name in (name for name in read if name not in own):
            x = self._sources.get(name)
            if isinstance(x, Constant) and x.stored.size <= largest:
                graph.initializer.append(onnx.numpy_helper.from_array(x.real, name))
            else:
                graph.input.append(onnx.helper.make_value_info(name, self._types[name]))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        whole = self._model
        return onnx.helper.make_model(
            graph,
            ir_version=max(whole.ir_version, 4),
            opset_imports=whole.opset_import,
            functions=whole.functions,
        )


def declared_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """By name, in the main graph and in its branches."""
    found: dict[str, onnx.TypeProto] = {}
    graphs = [_with_shapes(model)]
    for graph in graphs:
        found |= {x.name: x.type for x in (*graph.value_info, *graph.input, *graph.output)}
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return found


def _with_shapes(model: onnx.ModelProto) -> onnx.GraphProto:
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return model.graph  # a shape that is then missing is refused by name


def _port(name: str, kind: onnx.TypeProto) -> Port | None:
    """None unless it is a tensor that a graph can hold."""
    tensor = kind.tensor_type
    shape = tuple(size.dim_value for size in tensor.shape.dim)
    if not (tensor.elem_type and tensor.HasField("shape") and min(shape, default=1) > 0):
        return None
    dtype = numpy_dtype(tensor.elem_type).name
    return (
        Port(name, dtype, shape) if dtype in _OUR_TYPES and len(shape) <= MAX_DRIVER_RANK else None
    )
