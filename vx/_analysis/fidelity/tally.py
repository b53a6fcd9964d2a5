"""Sum a task's measure over the samples, and say how sure the result is."""

from typing import TypedDict

import numpy as np

from vx._analysis.fidelity.tasks import Loss, Measure, mean_loss
from vx._analysis.fidelity.tracer import Tracer
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.tensor import Tensor
from vx._core.types import Array

_CAUTION = 1.5  # standard errors
_DOUBTFUL = 0.35  # past this share, more caution only wastes time


class TaskScore(TypedDict):
    task: str
    outputs: list[str]
    score: float
    """The share of the answers that stay, or the cosine."""
    error: float
    """Its standard error, from the spread between the samples."""
    least: float
    severity: float
    """The variance of the noise, as a multiple of what passes, if the score is on the high side."""
    text: str
    passed: bool


class Tally:
    def __init__(self, measure: Measure, ours: Tracer, theirs: Tracer) -> None:
        self.measure, self._losses = measure, list[Loss]()
        self._sides = [(tracer, _judged(measure, tracer)) for tracer in (ours, theirs)]

    def add(self, valid: Array | None) -> None:
        """From the tracers' latest run."""
        actual, expected = (
            [tracer.real(y).astype(np.float32) for y in ys] for tracer, ys in self._sides
        )
        self._losses.append(self.measure.loss(actual, expected, valid))

    @property
    def has_counted(self) -> bool:
        return any(count for _, count in self._losses)

    @property
    def loss(self) -> float:
        return mean_loss(self._losses)

    def score(self, source: Graph) -> TaskScore:
        measure, loss = self.measure, self.loss
        totals, counts = np.array(self._losses).T
        spread = np.square(totals - loss * counts).sum() / counts.sum() ** 2
        used = np.count_nonzero(counts)
        error = float(np.sqrt(spread * used / (used - 1))) if used > 1 else loss
        error = float(np.hypot(error, measure.doubt * loss))
        return {
            "task": measure.task,
            "outputs": [source.outputs[place].name for place in measure.outputs],
            "score": 1 - loss,
            "error": error,
            "least": 1 - measure.allowed,
            "severity": measure.severity(loss + _CAUTION * min(error, _DOUBTFUL * loss)),
            "text": measure.phrase.format(max(1 - loss, 0), error),
            "passed": loss <= measure.allowed,
        }


def _judged(measure: Measure, tracer: Tracer) -> list[Tensor]:
    ir, copies = IR.from_graph(tracer.graph)
    originals = {copy: tensor for tensor, copy in copies.items()}
    return [originals[y] for y in measure.tensors(ir)]
