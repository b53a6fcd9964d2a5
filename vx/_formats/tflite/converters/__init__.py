"""One small function per TFLite op. Each builds vx ops, or raises `UnsupportedError`."""

import importlib
import pkgutil

from vx._core.errors import UnsupportedError
from vx._formats.tflite.converters.table import CONVERTERS, Converter

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)


def find_converter(name: str) -> Converter:
    if name == "edgetpu-custom-op":
        raise UnsupportedError(
            "this model is compiled for Google's Edge TPU; use the one that it was compiled from, "
            "which has no _edgetpu in its name"
        )
    if name not in CONVERTERS:
        raise UnsupportedError("vx has no converter for this op")
    return CONVERTERS[name]
