"""Measure how much of the outputs' error the rounding on each edge causes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from vx._analysis.fidelity.layer_errors import energy
from vx._analysis.fidelity.output_parts import find_parts, judged_tensors, matched_rows, sorted_axis
from vx._analysis.fidelity.tasks import Loss, Measure, mean_loss, token_mask
from vx._analysis.fidelity.verdict import SILENT_SCORE
from vx._core.graph import carried_state
from vx._core.ir import IR, OpNode
from vx._core.limits import GIB
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor, computed
from vx._core.types import Array
from vx._npu.work import count_macs
from vx._passes.simplify.fold_affine import channel_axis
from vx._quantize.build import Problem
from vx._quantize.clamps import Clamp, Clamps
from vx._quantize.encodings import Encodings
from vx._quantize.execute import Batches, Isolated, count_of, last_uses, walk
from vx._quantize.precision import Precision, Reader, float_operands
from vx._quantize.traits import is_stream, shares_encoding

_FEWEST_SAMPLES, _MOST_SAMPLES = 2, 8
_MOST_FRAMES = 256  # of a stream, whose errors build up
_WORK = 3e12  # MACs, for all the runs together
_MACS_A_VALUE = 100  # what the simulator spends on a value outside a product
_MEMORY = GIB
_GRAVE = 1
"""An edge this severe is tried in int16 too."""

_Disturb: TypeAlias = Callable[[OpNode, Batches], Batches]


class Sensitivity(NamedTuple):
    severity: float
    """The variance that the edge alone puts into the outputs, as a multiple of what passes."""
    in_int16: float
    """What is left of that in 16 bits, which only float32 removes."""


@dataclass(frozen=True)
class _Decibels(Measure):
    task, phrase, power = "", "", 1

    tensor: Tensor
    mask: Array
    goal: float
    sorted_axis: int | None

    def tensors(self, ir: IR) -> list[Tensor]:
        return [self.tensor]

    def severity(self, loss: float) -> float:
        return float(loss * 10 ** (self.goal / 10))

    def loss(self, actual: Sequence[Array], expected: Sequence[Array], valid: Array | None) -> Loss:
        wanted = np.nan_to_num(expected[0][self.mask].astype(np.float64), posinf=0, neginf=0)
        ours = matched_rows(actual[0], expected[0], self.sorted_axis)[self.mask]
        return Loss(float(np.square(ours - wanted).sum()), energy(wanted))


def list_readers(ir: IR, encodings: Encodings) -> dict[Reader, list[Tensor]]:
    """Each reader that gets values rounded to 8 bits, and those tensors."""
    types, found = encodings.precisions, dict[Reader, list[Tensor]]()
    for node in ir.nodes:
        rounded = [x for x in float_operands(node) if Precision.BYTE in (types[x], types[node])]
        if rounded and not (shares_encoding(node) and types[node] is Precision.BYTE):
            found[node] = rounded
    ends = (y for y in ir.interface if y.datatype.is_float and ir.producer(y))
    return found | {y: [y] for y in ends if types[y] is Precision.BYTE}


class Experiments:
    """Runs the float model with one edge rounded at a time, on a few samples."""

    def __init__(self, problem: Problem, measures: Sequence[Measure], goal: float) -> None:
        self._model = model = problem.model
        self._runners = {node: Isolated([node], problem.reference) for node in model.nodes}
        self._dying = last_uses(model)
        self._exact = _choose_samples(problem, measures)
        self._count = count_of(self._exact)
        for runner in self._runners.values():
            self._exact |= runner(self._exact, self._count)
        self._valid = [
            token_mask([self._exact[x][n] for x in model.inputs]) for n in range(self._count)
        ]
        every = [*(each.continuous() for each in measures), *self._in_decibels(measures, goal)]
        self._judged = [(measure, measure.tensors(model)) for measure in every]
        self._taps = {x for _, tensors in self._judged for x in tensors}

    def measure(
        self,
        readers: Mapping[Reader, Sequence[Tensor]],
        encodings: Encodings,
        weight_noise: Mapping[OpNode, Array],
        advance: Callable[[], object],
    ) -> dict[Reader, Sensitivity]:
        found = {}
        for reader, tensors in readers.items():
            narrow, wide = (
                {x: encodings.of(x, precision) for x in tensors}
                for precision in (Precision.BYTE, Precision.INT16)
            )
            noise = weight_noise.get(reader) if isinstance(reader, OpNode) else None
            severity = self._try(reader, narrow, noise)
            left = self._try(reader, wide, None) if severity > _GRAVE else 0
            found[reader] = Sensitivity(severity, min(left, severity))
            advance()
        return found

    def measure_clamps(self, clamps: Clamps, advance: Callable[[], object]) -> dict[OpNode, float]:
        """Without the mean of each channel's error, which the next layer's bias cancels."""
        found = {}
        for curve, clamp in clamps.items():
            x, y = self._exact[curve.input(0)], self._exact[curve.output]
            mean = (clamp(x) - y).mean((0, 1, 3, 4), keepdims=True)
            found[curve] = self._severity(self._run(curve, partial(_clamped, clamp, mean)))
            advance()
        return found

    def _try(
        self, reader: Reader, specs: Mapping[Tensor, TensorSpec], noise: Array | None
    ) -> float:
        generator = np.random.default_rng(0)

        def rounded(seen: Mapping[Tensor, Array]) -> Batches:
            return {x: spec.dequantize(spec.quantize(seen[x])) for x, spec in specs.items()}

        def disturb(node: OpNode, seen: Batches) -> Batches:
            if isinstance(reader, Tensor):
                results = self._runners[node](seen, count_of(seen))
                return results | rounded(results)
            seen = seen | rounded(seen)
            results = self._runners[node](seen, count_of(seen))
            if noise is not None:
                y = results[node.output]
                draws = generator.standard_normal(y.shape, np.float32)
                y += draws * noise.reshape(-1, *[1] * channel_axis(node))
            return {x: seen[x] for x in self._taps & specs.keys()} | results

        node = self._model.producer(reader) if isinstance(reader, Tensor) else reader
        return self._severity(self._run(node, disturb))

    def _run(self, node: OpNode | None, disturb: _Disturb) -> Batches:
        """The judged tensors, if `disturb` computes `node`. A stream's errors feed its state."""
        if not is_stream(self._model):
            return self._downstream(self._exact, {}, node, disturb)
        frames, state = list[Batches](), Batches()
        for n in range(self._count):
            exact = {x: batch[n : n + 1] for x, batch in self._exact.items()}
            changed = self._downstream(exact, state, node, disturb)
            state = {x: changed[y] for x, y in carried_state(self._model).items() if y in changed}
            frames.append({y: changed.get(y, exact[y]) for y in self._taps})
        return {y: np.concatenate([frame[y] for frame in frames]) for y in self._taps}

    def _downstream(
        self, exact: Batches, changed: Batches, first: OpNode | None, disturb: _Disturb
    ) -> Batches:
        count = count_of(exact)
        for node, runner in self._runners.items():
            if node is first or not changed.keys().isdisjoint(node.inputs):
                seen = {x: changed.get(x, exact[x]) for x in computed(node.inputs)}
                changed = changed | (disturb(node, seen) if node is first else runner(seen, count))
                for x in set(self._dying[node]) - self._taps:
                    changed.pop(x, None)
        return changed

    def _severity(self, changed: Batches) -> float:
        found = 0.0
        for measure, tensors in self._judged:
            if changed.keys().isdisjoint(tensors):
                continue
            losses = [
                measure.loss(
                    [changed.get(y, self._exact[y])[n] for y in tensors],
                    [self._exact[y][n] for y in tensors],
                    valid,
                )
                for n, valid in enumerate(self._valid)
            ]
            loss = mean_loss(losses)
            found += measure.severity(loss if loss < 1 else 1)  # and so for NaN
        return found

    def _in_decibels(self, measures: Sequence[Measure], goal: float) -> list[Measure]:
        """For the parts of the outputs that no task judges, and that are not silent."""
        model = self._model
        tasks = {model.outputs[place]: each for each in measures for place in each.outputs}
        return [
            _Decibels((), y, mask, goal, sorted_axis(y, model))
            for y in judged_tensors(model)
            for made_by, mask in find_parts(y, model).items()
            if not (y in tasks and tasks[y].replaces_decibels(made_by))
            if made_by != "Sigmoid" or self._exact[y][:, mask].max() > SILENT_SCORE
        ]


