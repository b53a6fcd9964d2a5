"""How the simulator finds the code for a node.

A *kernel* defines an op on real values, in plain NumPy. A *planner* works on held values (see
`_values`), and does once whatever needs no input; it returns None for the cases that it does not
cover. A *rule* is a planner for the NPU's own arithmetic, with the conditions under which that
was measured. Rules are asked first, then planners, and kernels last.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.program import Node, Value
from vx._core.spec import is_per_channel, same_encoding
from vx._core.targets import Target
from vx._core.types import Array, DataType
from vx.sim._values import from_real, held_dtype, to_real

Sizes: TypeAlias = Sequence[int]
Step: TypeAlias = Callable[..., Array | Sequence[Array | None]]
"""Maps a node's held inputs to its held output or outputs, and leaves the inputs unchanged."""
Planner: TypeAlias = Callable[[Node, Target], Step | None]
Condition: TypeAlias = Callable[[Node, Target], bool]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Kernel:
    function: Callable[..., Any]
    moves_data: bool


@dataclass(frozen=True)
class Rule:
    name: str
    """The key of its measurements in `claims.json`, and of its section in docs/arithmetic.md."""
    engine: str | None
    is_approximate: bool
    """Whether it is known to miss a detail, so that no probe can earn it the claim "exact"."""
    applies: Condition
    plan: Planner


_kernels: dict[str, _Kernel] = {}
_rules: defaultdict[str, list[Rule]] = defaultdict(list)
_planners: defaultdict[str, list[Planner]] = defaultdict(list)


def kernel(*kinds: str, moves_data: bool = False) -> Callable[[Function], Function]:
    """Register the decorated function as the definition of the ovxlib ops `kinds`.

    It takes the inputs by position, as NumPy arrays of real values: float32 for float and
    quantized tensors, int64 for plain integers, bool, or None where omitted. It takes by keyword
    those `nn_param` fields that it names, and as `out`, if it names that, the first output's spec.
    It returns an array, or one for each output, and must not change its inputs.

    `moves_data` says that outputs are only picked from the inputs' elements, or are zero.
    Quantized data then passes through without being scaled.
    """

    def register(function: Function) -> Function:
        _kernels.update(dict.fromkeys(kinds, _Kernel(function, moves_data)))
        return function

    return register


def planner(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for kind in kinds:
            _planners[kind].append(function)
        return function

    return register


def rule(
    *kinds: str, engine: str | None, when: Condition, approximate: bool = False
) -> Callable[[Function], Function]:
    """Register a rule under its function's name. Of two that apply, the earlier one wins."""

    def register(function: Function) -> Function:
        for kind in kinds:
            _rules[kind].append(Rule(function.__name__, engine, approximate, when, function))
        return function

    return register


def find_rule(node: Node, target: Target) -> Rule | None:
    return next((rule for rule in _rules.get(node.kind, ()) if rule.applies(node, target)), None)


def plan_step(node: Node, target: Target) -> Step:
    found = find_rule(node, target)
    if found and (step := found.plan(node, target)):
        return step
    for plan in _planners.get(node.kind, ()):
        if step := plan(node, target):
            return step
    return kernel_step(node)


def kernel_step(node: Node) -> Step:
    """Dequantize, call the node's kernel, and quantize."""
    if node.kind not in _kernels:
        raise UnsupportedError(
            f"the simulator has no kernel for {node.kind}; register one with "
            "@vx.sim.kernel, or use backend 'driver'"
        )
    entry = _kernels[node.kind]
    keywords = _keywords(entry.function, node)
    if _is_all_float32(node):
        return _float32_step(entry.function, keywords, node.output.spec.array_shape)
    unscaled = _unscaled_values(node) if entry.moves_data else set()

    def step(*held: Array | None) -> list[Array | None]:
        arguments = [
            array
            if array is None or value is None or value in unscaled
            else to_real(array, value.spec)
            for array, value in zip(held, node.inputs, strict=True)
        ]
        results = entry.function(*arguments, **keywords)
        results = results if isinstance(results, tuple | list) else [results]
        return [
            _hold_result(result, value, value in unscaled) if value else None
            for result, value in zip(results, node.outputs, strict=True)
        ]

    return step


def _is_all_float32(node: Node) -> bool:
    """Then held values are real ones, and a model of many small ops saves the conversions' cost."""
    datatypes = {value.spec.datatype for value in (*node.inputs, *node.outputs) if value}
    return len(node.outputs) == 1 and datatypes == {DataType.FLOAT32}


def _float32_step(function: Callable[..., Any], keywords: dict[str, Any], shape: Sizes) -> Step:
    def step(*held: Array | None) -> Array:
        result = function(*held, **keywords)
        (result,) = result if isinstance(result, tuple | list) else (result,)
        return np.asarray(result, np.float32).reshape(shape)

    return step


def _keywords(function: Callable[..., Any], node: Node) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    keywords = {k: v for k, v in node.params.items() if takes_all or k in parameters}
    if "out" in parameters:
        keywords["out"] = next(filter(None, node.outputs)).spec
    return keywords


def _unscaled_values(node: Node) -> set[Value]:
    """The node's float and quantized values, provided that they all share one encoding."""
    outputs = [value for value in node.outputs if value]
    inputs = [v for v in node.inputs if v and (v.spec.quantization or v.spec.datatype.is_float)]
    first = outputs[0].spec
    alike = all(same_encoding(value.spec, first) for value in (*inputs, *outputs))
    return {*inputs, *outputs} if inputs and alike and not is_per_channel(first) else set()


def _hold_result(result: Any, value: Value, unscaled: bool) -> Array:
    array = np.reshape(result, value.spec.array_shape)
    if unscaled:
        return array.astype(held_dtype(value.spec), copy=False)
    return from_real(array, value.spec)
