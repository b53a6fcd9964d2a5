"""Element types, tensor roles and data layouts, under TIM-VX's names."""

import enum
import functools
import re
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from vx._core.errors import GraphError

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
"""Sizes, innermost axis first: the reverse of a NumPy shape."""
Perm: TypeAlias = tuple[int, ...]
"""A transposition: axis `i` of the result is axis `perm[i]` of the source."""


class Choice(enum.Enum):
    """An enum that is also looked up by a member's name, in any case."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        for member in cls:
            if isinstance(value, str) and member.name.lower() == value.lower():
                return member
        names = ", ".join(member.name for member in cls)
        raise _BadChoice(f"{value!r} is not a {cls.__name__}; use one of {names}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class _BadChoice(GraphError, ValueError):
    """`enum` lets only a ValueError out of `_missing_` unchanged."""


class DataType(Choice):
    """How an element is stored. On the host a 4-bit element takes a whole byte."""

    INT4 = "int4"
    UINT4 = "uint4"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    BOOL8 = "bool"

    @classmethod
    def _missing_(cls, value: object) -> Self:
        is_numpys = isinstance(value, np.dtype) or np.generic in getattr(value, "__mro__", ())
        return cls(np.dtype(value).name) if is_numpys else super()._missing_(value)  # type: ignore[call-overload]

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of arrays that hold this type."""
        return np.dtype(self.value.replace("int4", "int8"))

    @functools.cached_property
    def bits(self) -> int:
        return 4 if self.value.endswith("int4") else 8 * self.dtype.itemsize

    @functools.cached_property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @functools.cached_property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @functools.cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        least = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        return least, least + (1 << self.bits) - 1


class TensorAttribute(Choice):
    """A tensor's role in its graph."""

    CONSTANT = "constant"
    TRANSIENT = "transient"
    VARIABLE = "variable"
    INPUT = "input"
    OUTPUT = "output"


class DataLayout(Choice):
    """The meaning of each axis, innermost first. NumPy's NHWC is CWHN, and NCHW is WHCN."""

    ANY = "ANY"
    WHCN = "WHCN"
    CWHN = "CWHN"
    WHIcOc = "WHIcOc"
    IcWHOc = "IcWHOc"
    OcIcWH = "OcIcWH"
    IcOcWH = "IcOcWH"
    WCN = "WCN"
    WIcOc = "WIcOc"
    WHDCN = "WHDCN"
    CWHDN = "CWHDN"
    WHDIcOc = "WHDIcOc"
    OcIcWHD = "OcIcWHD"


@functools.cache
def perm_between(source: DataLayout, target: DataLayout) -> Perm:
    """The transposition that turns data in layout `source` into layout `target`."""
    have, want = (re.findall("[A-Z]c?", layout.value) for layout in (source, target))
    if sorted(have) != sorted(want):
        raise GraphError(f"layout {source.name} does not apply; use an order of {target.name}")
    return tuple(have.index(axis) for axis in want)


def invert(perm: Perm) -> Perm:
    return tuple(perm.index(axis) for axis in range(len(perm)))
