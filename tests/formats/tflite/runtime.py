"""Whichever TFLite runtime is installed: LiteRT, tflite-runtime, or else TensorFlow's."""

import importlib
import importlib.util

import vx

_PACKAGE = next(filter(importlib.util.find_spec, ("ai_edge_litert", "tflite_runtime")), None)
MODULE = f"{_PACKAGE or 'tensorflow.lite.python'}.interpreter"
_runtime = importlib.import_module(MODULE)
Interpreter, load_delegate = _runtime.Interpreter, _runtime.load_delegate


def reference(model, **options):
    """An interpreter with TFLite's reference kernels."""
    kernels = _runtime.OpResolverType.BUILTIN_REF
    return Interpreter(model_content=model, experimental_op_resolver_type=kernels, **options)


def delegated(model, backend="sim"):
    """An interpreter, and its delegate."""
    delegate = vx.tflite.delegate(backend)
    return Interpreter(model_content=model, experimental_delegates=[delegate]), delegate


def invoke(interpreter, *inputs):
    """Resize the inputs where need be, run, and return every output."""
    details = interpreter.get_input_details()
    for detail, data in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != data.shape:
            interpreter.resize_tensor_input(detail["index"], data.shape)
    interpreter.allocate_tensors()
    for detail, data in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], data)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
