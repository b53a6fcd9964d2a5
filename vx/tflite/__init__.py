"""TensorFlow Lite models. `vx.load` reads them, with no TFLite runtime."""

__all__: list[str] = []
