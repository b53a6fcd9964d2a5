"""Hold each layer of a quantized model against the source's tensor that it stands for.

Where the tensors have kept their names, as vx's do, those decide. Other quantizers rename them, so
there a layer is held against the nearest tensor of its shape. Each channel may have a gain.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from vx._analysis.layers import LayerName
from vx._core.program import Program, Value
from vx._core.types import Array
from vx._npu.kinds import DATA_MOVEMENT

EXACT_DB = 200.0
"""Stands for no error at all, since JSON has no infinity."""
_FEWEST_TO_CENTRE = 8
MOST_PROBED = 16
_CHANNELS, _PLACES = 64, 64  # that are read of a tensor, in each sample
_FEWEST_FOR_A_GAIN = 32
_GREATEST_GAIN = 32
_MASKED = -1e9


class LayerError(LayerName):
    tensor: str
    type: str
    snr_db: float


class Probes:
    """Real values from the same places in all tensors of one shape, as (channels, places)."""

    def __init__(self) -> None:
        self._taken: defaultdict[Value, list[Array]] = defaultdict(list)

    def add(self, values: Mapping[Value, Array]) -> None:
        for value, stored in values.items():
            if len(self._taken[value]) < MOST_PROBED:
                self._taken[value].append(_probe(value, stored))

    def joined(self) -> dict[Value, Array]:
        return {value: np.concatenate(probes, 1) for value, probes in self._taken.items()}


def _probe(value: Value, stored: Array) -> Array:
    shape, generator = value.spec.shape, np.random.default_rng(0)
    is_image = len(shape) == 4
    rows = stored.reshape(shape[3], shape[2], -1)[0] if is_image else stored.reshape(1, -1)
    channels = generator.permutation(len(rows))[:_CHANNELS]
    count = min(_CHANNELS * _PLACES // len(channels), rows.shape[1])
    places = generator.choice(rows.shape[1], count, replace=False)
    return np.nan_to_num(value.spec.dequantize(rows[channels[:, None], places]), posinf=0, neginf=0)


def layer_errors(
    program: Program, ours: Probes, theirs: Probes, skipped: Collection[str]
) -> list[LayerError]:
    actual, expected = ours.joined(), theirs.joined()
    has_names = len({x.name for x in actual} & {x.name for x in expected}) > len(actual) / 2

    def key(value: Value) -> tuple[object, ...]:
        return value.spec.shape, has_names and value.name

    matches = defaultdict(list)
    for source, probes in expected.items():
        matches[key(source)].append(probes)
    rows: dict[str, LayerError] = {}
    for node in program.nodes:
        value, origin = node.outputs[0], node.origin
        if value is None or value not in actual or key(value) not in matches:
            continue
        if origin.is_layout or value.name in skipped:
            continue
        if node.kind in DATA_MOVEMENT and origin.layer in rows:
            continue
        rows[origin.layer] = {
            "layer": origin.layer,
            "op": origin.op,
            "tensor": value.name,
            "type": value.spec.datatype.value,
            "snr_db": max(_nearness(actual[value], other) for other in matches[key(value)]),
        }
    return list(rows.values())


def _nearness(actual: Array, expected: Array) -> float:
    is_masked = expected < _MASKED
    actual, expected = (
        np.where(is_masked, 0, actual.astype(np.float64)),
        np.where(is_masked, 0, expected),
    )
    if len(actual) > 1 and actual.shape[1] >= _FEWEST_FOR_A_GAIN:
        gains = (actual * expected).sum(1) / np.maximum(np.square(actual).sum(1), 1e-30)
        actual *= gains.clip(1 / _GREATEST_GAIN, _GREATEST_GAIN)[:, None]
    signal, noise = energy(expected.ravel()), float(np.square(actual - expected).sum())
    return decibels(signal, noise)


def energy(real: Array) -> float:
    """The sum of squares about the mean, since an offset that all logits share is no signal."""
    varying = real.astype(np.float64) - (real.mean() if real.size >= _FEWEST_TO_CENTRE else 0)
    return float(varying @ varying)


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return EXACT_DB
    ratio = np.clip(signal / noise, 10 ** (-EXACT_DB / 10), 10 ** (EXACT_DB / 10))
    return round(10 * math.log10(ratio), 2)
