"""Read a node's parameters from the structs of `builtin_op_data.h`, under `schema.fbs`'s names."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from vx._core.errors import UnsupportedError
from vx._formats.tflite.delegate.abi import TYPES, ffi


class Field(NamedTuple):
    name: str
    code: str = "i"
    """A format of the `struct` module, or one of the two kinds of list below."""
    choices: Sequence[str] = ()
    since: tuple[int, int] = (0, 0)
    """The release of TFLite that added it. Before, the struct ends sooner, and it counts as 0."""


_INTS = "8ii"  # room for 8, then the count
_FLOATS = "iP"  # the count, then a pointer


def _ints(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name) for name in names)


def _floats(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, "f") for name in names)


def _flags(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, "?") for name in names)


def _types(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, choices=TYPES) for name in names)


_PADDING = Field("padding", choices=("", "SAME", "VALID"))
_ACTIVATION = Field(
    "fused_activation_function",
    choices=("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"),
)
_ASYMMETRIC = Field("asymmetric_quantize_inputs", "?")
_TIME_MAJOR = Field("time_major", "?")
_MERGE = Field("merge_outputs", "?")
_SLIDING = (_PADDING, *_ints("stride_w", "stride_h"))
_DILATIONS = _ints("dilation_w_factor", "dilation_h_factor")
_LSTM = (_ACTIVATION, *_floats("cell_clip", "proj_clip"))

# `quantized_bias_type`, with which LiteRT ends some structs, is left out: 2.14 lacks it.
_STRUCTS: dict[str, tuple[Field, ...]] = {
    "ADD SUB": (_ACTIVATION, *_flags("pot_scale_int16")),
    "ARG_MAX ARG_MIN": _types("output_type"),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": (
        *_SLIDING,
        *_ints("filter_width", "filter_height"),
        _ACTIVATION,
    ),
    "BATCH_MATMUL": (*_flags("adj_x", "adj_y"), _ASYMMETRIC),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*_LSTM, _MERGE, _TIME_MAJOR, _ASYMMETRIC),
    "BIDIRECTIONAL_SEQUENCE_RNN": (_TIME_MAJOR, _ACTIVATION, _MERGE, _ASYMMETRIC),
    "BUCKETIZE": (Field("boundaries", _FLOATS),),
    "CAST": _types("in_data_type", "out_data_type"),
    "CONCATENATION": (Field("axis"), _ACTIVATION),
    "CONV_2D": (*_SLIDING, _ACTIVATION, *_DILATIONS),
    "CONV_3D CONV_3D_TRANSPOSE": (
        *_SLIDING,
        Field("stride_d"),
        *_DILATIONS,
        Field("dilation_d_factor"),
        _ACTIVATION,
    ),
    "CUMSUM": _flags("exclusive", "reverse"),
    "DEPTHWISE_CONV_2D": (*_SLIDING, Field("depth_multiplier"), _ACTIVATION, *_DILATIONS),
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": _ints("block_size"),
    "DIV L2_NORMALIZATION MUL": (_ACTIVATION,),
    "FAKE_QUANT": (*_floats("min", "max"), Field("num_bits"), *_flags("narrow_range")),
    "FULLY_CONNECTED": (
        _ACTIVATION,
        Field("weights_format", choices=("DEFAULT", "SHUFFLED4x16INT8")),
        *_flags("keep_num_dims"),
        _ASYMMETRIC,
    ),
    "GATHER": _ints("axis", "batch_dims"),
    "GELU": _flags("approximate"),
    "LEAKY_RELU": _floats("alpha"),
    "LOCAL_RESPONSE_NORMALIZATION": (Field("radius"), *_floats("bias", "alpha", "beta")),
    "LSTM": (*_LSTM, Field("kernel_type", choices=("FULL", "BASIC")), _ASYMMETRIC),
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": _flags("keep_dims"),
    "MIRROR_PAD": (Field("mode", choices=("", "REFLECT", "SYMMETRIC")),),
    "ONE_HOT": _ints("axis"),
    "PACK": _ints("values_count", "axis"),
    "RESHAPE": (Field("new_shape", _INTS),),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": _flags("align_corners", "half_pixel_centers"),
    "REVERSE_SEQUENCE": _ints("seq_dim", "batch_dim"),
    "RNN": (_ACTIVATION, _ASYMMETRIC),
    "SHAPE": _types("out_type"),
    "SOFTMAX": _floats("beta"),
    "SPARSE_TO_DENSE": _flags("validate_indices"),
    "SPLIT SPLIT_V": _ints("num_splits"),
    "SQUEEZE": (Field("squeeze_dims", _INTS),),
    "STRIDED_SLICE": (
        *_ints("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"),
        Field("offset", "?", since=(2, 14)),
    ),
    "SVDF": (Field("rank"), _ACTIVATION, _ASYMMETRIC),
    "TRANSPOSE_CONV": (*_SLIDING, _ACTIVATION._replace(since=(2, 12))),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        *_LSTM,
        _TIME_MAJOR,
        _ASYMMETRIC,
        Field("diagonal_recurrent_tensors", "?", since=(2, 12)),
    ),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (_TIME_MAJOR, _ACTIVATION, _ASYMMETRIC),
    "UNPACK": _ints("num", "axis"),
}
FIELDS = {name: fields for names, fields in _STRUCTS.items() for name in names.split()}
"""Each builtin's struct, in the order of its members."""


def read_options(name: str, builtin_data: Any, version: tuple[int, int]) -> dict[str, Any]:
    if name not in FIELDS:
        if builtin_data:
            raise UnsupportedError("the delegate cannot read this op's options")
        return {}
    layout = struct.Struct("@" + "".join(field.code for field in FIELDS[name]))
    present = struct.calcsize("@" + "".join(f.code for f in FIELDS[name] if f.since <= version))
    stored = bytes(ffi.buffer(builtin_data, present)) if builtin_data else b""
    values = iter(layout.unpack(stored.ljust(layout.size, b"\0")))
    options = {}
    for field in FIELDS[name]:
        value = next(values)
        if field.code == _INTS:
            room = (value, *(next(values) for _ in range(7)))
            value = room[: max(next(values), 0)]
        elif field.code == _FLOATS:
            start = ffi.cast("float *", next(values))
            value = tuple(ffi.unpack(start, value)) if start else ()
        elif field.choices:
            if not (0 <= value < len(field.choices) and field.choices[value]):
                raise UnsupportedError(f"its {field.name} is {value}, which vx does not know")
            value = field.choices[value]
        options[field.name] = value
    return options
