"""A small TFLite classifier that says which of red, green and blue an image has most of."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from vx._core.recipe import Recipe
from vx._data.inputs import read_input
from vx._data.preprocessing import Preprocessing


def _record(kind, **fields):
    record = getattr(schema, f"{kind}T")()
    vars(record).update(fields)
    return record


def write_color_classifier(path):
    quantization = _record("QuantizationParameters", scale=[1 / 255], zeroPoint=[0])
    shapes = {"image": [1, 6, 8, 3], "means": [1, 1, 1, 3], "scores": [1, 3]}
    tensors = [
        _record(
            "Tensor",
            name=name,
            shape=shape,
            type=schema.TensorType.UINT8,
            quantization=quantization,
        )
        for name, shape in shapes.items()
    ]
    steps = [
        (
            "AVERAGE_POOL_2D",
            "Pool2DOptions",
            {"padding": 1, "strideW": 1, "strideH": 1, "filterWidth": 8, "filterHeight": 6},
        ),
        ("RESHAPE", "ReshapeOptions", {"newShape": [1, 3]}),
    ]
    codes, operators = [], []
    for index, (builtin, options, fields) in enumerate(steps):
        number = getattr(schema.BuiltinOperator, builtin)
        codes.append(_record("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number))
        operator = _record("Operator", opcodeIndex=index, inputs=[index], outputs=[index + 1])
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = _record(options, **fields)
        operators.append(operator)
    subgraph = _record("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=operators)
    model = _record(
        "Model", version=3, operatorCodes=codes, subgraphs=[subgraph], buffers=[_record("Buffer")]
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def solid_image(color, height=6, width=8):
    return np.full((height, width, 3), color, np.uint8)


def read_for(spec, path, **options):
    """The stored values of a file, for an input that has no recipe of its own."""
    return read_input(path, Preprocessing(spec, Recipe.of(fit="stretch", **options), True))
