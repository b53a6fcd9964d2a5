"""Options written with LiteRT's schema must come back from the interpreter's C structs."""

import re

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.formats.tflite.runtime import delegated
from vx import UnsupportedError
from vx._formats.tflite.converters.table import CONVERTERS
from vx._formats.tflite.delegate.builtin_data import FIELDS

TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", *(n for n in FIELDS if n.startswith("REDUCE_"))), "Reducer"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}
"""The ops whose table of options is not named after them."""
ENUMS = {
    "fused_activation_function": schema.ActivationFunctionType,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    "padding": schema.Padding,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    **dict.fromkeys(
        ("in_data_type", "out_data_type", "out_type", "output_type"), schema.TensorType
    ),
}
FLOATS = {"alpha", "beta", "bias", "cell_clip", "max", "min", "proj_clip"}


def draw(name, default, rng):
    """A value as the schema stores it, and as a converter should see it."""
    if name in ENUMS:
        members = {k: v for k, v in vars(ENUMS[name]).items() if k[0] != "_" and v <= 17}
        member = str(rng.choice(list(members)))
        return members[member], member
    if default is None:
        values = rng.integers(1, 99, rng.integers(1, 9)).tolist()
        return values, tuple(values)
    number = int(rng.integers(1, 999))
    value = (
        number % 2 == 1 if isinstance(default, bool) else number / 8 if name in FLOATS else number
    )
    return value, value


def model_with_options(name, rng):
    """A model of one node, and its options."""
    wanted = f"{TABLES.get(name, name).replace('_', '')}options".lower()
    table = next(member for member in vars(schema.BuiltinOptions) if member.lower() == wanted)
    op = schema.OperatorT()
    op.inputs, op.outputs = [0], [1]
    op.builtinOptionsType = getattr(schema.BuiltinOptions, table)
    op.builtinOptions = getattr(schema, f"{table}T")()
    expected = {}
    for attribute, default in vars(op.builtinOptions).items():
        option = re.sub("[A-Z]", r"_\g<0>", attribute).lower()
        if option not in ("quantized_bias_type", "quant_spec"):  # newer than tflite-runtime
            stored, expected[option] = draw(option, default, rng)
            setattr(op.builtinOptions, attribute, stored)

    code, tensor = schema.OperatorCodeT(), schema.TensorT()
    code.builtinCode = getattr(schema.BuiltinOperator, name)
    code.deprecatedBuiltinCode, tensor.shape = min(code.builtinCode, 127), [1]
    subgraph, model = schema.SubGraphT(), schema.ModelT()
    subgraph.tensors, subgraph.operators = [tensor, tensor], [op]
    subgraph.inputs, subgraph.outputs = [0], [1]
    model.version, model.operatorCodes = 3, [code]
    model.subgraphs, model.buffers = [subgraph], [schema.BufferT()]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output()), expected


@pytest.mark.parametrize("name", FIELDS)
def test_options_survive_the_interpreter(name, monkeypatch):
    seen = []

    def record(call, _):
        seen.append(dict(call.options))
        raise UnsupportedError("only looking")

    monkeypatch.setitem(CONVERTERS, name, record)
    rng = np.random.default_rng(0)
    for _ in range(12):
        model, expected = model_with_options(name, rng)
        delegated(model)
        assert seen.pop() == expected