def _clamped(clamp: Clamp, mean_error: Array, curve: OpNode, seen: Batches) -> Batches:
    return {curve.output: clamp(seen[curve.input(0)]) - mean_error}


def _choose_samples(problem: Problem, measures: Sequence[Measure]) -> Batches:
    """As many as time and memory allow, and first those that hold the most to lose."""
    model, total = problem.model, count_of(problem.feeds)
    values = sum(y.spec.size for node in model.nodes for y in computed(node.outputs))
    work = (sum(map(count_macs, model.nodes)) + _MACS_A_VALUE * values) * model.node_count / 4
    most = min(
        _WORK / work, _MEMORY / (4 * values), _MOST_FRAMES if is_stream(model) else _MOST_SAMPLES
    )
    order = np.random.default_rng(0).permutation(total)
    if is_stream(model):
        order = np.arange(total)
    elif sparse := [each for each in measures if each.is_sparse]:
        *_, (_, live) = walk(model, problem.feeds, problem.reference)
        results = [[live[y][n] for y in sparse[0].tensors(model)] for n in order]
        counts = [sparse[0].loss(each, each, None).decisions for each in results]
        order = order[np.argsort(np.negative(counts), kind="stable")]
    chosen = order[: max(int(most), _FEWEST_SAMPLES)]
    return {x: batch[chosen] for x, batch in problem.feeds.items()}
