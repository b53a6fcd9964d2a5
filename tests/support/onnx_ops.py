"""ONNX Runtime as an outside reference for one op."""

import numpy as np
import onnx
import onnxruntime


def onnx_op(op_type, *, opset=19, outputs=1, **attributes):
    """A function of arrays. Floats are computed in float32, and None omits an input."""

    def reference(*arrays):
        feeds = {
            f"in{i}": np.asarray(a, np.float32 if np.asarray(a).dtype.kind == "f" else None)
            for i, a in enumerate(arrays)
            if a is not None
        }
        names = ["" if a is None else f"in{i}" for i, a in enumerate(arrays)]
        results = [f"out{i}" for i in range(outputs)]
        inputs = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in feeds.items()
        ]
        node = onnx.helper.make_node(op_type, names, results, **attributes)
        graph = onnx.helper.make_graph(
            [node], "op", inputs, [onnx.ValueInfoProto(name=name) for name in results]
        )
        opsets = [onnx.helper.make_opsetid("", opset)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
        return values[0] if outputs == 1 else tuple(values)

    return reference
