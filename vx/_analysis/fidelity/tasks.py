"""Measure an output's error in the terms of its task.

Counting the answers that change would need hundreds of samples. So each measure is a smooth
estimate of that count, which a dozen samples settle, and which grows in step with the noise.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from vx import ops
from vx._core.ir import IR
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Array
from vx._data.heads import Candidates, Head
from vx.ops._suppression import intersection_over_union, suppress

_RIVALS = 5
_CHANGED = 0.17
"""The share of answers that an error of the margin's size changes, as fitted to four CNNs."""
_FOUND, _FAINT, _TRACE = 0.25, 0.1, 0.02  # scores of boxes
_SAME_BOX = 0.5
_MOST_BOXES = 100


class Loss(NamedTuple):
    """Of one sample: its sum over the decisions, and their number."""

    total: float
    decisions: float


def mean_loss(losses: Sequence[Loss]) -> float:
    """For one decision, over all the samples."""
    total, decisions = np.array(losses).sum(0)
    return float(total / max(decisions, 1e-30))


@dataclass(frozen=True)
class Measure(ABC):
    task: ClassVar[str]
    phrase: ClassVar[str]
    """What one minus the loss is, with places for it and its error."""
    allowed: ClassVar[float] = 0.1
    """The loss past which a result fails."""
    power: ClassVar[int] = 2
    """The power of the loss that grows as the noise's variance does."""
    doubt: ClassVar[float] = 0
    """The share by which the estimate may be off, apart from the samples' spread."""
    ample: ClassVar[float] = 0.4
    """The severity under which more accuracy is worth no time."""
    is_sparse: ClassVar[bool] = False
    """Whether a sample may hold nothing that it counts."""

    outputs: tuple[int, ...]
    """The places of the outputs that it judges."""
    is_guessed: bool = field(default=False, kw_only=True)
    """Whether the outputs may be for another task, so that the decibels must pass too."""

    def tensors(self, ir: IR) -> list[Tensor]:
        return [ir.outputs[place] for place in self.outputs]

    def replaces_decibels(self, made_by: str) -> bool:
        """Whether it judges that part of its outputs alone."""
        return not self.is_guessed

    def continuous(self) -> Self:
        """A form that a faint noise cannot make jump, for comparing such noises."""
        return self

    def severity(self, loss: float) -> float:
        """The noise's variance, as a multiple of what is allowed."""
        return float((loss / self.allowed) ** self.power)

    @abstractmethod
    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        """From the real values of `tensors`. `valid` marks the tokens that are no padding."""


class _OfLogits(Measure):
    """It judges what a last Softmax reads."""

    def tensors(self, ir: IR) -> list[Tensor]:
        return [logits_of(ir, y) for y in super().tensors(ir)]


@dataclass(frozen=True)
class SameTop(_OfLogits):
    """A class changes where the error between two logits passes their margin."""

    task, phrase = "classification", "keeps the top class on about {:.1%} ± {:.1%}"
    doubt = 0.25

    margin: float
    """The usual lead of the top class in a close call."""

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        ours, theirs = as_rows(actual[0], valid), as_rows(expected[0], valid)
        errors = np.take_along_axis(
            ours - theirs, np.argsort(-np.maximum(ours, theirs))[:, :_RIVALS], 1
        )
        rivals = errors.shape[1]
        between = abs(errors[:, None] - errors[..., None]).sum((1, 2)) / (rivals**2 - rivals)
        return _capped(_CHANGED * between / self.margin)


@dataclass(frozen=True)
class SameAnswers(_OfLogits):
    """The probability that moves between tags, or between places in a text."""

    task, phrase = "classification", "keeps about {:.1%} ± {:.1%} of its answers"
    is_sparse = True

    untagged: tuple[int, ...]
    """A tagger's commonest class, which would hide all the rest."""

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        logits = np.stack([as_rows(each[0], valid) for each in (actual, expected)])
        chances = np.exp(logits - logits.max(2, keepdims=True))
        kept = np.nan_to_num(chances / chances.sum(2, keepdims=True)).min(0)
        return Loss(float(len(kept) - kept.sum()), float(len(kept) - kept[:, self.untagged].sum()))


@dataclass(frozen=True)
class SameDecision(Measure):
    """For one probability. Its error is the share of all thresholds at which the answer changes."""

    task, phrase = "classification", "keeps the decision on about {:.1%} ± {:.1%}"
    allowed = 0.02

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        return _capped(abs(actual[0] - expected[0]).ravel())


