"""Comparisons, and ops on booleans."""

from dataclasses import replace
from typing import ClassVar

from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import DataType, Shape
from vx.ops._checks import broadcast_shape
from vx.ops._pointwise import Binary, Pointwise, require_alike, require_booleans


class _Comparison(Binary):
    kind, member = "RELATIONAL_OPS", "relational_ops"
    relation: ClassVar[str]

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        require_alike([a, b])
        return TensorSpec(DataType.BOOL8, broadcast_shape(a, b))

    def nn_param(self) -> Params:
        return {"op": f"VSI_NN_RELATIONAL_OPS_{self.relation}"}


class Equal(_Comparison):
    """`a == b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "EQUAL"


class NotEqual(_Comparison):
    """`a != b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "NOT_EQUAL"


class Greater(_Comparison):
    """`a > b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "GREAT"


class GreaterOrEqual(_Comparison):
    """`a >= b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "GREAT_EQUAL"


class Less(_Comparison):
    """`a < b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "LESS"


class LessOrEqual(_Comparison):
    """`a <= b`, as bool. Shapes broadcast, as for `Add`."""

    relation = "LESS_EQUAL"


class _Connective(Binary):
    kind, member = "LOGICAL_OPS", "logical_ops"
    connective: ClassVar[str]

    def infer(self, a: TensorSpec, b: TensorSpec) -> Shape:
        require_booleans(a=a, b=b)
        return broadcast_shape(a, b)

    def nn_param(self) -> Params:
        return {"op": self.connective}


class LogicalAnd(_Connective):
    """`a and b`, on bool tensors. Shapes broadcast, as for `Add`."""

    connective = "VSI_NN_LOGICAL_AND"


class LogicalOr(_Connective):
    """`a or b`, on bool tensors. Shapes broadcast, as for `Add`."""

    connective = "VSI_NN_LOGICAL_OR"


class LogicalNot(Pointwise):
    """`not x`, on a bool tensor."""

    kind = "LOGICAL_NOT"

    def infer(self, x: TensorSpec) -> Shape:
        require_booleans(x=x)
        return x.shape


class Select(Pointwise):
    """`a` where the bool `condition` holds, and `b` elsewhere.

    Inputs: `condition`, `a`, `b`. All three shapes broadcast, as for `Add`.
    """

    kind = "SELECT"

    def infer(self, condition: TensorSpec, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        require_booleans(condition=condition)
        require_alike([a, b])
        return replace(a, shape=broadcast_shape(condition, a, b))
