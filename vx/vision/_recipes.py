"""The defaults of each family of detectors, and the recipe that a model is saved with."""

from dataclasses import replace

import numpy as np
import numpy.typing as npt

from vx._core.errors import Error
from vx._core.graph import Graph, metadata_of
from vx._core.metadata import Metadata
from vx._core.recipe import Recipe
from vx._data.families import AmbiguousDetector, recognize
from vx._data.labels import Labels, choose_labels, count_scores
from vx._data.preprocessing import (
    Preprocessing,
    check_scaling,
    picture_inputs,
    working_size,
)

_YOLO = Recipe((0.0,), (255.0,), "letterbox", False)
_RECIPES = {
    "yolox": Recipe((0.0,), (1.0,), "corner", True),
    "darknet": Recipe((0.0,), (255.0,), "stretch", False),
    "ssd": Recipe((127.5,), (127.5,), "stretch", False),
}


def preprocessing_of(graph: Graph, given: Recipe, family: str | None = None) -> Preprocessing:
    """For the model's first picture input, with its family's defaults if it is a detector."""
    x = (picture_inputs(graph) or graph.inputs)[0]
    family = family or find_family(graph)
    if not family:
        return Preprocessing.of(graph, x, given)
    recipe, defaults = (
        metadata_of(graph).recipe(x.name).agreeing(given),
        _RECIPES.get(family, _YOLO),
    )
    if x.spec.dtype.itemsize == 1 and not recipe.is_calibrated:  # its bytes are pixels
        defaults = replace(defaults, mean=None, std=None)
    return Preprocessing(x.spec, recipe.or_else(defaults), is_smooth=False)


def find_family(graph: Graph) -> str | None:
    """None for a model that is no detector, or whose family only the user can tell."""
    try:
        return (
            metadata_of(graph).family
            or recognize(graph, working_size(graph), None, None, None).family
        )
    except Error:
        return None


def describe_feeding(
    graph: Graph,
    given: Recipe,
    labels: Labels | None,
    family: str | None,
    anchors: npt.ArrayLike | None,
    takes_pictures: bool,
) -> Metadata:
    """The model's metadata, with all that the user and the defaults say of how it is fed.

    Of a model that only arrays have fed, nothing is assumed.
    """
    metadata, size = metadata_of(graph), working_size(graph)
    found, has_defaults = None, True
    try:
        found = recognize(graph, size, family, None, anchors)
    except Error as error:
        if family or anchors is not None:
            raise
        has_defaults = not isinstance(error, AmbiguousDetector)  # its family will bring them
    if found:
        priors = metadata.anchors if anchors is None else tuple(map(float, np.ravel(anchors)))
        metadata = replace(metadata, family=found.family, anchors=priors)
    if labels is not None:
        names = choose_labels(labels, graph, found.label_count if found else count_scores(graph))
        listed = tuple(names.get(index, "") for index in range(max(names, default=-1) + 1))
        metadata = replace(metadata, labels=listed, has_own_labels=True)
    if given != Recipe() and not picture_inputs(graph):
        raise Error(
            "mean, std, fit and bgr are for pictures, and the model takes none; leave them out"
        )
    if not (picture_inputs(graph) and (takes_pictures or given != Recipe())):
        return metadata
    recipe = preprocessing_of(graph, given, metadata.family).recipe
    if not has_defaults:
        recipe = metadata.recipe(graph.inputs[0].name).agreeing(given)
    check_scaling(recipe)
    return replace(metadata, recipes={x.name: recipe for x in picture_inputs(graph)})
