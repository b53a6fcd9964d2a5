"""Write small models with TFLite's own schema classes, and run them in its interpreter."""

import re
from contextlib import contextmanager

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import vx

_TABLES = {
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": "Pool2D",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD": "Reducer",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}
"""The option tables that are not named after their op."""
_ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "output_type": schema.TensorType,
    "out_type": schema.TensorType,
}


def record(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        attribute = re.sub("_(.)", lambda match: match[1].upper(), name)
        assert hasattr(made, attribute), f"{kind} has no {name}"
        setattr(made, attribute, getattr(_ENUMS[name], value) if name in _ENUMS else value)
    return made


def _options_table(op):
    stem = next((table for ops, table in _TABLES.items() if op in ops.split()), op)
    wanted = f"{stem.replace('_', '')}options".lower()
    return next((name for name in vars(schema.BuiltinOptions) if name.lower() == wanted), None)


class Writer:
    """Tensors and ops go into the subgraph that was begun last."""

    def __init__(self):
        self.model = record("Model", version=3, operator_codes=[], subgraphs=[], signature_defs=[])
        self.model.buffers = [record("Buffer")]
        self.begin_subgraph()

    def begin_subgraph(self):
        self.subgraph = record("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.subgraph)

    @contextmanager
    def called_subgraph(self):
        """Yields the number of a new subgraph, and afterwards goes back to the present one."""
        caller = self.subgraph
        self.begin_subgraph()
        yield len(self.model.subgraphs) - 1
        self.subgraph = caller

    def tensor(self, shape=(), dtype="float32", quantization=None, **fields):
        """`quantization` is a `vx.Quantization`."""
        index, code = len(self.subgraph.tensors), getattr(schema.TensorType, str(dtype).upper())
        tensor = record("Tensor", name=f"t{index}", shape=list(shape), type=code, **fields)
        if quantization:
            axis = quantization.channel_dim
            tensor.quantization = record(
                "QuantizationParameters",
                scale=list(quantization.scales),
                zero_point=list(quantization.zero_points),
                quantized_dimension=0 if axis is None else len(shape) - 1 - axis,
            )
        self.subgraph.tensors.append(tensor)
        return index

    def input(self, *description, **fields):
        self.subgraph.inputs.append(self.tensor(*description, **fields))
        return self.subgraph.inputs[-1]

    def constant(self, data, quantization=None, shape=None, dtype=None, **fields):
        self.model.buffers.append(record("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        form = (data.shape if shape is None else shape, dtype or data.dtype, quantization)
        return self.tensor(*form, buffer=len(self.model.buffers) - 1, **fields)

    def op(self, name, inputs, *outputs, **options):
        """Returns the first output. A name that is no builtin's makes a custom op."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = record("OperatorCode", builtin_code=number, deprecated_builtin_code=min(number, 127))
        code.customCode, code.version = name, 2 if name == "BROADCAST_TO" else 1
        op = record("Operator", inputs=list(inputs), outputs=list(outputs))
        op.opcodeIndex = len(self.model.operatorCodes)
        if table := _options_table(name):
            op.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            op.builtinOptions = record(table, **options)
        elif name == "STABLEHLO_COMPOSITE":
            op.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
            op.builtinOptions2 = record("StableHLOCompositeOptions", name="test.op", **options)
            op.builtinOptions2.compositeAttributes = []
        self.model.operatorCodes.append(code)
        self.subgraph.operators.append(op)
        return outputs[0] if outputs else None

    def finish(self, *outputs):
        self.subgraph.outputs += outputs
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def load(model, folder, **arguments):
    path = folder / "model.tflite"
    path.write_bytes(model)
    return vx.load(path, **arguments)


def run_tflite(model, *runs, delegate=None, kernels="BUILTIN_REF"):
    """The outputs of each run, from the reference kernels or through `delegate`."""
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType[kernels],
        experimental_delegates=[delegate] if delegate else None,
    )
    details = interpreter.get_input_details()
    for detail, data in zip(details, runs[0], strict=True):
        interpreter.resize_tensor_input(detail["index"], data.shape)
    interpreter.allocate_tensors()
    results = []
    for feeds in runs:
        for detail, data in zip(details, feeds, strict=True):
            interpreter.set_tensor(detail["index"], data)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
        )
    return results
