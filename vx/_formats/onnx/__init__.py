"""ONNX: the reader and the converters."""
