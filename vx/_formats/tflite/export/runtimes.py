"""What a file asks of the runtime that opens it, and of the vendor's delegate."""

from collections.abc import Iterator

from vx._core.limits import MAX_AXIS_SIZE
from vx._formats.tflite.model import SourceOp, Subgraph
from vx._formats.tflite.schema import BUILTINS

_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "CAST": 3}
_INT8_IN_VERSION_1 = """
    HARD_SWISH LEAKY_RELU PRELU QUANTIZE RELU_N1_TO_1 RESHAPE
""".split()  # noqa: SIM905


def op_version(op: SourceOp, subgraph: Subgraph) -> int:
    """The oldest version of a builtin that computes this node, as TFLite numbers them."""
    x, *others = (subgraph.tensors[index] for index in op.inputs)
    y, options = subgraph.tensors[op.outputs[0]], op.options
    is_dilated = max(options.get(f"dilation_{side}_factor", 1) for side in "wh") > 1
    gain = x.scales[0] * others[0].scales[0] / y.scales[0] if op.name == "MUL" and y.scales else 0
    is_int8 = x.type == "INT8" or (op.name == "CAST" and y.type == "INT8")
    needs = [
        (is_int8 and op.name not in _INT8_IN_VERSION_1, _INT8_VERSIONS.get(op.name, 2)),
        (op.name == "RELU" and x.type == "UINT8", 2),
        (op.name == "DEPTHWISE_CONV_2D" and is_dilated, 2),
        (op.name == "TRANSPOSE_CONV", 3),  # with a bias
        (op.name == "CONV_2D" and x.shape[3] != others[0].shape[3], 6),
        (op.name == "RESIZE_NEAREST_NEIGHBOR" and options["align_corners"], 3),
        (
            op.name in ("ARG_MAX", "ARG_MIN", "GATHER", "STRIDED_SLICE", "TRANSPOSE")
            and x.type == "BOOL",
            3,
        ),
        (options.get("half_pixel_centers"), 3),
        (options.get("keep_num_dims") or options.get("batch_dims"), 5),
        (gain >= 1, 3),
    ]
    return max((version for is_needed, version in needs if is_needed), default=1)


def left_to_the_cpu(subgraph: Subgraph) -> Iterator[str]:
    """The nodes that tflite-vx-delegate declines, each with the reason."""
    for op in subgraph.ops:
        inputs = [subgraph.tensors[index] for index in op.inputs]
        x, y = inputs[0], subgraph.tensors[op.outputs[0]]
        reasons = {
            "it is a custom op": op.name not in BUILTINS,
            "int64": "INT64" in (each.type for each in (*inputs, y)),
            f"an axis of over {MAX_AXIS_SIZE:,}": any(
                max(each.shape[1:], default=0) > MAX_AXIS_SIZE for each in inputs
            ),
            "both operands transposed": op.options.get("adj_x") and op.options.get("adj_y"),
            "groups in a batch": op.name == "CONV_2D"
            and x.shape[0] > 1
            and x.shape[3] != inputs[1].shape[3],
            "int32": x.type == "INT32"
            and op.name in ("BATCH_MATMUL", "DEPTH_TO_SPACE", "POW", "SPACE_TO_DEPTH"),
        }
        if reason := next((text for text, holds in reasons.items() if holds), None):
            yield f"{op.name} for {y.name!r} ({reason})"
