"""The ops with which models pick rows by a mask, in NumPy, where a shape may change each run.

A step is `[op, inputs, output, attributes]`. Opset 13 and later are meant.
"""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common.nms import NonMaxSuppression

_ZERO = np.zeros((), np.float32)


def _expand(x: Array, shape: Sequence[int]) -> Array:
    check_computable(full := np.broadcast_shapes(x.shape, tuple(shape)))
    return np.broadcast_to(x, full)


def _divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _pad(x: Array, pads: Array, value: Array | None = None, *, mode: str = "constant") -> Array:
    if mode != "constant":
        raise ValueError(f"its mode is {mode}")
    ends = pads.reshape(2, -1).T
    x = x[tuple(slice(max(-front, 0), min(back, 0) or None) for front, back in ends)]
    check_computable((x.shape + ends.clip(0).sum(1)).tolist())
    return np.pad(x, ends.clip(0), constant_values=0 if value is None else value.item())


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[at] for at, n in enumerate(shape)])


def _scatter(x: Array, indices: Array, updates: Array) -> Array:
    y = x.copy()
    y[tuple(np.moveaxis(indices, -1, 0))] = updates
    return y


def _slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    index = [slice(None)] * x.ndim
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        step = None if steps is None else steps[at]
        index[at if axes is None else axes[at]] = slice(start, end, step)
    return x[tuple(index)]


def _suppress(
    boxes: Array, scores: Array, *limits: Array | None, center_point_box: int = 0
) -> Array:
    given = dict(enumerate(limits))
    most, overlap, least = (
        default if (x := given.get(at)) is None else x.item()
        for at, default in enumerate((0, 0, -np.inf))
    )
    op = NonMaxSuppression(int(most), overlap, least, bool(center_point_box))
    (rows,) = op.compute(boxes, scores)
    return np.asarray(rows[rows[:, 0] >= 0], np.int64)


STEPS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda x, *, to: x.astype(to),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": lambda shape, *, value=_ZERO: _expand(value.reshape(()), shape),
    "Div": _divide,
    "Equal": np.equal,
    "Expand": _expand,
    "Gather": lambda x, indices, *, axis=0: x.take(indices, axis),
    "GatherND": lambda x, indices: x[tuple(np.moveaxis(indices, -1, 0))],
    "Identity": np.asarray,
    "Mul": np.multiply,
    "NonMaxSuppression": _suppress,
    "NonZero": lambda x: np.array(np.nonzero(x), np.int64),
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterND": _scatter,
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Slice": _slice,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Sub": np.subtract,
    "Transpose": lambda x, *, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel())),
    "Where": np.where,
}


def write_steps(steps: Sequence[Any], constants: Mapping[str, Array]) -> str:
    def describe(array: Array) -> dict[str, Any]:
        return {"array": [array.ravel().tolist(), array.dtype.name, array.shape]}

    return json.dumps([steps, list(constants.items())], default=describe)


def run_steps(text: str, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
    try:
        steps, constants = _read_steps(text)
        values = {"": None, **dict(constants), **feeds}
        with np.errstate(all="ignore"):
            for op, inputs, output, attributes in steps:
                values[output] = np.asarray(STEPS[op](*map(values.get, inputs), **attributes))
        return [np.asarray(values[name]) for name in names]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise GraphError(f"it fails on these inputs: {error}; try fallback='cpu'") from None


@functools.lru_cache(64)
def _read_steps(text: str) -> Any:
    def restore(entry: dict[str, Any]) -> Any:
        if "array" not in entry:
            return entry
        values, dtype, shape = entry["array"]
        return np.array(values, dtype).reshape(shape)

    return json.loads(text, object_hook=restore)
