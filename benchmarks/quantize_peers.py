"""ONNX Runtime's and TFLite's own quantizers, each run in its own runtime."""

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as calibration
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import quantization

_OPSET_WITH_AXES = 13


def quantize(source, path, samples, folder):
    """Functions from a real input to real outputs, by the peer's name and its kind of weights."""
    if path.suffix != ".onnx":  # per tensor, this one fails on a depthwise convolution
        return {"TFLite, per channel": _tflite(source, path, samples, folder / "float.tflite")}
    return {
        f"ONNX Runtime, per {kind}": _onnx_runtime(
            source, path, samples, folder / kind, kind == "channel"
        )
        for kind in ("tensor", "channel")
    }


def _onnx_runtime(source, path, samples, out, per_channel):
    feeds = [{source.inputs[0].name: x} for x in samples]
    session = onnx_runtime_session(quantize_onnx(path, feeds, out, per_channel=per_channel))
    return lambda real: session.run(None, {source.inputs[0].name: real})


def quantize_onnx(path, feeds, out, **options):
    model = onnx.load(path)
    if model.opset_import[0].version < _OPSET_WITH_AXES:
        model = onnx.version_converter.convert_version(model, _OPSET_WITH_AXES)
    real_inputs = [x for x in model.graph.input if x.name in feeds[0]]
    model.graph.ClearField("input")  # old exports list their weights here, which keeps them float
    model.graph.input.extend(real_inputs)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, plain := out.with_suffix(".plain.onnx"))
    quantization.quant_pre_process(plain, out, skip_symbolic_shape=True)

    class Reader(quantization.CalibrationDataReader):
        left = iter(feeds)

        def get_next(self):
            return next(self.left, None)

    quantization.quantize_static(out, out, Reader(), **options)
    return out


def onnx_runtime_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def _tflite(source, path, samples, out):
    """Its quantizer reads only plain float32 files, so vx writes one of other models."""
    if "float16" in path.name or path.suffix != ".tflite":
        source.save(path := out)
    content = path.read_bytes()  # the calibrator does not keep it alive
    calibrator = calibration.CalibrationWrapper(content, [], [])
    calibrator.Prepare()
    for sample in samples:
        calibrator.FeedTensor([sample])
    float32, int8, int32 = (np.dtype(kind).num for kind in (np.float32, np.int8, np.int32))
    model = calibrator.QuantizeModel(float32, float32, True, int8, int32, False, True)
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()

    def run(real):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], real)
        interpreter.invoke()
        return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]

    return run
