"""The table of converters, and what each of them receives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vx._core.errors import GraphError
from vx._formats.common.movement import transpose
from vx._formats.common.refusals import choose, expect
from vx._formats.common.table import Converters
from vx._formats.common.values import Expr, rank_of, static
from vx._formats.paddle.program import OpDesc, numpy_dtype

Values: TypeAlias = Expr | Sequence[Expr]
Results: TypeAlias = Mapping[str, Values]
Converter: TypeAlias = Callable[["Call"], Values | Results]
"""Gives the op's main output, or its outputs by name.

Its docstring, if it has one, gives its limits in the table of supported ops.
"""
Item = TypeVar("Item")

CONVERTERS = Converters[Converter]()
converts = CONVERTERS.converts


@dataclass(frozen=True)
class Call:
    """An op with its inputs' values. `call["X"]` is an input that has to be there."""

    node: OpDesc
    read: Callable[[str], Expr]

    @property
    def op(self) -> str:
        return self.node.op

    def __getitem__(self, slot: str) -> Expr:
        return self.several(slot)[0]

    def optional(self, slot: str) -> Expr | None:
        return self[slot] if self.node.inputs.get(slot) else None

    def several(self, slot: str) -> list[Expr]:
        """An input that is a list of at least one tensor."""
        if names := self.node.inputs.get(slot):
            return [self.read(name) for name in names]
        raise GraphError(f"it has no input {slot}")

    def flag(self, name: str, default: bool) -> bool:
        return self._attribute(name, bool, default)

    def integer(self, name: str, default: int | None = None) -> int:
        return self._attribute(name, int, default)

    def real(self, name: str, default: float | None = None) -> float:
        return self._attribute(name, float, default)

    def text(self, name: str, default: str | None = None) -> str:
        return self._attribute(name, str, default)

    def _attribute(self, name: str, kind: type[Item], default: Item | None) -> Item:
        """An attribute of this kind. Without a default it has to be there."""
        return expect(f"attribute {name}", self.node.attributes.get(name, default), kind)

    def numbers(self, *names: str) -> list[Any]:
        """A setting that may be a tensor, a list of tensors or an attribute: the first given."""
        for name in names:
            if self.node.inputs.get(name):
                arrays = [static(x, name) for x in self.several(name)]
                return [item for array in arrays for item in array.ravel().tolist()]
            if (value := self.node.attributes.get(name)) not in (None, []):
                items = value if isinstance(value, list) else [value]
                return [expect(f"value in attribute {name}", item, float) for item in items]
        return []

    def ints(self, *names: str) -> list[int]:
        return [int(number) for number in self.numbers(*names)]

    def number(self, *names: str, default: float | None = None) -> Any:
        found = self.numbers(*names)
        return found[0] if found else self.real(names[-1], default)

    def axis(self, *names: str, default: int | None = None) -> int:
        return int(self.number(*names, "axis", default=default))

    def dtype(self, name: str = "dtype", default: Any = np.float32) -> np.dtype[Any]:
        is_named = isinstance(self.node.attributes.get(name), str)
        given = self.text(name) if is_named else self.integer(name, -1)
        is_unset = given == -1 or str(given).lower().startswith("undefined")
        return np.dtype(default) if is_unset else numpy_dtype(given)

    def choice(self, name: str, choices: Mapping[str, Item], default: str | None = None) -> Item:
        return choose(name, self.text(name, default), choices)

    @property
    def is_channels_last(self) -> bool:
        layout = self.text("data_layout", self.text("data_format", "NCHW"))
        return layout in ("NLC", "NHWC", "NDHWC")

    def channels_first(self, slot: str = "X") -> Expr:
        x = self[slot]
        if rank_of(x) < 2:
            raise GraphError(f"its input has rank {rank_of(x)}, and so no channels")
        last = rank_of(x) - 1
        return transpose(x, [0, last, *range(1, last)]) if self.is_channels_last else x

    def in_own_layout(self, y: Expr) -> Expr:
        """Undo `channels_first`."""
        return transpose(y, [0, *range(2, rank_of(y)), 1]) if self.is_channels_last else y
