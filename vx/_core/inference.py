"""Check an op against its tensors, and work out the specs of its outputs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vx._core.errors import Error, GraphError, blame
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec, transpose_spec
from vx._core.tensor import Tensor
from vx._core.types import Shape, invert

if TYPE_CHECKING:
    from vx._core.builder import GraphBuilder
    from vx._core.operation import Destination, Operand, Operation


@dataclass(frozen=True)
class Signature:
    """The inputs that a method such as `infer` names."""

    names: tuple[str, ...]
    required: int
    variadic: bool


@functools.cache
def signature(method: Callable[..., Any]) -> Signature:
    _, *parameters = inspect.signature(method).parameters.values()
    named = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return Signature(
        names=tuple(p.name for p in named),
        required=sum(p.default is p.empty for p in named),
        variadic=any(p.kind is p.VAR_POSITIONAL for p in parameters),
    )


def specs_of(tensors: Sequence[Tensor]) -> list[TensorSpec | None]:
    return [None if tensor.is_placeholder else tensor.spec for tensor in tensors]


def infer_outputs(op: Operation, inputs: Sequence[Tensor]) -> list[TensorSpec]:
    """Transient specs for the op's outputs. An error lists the inputs after its cause."""
    wanted = signature(type(op).infer)
    try:
        _check_arity(wanted, inputs)
        return _infer_in_native_layout(op.with_constants(inputs), specs_of(inputs))
    except Error as error:
        roles = [*wanted.names, *(f"input {i}" for i in range(len(wanted.names), len(inputs)))]
        listing = "".join(
            f"\n  {role} = {tensor}: {tensor.spec}"
            for role, tensor in zip(roles, inputs, strict=False)
            if not tensor.is_placeholder
        )
        error.args = (f"{error}{listing}",)
        raise


def _check_arity(wanted: Signature, inputs: Sequence[Tensor]) -> None:
    if len(inputs) > len(wanted.names) and not wanted.variadic:
        raise GraphError(
            f"{len(inputs)} inputs are bound, but it takes only ({', '.join(wanted.names)})"
        )
    for index, name in enumerate(wanted.names[: wanted.required]):
        if index >= len(inputs) or inputs[index].is_placeholder:
            raise GraphError(f"input {name!r} is not bound; bind ({', '.join(wanted.names)})")


def _infer_in_native_layout(op: Operation, specs: list[TensorSpec | None]) -> list[TensorSpec]:
    if native := op.native_form():
        moved = [
            transpose_spec(spec, native.inputs[index]) if spec and index in native.inputs else spec
            for index, spec in enumerate(specs)
        ]
        results = _infer_in_native_layout(native.op, moved)
        back = invert(native.outputs)
        return [transpose_spec(spec, back) if back else spec for spec in results]
    inferred = op.infer(*specs)
    return [
        _as_spec(result, specs)
        for result in (inferred if isinstance(inferred, list) else [inferred])
    ]


def _as_spec(result: Shape | TensorSpec, inputs: Sequence[TensorSpec | None]) -> TensorSpec:
    shape = result.shape if isinstance(result, TensorSpec) else result
    if min(shape, default=1) < 1:
        raise GraphError(f"the output would have shape {shape}, which is empty")
    like = result if isinstance(result, TensorSpec) else inputs[0]
    assert like is not None
    return TensorSpec(like.datatype, shape, quantization=like.quantization)


def resolve(op: Operation) -> list[TensorSpec]:
    """Check a bound op, give its transient outputs their shapes, and return the inferred specs."""
    with blame(op):
        inferred = infer_outputs(op, op.inputs)
        _fit_outputs(op, op.inputs, op.outputs, inferred)
    return inferred


def _fit_outputs(
    op: Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor], specs: Sequence[TensorSpec]
) -> None:
    if len(outputs) != len(specs):
        raise GraphError(
            f"it has {len(specs)} output(s) but {len(outputs)} bound; bind each with bind_output()"
        )
    for tensor, spec in zip(outputs, specs, strict=True):
        if tensor.is_placeholder:
            continue
        if not tensor._shape_known and not (tensor.shape and tensor.spec.size):
            with blame(tensor):
                tensor._spec = replace(tensor.spec, shape=spec.shape)
        if not op.accepts_shape(tensor.shape, spec.shape):
            reverse = "; shapes are innermost first" if tensor.shape == spec.array_shape else ""
            raise GraphError(
                f"{tensor} has shape {tensor.shape} but the result has {spec.shape}{reverse}"
            )
        tensor._shape_known = True
    op.check_outputs(inputs, outputs)


def apply_op(
    op: Operation, operands: Sequence[Operand], destinations: Sequence[Destination]
) -> tuple[Tensor, ...]:
    """The short form: check first, so that a refused op is not left in the graph."""
    with blame(op):
        given = [item for item in (*operands, *destinations) if isinstance(item, Tensor)]
        if not given:
            raise GraphError("no argument is a tensor, so there is no graph to add it to")
        graph = given[0].graph
        graph._check_editable()
        for tensor in given:
            graph._check_owns(tensor)
        inputs = [_as_tensor(graph, operand) for operand in operands]
        graph._before_apply(inputs)
        specs = infer_outputs(op, inputs)
        if len(destinations) > len(specs):
            raise GraphError(f"it has {len(specs)} output(s) but out= names {len(destinations)}")
        padded = [*destinations, *[None] * (len(specs) - len(destinations))]
        outputs = [_create_output(graph, op, *pair) for pair in zip(specs, padded, strict=True)]
        _fit_outputs(op, inputs, outputs, specs)
    graph._add(op, inputs, outputs, specs)
    return tuple(outputs)


def _as_tensor(graph: GraphBuilder, operand: Operand) -> Tensor:
    if operand is None:
        return graph.create_tensor_placeholder()
    if isinstance(operand, np.ndarray | np.generic):
        return graph.create_constant(operand)
    graph._check_owns(operand)
    return operand


def _create_output(
    graph: GraphBuilder, op: Operation, spec: TensorSpec, out: Destination
) -> Tensor:
    if isinstance(out, Tensor):
        return out
    if isinstance(out, TensorSpec):
        return graph.create_tensor(out)
    if isinstance(out, Quantization):
        return graph.create_tensor(replace(spec, quantization=out))
    if out is not None:
        raise GraphError(f"out= takes a Quantization, a TensorSpec or a Tensor, not {out!r}")
    if spec.quantization and not op.keeps_scale:
        raise GraphError("its result needs a range of its own; pass out=vx.Quantization...")
    return graph.create_tensor(spec)
