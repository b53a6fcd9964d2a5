"""Find where `Detector` can cut a model, so that the host decodes only the cells that pass."""

from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.errors import Error
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.tensor import Tensor
from vx._data.families import recognize
from vx._data.fitting import Size
from vx._data.heads import Candidates
from vx._data.preprocessing import working_size
from vx._data.samples import Sample, reencoded
from vx._formats.common.cut import Cut, cut_graph

_THRESHOLD, _COMPARED, _SAMPLES = 0.1, 10, 8
_PIXELS, _SCORE = 0.5, 0.01


def find_raw_head(floats: Graph, source: Graph, samples: Sequence[Sample]) -> tuple[str, ...]:
    """The results of the last layer at each stride, if vx's decoding of them equals the model's."""
    ir, size = IR.from_graph(floats)[0], working_size(floats)
    names = tuple(x.name for x in _last_grids(ir, size or (1, 1)))
    try:
        cut = cut_graph(floats, Cut(outputs=names))
        whole, raw = (recognize(graph, size, None, None, None) for graph in (floats, cut))
    except Error:
        return ()
    if whole.classes is None or len(cut.operations) == len(floats.operations):
        return ()
    compared = 0
    for sample in samples:
        feeds = list(map(reencoded, sample, source.inputs, floats.inputs))
        expected = whole.head.decode(floats(*feeds), _THRESHOLD)
        if expected.scores.size:
            if not _has_best_of(raw.head.decode(cut(*feeds), _THRESHOLD / 2), expected):
                return ()
            if (compared := compared + 1) == _SAMPLES:
                break
    return names if compared else ()


def _last_grids(ir: IR, size: Size) -> list[Tensor]:
    """In running order. A layer on a row of all the cells, as DFL has, makes no grid."""
    found, wanted = list[Tensor](), set(ir.outputs)
    for node in reversed(ir.nodes):
        if wanted.isdisjoint(node.outputs):
            continue
        x = node.output
        is_grid = x.spec.rank == 4 and abs(x.shape[0] / x.shape[1] - size[0] / size[1]) < 0.5
        if is_grid and (x in ir.outputs or isinstance(node.op, ops.Conv2d)):
            found.insert(0, x)
        else:
            wanted.update(node.inputs)
    return found


def _has_best_of(found: Candidates, expected: Candidates) -> bool:
    def rows(each: Candidates) -> np.ndarray:
        more = (x.reshape(len(x), -1) for x in (each.keypoints, each.coefficients) if x is not None)
        return np.column_stack([each.boxes, each.scores * _PIXELS / _SCORE, each.classes, *more])

    if not found.scores.size:
        return False
    ours, theirs = rows(found), rows(expected)[np.argsort(-expected.scores)[:_COMPARED]]
    is_alike = ours.shape[1] == theirs.shape[1]
    return is_alike and bool(abs(ours - theirs[:, None]).max(2).min(1).max() < _PIXELS)
