"""Build, simulate and run neural networks on VeriSilicon (Vivante) NPUs.

The names in `__all__`, here and in the subpackages, are public. All others may change.
Each loads on first use, so that the pytest plugin and the driver's worker start at no cost.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vx import onnx, ops, testing, tflite, vision
    from vx._analysis.compare.api import compare
    from vx._analysis.evaluate.classifier import evaluate
    from vx._analysis.inspection import inspect
    from vx._analysis.profiling import profile
    from vx._context import Context
    from vx._core.errors import DriverError, Error, GraphError, ModelError, UnsupportedError
    from vx._core.exactness import LayerExactness
    from vx._core.graph import Graph
    from vx._core.operation import CompositeOp, DirectMapOp, Operation
    from vx._core.quantization import Quantization, QuantType
    from vx._core.spec import TensorSpec
    from vx._core.tensor import Tensor
    from vx._core.types import DataLayout, DataType, TensorAttribute
    from vx._formats.load import load
    from vx._passes.pipeline import layout_inference
    from vx._quantize.api import quantize, quantize_with_report
    from vx.ops._enums import (
        ActivationType,
        DepthToSpaceMode,
        PadMode,
        PadType,
        PoolType,
        ReductionType,
        ResizeType,
        RoundType,
    )
else:

    def __getattr__(name):
        if name in _PACKAGES:
            return importlib.import_module(f"vx.{name}")
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"vx.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'vx' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


_EXPORTS = {
    "_context": ("Context",),
    "_core.errors": ("DriverError", "Error", "GraphError", "ModelError", "UnsupportedError"),
    "_core.exactness": ("LayerExactness",),
    "_core.graph": ("Graph",),
    "_core.operation": ("CompositeOp", "DirectMapOp", "Operation"),
    "_core.quantization": ("Quantization", "QuantType"),
    "_core.spec": ("TensorSpec",),
    "_core.tensor": ("Tensor",),
    "_core.types": ("DataLayout", "DataType", "TensorAttribute"),
    "_formats.load": ("load",),
    "_passes.pipeline": ("layout_inference",),
    "_quantize.api": ("quantize", "quantize_with_report"),
    "_analysis.compare.api": ("compare",),
    "_analysis.evaluate.classifier": ("evaluate",),
    "_analysis.inspection": ("inspect",),
    "_analysis.profiling": ("profile",),
    "ops._enums": (
        "ActivationType",
        "DepthToSpaceMode",
        "PadMode",
        "PadType",
        "PoolType",
        "ReductionType",
        "ResizeType",
        "RoundType",
    ),
}

__version__ = "0.1.0"

_PACKAGES = ("onnx", "ops", "testing", "tflite", "vision")
__all__ = sorted([*_PACKAGES, *(name for names in _EXPORTS.values() for name in names)])
