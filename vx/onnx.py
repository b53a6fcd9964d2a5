"""ONNX Runtime's interface, so that a program written for it changes one line."""

from vx._formats.session import InferenceSession, ModelMetadata, NodeArg

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
