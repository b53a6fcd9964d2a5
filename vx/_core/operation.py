"""The base classes of ops."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, dataclass_transform

from vx._core.arguments import check_option_names, field_types, normalize_fields
from vx._core.errors import GraphError, blame
from vx._core.inference import apply_op
from vx._core.origin import Origin
from vx._core.program import Params
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Range, Trait
from vx._core.types import Array, DataLayout, Perm, Shape, perm_between

if TYPE_CHECKING:
    from vx._core.builder import GraphBuilder

Operand: TypeAlias = Tensor | Array | None
"""In the short form an array becomes a constant, and None an omitted input."""
Destination: TypeAlias = Tensor | TensorSpec | Quantization | None
Inferred: TypeAlias = Shape | TensorSpec | list[Shape] | list[TensorSpec]


@dataclass
class _Place:
    """Where an op stands in a graph. It is the only part of an op that changes."""

    graph: GraphBuilder
    index: int
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)


@dataclass(frozen=True)
class NativeForm:
    """An op in the NPU's layout, and the transpositions that bring tensors to that layout."""

    op: Operation
    inputs: dict[int, Perm]
    outputs: Perm


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        # It takes a millisecond, and most ops have only the fields that they inherit.
        hints = inspect.get_annotations(cls).values()
        if len(cls.__bases__) > 1 or any("ClassVar" not in str(hint) for hint in hints):
            dataclass(frozen=True)(cls)

    if not TYPE_CHECKING:

        def __new__(cls, *_, **options):
            if options:
                check_option_names(cls, options)
            return super().__new__(cls)


class Operation(_Frozen):
    """A node of a graph. A subclass is a frozen dataclass whose fields are its parameters.

    Derive from `DirectMapOp` or `CompositeOp`. Ops are equal when their parameters are.
    """

    name: str = field(default="", kw_only=True, compare=False, repr=False)

    traits: ClassVar[Trait] = Trait.NONE
    """A subclass adds to those of its bases."""
    flat_beyond: ClassVar[Range | None] = None
    """The inputs of an activation past which its result no longer changes."""
    fixed_range: ClassVar[Range | None] = None
    """The range of its result, where that does not depend on its input's."""
    keeps_scale: ClassVar[bool] = False
    """Whether the first input's quantization suits the result, as when data only moves."""
    layout_inputs: ClassVar[tuple[int, ...]] = (0,)
    """The inputs that a `layout` or `input_layout` field describes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in cls.__bases__:
            cls.traits |= getattr(base, "traits", Trait.NONE)

    def __post_init__(self) -> None:
        normalize_fields(self)

    # What a subclass defines.

    def infer(self, *inputs: Any, **_: Any) -> Inferred:
        """Check the inputs' specs, in the NPU's layout, and describe the outputs.

        The signature declares the inputs: their names, and by a default of None which are
        optional. Return a shape where the output has the first input's type, a `TensorSpec`
        where it has not, and a list for several outputs. Raise `GraphError` on a misfit.
        """
        raise NotImplementedError(f"{type(self).__name__} must define infer()")

    def traits_in_use(self) -> Trait:
        """Its class's traits, and those that depend on its parameters."""
        return self.traits

    def clamp_bounds(self, *inputs: Tensor) -> Range | None:
        """The limits, if it only clamps its first input."""
        return None

    def with_constants(self, inputs: Sequence[Tensor]) -> Self:
        """The op that `infer` is asked of, where constant inputs stand in for parameters."""
        return self

    def accepts_shape(self, declared: Shape, inferred: Shape) -> bool:
        """Whether an output may be declared so. It is then reshaped, or cut off at the far end."""
        return all(a == b for a, b in zip_longest(declared, inferred, fillvalue=1))

    def check_outputs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Raise `GraphError` if the outputs' types do not go with the inputs'."""

    def permuted(self, perm: Perm) -> Self | None:
        """The same op for inputs whose axis `i` has moved to `perm[i]`, if there is one."""
        return None

    def permuted_output(self, perm: Perm) -> Perm:
        """Where the outputs' axes lie when `permuted(perm)` computes them."""
        return perm

    def native_form(self) -> NativeForm | None:
        """None if the op is in the NPU's layout, which is the default of its layout fields."""
        return self._native_form

    @functools.cached_property
    def _native_form(self) -> NativeForm | None:
        natives: dict[str, Any] = {}
        inputs: dict[int, Perm] = {}
        outputs: Perm = ()
        cls: type = type(self)
        for entry in dataclasses.fields(self):
            layout = getattr(self, entry.name)
            if field_types(cls)[entry.name] is not DataLayout:
                continue
            if layout in (entry.default, DataLayout.ANY):
                continue
            natives[entry.name] = entry.default
            perm = perm_between(layout, DataLayout(entry.default))
            if entry.name == "kernel_layout":
                inputs[1] = perm
            else:
                inputs |= dict.fromkeys(self.layout_inputs, perm)
                outputs = perm
        return NativeForm(replace(self, **natives), inputs, outputs) if natives else None

    # The long form.

    def bind_input(self, tensor: Tensor) -> Self:
        return self._bind(tensor, self._place.inputs)

    def bind_output(self, tensor: Tensor) -> Self:
        return self._bind(tensor, self._place.outputs)

    def bind_inputs(self, tensors: Iterable[Tensor]) -> Self:
        for tensor in tensors:
            self.bind_input(tensor)
        return self

    def bind_outputs(self, tensors: Iterable[Tensor]) -> Self:
        for tensor in tensors:
            self.bind_output(tensor)
        return self

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self._place.inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self._place.outputs)

    def clone(self, graph: GraphBuilder) -> Self:
        """An op of `graph` with the same parameters and no tensors bound."""
        graph._check_editable()
        clone = copy.copy(self)
        clone.__dict__["_placed"] = _Place(graph, len(graph._operations))
        graph._operations.append(clone)
        return clone

    # The short form.

    def __call__(self, *inputs: Operand, out: Destination = None) -> Tensor:
        """Add a clone of this op to the inputs' graph, and return its output.

        `out` is the output's quantization, its whole spec, or a tensor to write.
        """
        return self.apply(*inputs, out=[out])[0]

    def apply(self, *inputs: Operand, out: Sequence[Destination] = ()) -> tuple[Tensor, ...]:
        """The short form, for any number of outputs."""
        return apply_op(self, inputs, out)

    def __str__(self) -> str:
        return str(origin_of(self))

    @property
    def _place(self) -> _Place:
        place: _Place | None = self.__dict__.get("_placed")
        if place is None:
            raise GraphError(f"{self}: it is in no graph; make it with graph.create_operation()")
        return place

    def _bind(self, tensor: Tensor, bound: list[Tensor]) -> Self:
        with blame(self):
            self._place.graph._check_editable()
            self._place.graph._check_owns(tensor)
        bound.append(tensor)
        return self


