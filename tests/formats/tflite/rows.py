"""A case or more for each converter. Shapes, axes and options are TFLite's."""

# ruff: noqa: E501  (one line a case)
from functools import partial

from tests.formats.tflite.row import FLOAT, USUAL, Row, State
from tests.support.case import In, bias, weights

X, IMAGE, VOLUME = (2, 3, 5), (2, 6, 9, 4), (2, 4, 5, 6, 3)
POSITIVE, TRUTHS = In(X, 0.3, 3), In(X, 0, 1, datatype="bool")
WIDE, DIVISOR = In(X, -40, 40), In(data=[3, -4, 5, -7, 2])
NUMBERS = ("float32", "int32")
MOVED = ("float32", "uint8", "int8", "int32", "int64")
WEIGHTED = ("float32", "uint8", "per_channel", "int16", "hybrid")
RELU, RELU1, RELU6, TANH = (
    {"fused_activation_function": name} for name in ("RELU", "RELU_N1_TO_1", "RELU6", "TANH")
)
SAME = {"padding": "SAME", "stride_w": 2, "stride_h": 1}
VALID = {"padding": "VALID", "stride_w": 1, "stride_h": 2}
POOL = {"filter_width": 3, "filter_height": 2}
DILATED = {"dilation_w_factor": 2, "dilation_h_factor": 1}
IN_3D = {"stride_d": 2, "dilation_d_factor": 1, **DILATED}

floats = partial(Row, variants=FLOAT)
moves = partial(Row, variants=MOVED, out="=")
compares = partial(Row, variants=(*USUAL, "int32"), out="bool")
logic = partial(floats, out="bool")
resizes = partial(Row, out="=")
recurs = partial(Row, variants=("float32", "hybrid"))


def indices(data, datatype="int32"):
    """Known only at run time."""
    return In(data=data, datatype=datatype)


def number(value):
    return In(data=value, const=True)


def vector(size):
    return In((size,), -0.5, 0.5, const=True)


def lstm(size=4, features=5, coupled=False, peepholes=False):
    """The 17 weights of 4 units. It has a projection if `size` is not 4."""
    layer = [*[weights(4, features)] * 4, *[weights(4, size)] * 4]
    layer += [weights(4) if peepholes else None] * 3 + [vector(4)] * 4
    layer += [weights(size, 4), vector(size)] if size != 4 else [None, None]
    return [None if coupled and i in (0, 4, 8, 11) else item for i, item in enumerate(layer)]


def rnn(units=4, features=5):
    return [weights(units, features), weights(units, units), vector(units), State((2, units))]


STATES, PROJECTED_STATES = [State((2, 4))] * 2, [State((2, 6)), State((2, 4))]
TWO_WAY_LSTM, TWO_WAY_RNN = "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN"
ONE_WAY_LSTM, NEAREST = "UNIDIRECTIONAL_SEQUENCE_LSTM", "RESIZE_NEAREST_NEIGHBOR"
AUX, NO_AUX = [(2, 3, 7), *[weights(4, 7)] * 8], [None] * 9
SEGMENTS = [X, indices([[0, 3, -1], [3, 1, 0]]), 4]

