"""Choose which layers to raise above 8 bits, so that the outputs meet a goal."""

from collections.abc import Callable, Mapping

import numpy as np

from vx._analysis.fidelity.output_parts import find_parts, judged_tensors
from vx._core.ir import OpNode
from vx._core.operation import HostOp
from vx._core.tensor import Tensor, computed
from vx._core.types import Array
from vx._npu.work import count_macs
from vx._quantize.build import Problem
from vx._quantize.execute import Batches, Isolated, count_of

_SAMPLES = 4
_MACS_A_VALUE = 16  # what it costs to move or convert one, roughly


def measure_sensitivity(
    problem: Problem, counterparts: Mapping[OpNode, OpNode], advance: Callable[[], object]
) -> dict[OpNode, float]:
    """For each node of `counterparts`, the outputs' relative noise when it alone is quantized."""
    model, simulator = problem.model, problem.simulator
    step = max(count_of(problem.feeds) // _SAMPLES, 1)
    exact = {x: batch[::step][:_SAMPLES] for x, batch in problem.feeds.items()}
    count = count_of(exact)
    runners = {node: Isolated([node], problem.reference) for node in model.nodes}
    for runner in runners.values():
        exact |= runner(exact, count)
    parts = [(y, mask) for y in judged_tensors(model) for mask in find_parts(y, model).values()]

    noise = {}
    for node, counterpart in counterparts.items():
        pairs = zip(node.inputs, counterpart.inputs, strict=False)
        inputs = {new: _encoded(exact[x], new) for x, new in pairs if x in exact}
        results = Isolated([counterpart], simulator)(inputs, count)
        pairs = zip(node.outputs, counterpart.outputs, strict=True)
        changed: Batches = {y: _decoded(results[new], new) for y, new in pairs if new in results}
        for later, runner in runners.items():
            if not isinstance(later.op, HostOp) and not changed.keys().isdisjoint(later.inputs):
                changed |= runner(exact | changed, count)
        noise[node] = sum(
            _relative_noise(changed[y][:, mask], exact[y][:, mask])
            for y, mask in parts
            if y in changed
        )
        advance()
    return noise


def choose_raised(noise: Mapping[OpNode, float], remaining: float) -> list[OpNode]:
    """The cheapest nodes without whose noise only the share `remaining` of it is left."""
    excess = (1 - remaining) * sum(noise.values())
    chosen = []
    for node in sorted(noise, key=lambda node: -noise[node] / _cost(node)):
        if excess > 0:
            chosen.append(node)
            excess -= noise[node]
    for node in sorted(chosen, key=_cost, reverse=True):  # the last pick may have overshot
        if excess + noise[node] <= 0:
            chosen.remove(node)
            excess += noise[node]
    return chosen


def _cost(node: OpNode) -> int:
    values = sum(x.spec.size for x in computed((*node.inputs, *node.outputs)))
    return count_macs(node) + _MACS_A_VALUE * values


def _encoded(real: Array, like: Tensor) -> Array:
    return like.spec.quantize(real) if real.dtype.kind == "f" else real


def _decoded(stored: Array, like: Tensor) -> Array:
    return like.spec.dequantize(stored) if like.quantization else stored


def _relative_noise(actual: Array, expected: Array) -> float:
    noise = np.square(actual - expected.astype(np.float64)).sum()
    ratio = noise / max(np.square(expected, dtype=np.float64).sum(), 1e-30)
    return float(ratio) if ratio < 1 else 1.0
