"""Arithmetic on pairs of tensors."""

from vx.ops._pointwise import Binary


class Add(Binary):
    """`a + b`. Shapes broadcast, lined up at the innermost axis."""

    kind = "ADD"
