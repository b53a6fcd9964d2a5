"""Ops that move data."""

from vx import ops
from vx._core.tensor import Tensor
from vx._frontend.importer import static_value
from vx.ops._enums import PadMode
from vx.tflite._converters.table import Call, converts, flip_axes


@converts("RESHAPE")
def reshape(call: Call, x: Tensor, shape: Tensor | None = None) -> Tensor:
    if shape is not None and shape.spec.rank == 1:
        sizes = static_value(shape, "shape").tolist()
    else:
        sizes = list(call.options["new_shape"])
    return ops.Reshape([] if sizes == [0] else sizes[::-1])(x, out=call.out)  # [0] is a scalar


@converts("SQUEEZE")
def squeeze(call: Call, x: Tensor) -> Tensor:
    return ops.Squeeze(flip_axes(call.options["squeeze_dims"], x))(x, out=call.out)


@converts("TRANSPOSE")
def transpose(call: Call, x: Tensor, perm: Tensor) -> Tensor:
    axes = flip_axes(static_value(perm, "perm").ravel().tolist(), x)
    return ops.Transpose(axes[::-1])(x, out=call.out)


@converts("PAD", "PADV2", "MIRROR_PAD")
def pad(call: Call, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    sizes = static_value(paddings, "paddings").ravel().tolist()
    front, back = sizes[-2::-2], sizes[::-2]
    mode = PadMode(call.options.get("mode", "CONSTANT"))
    if value is None:
        return ops.Pad(front, back, 0, mode)(x, out=call.out)
    real = value.spec.dequantize(static_value(value, "pad value")).ravel()[0]
    return ops.PadV2(front, back, real)(x, out=call.out)
