"""Spare the older cores the transposition of a picture whose channels are interleaved."""

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._core.spec import same_encoding
from vx._npu.predicates import is_asymmetric_8bit
from vx._passes.rewriter import apply_rewrites

_DEPTH = 3
_WINDOWS = {(3, 2), (5, 4)}  # sizes and strides that were run on the emulator
_WIDEST = 1280


def read_interleaved(ir: IR) -> None:
    """Convolve each row of RGB values as one wide grey row. The sums are the same.

    picture ─ Transpose ─ Conv2d(3x3, stride 2)     becomes     picture ─ Conv2d(9x3, stride 6 by 2)
    """
    target = options_of(ir).target
    if target.is_listed and not target.adds_on_core:
        for layer in _first_layers(ir):
            transpose = layer.sole_source
            apply_rewrites(ir, [_read_rows], nodes=[layer])
            if transpose and not ir.consumers(transpose.output):
                ir.erase(transpose)


def _first_layers(ir: IR) -> list[OpNode]:
    transposes = (
        n for x in ir.inputs for n in ir.consumers(x) if n.op == ops.Transpose((1, 2, 0, 3))
    )
    readers = (reader for node in transposes for reader in ir.consumers(node.output))
    return [node for node in readers if isinstance(node.op, ops.Conv2d) and node.sole_source]


def _read_rows(layer: OpNode) -> bool:
    ir, (planes, kernel, *bias), params = layer.ir, layer.inputs, layer.params
    assert layer.sole_source
    x, (width, height, depth, batch) = layer.sole_source.input(0), planes.shape
    windows = set(zip(params["ksize"], params["stride"], strict=True))
    is_plain = not params["multiplier"] and max(params["dilation"]) == 1 and len(windows) == 1
    if not (
        is_plain and windows <= _WINDOWS and (depth, batch) == (_DEPTH, 1) and width <= _WIDEST
    ):
        return False
    is_8bit = is_asymmetric_8bit(x, kernel) and same_encoding(x.spec, planes.spec)
    if not (is_8bit and kernel.is_const_tensor):
        return False
    rows = np.moveaxis(ir.data(kernel), 1, 3).reshape(kernel.shape[3], 1, kernel.shape[1], -1)
    (left, right, top, bottom), (stride, _) = params["pad"], params["stride"]
    op = ops.Conv2d(pad=(depth * left, depth * right, top, bottom), stride=(depth * stride, stride))
    grey = ops.Reshape((depth * width, height, 1, 1))(x)
    op(grey, ir.create_constant(rows.copy(), kernel.quantization), *bias, out=layer.output)
    return True
