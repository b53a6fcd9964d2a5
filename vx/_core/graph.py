"""The graph that users build and run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeVar

import numpy as np
import numpy.typing as npt

from vx._core.builder import GraphBuilder
from vx._core.errors import GraphError, blame, enough_memory
from vx._core.exactness import LayerExactness
from vx._core.inference import resolve
from vx._core.metadata import Metadata
from vx._core.operation import Operation
from vx._core.order import ancestors
from vx._core.program import Executable, Program, Value
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array


@dataclass(frozen=True)
class Lowered:
    """A program, and the graph's tensors behind its inputs and outputs."""

    program: Program
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def buffers(self) -> dict[Value, Array]:
        """The arrays of the mapped tensors."""
        values = (*self.program.inputs, *self.program.outputs)
        pairs = zip(values, (*self.inputs, *self.outputs), strict=True)
        return {value: tensor._mapped for value, tensor in pairs if tensor._mapped is not None}


Builder = TypeVar("Builder", bound=GraphBuilder)


class GraphContext(Protocol):
    """What a graph needs of its `vx.Context`."""

    @property
    def backend(self) -> str: ...

    @property
    def target(self) -> str: ...

    def create_graph(self) -> Graph: ...

    def _compile(self, graph: Graph) -> tuple[Lowered, Executable]: ...

    def _compile_to_binary(self, graph: Graph) -> bytes: ...

    def _exactness(self, graph: Graph) -> tuple[LayerExactness, ...]: ...

    def _save(self, graph: Graph, path: Path) -> None: ...


class Graph(GraphBuilder):
    """Tensors and the ops between them: plain Python data until `compile()`.

    `Context.create_graph` and `vx.load` make one.
    """

    def __init__(self, context: GraphContext) -> None:
        super().__init__(context)
        self._compiled: tuple[Lowered, Executable] | None = None
        self._closed = False
        self._file: str | None = None
        """Where `vx.load` found it, for messages."""

    @property
    def operations(self) -> tuple[Operation, ...]:
        """The ops, in order of creation."""
        return tuple(self._operations)

    def reset_state(self) -> None:
        """Give every variable the value that it was created with."""
        with self._lock:
            for variable, data in self._initial_state.items():
                variable._data = data

    def compile(self) -> None:
        """Check the graph and prepare it for its backend. It cannot be edited afterwards."""
        self._compile()

    def compile_to_binary(self) -> bytes:
        """The graph as a network binary for the context's chip: the contents of a `.nb` file.

        It needs the driver backend. `vx.load` and `vx.ops.NBG` run the result.
        """
        with self._lock:
            self._check_open()
            return self.context._compile_to_binary(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph as a `.vx` or a `.tflite` file, whole or not at all.

        `vx.load` opens both. `.vx` holds any graph, and `.tflite` those whose ops TFLite has.
        """
        with self._lock:
            self._check_open()
            self.context._save(self, Path(path))

    def run(self) -> None:
        """Compute the outputs from the data in the inputs, compiling first if need be."""
        with self._lock:
            self._check_open()
            self._check_inputs_set()
            lowered, executable = self._compiled or self._compile()
            with enough_memory():
                results = executable.run([t._data for t in lowered.inputs if t._data is not None])
            for tensor, result in zip(lowered.outputs, results, strict=True):
                tensor._store(result)
            if self._carried:
                self._carry_state()

    def __call__(self, *inputs: npt.ArrayLike) -> tuple[Array, ...]:
        """Set every input, run, and return every output."""
        if len(inputs) != len(self._inputs):
            names = ", ".join(repr(tensor.name) for tensor in self._inputs)
            raise GraphError(
                f"the graph takes {len(self._inputs)} input(s) ({names}) but got {len(inputs)}"
            )
        with self._lock:
            for tensor, data in zip(self._inputs, inputs, strict=True):
                tensor.copy_data_to_tensor(data)
            self.run()
            return tuple(tensor.copy_data_from_tensor() for tensor in self._outputs)

    def exactness(self) -> tuple[LayerExactness, ...]:
        """How near the simulator comes to the context's target, for each layer in running order.

        The answer does not depend on the backend, and nothing is compiled or run.
        """
        with self._lock:
            self._check_open()
            return self.context._exactness(self)

    def close(self) -> None:
        """Free what the backend holds. Outputs stay readable."""
        with self._lock:
            compiled, self._compiled, self._closed = self._compiled, None, True
            if compiled:
                compiled[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _compile(self) -> tuple[Lowered, Executable]:
        with self._lock:
            self._check_open()
            if self._compiled is None:
                named = blame(self._file) if self._file else nullcontext()
                with enough_memory(), named, np.errstate(all="ignore"):  # extreme scales overflow
                    self._compiled = self.context._compile(self)
            return self._compiled

    def _before_apply(self, inputs: Sequence[Tensor]) -> None:
        pending = [x for x in inputs if not (x._shape_known or x.is_placeholder)]
        for earlier in ancestors(self, pending) if pending else ():
            resolve(earlier)

    def _add(
        self,
        op: Operation,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inferred: Sequence[TensorSpec],
    ) -> None:
        op.clone(self).bind_inputs(inputs).bind_outputs(outputs)

    def _carry_state(self) -> None:
        updates = [update._data for update in self._carried.values()]
        for (variable, update), data in zip(self._carried.items(), updates, strict=True):
            variable._data = data if update._mapped is None else update._mapped.copy()

    def _check_inputs_set(self) -> None:
        for tensor in self._inputs:
            if tensor._data is None:
                reader = next((op for op in self._operations if tensor in op.inputs), None)
                cause = f"{tensor} was never set; call copy_data_to_tensor() before run()"
                raise GraphError(f"{reader}: {cause}" if reader else cause)

    def _check_open(self) -> None:
        if self._closed:
            raise GraphError("the graph is closed; create or load it again")

    def _check_editable(self) -> None:
        self._check_open()
        if self._compiled:
            raise GraphError("the graph is compiled and cannot change; build a new one")

    def _check_mappable(self) -> None:
        self._check_open()
        if self._compiled:
            raise GraphError("the graph is compiled; call map() before compile() or the first run")


# For the rest of vx. As methods, these would be public.


def initial_state(graph: GraphBuilder) -> Mapping[Tensor, Array]:
    """The first value of each variable."""
    return graph._initial_state


def start_from(graph: GraphBuilder, variable: Tensor, data: Array) -> None:
    graph._initial_state[variable] = variable._data = data


def carried_state(graph: GraphBuilder) -> Mapping[Tensor, Tensor]:
    """The tensor that updates each variable."""
    return graph._carried


def metadata_of(graph: GraphBuilder) -> Metadata:
    return graph._metadata


def with_metadata(graph: Builder, metadata: Metadata) -> Builder:
    graph._metadata = metadata
    return graph


def name_file(graph: Graph, path: str) -> None:
    """Put `path` in front of the errors that compiling raises."""
    graph._file = path


def check_open(graph: Graph) -> None:
    graph._check_open()
