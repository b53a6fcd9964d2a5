"""The custom op that ends TensorFlow's SSD detectors."""

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.tensor import Tensor
from vx._formats.tflite.converters.table import Call, converts
from vx._formats.tflite.flexbuffer import read_numbers


@converts("TFLite_Detection_PostProcess")
def detection_post_process(
    call: Call, encodings: Tensor, scores: Tensor, anchors: Tensor
) -> tuple[Tensor, ...]:
    options = read_numbers(call.custom_options)
    try:
        op = ops.DetectionPostProcess(
            num_classes=int(options["num_classes"]),
            max_detections=int(options["max_detections"]),
            nms_score_threshold=options["nms_score_threshold"],
            nms_iou_threshold=options["nms_iou_threshold"],
            y_scale=options["y_scale"],
            x_scale=options["x_scale"],
            h_scale=options["h_scale"],
            w_scale=options["w_scale"],
            max_classes_per_detection=int(options["max_classes_per_detection"]),
            detections_per_class=int(options.get("detections_per_class", 100)),
            use_regular_nms=bool(options.get("use_regular_nms")),
        )
    except KeyError as missing:
        raise UnsupportedError(f"its option {missing} is missing; export it again") from None
    except (ValueError, OverflowError):
        raise UnsupportedError("a count in its options is not finite; export it again") from None
    # Its outputs are float32, whatever the file declares.
    return op(encodings, scores, anchors)
