"""From a camera's frame to boxes: preprocessing on the NPU, and the decoding of detectors."""

from vx._core.camera import Camera
from vx.vision._detector import Detection, Detector
from vx.vision._draw import draw
from vx.vision._evaluation import evaluate
from vx.vision._front import with_camera

__all__ = ["Camera", "Detection", "Detector", "draw", "evaluate", "with_camera"]
