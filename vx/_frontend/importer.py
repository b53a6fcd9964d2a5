"""Build a graph from a source model, one source op at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from vx import ops
from vx._context import Context
from vx._core.errors import Error, GraphError, ModelError, UnsupportedError
from vx._core.graph import Graph
from vx._core.limits import GIB, MAX_CONSTANT_BYTES, MAX_OPS
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, TensorAttribute
from vx._frontend.values import check_computable

InputShapes: TypeAlias = Mapping[str, Sequence[int]]
"""Shapes by input name, in the file's own order, which is NumPy's."""
Build: TypeAlias = Callable[[Graph, Sequence[Tensor | None]], Sequence[Tensor]]
"""Adds one source op to a graph: from its inputs there, to its outputs."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class Refusal:
    """A source op that vx cannot convert."""

    op: str
    where: str
    reason: str


class RefusedOpsError(UnsupportedError):
    """A model has ops that vx cannot convert. `graph` holds the others, and has no outputs."""

    def __init__(self, message: str, refusals: Sequence[Refusal], graph: Graph) -> None:
        super().__init__(message)
        self.refusals, self.graph = refusals, graph

    def __reduce__(self) -> tuple[type[UnsupportedError], tuple[object, ...]]:
        return UnsupportedError, self.args  # a graph cannot leave its process


class MalformedOpsError(RefusedOpsError, ModelError):
    """Some of those ops do not fit their own inputs or options, as in a damaged file."""


class Importer:
    """Folds constants, names ops after their source, and collects every refusal."""

    def __init__(self, context: Context, input_shapes: InputShapes | None = None) -> None:
        self.graph = context.create_graph()
        self.refusals: list[Refusal] = []
        self._is_malformed = False
        self._constant_bytes = 0
        self._input_shapes = dict(input_shapes or {})

    def add_input(self, name: str, like: TensorSpec, shape: Sequence[int | None]) -> Tensor:
        """`shape` is outermost first, with None for an open size. An open batch is 1."""
        if name in self._input_shapes:
            given = tuple(self._input_shapes[name])
            if len(given) != len(shape):
                raise ModelError(
                    f"input_shapes gives {name!r} {len(given)} axes, but it has {len(shape)}: "
                    f"{tuple(shape)}"
                )
        elif None in shape[1:]:
            raise ModelError(
                f"input {name!r} has open sizes, {tuple(shape)}; "
                f"fix them with input_shapes={{{name!r}: (...)}}, or a command's --input-shape"
            )
        else:
            given = tuple(1 if size is None else size for size in shape)
        spec = replace(like, shape=given[::-1], attr=TensorAttribute.INPUT)
        return self.graph.create_tensor(spec, name=name)

    def add_op(
        self, op: str, where: str, build: Build, inputs: Sequence[Tensor | None]
    ) -> Sequence[Tensor] | None:
        """The op's outputs, or None if it is refused. Constant inputs give constant outputs."""
        if inputs and all(tensor is None or tensor.is_const_tensor for tensor in inputs):
            return self.attempt(op, where, lambda: self._fold(build, inputs))
        return self.attempt(op, where, lambda: build(self.graph, inputs))

    def attempt(self, op: str, where: str, build: Callable[[], Result]) -> Result | None:
        """What `build` returns, or None if it is refused. The ops it adds are named `where`."""
        first = len(self.graph._operations)
        try:
            with np.errstate(all="ignore"):  # the source runtimes overflow in silence too
                result = build()
        except (GraphError, UnsupportedError) as error:
            del self.graph._operations[first:]
            self.refuse(op, where, error)
            return None
        check_op_count(len(self.graph._operations))
        for added in self.graph._operations[first:]:
            object.__setattr__(added, "name", where)
        return result

    def count_constants(self, size: int) -> None:
        """Add `size` bytes to the model's constants, of which many may come from a few bytes."""
        self._constant_bytes += size
        if self._constant_bytes > MAX_CONSTANT_BYTES:
            raise ModelError(
                f"its constants are past the limit of {MAX_CONSTANT_BYTES // GIB} GiB in all; "
                "quantize or split the model"
            )

    def refuse(self, op: str, where: str, reason: str | Error) -> None:
        self._is_malformed |= isinstance(reason, GraphError)
        self.refusals.append(Refusal(op, where, str(reason).partition("\n")[0]))

    def check_supported(self) -> None:
        """Raise one error that lists every refusal."""
        places: dict[tuple[str, str], list[str]] = {}
        for refusal in self.refusals:
            places.setdefault((refusal.op, refusal.reason), []).append(refusal.where)
        lines = [
            f"\n  {op} ({first}{f' and {len(rest)} more' if rest else ''}): {reason}"
            for (op, reason), (first, *rest) in places.items()
        ]
        if lines:
            message = f"vx cannot convert {len(self.refusals)} op(s):{''.join(lines)}"
            kind = MalformedOpsError if self._is_malformed else RefusedOpsError
            raise kind(message, self.refusals, self.graph)

    def finish(self, outputs: Sequence[tuple[str, Tensor]]) -> Graph:
        self.check_supported()
        names = [tensor.name for tensor in self.graph.inputs]
        for name in self._input_shapes.keys() - names:
            raise ModelError(f"input_shapes names {name!r}, but the inputs are {names}")
        for name, tensor in outputs:
            self.graph.mark_output(_as_transient(tensor)).name = name
        return self.graph

    def _fold(self, build: Build, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        scratch = Context("sim", self.graph.context.target).create_graph()
        scratch._for_driver = False
        results = build(scratch, [tensor and _copy_constant(tensor, scratch) for tensor in inputs])
        largest = max((tensor.spec.size for tensor in inputs if tensor), default=0)
        computed = [
            t if t.is_const_tensor else scratch.mark_output(_as_transient(t)) for t in results
        ]
        for tensor in scratch._tensors:
            if not tensor.is_const_tensor and tensor.spec.size > largest:
                check_computable(tensor.spec.array_shape)
        if scratch.outputs:
            scratch.run()
        return [_copy_constant(tensor, self.graph) for tensor in computed]


def check_op_count(count: int) -> None:
    if count > MAX_OPS:
        raise ModelError(f"it is past the limit of {MAX_OPS} ops; split the model")


def static_value(tensor: Tensor | None, what: str) -> Array:
    """The stored values of an input that has to be known before the model runs."""
    if tensor is None or not tensor.is_const_tensor:
        raise UnsupportedError(f"its {what} is computed at run time; vx needs it constant")
    return tensor.copy_data_from_tensor()


def _copy_constant(tensor: Tensor, graph: Graph) -> Tensor:
    spec = replace(tensor.spec, attr=TensorAttribute.CONSTANT)
    return graph.create_tensor(spec, tensor._data, name=tensor.name)


def _as_transient(tensor: Tensor) -> Tensor:
    if tensor.spec.attr is TensorAttribute.TRANSIENT:
        return tensor
    return ops.Reshape(tensor.shape)(tensor)
