"""Checks and axis arithmetic that ops share."""

import math
from collections.abc import Sequence
from typing import TypeVar

from vx._core.errors import GraphError
from vx._core.spec import TensorSpec
from vx._core.types import Perm, Shape, invert

Item = TypeVar("Item")


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise GraphError(complaint)


def require_rank(name: str, spec: TensorSpec, rank: int, axes: str) -> None:
    require(spec.rank == rank, f"input {name!r} has rank {spec.rank}; give it {rank} axes, {axes}")


def require_sizes(name: str, sizes: Sequence[int], count: int, least: int) -> None:
    require(len(sizes) == count, f"{name} has {len(sizes)} entries; give {count}, innermost first")
    require(min(sizes, default=least) >= least, f"{name} is {sizes}; give {least} or more in each")


def require_per_axis(name: str, values: Sequence[object], x: TensorSpec) -> None:
    require(
        len(values) == x.rank,
        f"{name} has {len(values)} entries but input 'x' has rank {x.rank}; "
        "give one per axis, innermost first",
    )


def resolve_axis(axis: int, rank: int) -> int:
    """A negative axis counts back from the outermost."""
    require(
        -rank <= axis < rank,
        f"axis {axis} does not exist at rank {rank}; axes count from 0, innermost first",
    )
    return axis % rank


def resolve_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(sorted({resolve_axis(axis, rank) for axis in axes}))


def broadcast_shape(*specs: TensorSpec) -> Shape:
    """NumPy's broadcasting: shapes line up at the innermost axis."""
    shape = []
    for axis in range(max(spec.rank for spec in specs)):
        sizes = {spec.shape[axis] for spec in specs if axis < spec.rank} - {1}
        require(
            len(sizes) <= 1,
            f"the inputs differ on axis {axis} ({sorted(sizes)}); make the sizes equal, or 1",
        )
        shape.append(max(sizes, default=1))
    return tuple(shape)


def permute_list(values: Sequence[Item], perm: Perm) -> tuple[Item, ...]:
    """A per-axis list for data whose axis `i` has moved to `perm[i]`."""
    return tuple(values[axis] for axis in invert(perm))


def perm_without(perm: Perm, axes: Sequence[int]) -> Perm:
    """What is left of `perm` once `axes` are dropped."""
    kept = [place for axis, place in enumerate(perm) if axis not in axes]
    return tuple(sorted(kept).index(place) for place in kept)


def splice(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes`, which may be none, in place of `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def fold_around(shape: Shape, axis: int) -> Shape:
    """Three sizes: of all the axes inside `axis`, of that one, and of all those outside."""
    return (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def require_real(name: str, spec: TensorSpec) -> None:
    require(
        spec.datatype.is_float or spec.quantization,
        f"input {name!r} is plain {spec.datatype.value}; make it float or quantized",
    )
