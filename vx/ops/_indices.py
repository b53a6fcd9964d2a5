"""What the ops that take indices share."""

from vx._core.spec import TensorSpec
from vx._core.types import Shape
from vx.ops._checks import require


def require_indices(name: str, spec: TensorSpec) -> None:
    require(
        spec.datatype.is_integer and (spec.scale, spec.zero_point) == (1, 0),
        f"input {name!r} is {spec}; give it plain integers, such as int32",
    )


def split_coordinates(shape: Shape, indices: TensorSpec) -> tuple[Shape, Shape]:
    """The shape of one slice that `indices` names in a tensor of `shape`, and of their list."""
    require_indices("indices", indices)
    count, *positions = indices.shape if indices.rank > 1 else (1, *indices.shape)
    require(
        count <= len(shape),
        f"'indices' holds {count} coordinates, on its innermost axis, for shape {shape}; "
        f"give {len(shape)} at most",
    )
    return shape[: len(shape) - count], tuple(positions)
