"""Turn dynamic quantization back into float, which `vx quantize` can then make static.

    DynamicQuantizeLinear ─ MatMulInteger ─ Cast ─ Mul(both scales)
    becomes  MatMul(weights - zero point) ─ Mul(the weights' scale)

The NPU cannot compute with a scale that is found at run time.
"""

from collections import defaultdict
from collections.abc import Iterator

import onnx
from onnx.helper import make_node

_IN_FLOAT = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_FLOAT = onnx.TensorProto.FLOAT


def undo_dynamic_quantization(graph: onnx.GraphProto) -> None:
    quantizers = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    if not quantizers:
        return
    readers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    results = {output.name for output in graph.output}

    def is_layer(node: onnx.NodeProto, integers: str, zero_point: str) -> bool:
        if node.op_type not in _IN_FLOAT or len(node.input) != 4 or len(node.output) != 1:
            return False
        x, weights, x_zero, w_zero = node.input
        broadcasts = node.op_type == "MatMulInteger" or shapes.get(w_zero) in ((), (1,))
        is_cast = all(reader.op_type == "Cast" for reader in readers[node.output[0]])
        is_ours = (x, x_zero) == (integers, zero_point) and {weights, w_zero} <= shapes.keys()
        return is_ours and broadcasts and is_cast and node.output[0] not in results

    sources = {}
    for node in quantizers:
        if (len(node.input), len(node.output)) == (1, 3) and results.isdisjoint(node.output):
            integers, _, zero_point = node.output
            users = readers[integers] + readers[zero_point]
            if all(is_layer(user, integers, zero_point) for user in users):
                sources[integers] = node.input[0]
    nodes = [new for node in graph.node for new in _in_float(node, sources)]
    del graph.node[:]
    graph.node.extend(nodes)


def _in_float(node: onnx.NodeProto, sources: dict[str, str]) -> Iterator[onnx.NodeProto]:
    if node.op_type == "DynamicQuantizeLinear" and node.output and node.output[0] in sources:
        one = onnx.helper.make_tensor("one", _FLOAT, [], [1])
        yield make_node("Constant", [], [node.output[1]], node.name, value=one)
    elif node.op_type in _IN_FLOAT and node.input and node.input[0] in sources:
        weights, zero_point, centred = (f"{node.output[0]}/{n}" for n in ("w", "zero", "weights"))
        yield make_node("Cast", [node.input[1]], [weights], to=_FLOAT)
        yield make_node("Cast", [node.input[3]], [zero_point], to=_FLOAT)
        yield make_node("Sub", [weights, zero_point], [centred])
        layer = make_node(_IN_FLOAT[node.op_type], [sources[node.input[0]], centred], node.output)
        layer.name = node.name
        layer.attribute.extend(node.attribute)
        yield layer
    else:
        yield node