def origin_of(op: Operation) -> Origin:
    """The op's class, and its name or else its place in its graph."""
    place = op.__dict__.get("_placed")
    return Origin(type(op).__name__, op.name or (f"op {place.index}" if place else ""))


class ManyOutputs(Operation):
    """Mixed into an op whose short form returns a tuple."""

    def __call__(  # type: ignore[override]
        self, *inputs: Operand, out: Sequence[Destination] = ()
    ) -> tuple[Tensor, ...]:
        return self.apply(*inputs, out=out)


class DirectMapOp(Operation):
    """An op that is one ovxlib op. Both backends receive the same `kind` and fields."""

    kind: ClassVar[str]
    """The op's name after `VSI_NN_OP_`."""
    member: ClassVar[str] = ""
    """Its member of the `nn_param` union, if it has parameters."""

    def nn_param(self, *inputs: Any, **_: Any) -> Params:
        """The fields to set. It receives as many of the inputs' specs as it names."""
        return {}

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        """For your own op in a form that ovxlib does not take: write `outputs` with other ops.

        Return whether it did. Raise `UnsupportedError` where no legal form exists.
        """
        return False


class CompositeOp(Operation):
    """An op made of other ops, which therefore needs no kernel."""

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Write `outputs` by applying other ops in the short form."""
        raise NotImplementedError(f"{type(self).__name__} must define expand()")


class HostOp(Operation):
    """An op that no NPU runs. On every backend it runs in NumPy, between the NPU's segments."""

    traits = Trait.NEEDS_PEAKS
    selects: ClassVar[bool] = True
    """Whether it picks or sorts rows, so that its inputs tell its error better than its outputs."""
    _classes: ClassVar[dict[str, type[HostOp]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        HostOp._classes[cls.__name__] = cls

    @staticmethod
    def of(kind: str, params: Params) -> HostOp:
        """The op that a program's host node stands for."""
        fields: dict[str, Any] = dict(params)
        return HostOp._classes[kind](**fields)

    def compute(self, *inputs: Any, **_: Any) -> Sequence[Array]:
        """Map the inputs' real values to the outputs'. An omitted input is None."""
        raise NotImplementedError(f"{type(self).__name__} must define compute()")
