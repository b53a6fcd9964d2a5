"""Tell what a model's outputs are for, from their structure and their values on the samples."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from vx import ops
from vx._analysis.fidelity.tasks import (
    BoxesKept,
    Cosine,
    Measure,
    SameAnswers,
    SameDecision,
    SamePixels,
    SameTop,
    as_rows,
    classes_of,
    logits_of,
    unmoved,
)
from vx._core.errors import Error
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.ir import IR
from vx._core.metadata import Metadata
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Array, DataType
from vx._data.families import recognize
from vx._data.preprocessing import is_image, working_size
from vx._data.samples import Sample, reencoded
from vx._passes.dequantize import as_graph, dequantized

_MOST_SAMPLES = 128
_FEWEST_SAMPLES = 8
_LONG_VECTOR = 64
_WIDEST_EMBEDDING = 4096  # a wider last layer is a vocabulary's
_CLOSE_CALLS = 0.4  # the share of the margins that tells how many are near zero
_PEAKED = 1.3  # how much further a logit's top lies from its median than its bottom does
_FEWEST_LETTERS = 24
_CLEAR_LEAD = 0.25  # as a share of the top's height over the median; that of noise is under 0.2
_BACKGROUND = 0.9
_CENTRED = 0.2
_LEAST_MAP = 256
_IDS = (DataType.INT32, DataType.INT64)


class NothingDetected(Error):
    pass


def find_measures(source: Graph, metadata: Metadata, samples: Sequence[Sample]) -> list[Measure]:
    """One for each output that has a task, or one for all of a detector's."""
    if len(samples) < _FEWEST_SAMPLES:
        return []
    floats, tapped, whole = (with_metadata(dequantized(source), metadata) for _ in range(3))
    detection = _detection_measure(as_graph(whole))
    if not detection:
        tapped.set_outputs([logits_of(tapped, y) if _is_rows(y) else y for y in tapped.outputs])
    with as_graph(tapped) as graph:
        feeds = (map(reencoded, each, source.inputs, graph.inputs) for each in samples)
        runs = (graph(*feed) for feed in feeds)
        if not detection:
            columns = zip(*islice(runs, _MOST_SAMPLES), strict=True)
            found = (_output_measure(floats, *column) for column in enumerate(columns))
            return list(filter(None, found))
        if any(map(detection.finds, runs)):
            return [detection]
    raise NothingDetected(
        f"the source detects nothing in these {len(samples)} samples, so they cannot show what it "
        "loses; give some with objects to find, and check --mean, --std and --bgr"
    )


def _detection_measure(floats: Graph) -> BoxesKept | None:
    try:
        found = recognize(floats, working_size(floats), None, None, None)
    except Error:
        return None
    return BoxesKept(tuple(range(len(floats.outputs))), found.head, found.classes is None)


def _output_measure(ir: IR, place: int, values: Sequence[Array]) -> Measure | None:
    y = ir.outputs[place]
    if not y.datatype.is_float or not np.isfinite(values[0]).all():
        return None
    if y.spec.size == 1:
        is_chance = 0 <= np.min(values) < 0.5 < np.max(values) <= 1
        return SameDecision((place,)) if is_chance else None
    return _rows_measure(ir, place, values) if _is_rows(y) else _map_measure(ir, place, values)


def _rows_measure(ir: IR, place: int, values: Sequence[Array]) -> Measure | None:
    y, rows = ir.outputs[place], np.concatenate([as_rows(each, None) for each in values])
    counts, is_sequence = np.bincount(rows.argmax(1)), len(rows) > len(values)
    head = _text_head_width(ir, y)
    is_narrow = 0 < head < _LONG_VECTOR
    if is_narrow and head != y.spec.size:  # for each token
        is_mostly_one = is_sequence and len(rows) / 2 < counts.max() < len(rows)
        untagged = (int(counts.argmax()),) if is_mostly_one else ()
        return SameAnswers((place,), untagged, is_guessed=True)
    ranked, maker = np.sort(rows), ir.producer(unmoved(ir, y))
    are_logits = (
        logits_of(ir, y) is not y
        or len(metadata_of(ir).labels) == rows.shape[1]
        or (maker and maker.has(Trait.LAYER) and _is_peaked(ranked, is_sequence))
    )
    if are_logits or is_narrow or head > _WIDEST_EMBEDDING:
        if is_sequence and counts.max() > _BACKGROUND * len(rows):
            return None  # anchors, whose background would hide the rest
        margins = np.sort(ranked[:, -1] - ranked[:, -2])[: math.ceil(_CLOSE_CALLS * len(rows))]
        margin = float(margins.mean())
        return SameTop((place,), margin, is_guessed=not are_logits) if margin else None
    is_embedding = rows.shape[1] >= _LONG_VECTOR and abs(rows.mean()) < _CENTRED * rows.std()
    return Cosine((place,)) if is_embedding else None


def _is_peaked(ranked: Array, is_sequence: bool) -> bool:
    """Whether the tops of these sorted rows stand out, as those of logits do."""
    width = ranked.shape[1]
    low, middle, second, top = ranked[:, [0, width // 2, -2, -1]].T
    rise = np.median(top - middle)
    if width >= _LONG_VECTOR:
        return bool(rise > _PEAKED * np.median(middle - low))
    # Such as a speech recognizer's letters, of which the unused lie far below.
    is_alphabet = is_sequence and width >= _FEWEST_LETTERS
    return is_alphabet and bool(np.median(top - second) > _CLEAR_LEAD * rise)


def _is_rows(y: Tensor) -> bool:
    """Whether it is a vector, or one for each token."""
    sizes = [size for size in y.shape if size > 1]
    if y.spec.rank > 3:  # a pooled map
        return len(sizes) == 1
    return y.shape[0] > 1 and len(sizes) <= 2


def _text_head_width(ir: IR, y: Tensor) -> int:
    """That of the dense layer that makes it from tokens, or else 0."""
    head = ir.producer(logits_of(ir, y))
    while head and head.has(Trait.SELECTS):
        head = ir.producer(head.input(0))
    width = head.output.shape[0] if head and isinstance(head.op, ops.FullyConnected) else 0
    return width if any(x.datatype in _IDS and x.spec.size > 1 for x in ir.inputs) else 0


def _map_measure(ir: IR, place: int, values: Sequence[Array]) -> SamePixels | None:
    """A map of classes has a picture's size, or a share of it, and is no picture itself."""
    y, shape = ir.outputs[place], values[0].shape
    if len(ir.outputs) > 1 or len(shape) != 4 or not is_image(ir.inputs[0].spec):
        return None
    axis = 1 if ir.inputs[0].spec.array_shape[1] <= 3 else 3
    maker = ir.producer(unmoved(ir, y))
    is_chance = maker and isinstance(maker.op, ops.Softmax | ops.Sigmoid)
    has_classes = is_chance if shape[axis] in (1, 3) else _is_dense(ir, shape, axis)
    if not has_classes or y.spec.size < _LEAST_MAP * shape[axis]:
        return None
    counts = np.bincount(np.concatenate([classes_of(each, axis).ravel() for each in values]))
    return SamePixels((place,), axis, int(counts.argmax())) if counts.max() < counts.sum() else None


def _is_dense(ir: IR, shape: Sequence[int], axis: int) -> bool:
    """Whether it has the input's own height and width, as features and heat maps do not."""
    return np.array_equal(np.delete(shape, axis), np.delete(ir.inputs[0].spec.array_shape, axis))
