"""TensorFlow Lite: the delegate for its interpreter. `vx.load` needs no TFLite runtime."""

from vx._formats.tflite.delegate import Delegate, delegate, library_path
from vx._formats.tflite.delegate.report import Placement, Report

__all__ = ["Delegate", "Placement", "Report", "delegate", "library_path"]