@dataclass(frozen=True)
class Cosine(Measure):
    task, phrase, allowed, power = "embedding", "has a cosine of {:.4f} ± {:.4f}", 0.01, 1

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        ours, theirs = as_rows(actual[0], valid), as_rows(expected[0], valid)
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        return _capped(1 - (ours * theirs).sum(1) / np.maximum(lengths, 1e-30))


@dataclass(frozen=True)
class SamePixels(Measure):
    """The background does not count, since it would hide all the rest."""

    task, phrase = (
        "segmentation",
        "keeps the class of {:.1%} ± {:.1%} of the pixels outside the background",
    )
    is_sparse = True

    axis: int
    background: int

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        ours, theirs = (classes_of(each[0], self.axis) for each in (actual, expected))
        counted = (ours != self.background) | (theirs != self.background)
        return Loss(float((ours != theirs).sum()), float(counted.sum()))


@dataclass(frozen=True)
class BoxesKept(Measure):
    """How far the boxes' scores fall, or rise from nothing. Confident boxes count more."""

    task, phrase = "detection", "keeps about {:.1%} ± {:.1%} of the boxes"
    is_sparse = True
    ample = 0.8  # what it loses first are faint boxes, and the confident ones stay

    head: Head
    is_selected: bool
    """Whether the model picks its own rows, the faintest of which any noise changes."""
    minds_classes: bool = True

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        ours, theirs = (self.head.decode(outputs, _TRACE) for outputs in (actual, expected))
        lost, invented = self._shortfall(theirs, ours), self._shortfall(ours, theirs)
        return Loss(lost.total + invented.total, lost.decisions + invented.decisions)

    def _shortfall(self, wanted: Candidates, found: Candidates) -> Loss:
        """By how much the best match of each wanted box scores lower."""
        clear = np.flatnonzero(wanted.scores > _FAINT)
        if not clear.size:
            return Loss(0, 0)
        boxes, scores, classes = (
            each[clear] for each in (wanted.boxes, wanted.scores, wanted.classes)
        )
        best = suppress(boxes.astype(np.float32), scores, _SAME_BOX, _MOST_BOXES, classes)
        is_match = intersection_over_union(boxes[best].T, found.boxes.T) >= _SAME_BOX
        if self.minds_classes:
            is_match &= classes[best, None] == found.classes
        gaps = scores[best] - (is_match * found.scores).max(1, initial=0)
        shares = gaps.clip(0) / scores[best]
        lost = shares * (1 + shares) / 2  # a small fall seldom crosses a threshold
        return Loss(float(lost @ scores[best]), float(scores[best].sum()))

    def continuous(self) -> Self:
        return replace(self, minds_classes=False)

    def replaces_decibels(self, made_by: str) -> bool:
        """It says little of the boxes' corners, and nothing of keypoints and masks."""
        return made_by == "Sigmoid" or self.is_selected

    def finds(self, outputs: Sequence[Array]) -> bool:
        return bool(self.head.decode(outputs, _FOUND).scores.size)


def token_mask(inputs: Sequence[Array]) -> Array | None:
    """The input that marks padding: integers that are ones, and then zeros."""
    for x in inputs:
        is_binary = x.dtype.kind in "ib" and x.ndim == 2 and np.isin(x, (0, 1)).all()
        if is_binary and x[:, 0].all() and (np.diff(x.astype(int)) <= 0).all():
            return np.asarray(x.ravel() == 1)
    return None


def as_rows(real: Array, valid: Array | None) -> Array:
    rows = np.atleast_2d(np.squeeze(real)).astype(np.float64)
    return rows[valid] if valid is not None and len(valid) == len(rows) else rows


def unmoved(ir: IR, y: Tensor) -> Tensor:
    while (node := ir.producer(y)) and node.has(Trait.KEEPS_ORDER):
        y = node.input(0)
    return y


def logits_of(ir: IR, y: Tensor) -> Tensor:
    """What a last Softmax reads, or else `y`."""
    node = ir.producer(unmoved(ir, y))
    is_last = node and isinstance(node.op, ops.Softmax | ops.LogSoftmax)
    if node and is_last and _sizes(node.input(0)) == _sizes(y):
        return node.input(0) if node.output.shape[node.params["axis"]] == _sizes(y)[0] else y
    return y


def _sizes(x: Tensor) -> list[int]:
    return [size for size in x.shape if size > 1]


def classes_of(real: Array, axis: int) -> Array:
    return np.asarray(real.argmax(axis) if real.shape[axis] > 1 else real > 0.5, np.intp)


def _capped(losses: Array) -> Loss:
    return Loss(float(np.nan_to_num(losses, nan=1).clip(0, 1).sum()), len(losses))
