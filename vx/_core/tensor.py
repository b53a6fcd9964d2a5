"""A tensor of a graph, and the checks on data that enters it."""

from __future__ import annotations

import mmap
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

from vx._core.errors import GraphError, blame, enough_memory
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType, Shape, TensorAttribute

if TYPE_CHECKING:
    from vx._core.builder import GraphBuilder


class Tensor:
    """An edge of a graph. `Graph.create_tensor` makes one, and so does applying an op."""

    def __init__(self, graph: GraphBuilder, spec: TensorSpec, name: str) -> None:
        self.graph = graph
        self.name = name
        self._spec = spec
        self._data: Array | None = None
        self._mapped: Array | None = None
        self._shape_known = spec.attr is not TensorAttribute.TRANSIENT

    @property
    def spec(self) -> TensorSpec:
        return self._spec

    @property
    def shape(self) -> Shape:
        """Sizes, innermost axis first. An inferred shape is filled in by `compile()` at latest."""
        return self._spec.shape

    @property
    def datatype(self) -> DataType:
        return self._spec.datatype

    @property
    def quantization(self) -> Quantization | None:
        return self._spec.quantization

    @property
    def is_const_tensor(self) -> bool:
        return self._spec.attr is TensorAttribute.CONSTANT

    @property
    def is_placeholder(self) -> bool:
        return isinstance(self, Placeholder)

    def copy_data_to_tensor(self, data: npt.ArrayLike) -> None:
        """Store a copy of `data`: an array of shape `spec.array_shape`, or a flat one."""
        with self.graph._lock, blame(self), enough_memory():
            if self._spec.attr in (TensorAttribute.TRANSIENT, TensorAttribute.OUTPUT):
                raise GraphError("only an op can write it; make it an INPUT to set it yourself")
            if self.is_const_tensor:
                self.graph._check_editable()
            self._store(checked_copy(data, self._spec))

    def copy_data_from_tensor(self) -> Array:
        """A copy of the stored values, of shape `spec.array_shape`."""
        with self.graph._lock, blame(self), enough_memory():
            if self._spec.attr is TensorAttribute.TRANSIENT:
                raise GraphError("it exists only inside the NPU; make it an OUTPUT to read it")
            if self._data is None:
                raise GraphError("it holds no data yet; set the inputs and call run() first")
            return self._data.copy()

    def map(self) -> Array:
        """The array that holds this input or output for good: write it, or read it, in place.

        Call it before the graph compiles. With the driver in this process, the NPU uses that
        very memory. Elsewhere, and in an older driver's network binaries, `run()` copies it.
        """
        with self.graph._lock, blame(self):
            if self._mapped is None:
                self._check_mappable()
                # The driver wants aligned memory, and a mapping starts on a page.
                size = self._spec.size
                memory = mmap.mmap(-1, size * self._spec.dtype.itemsize, access=mmap.ACCESS_COPY)
                array = np.frombuffer(memory, self._spec.dtype).reshape(self._spec.array_shape)
                if self._data is not None:
                    array[...] = self._data
                self._data = self._mapped = array
            return self._mapped.view()

    def _check_mappable(self) -> None:
        if self._spec.attr not in (TensorAttribute.INPUT, TensorAttribute.OUTPUT):
            raise GraphError("only inputs and outputs can be mapped")
        self.graph._check_mappable()
        if self.datatype.bits == 4 or self.datatype is DataType.BOOL8:
            raise GraphError(f"the NPU's {self.datatype.value} is not NumPy's; copy the data")

    def _store(self, array: Array) -> None:
        if self._mapped is None:
            self._data = array.reshape(self._spec.array_shape)
        elif array is not self._mapped:
            self._mapped[...] = array.reshape(self._spec.array_shape)

    def __str__(self) -> str:
        return f"{self._spec.attr.value} {self.name!r}"

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r}: {self._spec.attr.value} {self._spec}>"


class Placeholder(Tensor):
    """Stands for an omitted optional input or output."""

    def __init__(self, graph: GraphBuilder) -> None:
        super().__init__(graph, TensorSpec(DataType.FLOAT32), "placeholder")


class Dequantized(Tensor):
    """A float32 constant that keeps its integers, for an op that turns out to be quantized."""

    def __init__(self, graph: GraphBuilder, stored: Array, encoding: TensorSpec, name: str) -> None:
        spec = TensorSpec(DataType.FLOAT32, encoding.shape, TensorAttribute.CONSTANT)
        super().__init__(graph, spec, name)
        self.stored, self.encoding = stored, encoding
        self._data = encoding.dequantize(stored)
        graph._tensors.append(self)


def checked_copy(data: npt.ArrayLike, spec: TensorSpec) -> Array:
    """Copy `data` into an array that fits `spec`, or raise `GraphError`."""
    if isinstance(data, str | os.PathLike):
        raise GraphError("it takes an array, not a file's name; read the file, or use `vx run`")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise GraphError(f"the data is not rectangular: {error}") from None
    typed = isinstance(data, np.ndarray | np.generic)
    if typed and array.dtype.name != spec.dtype.name:
        quantize = spec.quantization and array.dtype.kind == "f"
        remedy = "tensor.spec.quantize(data)" if quantize else f"data.astype(np.{spec.dtype})"
        raise GraphError(f"it holds {spec.dtype} but the data is {array.dtype}; use {remedy}")
    if array.dtype.kind not in ("biuf" if spec.datatype.is_float else "biu"):
        raise GraphError(f"it holds {spec.dtype} but the data is {array.dtype}; convert the data")
    if (1, *array.shape) == spec.array_shape and array.shape != (spec.size,):
        raise GraphError(
            f"it takes an array of shape {spec.array_shape}; add a batch axis: data[None]"
        )
    if array.shape not in (spec.array_shape, (spec.size,)):
        mistake = (
            "is its shape the wrong way round" if array.shape == spec.shape else "does not fit"
        )
        raise GraphError(
            f"an array of shape {array.shape} {mistake}; vx lists axes innermost first and NumPy "
            f"outermost first, so shape {spec.shape} takes an array of shape {spec.array_shape}"
        )
    if spec.datatype.is_integer and (not typed or spec.datatype.bits == 4):
        least, most = spec.datatype.limits
        if int(array.min()) < least or int(array.max()) > most:
            raise GraphError(f"{spec.datatype.value} holds only {least} to {most}; clip the data")
    return np.array(array, spec.dtype, order="C").reshape(spec.array_shape)


def computed(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each of those that are neither constant nor omitted, once."""
    return [x for x in dict.fromkeys(tensors) if not (x.is_const_tensor or x.is_placeholder)]