# fmt: off
ROWS = [
    *(floats(name, X) for name in ("CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE")),
    *(Row(name, X) for name in ("ABS", "ELU", "EXP", "HARD_SWISH", "GELU")),
    *(Row(name, WIDE) for name in ("RELU", "RELU6")),
    *(Row(name, X) for name in ("RELU_0_TO_1", "RELU_N1_TO_1")),
    *(Row(name, POSITIVE) for name in ("LOG", "RSQRT", "SQRT")),
    Row("GELU", X, approximate=True),
    Row("LOGISTIC", X, out="0..1", variants=(*USUAL, "uint8")),
    Row("TANH", X, out="-1..1"),
    Row("LEAKY_RELU", X, alpha=0.3),
    Row("PRELU", IMAGE, In((1, 1, 4), const=True)),
    Row("PRELU", IMAGE, In((6, 9, 1), const=True)),
    floats("FAKE_QUANT", X, min=-1.1, max=2.0, num_bits=4),
    floats("CAST", WIDE, out="int32"),
    floats("CAST", WIDE, out="int64"),
    Row("CAST", In(X, 0, 99), out="float32", variants=("uint8", "int32", "int64")),
    floats("CAST", TRUTHS),

    Row("ADD", X, (3, 1), variants=(*USUAL, "uint8", "int16", "int32"), **RELU),
    Row("ADD", X, X, variants=("int64",)),
    Row("SUB", (5,), X, **RELU1),
    Row("MUL", X, number(2.5), variants=(*USUAL, "int32"), **RELU6),
    Row("DIV", X, In(X, 1, 3), variants=("float32", "uint8"), **RELU),
    *(Row(name, WIDE, DIVISOR, variants=NUMBERS) for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")),
    *(moves(name, X, (3, 1)) for name in ("MAXIMUM", "MINIMUM")),
    *(floats(f"STABLEHLO_{name}", X, X) for name in ("ADD", "MAXIMUM", "MINIMUM", "MULTIPLY")),
    floats("POW", POSITIVE, X),
    floats("POW", X, number(3.0)),
    floats("ATAN2", X, X),
    Row("SQUARED_DIFFERENCE", X, (5,)),
    Row("ADD_N", X, X, X, variants=NUMBERS),
    *(compares(name, X, (5,)) for name in ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")),
    *(compares(name, X, (5,)) for name in ("EQUAL", "NOT_EQUAL")),
    *(logic(name, TRUTHS, TRUTHS) for name in ("LOGICAL_AND", "LOGICAL_OR")),
    logic("LOGICAL_NOT", TRUTHS),
    moves("SELECT", indices([True, False], "bool"), X, X),
    moves("SELECT_V2", TRUTHS, (5,), (3, 1)),
    Row("BUCKETIZE", X, out="int32", variants=NUMBERS, boundaries=[-1.0, 0.5, 2.0]),

    Row("MEAN", IMAGE, [1, 2], keep_dims=True, variants=(*USUAL, "uint8")),
    Row("SUM", X, [-1, 0], variants=(*USUAL, "int32")),
    floats("SUM", X, [0, 1, 2]),
    floats("SUM", X, []),
    *(moves(name, X, 1) for name in ("REDUCE_MAX", "REDUCE_MIN")),
    Row("REDUCE_PROD", X, [0], variants=NUMBERS),
    *(logic(name, TRUTHS, [0]) for name in ("REDUCE_ALL", "REDUCE_ANY")),
    Row("ARG_MAX", X, 1, out="int64", output_type="INT64"),
    Row("ARG_MIN", X, [-1], out="int32", output_type="INT32"),
    Row("CUMSUM", X, 1, variants=NUMBERS, exclusive=True, reverse=True),
    Row("TOPK_V2", X, 2, out="= int32"),
    Row("SOFTMAX", X, out="0..1", beta=0.7),
    Row("LOG_SOFTMAX", X, out="-16..0"),
    Row("L2_NORMALIZATION", X, out="-1..1"),
    # The reference kernel's window is one short, unlike TensorFlow's and the usual kernel's.
    floats("LOCAL_RESPONSE_NORMALIZATION", (2, 3, 4, 7), kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES", radius=2, bias=1.5, alpha=0.3, beta=0.7),

    moves("RESHAPE", X, [5, -1]),
    moves("RESHAPE", X, new_shape=[3, 10]),
    moves("RESHAPE", (1, 1), []),
    moves("SQUEEZE", (1, 3, 1, 5), squeeze_dims=[-2]),
    moves("EXPAND_DIMS", X, -2),
    moves("TRANSPOSE", IMAGE, [2, 0, 3, 1]),
    moves("REVERSE_V2", X, [-2]),
    moves("CONCATENATION", X, (2, 4, 5), axis=-2),
    Row("CONCATENATION", X, In(X, -9, 1), variants=("uint8",), axis=0),
    moves("PACK", X, X, values_count=2, axis=1),
    moves("PACK", (), (), (), values_count=3),
    Row("UNPACK", X, variants=MOVED[:4], out="= = =", num=3, axis=-2),
    moves("SPLIT", 2, IMAGE, out="= = =", num_splits=3),
    moves("SPLIT_V", X, [1, -1], -1, out="= =", num_splits=2),
    moves("SLICE", X, [1, 0, 2], [1, -1, 2]),
    moves("STRIDED_SLICE", X, [0, -1, -4], [9, -9, -1], [1, -1, 2]),
    moves("STRIDED_SLICE", X, [1, -1], [1, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2),
    moves("STRIDED_SLICE", IMAGE, [0, 0, 1], [0, 0, 3], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2),
    moves("STRIDED_SLICE", X, [1, 1, 2], [1, 2, 2], [1, 1, 1], offset=True),
    moves("TILE", X, [2, 1, 3]),
    moves("BROADCAST_TO", (3, 1), [2, 3, 5]),
    moves("PAD", X, [[1, 0], [0, 2], [3, 1]]),
    moves("PADV2", X, [[1, 0], [0, 2], [3, 1]], number(1.5)),
    moves("MIRROR_PAD", X, [[1, 0], [0, 2], [3, 1]], mode="REFLECT"),
    moves("MIRROR_PAD", X, [[2, 0], [0, 3], [3, 1]], mode="SYMMETRIC"),
    moves("DILATE", X, [1, 3, 2], number(1.5)),
    moves("SPACE_TO_DEPTH", IMAGE, block_size=3),
    moves("DEPTH_TO_SPACE", (2, 3, 5, 8), block_size=2),
    moves("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[0, 2], [2, 1]]),
    moves("SPACE_TO_BATCH_ND", X, [2], [[1, 0]]),
    moves("BATCH_TO_SPACE_ND", (12, 4, 5, 3), [2, 3], [[0, 2], [2, 1]]),
    moves("BATCH_TO_SPACE_ND", (4, 3, 5), [2], [[1, 0]]),

    moves("GATHER", X, indices([[2, 0], [1, 1]], "int64"), axis=1),
    moves("GATHER", X, 4, axis=-1),
    moves("GATHER", X, indices([[4, 0], [1, 3]]), axis=2, batch_dims=1),
    moves("GATHER_ND", X, indices([[1, 2], [0, 1], [1, 0]])),
    moves("GATHER_ND", X, [1, 2]),
    recurs("EMBEDDING_LOOKUP", indices([2, 0, 3]), weights(4, 5)),
    floats("HASHTABLE_LOOKUP", indices([7, 3, -2]), [-2, 5, 7], In((3, 4), const=True), out="= uint8"),
    Row("SCATTER_ND", indices([[1, 2], [0, 1], [1, 2]]), (3, 5), [2, 3, 5], variants=NUMBERS),
    floats("SCATTER_ND", indices([1, 2]), (5,), [2, 3, 5]),
    Row("SPARSE_TO_DENSE", indices([[0, 1], [1, 2]]), [2, 3], (2,), number(7), variants=NUMBERS),
    Row("ONE_HOT", indices([[0, 4, -1], [2, 1, 3]]), 4, number(3), number(-1), variants=NUMBERS, axis=-1),
    floats("ONE_HOT", indices([2, 0, 1], "int64"), 4, number(1), number(0), axis=0),
    Row("SEGMENT_SUM", (4, 3), [0, 0, 1, 2], variants=NUMBERS),
    *(Row(f"UNSORTED_SEGMENT_{kind}", *SEGMENTS, variants=NUMBERS) for kind in ("MAX", "MIN", "PROD", "SUM")),
    Row("MATRIX_DIAG", X, variants=NUMBERS),
    floats("MATRIX_SET_DIAG", X, (2, 3)),
    floats("MATRIX_SET_DIAG", (2, 5, 3), (2, 3)),
    floats("REVERSE_SEQUENCE", X, indices([4, 2]), seq_dim=2, batch_dim=0),
    floats("REVERSE_SEQUENCE", (5, 2, 3), [0, 5], seq_dim=0, batch_dim=1),
    Row("DYNAMIC_UPDATE_SLICE", X, (2, 1, 3), indices([0, 1, 4]), out="=", variants=(*USUAL, "int32")),
    floats("DYNAMIC_UPDATE_SLICE", X, (2, 1, 3), [0, 1, 4]),

    floats("SHAPE", X, out="int64", out_type="INT64"),
    floats("RANK", X, out="int32"),
    Row("ZEROS_LIKE", X, variants=NUMBERS),
    Row("FILL", [2, 3], number(4), variants=NUMBERS),
    floats("FILL", [2, 3], ()),
    Row("RANGE", number(7), number(-3), number(-3), variants=NUMBERS),
    floats("BROADCAST_ARGS", [2, 1, 5], [3, 1], out="int32"),
    floats("WHERE", In(X, 0, 1, const=True, datatype="bool"), out="int64"),

    Row("CONV_2D", IMAGE, weights(5, 2, 3, 4), bias(5), variants=WEIGHTED, **SAME, **RELU6),
    Row("CONV_2D", IMAGE, weights(5, 2, 3, 4), bias(5), **VALID, **DILATED, **RELU1),
    Row("CONV_2D", IMAGE, weights(6, 2, 3, 2), bias(6), variants=("float32", "per_channel"), **SAME),
    Row("DEPTHWISE_CONV_2D", IMAGE, weights(1, 2, 3, 8, channel_axis=3), bias(8), variants=WEIGHTED[:4], **SAME),
    floats("DEPTHWISE_CONV_2D", IMAGE, weights(1, 2, 3, 4), **VALID, **DILATED),
    Row("TRANSPOSE_CONV", [2, 6, 18, 3], weights(3, 2, 3, 4), IMAGE, In((3,), const=True, bias_of=(2, 1)), variants=WEIGHTED[:4], **SAME, **RELU),
    floats("TRANSPOSE_CONV", [2, 14, 11, 3], weights(3, 3, 3, 4), IMAGE, **VALID),
    floats("TRANSPOSE_CONV", [2, 6, 17, 3], weights(3, 4, 4, 4), IMAGE, **SAME),
    floats("CONV_3D", VOLUME, weights(2, 3, 2, 3, 4), bias(4), **SAME, **IN_3D, **RELU),
    floats("CONV_3D_TRANSPOSE", [2, 8, 5, 12, 4], weights(2, 3, 2, 4, 3), VOLUME, bias(4), **SAME, **IN_3D),
    Row("AVERAGE_POOL_2D", IMAGE, out="=", variants=(*USUAL, "uint8", "int16"), **SAME, **POOL),
    Row("MAX_POOL_2D", IMAGE, out="=", **VALID, **POOL, **RELU1),
    floats("L2_POOL_2D", IMAGE, **VALID, **POOL),
    floats("L2_POOL_2D", IMAGE, **SAME, **POOL),
    *(
        resizes(name, IMAGE, size, align_corners=corners, half_pixel_centers=centers)
        for name in ("RESIZE_BILINEAR", NEAREST)
        for size in ([4, 13], [11, 6])
        for corners in (False, True)
        for centers in (False, True)
        if name == NEAREST or not (corners and centers)
    ),
    Row("FULLY_CONNECTED", X, weights(4, 5), bias(4), variants=WEIGHTED, **RELU),
    Row("FULLY_CONNECTED", X, weights(4, 5), None, keep_num_dims=True),
    floats("FULLY_CONNECTED", X, (4, 15)),
    Row("BATCH_MATMUL", X, (1, 5, 4)),
    Row("BATCH_MATMUL", (2, 5, 3), (4, 5), adj_x=True, adj_y=True),
    recurs("BATCH_MATMUL", X, weights(5, 4)),

    recurs("RNN", (2, 5), *rnn(), **RELU),
    recurs("UNIDIRECTIONAL_SEQUENCE_RNN", X, *rnn(), **TANH),
    floats("UNIDIRECTIONAL_SEQUENCE_RNN", (3, 2, 5), *rnn(), time_major=True, **RELU1),
    floats(TWO_WAY_RNN, X, *rnn(), *rnn(6), None, None, None, out="* *", **TANH),
    floats(TWO_WAY_RNN, X, *rnn(), *rnn(), *AUX[:3], merge_outputs=True, **RELU),
    floats(TWO_WAY_RNN, (3, 2, 5), *rnn(), *rnn(), (3, 2, 5), None, None, out="* *", time_major=True, **TANH),
    recurs("LSTM", (2, 5), *lstm(), *STATES, **TANH),
    recurs(ONE_WAY_LSTM, X, *lstm(), *STATES, *[None] * 4, **TANH),
    floats(ONE_WAY_LSTM, (3, 2, 5), *lstm(coupled=True, peepholes=True), *STATES, time_major=True, **RELU),
    floats(ONE_WAY_LSTM, X, *lstm(6), *PROJECTED_STATES, cell_clip=0.4, proj_clip=0.3, **TANH),
    floats("LSTM", (2, 5), *lstm(peepholes=True), *STATES, *[vector(4)] * 4, **TANH),
    floats(TWO_WAY_LSTM, X, *lstm(), *lstm(), *STATES * 2, *NO_AUX, out="* *", time_major=False, **TANH),
    floats(TWO_WAY_LSTM, (3, 2, 5), *lstm(), *lstm(), *STATES * 2, (3, 2, 7), *AUX[1:], merge_outputs=True, **TANH),
    recurs("SVDF", (2, 5), weights(8, 5), weights(8, 3), vector(4), State((2, 24)), rank=2, **RELU),
]
# fmt: on
