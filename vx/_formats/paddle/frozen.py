"""Rewrite the older quantized export, whose layers work on unscaled integers.

    x ─ fake_quantize ─ conv2d(integers) ─ fake_dequantize ─ y
    x ─ fake_quantize_dequantize ─ conv2d(dequantized weights) ─ y

Both compute the same, and in the second each tensor has its own scale, as the NPU needs.
"""

from collections.abc import Sequence
from dataclasses import replace

from vx._formats.paddle.program import OpDesc

_QUANTIZERS = ("fake_quantize_moving_average_abs_max", "fake_quantize_range_abs_max")
_SCALE_SLOTS = {
    "fake_dequantize_max_abs": "Scale",
    "fake_channel_wise_dequantize_max_abs": "Scales",
}
_LAYER_SLOTS = {
    "conv2d": ("Input", "Filter"),
    "conv2d_transpose": ("Input", "Filter"),
    "depthwise_conv2d": ("Input", "Filter"),
    "matmul": ("X", "Y"),
    "matmul_v2": ("X", "Y"),
    "mul": ("X", "Y"),
}


def thaw(nodes: Sequence[OpDesc]) -> list[OpDesc]:
    writers: dict[str, OpDesc] = {}
    thawed = []
    for node in nodes:
        thawed += _thawed(node, writers) or [node]
        writers |= {name: node for names in node.outputs.values() for name in names}
    return thawed


def _thawed(last: OpDesc, writers: dict[str, OpDesc]) -> list[OpDesc] | None:
    """What computes the output of `last`. The old ops stay, for whatever else reads them."""
    layer = writers.get(_first(last, "X"))
    if last.op not in _SCALE_SLOTS or not layer or layer.op not in _LAYER_SLOTS:
        return None
    data, kernel = _LAYER_SLOTS[layer.op]
    first = writers.get(_first(layer, data))
    if not first or first.op not in _QUANTIZERS or _first(layer, kernel) in writers:
        return None
    *weight_scales, input_scale = last.inputs.get(_SCALE_SLOTS[last.op]) or [""]
    if input_scale not in (_first(first, "InScale"), *first.outputs.get("OutScale", ())):
        return None
    if layer.inputs.get("Bias") or first.attributes.get("bit_length", 8) != 8:
        return None

    real_data, real_kernel = (f"{_first(layer, slot)}:real" for slot in (data, kernel))
    # A kernel's channels are on the axis that its layer gives the output's.
    axis = 0 if layer.op in ("conv2d", "depthwise_conv2d") else 1
    weights = OpDesc(
        "dequantize_linear" if weight_scales else "fake_dequantize_max_abs",
        last.where,
        {"X": [_first(layer, kernel)], "Scale": weight_scales},
        {"Out": [real_kernel]},
        {**last.attributes, "quant_axis": axis, "Scale": 127},
    )
    pair = replace(
        first, op="fake_quantize_dequantize_moving_average_abs_max", outputs={"Out": [real_data]}
    )
    inputs = {**layer.inputs, data: [real_data], kernel: [real_kernel]}
    return [pair, weights, replace(layer, inputs=inputs, outputs=last.outputs)]


def _first(node: OpDesc, slot: str) -> str:
    return (node.inputs.get(slot) or [""])[0]
