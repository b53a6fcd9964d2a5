"""ONNX models. `vx.load` reads them, with the `onnx` package and no runtime."""

__all__: list[str] = []
