"""What vx saves of a model beside its ops: its chip, its labels, and how it is fed."""

import re
from typing import Any

import numpy as np

from vx._backend import options_of
from vx._context import Context, prefer_target
from vx._core.camera import Camera
from vx._core.errors import Error, ModelError
from vx._core.graph import Graph, metadata_of
from vx._core.metadata import Metadata
from vx._core.recipe import Recipe
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._formats.common.fields import Value, field_of, items_of
from vx._formats.common.refusals import damaged
from vx._npu.chips import PER_CHANNEL_MODES
from vx._npu.predicates import real_range

_SIZE = r"([1-9]\d{0,4})x([1-9]\d{0,4})"
# A binary keeps only the end of a long name.
_CAMERA_INPUT = re.compile(rf"(?:\w* )?(\w+[: ]\d+x\d+\S*) (\S+) {_SIZE}")
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))


def describe(graph: Graph) -> dict[str, Any]:
    """The keys that a `.vx` file has in its header, and a TFLite file in its metadata."""
    metadata, names = metadata_of(graph), {x.name for x in graph.inputs}
    recipes = {
        name: describe_recipe(each) for name, each in metadata.recipes.items() if name in names
    }
    stated = {key: x for key, x in vars(metadata).items() if not key.startswith("binar")}
    for key in ("raw_head", "input_values"):  # which few models have
        if not stated[key]:
            del stated[key]
    return {
        "target": graph.context.target,
        "per_channel": options_of(graph).target.per_channel,
        "metadata": {**stated, "recipes": recipes},
    }


def describe_recipe(recipe: Recipe) -> dict[str, Any]:
    stated = {name: list(x) if isinstance(x, tuple) else x for name, x in vars(recipe).items()}
    return {**stated, "camera": recipe.camera and str(recipe.camera)}


def saved_context(description: Any, context: Context) -> Context:
    """`context`, with the saved chip and mode as its defaults."""
    target, mode = field_of(description, "target", str), _optional(description, "per_channel", str)
    if mode not in (None, *PER_CHANNEL_MODES):
        raise damaged(f"there is no mode {mode!r}")
    return prefer_target(context, target, mode)


def read_metadata(description: Any) -> Metadata:
    if (entry := _optional(description, "metadata", dict)) is None:
        return Metadata()
    recipes = _optional(entry, "recipes", dict) or {}
    values = _optional(entry, "input_values", dict) or {}
    return Metadata(
        labels=tuple(items_of(entry, "labels", str)),
        task=field_of(entry, "task", str),
        keypoints=tuple(items_of(entry, "keypoints", int)),
        end_to_end=field_of(entry, "end_to_end", bool),
        rearranged=_optional_items(entry, "rearranged", str) or (),
        recipes={name: _read_recipe(field_of(recipes, name, dict)) for name in recipes},
        family=_optional(entry, "family", str) or "",
        anchors=_optional_items(entry, "anchors", float) or (),
        raw_head=_optional_items(entry, "raw_head", str) or (),
        has_own_labels=bool(_optional(entry, "has_own_labels", bool)),
        input_values={name: tuple(items_of(values, name, float)) for name in values},
    )


def _read_recipe(entry: dict[str, Any]) -> Recipe:
    camera, size = _optional(entry, "camera", str), _optional_items(entry, "size", int) or ()
    if len(size) != (0 if camera is None else 2) or not all(0 < side < 2**17 for side in size):
        raise damaged("a camera and its size do not go together")
    try:
        return Recipe(
            _optional_items(entry, "mean", float),
            _optional_items(entry, "std", float),
            _optional(entry, "fit", str),
            _optional(entry, "bgr", bool),
            None if camera is None else Camera.parse(camera),
            (size[0], size[1]) if size else None,
            field_of(entry, "is_calibrated", bool),
        )
    except ModelError:
        raise
    except Error as error:
        raise damaged(str(error).partition(";")[0]) from None


def _optional(entry: dict[str, Any], key: str, kind: type[Value]) -> Value | None:
    return None if entry.get(key) is None else field_of(entry, key, kind)


def _optional_items(entry: dict[str, Any], key: str, kind: type[Value]) -> tuple[Value, ...] | None:
    return None if entry.get(key) is None else tuple(items_of(entry, key, kind)) or None


def camera_input_name(recipe: Recipe) -> str:
    """A name that holds the recipe, since a network binary has no other place for it."""
    assert recipe.size
    return f"camera {recipe.camera} {recipe.fit} {recipe.size[0]}x{recipe.size[1]}"


def recipes_of_bare_inputs(graph: Graph) -> dict[str, Recipe]:
    """What the inputs themselves tell, in a file that holds no recipes."""
    return {
        x.name: _camera_recipe(x) or Recipe(is_calibrated=_is_odd(x.spec)) for x in graph.inputs
    }


def _camera_recipe(x: Tensor) -> Recipe | None:
    if not (match := _CAMERA_INPUT.fullmatch(x.name)):
        return None
    try:
        size = int(match[3]), int(match[4])
        return Recipe(fit=match[2], camera=Camera.parse(match[1]), size=size)
    except Error:  # a name that only looks like one of ours
        return None


def _is_odd(spec: TensorSpec) -> bool:
    """Whether it has a range that no usual scaling of pixels gives, as a calibrated one has."""
    ends = real_range(spec)
    is_usual = any(np.allclose(ends, usual, 0, 1.01 * spec.scale) for usual in _USUAL_RANGES)
    return spec.quantization is not None and not is_usual
