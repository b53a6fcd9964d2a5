"""Host ops that hold a run of ONNX nodes. A saved model needs no `onnx` package for them."""

import functools
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vx._core.errors import GraphError, UnsupportedError
from vx._core.operation import HostOp, ManyOutputs
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._formats.common.int64 import narrow
from vx._formats.common.optional import require_library
from vx._formats.common.selection import run_steps
from vx._formats.common.values import datatype_of


class Port(NamedTuple):
    """A value as ONNX has it."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class _Nodes(ManyOutputs, HostOp):
    takes: str
    gives: str
    """Each is a list of `Port`s, as JSON."""
    reason: str

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        if [x.size for x in inputs] != [np.prod(port.shape) for port in _ports(self.takes)]:
            raise GraphError(f"its inputs do not have the sizes of {self.takes}")
        return [TensorSpec(datatype_of(y.dtype), y.shape[::-1]) for y in _ports(self.gives)]

    def compute(self, *inputs: Array) -> Sequence[Array]:
        pairs, wanted = zip(_ports(self.takes), inputs, strict=True), _ports(self.gives)
        feeds = {x.name: array.astype(x.dtype, copy=False).reshape(x.shape) for x, array in pairs}
        results = self._run(feeds, [y.name for y in wanted])
        for y, result in zip(wanted, results, strict=True):
            if result.shape != y.shape:
                raise UnsupportedError(
                    f"{y.name!r} came out with the shape {result.shape}, where the model declares "
                    f"{y.shape}; vx needs it fixed, so cut the model before it"
                )
        return list(map(narrow, results))

    def _run(self, feeds: dict[str, Array], names: list[str]) -> Sequence[Array]:
        raise NotImplementedError


class Selection(_Nodes):
    """Nodes whose shapes depend on a NonZero, up to where they are fixed again, in NumPy."""

    steps: str

    def _run(self, feeds: dict[str, Array], names: list[str]) -> Sequence[Array]:
        return run_steps(self.steps, feeds, names)


class OnnxRuntime(_Nodes):
    """Nodes that vx cannot run, as an ONNX model."""

    selects = False

    model: bytes

    def _run(self, feeds: dict[str, Array], names: list[str]) -> Sequence[Array]:
        return run_model(self.model, feeds, names)


def run_model(model: bytes, feeds: dict[str, Array], names: list[str]) -> Sequence[Array]:
    session = _kept_session(model)
    try:
        return list(session.run(names, feeds))
    except Exception as error:  # noqa: BLE001  (its errors share no other base)
        raise GraphError(f"ONNX Runtime failed on these inputs: {_cause(error)}") from None


def open_session(model: bytes) -> Any:
    runtime = require_library("onnxruntime", "onnx", "a model's fallback to the CPU")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # Otherwise a file could name any other in the working folder as its weights.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    # Its threads would spin while the NPU's segment runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # noqa: BLE001
        raise UnsupportedError(f"ONNX Runtime refuses it: {_cause(error)}") from None


_kept_session = functools.lru_cache(256)(open_session)


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].split(" : ", 3)[-1]


@functools.lru_cache(1024)
def _ports(text: str) -> list[Port]:
    try:
        return [
            Port(str(name), np.dtype(str(dtype)).name, tuple(map(int, shape)))
            for name, dtype, shape in json.loads(text)
        ]
    except (ValueError, TypeError, OverflowError, RecursionError, SyntaxError):
        raise GraphError(f"{text!r:.60} is no list of names, types and shapes") from None
