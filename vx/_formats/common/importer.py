"""Build a graph from a source model, one source op at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from vx import ops
from vx._context import Context
from vx._core.builder import GraphBuilder
from vx._core.errors import Error, GraphError, ModelError, UnsupportedError
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.limits import GIB, MAX_CONSTANT_BYTES, MAX_OPS
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, TensorAttribute
from vx._formats.common.cut import settle_inputs
from vx._formats.common.given import NOTHING, Given
from vx._passes.pipeline import FUSE, SIMPLIFY, run_passes
from vx._passes.simplify.fold_constants import fold

Build: TypeAlias = Callable[[GraphBuilder, Sequence[Tensor | None]], Sequence[Tensor]]
"""Adds one source op to a graph: from its inputs there, to its outputs."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class Refusal:
    """A source op that vx cannot convert."""

    op: str
    where: str
    reason: str
    is_malformed: bool = False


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
    """Builds the IR of a model: folds constants, names nodes, and collects every refusal."""

    def __init__(self, context: Context, given: Given = NOTHING) -> None:
        self.ir, self.given, self.cut = IR(context), given, given.cut
        self.refusals: list[Refusal] = []
        self.input_names: list[str] = []
        self._constant_bytes = 0

    def add_input(self, name: str, like: TensorSpec, shape: Sequence[int | None]) -> Tensor:
        """An input, or a constant if its value is given. `shape` is as `Given.shape` takes it."""
        self.input_names.append(name)
        spec = replace(like, shape=self.given.shape(name, shape)[::-1], attr=TensorAttribute.INPUT)
        if name not in self.given.values:
            return self.ir.create_tensor(spec, name=name)
        stored = self.given.value(name, spec)
        return self.ir.create_tensor(spec.as_transient_spec(), stored, name=name)

    def add_op(
        self, op: str, where: str, build: Build, inputs: Sequence[Tensor | None]
    ) -> Sequence[Tensor] | None:
        """The op's outputs, or None if it is refused. Constant inputs give constant outputs."""

        def build_and_fold() -> Sequence[Tensor]:
            start = self.ir.checkpoint()
            outputs = build(self.ir, inputs)
            is_folded = bool(inputs) and all(x is None or x.is_const_tensor for x in inputs)
            if is_folded or any(y.is_const_tensor for y in outputs):
                self.count_constants(sum(y.spec.size * y.spec.dtype.itemsize for y in outputs))
            if is_folded:
                fold(self.ir, self.ir.built_since(start), outputs)
            return outputs

        return self.attempt(op, where, build_and_fold)

    def attempt(self, op: str, where: str, build: Callable[[], Result]) -> Result | None:
        """What `build` returns, or None if it is refused. The nodes it adds are named `where`."""
        start = self.ir.checkpoint()
        try:
            with np.errstate(all="ignore"):  # the source runtimes overflow in silence too
                result = build()
        except (GraphError, UnsupportedError) as error:
            self.ir.roll_back(start)
            self.refuse(op, where, error)
            return None
        for node in self.ir.built_since(start):
            node.origin = replace(node.origin, layer=where)
        check_op_count(self.ir.node_count)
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
        first_line = str(reason).partition("\n")[0]
        self.refusals.append(Refusal(op, where, first_line, isinstance(reason, GraphError)))

    def check_supported(self, remedy: str = "") -> None:
        """Raise one error that lists every refusal."""
        self.given.check_names(self.input_names)
        places: dict[tuple[str, str], list[str]] = {}
        for refusal in self.refusals:
            places.setdefault((refusal.op, refusal.reason), []).append(refusal.where)
        lines = [
            f"\n  {op} ({first}{f' and {len(rest)} more' if rest else ''}): {reason}"
            for (op, reason), (first, *rest) in places.items()
        ]
        if lines:
            message = f"vx cannot convert {len(self.refusals)} op(s):{''.join(lines)}{remedy}"
            is_malformed = any(refusal.is_malformed for refusal in self.refusals)
            kind = MalformedOpsError if is_malformed else RefusedOpsError
            raise kind(message, self.refusals, self.ir.into_graph())

    def finish(self, outputs: Sequence[tuple[str, Tensor]], fuses: bool = True) -> Graph:
        """Make the model a graph with these named outputs. `fuses` asks for QDQ fusion."""
        self.check_supported()
        ir = self.ir
        # Until the passes are done the outputs stay transient, so that they can be replaced.
        ir.set_outputs(tensor for _, tensor in outputs)
        if self.cut:
            settle_inputs(ir, self.cut)
        with np.errstate(all="ignore"):  # extreme scales overflow
            run_passes(ir, (*SIMPLIFY, *FUSE) if fuses else SIMPLIFY)
        tensors = ir.outputs
        ir.set_outputs(())
        for (name, _), tensor in zip(outputs, tensors, strict=True):
            ir.mark_output(_as_transient(tensor)).name = name
        return ir.into_graph()


def check_op_count(count: int) -> None:
    if count > MAX_OPS:
        raise ModelError(f"it is past the limit of {MAX_OPS} ops; split the model")


def static_value(tensor: Tensor | None, what: str) -> Array:
    """The stored values of an input that has to be known before the model runs."""
    if tensor is None or not tensor.is_const_tensor:
        raise UnsupportedError(f"its {what} is computed at run time; vx needs it constant")
    return tensor.copy_data_from_tensor()


def _as_transient(tensor: Tensor) -> Tensor:
    if tensor.spec.attr is TensorAttribute.TRANSIENT:
        return tensor
    return ops.Reshape(tensor.shape)(tensor)
