"""Build, simulate and run neural networks on VeriSilicon (Vivante) NPUs.

The names in `__all__`, here and in the subpackages, are public. All others may change.
"""

import importlib
from typing import TYPE_CHECKING

from vx import ops, tflite
from vx._context import Context
from vx._core.errors import DriverError, Error, GraphError, ModelError, UnsupportedError
from vx._core.exactness import LayerExactness
from vx._core.graph import Graph
from vx._core.operation import CompositeOp, DirectMapOp, Operation
from vx._core.quantization import Quantization, QuantType
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataLayout, DataType, TensorAttribute
from vx._load import load
from vx._passes.layout import layout_inference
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

if TYPE_CHECKING:
    from vx import testing
    from vx._tools.comparison import compare
    from vx._tools.evaluation import evaluate
    from vx._tools.inspection import inspect
    from vx._tools.profiling import profile
else:
    _TOOLS = {
        "compare": "comparison",
        "evaluate": "evaluation",
        "inspect": "inspection",
        "profile": "profiling",
    }

    def __getattr__(name):
        """The tools bring in Pillow, tqdm and both backends, so they load on first use."""
        if name == "testing":
            return importlib.import_module("vx.testing")
        if name not in _TOOLS:
            raise AttributeError(f"module 'vx' has no attribute {name!r}")
        return getattr(importlib.import_module(f"vx._tools.{_TOOLS[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "ActivationType",
    "CompositeOp",
    "Context",
    "DataLayout",
    "DataType",
    "DepthToSpaceMode",
    "DirectMapOp",
    "DriverError",
    "Error",
    "Graph",
    "GraphError",
    "LayerExactness",
    "ModelError",
    "Operation",
    "PadMode",
    "PadType",
    "PoolType",
    "QuantType",
    "Quantization",
    "ReductionType",
    "ResizeType",
    "RoundType",
    "Tensor",
    "TensorAttribute",
    "TensorSpec",
    "UnsupportedError",
    "compare",
    "evaluate",
    "inspect",
    "layout_inference",
    "load",
    "ops",
    "profile",
    "testing",
    "tflite",
]
