"""Readers, converters and writers. `vx.tflite`, `vx.onnx` and `vx.paddle` are their faces."""
