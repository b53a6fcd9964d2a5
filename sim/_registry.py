"""How the simulator finds the code for a job. It takes the first of these that exists:

- the *exact kernel* of the job's arithmetic, which gives the chip's own bits;
- a *fast path* for the op, which may decline the cases that it does not cover;
- the *reference kernel*, which defines the op on real values in plain NumPy.

The first two work on centred values (see `_values`), and do once whatever needs no input.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vx._core.errors import UnsupportedError
from vx._core.program import Node, Value
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.types import Array, DataType
from vx._npu.arithmetic import arithmetic_names
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx.sim._values import from_real, to_real, working_dtype

Sizes: TypeAlias = Sequence[int]
Compute: TypeAlias = Callable[..., Array | Sequence[Array | None]]
"""Maps a job's centred inputs to its centred output or outputs, and leaves the inputs unchanged."""
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class _ReferenceKernel:
    function: Callable[..., Any]
    moves_data: bool


_exact_kernels: dict[str, Callable[[Job, Target], Compute]] = {}
_fast_paths: dict[str, Callable[[Job, Target], Compute | None]] = {}
_reference_kernels: dict[str, _ReferenceKernel] = {}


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
        _reference_kernels.update(dict.fromkeys(kinds, _ReferenceKernel(function, moves_data)))
        return function

    return register


def fast_path(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _fast_paths.update(dict.fromkeys(kinds, function))
        return function

    return register


def exact_kernel(*names: str) -> Callable[[Function], Function]:
    """Register the kernel of these arithmetics. One that the other kernels give needs none."""
    assert set(names) <= set(arithmetic_names()), names

    def register(function: Function) -> Function:
        _exact_kernels.update(dict.fromkeys(names, function))
        return function

    return register


def plan_job(job: Job, target: Target) -> Compute:
    if job.arithmetic and job.arithmetic.name in _exact_kernels:
        return _exact_kernels[job.arithmetic.name](job, target)
    if job.op.kind in _fast_paths and (compute := _fast_paths[job.op.kind](job, target)):
        return compute
    assert not job.epilogue.stages, f"no kernel applies {job.epilogue.stages} to {job.op.kind}"
    return _plan_reference(job.op)


def _plan_reference(node: Node) -> Compute:
    """Dequantize, call the node's reference kernel, and quantize."""
    if node.kind not in _reference_kernels:
        raise UnsupportedError(
            f"the simulator has no kernel for {node.kind}; register one with "
            "@vx.sim.kernel, or use backend 'driver'"
        )
    entry = _reference_kernels[node.kind]
    keywords = _keywords(entry.function, node)
    if _needs_no_conversion(node, entry.moves_data):
        return _as_it_is(entry.function, keywords, node.output.spec)
    unscaled = _unscaled_values(node) if entry.moves_data else set()

    def compute(*centred: Array | None) -> list[Array | None]:
        arguments = [
            array
            if array is None or value is None or value in unscaled
            else to_real(array, value.spec)
            for array, value in zip(centred, node.inputs, strict=True)
        ]
        results = entry.function(*arguments, **keywords)
        results = results if isinstance(results, tuple | list) else [results]
        return [
            _centred_result(result, value, value in unscaled) if value else None
            for result, value in zip(results, node.outputs, strict=True)
        ]

    return compute


def _needs_no_conversion(node: Node, moves_data: bool) -> bool:
    """Floats, and plain integers that only move. That saves time in a model of many small ops."""
    specs = [value.spec for value in (*node.inputs, *node.outputs) if value]
    if len(node.outputs) > 1 or any(spec.quantization for spec in specs):
        return False
    datatypes = {spec.datatype for spec in specs}
    return datatypes == {DataType.FLOAT32} or (moves_data and datatypes == {DataType.INT32})


def _as_it_is(function: Callable[..., Any], keywords: dict[str, Any], y: TensorSpec) -> Compute:
    dtype, shape = working_dtype(y), y.array_shape

    def compute(*centred: Array | None) -> Array:
        result = function(*centred, **keywords)
        (result,) = result if isinstance(result, tuple | list) else (result,)
        return np.asarray(result, dtype).reshape(shape)

    return compute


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


def _centred_result(result: Any, value: Value, unscaled: bool) -> Array:
    array = np.reshape(result, value.spec.array_shape)
    if unscaled:
        return array.astype(working_dtype(value.spec), copy=False)
    return from_real(array, value.spec)
