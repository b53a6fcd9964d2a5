"""Ops that call other subgraphs. The NPU has no control flow, so the calls are written out."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.tensor import Tensor
from vx._formats.common.importer import static_value

Routine: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]
"""Adds a subgraph's ops to the graph: from its inputs, to its outputs."""

_MOST_ITERATIONS = 1000


def _composite(inputs: Sequence[Tensor], decomposition: Routine) -> Sequence[Tensor]:
    """`vx.load` runs its decomposition."""
    return decomposition(inputs)


def _if(inputs: Sequence[Tensor], then: Routine, otherwise: Routine) -> Sequence[Tensor]:
    """Through `vx.load` only. Unless the condition is constant, both branches run."""
    condition, *arguments = inputs
    if condition.is_const_tensor:
        return (then if static_value(condition, "condition").any() else otherwise)(arguments)
    pairs = list(zip(then(arguments), otherwise(arguments), strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        raise UnsupportedError("its branches give different shapes; the NPU needs them fixed")
    choice = ops.Reshape(())(condition)
    return [ops.Select()(choice, a, b, out=a.quantization) for a, b in pairs]


def _while(values: Sequence[Tensor], condition: Routine, body: Routine) -> Sequence[Tensor]:
    """Through `vx.load` only. It is unrolled: the count must be fixed, and 1000 at most."""
    for _ in range(_MOST_ITERATIONS + 1):
        (goes_on,) = condition(values)
        if not static_value(goes_on, "number of iterations").any():
            return values
        values = body(values)
    raise UnsupportedError(f"it runs more than {_MOST_ITERATIONS} times; export a shorter loop")


CONTROL_OPS: dict[str, Callable[..., Sequence[Tensor]]] = {
    "IF": _if,
    "STABLEHLO_COMPOSITE": _composite,
    "WHILE": _while,
}
"""Each takes the op's inputs, and a `Routine` for each of its subgraphs."""
