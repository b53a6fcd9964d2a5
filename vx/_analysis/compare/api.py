"""`vx.compare`: against another implementation, or against the model's source."""

import os
from collections.abc import Sequence
from typing import Unpack, overload

import numpy as np
import numpy.typing as npt

from vx._analysis.compare.implementations import (
    IMPLEMENTATIONS,
    Comparison,
    compare_implementations,
)
from vx._analysis.fidelity.recognition import NothingDetected, find_measures
from vx._analysis.fidelity.verdict import Fidelity, check_goal, measure_fidelity
from vx._analysis.models import ModelOptions, SourceOptions, open_graph, open_source
from vx._backend import SIMULATOR
from vx._context import Context
from vx._core.errors import UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of
from vx._core.recipe import Recipe
from vx._data.inputs import random_input
from vx._data.samples import Samples, read_samples


class _Options(SourceOptions, total=False):
    tolerance: float | None
    context: Context | None
    target: str | None
    progress: bool
    samples: Samples | None
    mean: Sequence[float] | float | None
    std: Sequence[float] | float | None
    fit: str | None
    bgr: bool | None
    goal: float | None
    cut_inputs: Sequence[str] | None
    cut_outputs: Sequence[str] | None


@overload
def compare(
    model: PathLike | Graph,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    against: str,
    **options: Unpack[_Options],
) -> Comparison: ...


@overload
def compare(
    model: PathLike | Graph,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    against: os.PathLike[str] | Graph,
    **options: Unpack[_Options],
) -> Fidelity: ...


def compare(
    model: PathLike | Graph,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    against: PathLike | Graph,
    tolerance: float | None = None,
    context: Context | None = None,
    target: str | None = None,
    progress: bool = False,
    samples: Samples | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    fit: str | None = None,
    bgr: bool | None = None,
    goal: float | None = None,
    cut_inputs: Sequence[str] | None = None,
    cut_outputs: Sequence[str] | None = None,
    **loading: Unpack[SourceOptions],
) -> Comparison | Fidelity:
    """Hold each layer of the simulator against "tflite", "onnxruntime", "driver" or a model.

    `inputs` has an array for each of the model's inputs; the default is seeded noise. A layer
    passes if, given the other side's inputs, it is at most `tolerance` steps from its output.
    The default is 1, but against the driver a layer that is claimed exact then fails at one step.

    Against the model that it was quantized from, a path or a graph, each output passes if it has a
    signal-to-noise ratio of `goal` dB, by default 10. `inputs` are then as that source takes them,
    and `samples` gives many, as for `vx.quantize`. Pictures are prepared as the model's file says.

    `cut_inputs` and `cut_outputs` are `vx.load`'s `inputs` and `outputs`. The result is what
    `vx compare --json` prints.
    """
    opening = ModelOptions(
        context=context, target=target, inputs=cut_inputs, outputs=cut_outputs, **loading
    )
    if isinstance(against, str) and against in IMPLEMENTATIONS:
        if any(option is not None for option in (samples, mean, std, fit, bgr, goal)):
            raise UnsupportedError(f"samples and a goal are for a source model, not for {against}")
        return compare_implementations(model, inputs, against, tolerance, progress, opening)
    if not (isinstance(against, Graph) or os.path.lexists(against)):
        raise UnsupportedError(
            f"cannot compare against {os.fspath(against)!r}; use one of "
            f"{', '.join(IMPLEMENTATIONS)}, or the path of the source model"
        )
    if tolerance is not None:
        raise UnsupportedError("a source model has no steps to count; give a goal in dB instead")
    check_goal(goal)
    source = open_source(against, **opening)
    if isinstance(model, Graph) or os.fspath(model).lower().endswith(".vx"):
        # Those were set as it was quantized.
        opening.update({"input_shapes": None, "input_values": None, "state": None})
    graph = open_graph(model, SIMULATOR, **opening)
    if samples is None and inputs is None:
        generator = np.random.default_rng(0)
        read = [tuple(random_input(x.spec, generator) for x in source.inputs)]
        notes = ["The inputs were noise; real ones say more."]
    else:
        given = [tuple(map(np.asarray, inputs or ()))] if samples is None else samples
        saved = metadata_of(graph)
        recipe = next(iter(saved.recipes.values()), Recipe()).agreeing(
            Recipe.of(mean, std, fit, bgr)
        )
        read, notes = read_samples(given, source, recipe, is_smooth=not saved.family)
    try:
        measures = find_measures(source, metadata_of(graph), read)
    except NothingDetected as error:
        measures, notes = [], [*notes, f"{str(error).capitalize()}."]
    report = measure_fidelity(graph, source, read, goal, measures, progress)
    report["notes"] += notes
    return report
