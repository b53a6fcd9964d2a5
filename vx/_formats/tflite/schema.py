"""The numbering and the option tables of TFLite's `schema.fbs`."""

from typing import Any, NamedTuple

BUILTINS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
    CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
    SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
    CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
    SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW
    ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK
    REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR
    LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS
    WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG
    REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
    CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL
    BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY
    STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL
    STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
    STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER
    STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH
    STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE
    STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
    DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT
    STABLEHLO_CBRT STABLEHLO_CASE
""".split()  # noqa: SIM905

TENSOR_TYPES = """
    FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64
    RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2
""".split()  # noqa: SIM905


class Option(NamedTuple):
    name: str
    code: str = "i"
    """A `struct` format character, in brackets for a vector; "s" is a string."""
    default: Any = 0
    choices: tuple[str, ...] = ()


_PADDING = Option("padding", "b", choices=("SAME", "VALID"))
_ACTIVATION = Option(
    "fused_activation_function",
    "b",
    choices=("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"),
)
_STRIDES = (Option("stride_w"), Option("stride_h"))
_DILATIONS = (Option("dilation_w_factor", default=1), Option("dilation_h_factor", default=1))
_POOL = (_PADDING, *_STRIDES, Option("filter_width"), Option("filter_height"), _ACTIVATION)

_CONV_3D = (
    *(_PADDING, Option("stride_d"), *_STRIDES, _ACTIVATION),
    *(Option("dilation_d_factor", default=1), *_DILATIONS),
)
_CLIPS = (Option("cell_clip", "f"), Option("proj_clip", "f"))
_CORNERS = (Option("align_corners", "?"), Option("half_pixel_centers", "?"))
_REDUCER = (Option("keep_dims", "?"),)
_TIME_MAJOR = Option("time_major", "?")
_MERGE_OUTPUTS = Option("merge_outputs", "?")

OPTIONS: dict[str, tuple[Option, ...]] = {
    "ADD": (_ACTIVATION,),
    "AVERAGE_POOL_2D": _POOL,
    "BATCH_MATMUL": (Option("adj_x", "?"), Option("adj_y", "?")),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (
        _ACTIVATION,
        *_CLIPS,
        _MERGE_OUTPUTS,
        Option("time_major", "?", default=True),
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": (_TIME_MAJOR, _ACTIVATION, _MERGE_OUTPUTS),
    "BUCKETIZE": (Option("boundaries", "[f]"),),
    "CONCATENATION": (Option("axis"), _ACTIVATION),
    "CONV_2D": (_PADDING, *_STRIDES, _ACTIVATION, *_DILATIONS),
    "CONV_3D": _CONV_3D,
    "CONV_3D_TRANSPOSE": _CONV_3D,
    "CUMSUM": (Option("exclusive", "?"), Option("reverse", "?")),
    "DEPTH_TO_SPACE": (Option("block_size"),),
    "DEPTHWISE_CONV_2D": (
        _PADDING,
        *_STRIDES,
        Option("depth_multiplier"),
        _ACTIVATION,
        *_DILATIONS,
    ),
    "DIV": (_ACTIVATION,),
    "FAKE_QUANT": (
        Option("min", "f"),
        Option("max", "f"),
        Option("num_bits"),
        Option("narrow_range", "?"),
    ),
    "FULLY_CONNECTED": (
        _ACTIVATION,
        Option("weights_format", "b", choices=("DEFAULT", "SHUFFLED4x16INT8")),
        Option("keep_num_dims", "?"),
        Option("asymmetric_quantize_inputs", "?"),
        Option("quantized_bias_type", "b"),
        Option("quant_spec", "[B]"),
    ),
    "GATHER": (Option("axis"), Option("batch_dims")),
    "GELU": (Option("approximate", "?"),),
    "L2_NORMALIZATION": (_ACTIVATION,),
    "L2_POOL_2D": _POOL,
    "LEAKY_RELU": (Option("alpha", "f"),),
    "LOCAL_RESPONSE_NORMALIZATION": (
        Option("radius"),
        Option("bias", "f"),
        Option("alpha", "f"),
        Option("beta", "f"),
    ),
    "LSTM": (_ACTIVATION, *_CLIPS, Option("kernel_type", "b", choices=("FULL", "BASIC"))),
    "MAX_POOL_2D": _POOL,
    "MEAN": _REDUCER,
    "MIRROR_PAD": (Option("mode", "b", choices=("REFLECT", "SYMMETRIC")),),
    "MUL": (_ACTIVATION,),
    "ONE_HOT": (Option("axis"),),
    "PACK": (Option("values_count"), Option("axis")),
    "REDUCE_ALL": _REDUCER,
    "REDUCE_ANY": _REDUCER,
    "REDUCE_MAX": _REDUCER,
    "REDUCE_MIN": _REDUCER,
    "REDUCE_PROD": _REDUCER,
    "RESHAPE": (Option("new_shape", "[i]"),),
    "RESIZE_BILINEAR": (Option("new_height"), Option("new_width"), *_CORNERS),
    "RESIZE_NEAREST_NEIGHBOR": _CORNERS,
    "REVERSE_SEQUENCE": (Option("seq_dim"), Option("batch_dim")),
    "RNN": (_ACTIVATION,),
    "SOFTMAX": (Option("beta", "f"),),
    "SPACE_TO_DEPTH": (Option("block_size"),),
    "SQUEEZE": (Option("squeeze_dims", "[i]"),),
    "STRIDED_SLICE": (
        Option("begin_mask"),
        Option("end_mask"),
        Option("ellipsis_mask"),
        Option("new_axis_mask"),
        Option("shrink_axis_mask"),
        Option("offset", "?"),
    ),
    "SUB": (_ACTIVATION,),
    "SUM": _REDUCER,
    "SVDF": (Option("rank"), _ACTIVATION),
    "TRANSPOSE_CONV": (_PADDING, *_STRIDES, _ACTIVATION),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        _ACTIVATION,
        *_CLIPS,
        _TIME_MAJOR,
        Option("asymmetric_quantize_inputs", "?"),
        Option("diagonal_recurrent_tensors", "?"),
    ),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (_TIME_MAJOR, _ACTIVATION),
    "UNPACK": (Option("num"), Option("axis")),
    "VAR_HANDLE": (Option("container", "s"), Option("shared_name", "s")),
}
"""Each builtin's options in slot order, up to the last that a converter needs."""
