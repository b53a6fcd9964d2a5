"""The graph that users build and run."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ParamSpec, Self, TypeVar

import numpy as np
import numpy.typing as npt

from vx._core.backend import Executable
from vx._core.errors import GraphError, blame, out_of_memory
from vx._core.exactness import LayerExactness
from vx._core.operation import Operation
from vx._core.program import Program, Value
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Placeholder, Tensor
from vx._core.types import Array, DataType, TensorAttribute

if TYPE_CHECKING:
    from vx._context import Context

Arguments = ParamSpec("Arguments")
Op = TypeVar("Op", bound=Operation)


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


class Graph:
    """Tensors and the ops between them: plain Python data until `compile()`.

    `Context.create_graph` and `vx.load` make one.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self._tensors: list[Tensor] = []
        self._operations: list[Operation] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self._initial_state: dict[Tensor, Array] = {}
        self._carried: dict[Tensor, Tensor] = {}
        self._compiled: tuple[Lowered, Executable] | None = None
        self._closed = False
        self._file: str | None = None
        """Where `vx.load` found it, for messages."""
        self._for_driver = True
        """False where the graph only folds constants, and may use types that no driver takes."""
        self._lock = threading.RLock()

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self._outputs)

    @property
    def operations(self) -> tuple[Operation, ...]:
        """The ops, in order of creation."""
        return tuple(self._operations)

    def create_tensor(
        self, spec: TensorSpec, data: npt.ArrayLike | None = None, *, name: str = ""
    ) -> Tensor:
        """Add a tensor. `data` is a constant's contents, or an input's or variable's first value.

        A transient spec with data makes a constant.
        """
        self._check_editable()
        if not isinstance(spec, TensorSpec):
            raise GraphError(f"create_tensor() takes a vx.TensorSpec, not {type(spec).__name__}")
        if data is not None and spec.attr is TensorAttribute.TRANSIENT:
            spec = replace(spec, attr=TensorAttribute.CONSTANT)
        tensor = Tensor(self, spec, name or f"t{len(self._tensors)}")
        if data is not None:
            tensor.copy_data_to_tensor(data)
        self._tensors.append(tensor)
        if spec.attr is TensorAttribute.INPUT:
            self._inputs.append(tensor)
        elif spec.attr is TensorAttribute.OUTPUT:
            self._outputs.append(tensor)
        elif spec.attr is TensorAttribute.VARIABLE:
            if tensor._data is None:
                tensor._data = np.broadcast_to(spec.quantize(0), spec.array_shape)
            self._initial_state[tensor] = tensor._data
        return tensor

    def create_constant(
        self, data: Array | np.generic, quantization: Quantization | None = None, *, name: str = ""
    ) -> Tensor:
        """Add a constant with the type and the (reversed) shape of an array."""
        array = np.asarray(data)
        if array.dtype == np.float64:
            raise GraphError("a constant is float64, which the NPU lacks; use .astype(np.float32)")
        spec = TensorSpec(
            DataType(array.dtype.name), array.shape[::-1], TensorAttribute.CONSTANT, quantization
        )
        return self.create_tensor(spec, array, name=name)

    def create_tensor_placeholder(self) -> Tensor:
        """A stand-in for an omitted optional input or output."""
        return Placeholder(self)

    def create_operation(
        self, op: Callable[Arguments, Op], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Op:
        """Add an op of the class `op`, with no tensors bound yet."""
        if Operation not in getattr(op, "__mro__", ()):
            raise GraphError(f"create_operation() takes a class such as vx.ops.Pad, not {op!r}")
        return op(*args, **kwargs).clone(self)

    def mark_output(self, tensor: Tensor) -> Tensor:
        """Make a transient tensor, such as a result of the short form, the next output."""
        self._check_editable()
        self._check_owns(tensor)
        if tensor.spec.attr is not TensorAttribute.TRANSIENT or tensor.is_placeholder:
            raise GraphError(f"{tensor} cannot become an output; mark a transient tensor")
        if not tensor.spec.size:
            tensor._spec = replace(tensor.spec, shape=())
        tensor._spec = replace(tensor.spec, attr=TensorAttribute.OUTPUT)
        self._outputs.append(tensor)
        return tensor

    def carry(self, variable: Tensor, update: Tensor) -> None:
        """After each run, give the VARIABLE tensor `variable` the value of `update`."""
        self._check_editable()
        self._check_owns(variable)
        self._check_owns(update)
        if variable.spec.attr is not TensorAttribute.VARIABLE:
            raise GraphError(f"{variable} cannot keep state; make it a VARIABLE tensor")
        self._carried[variable] = update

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

    def run(self) -> None:
        """Compute the outputs from the data in the inputs, compiling first if need be."""
        with self._lock:
            self._check_open()
            self._check_inputs_set()
            lowered, executable = self._compiled or self._compile()
            try:
                results = executable.run([t._data for t in lowered.inputs if t._data is not None])
            except MemoryError as error:
                raise out_of_memory(error) from None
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
                try:
                    with named, np.errstate(all="ignore"):  # extreme scales overflow
                        self._compiled = self.context._compile(self)
                except MemoryError as error:
                    raise out_of_memory(error) from None
            return self._compiled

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

    def _check_owns(self, tensor: object) -> None:
        if not isinstance(tensor, Tensor):
            raise GraphError(f"expected a vx.Tensor, not {type(tensor).__name__}; create one first")
        if tensor.graph is not self:
            raise GraphError(f"{tensor} belongs to another graph; create it in this one")
