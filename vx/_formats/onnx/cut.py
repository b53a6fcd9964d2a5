"""Choose the part of an ONNX graph that a cut leaves."""

from collections.abc import Iterator

import onnx

from vx._formats.common.cut import needed_ops
from vx._formats.common.given import Given

_Ends = list[onnx.ValueInfoProto]


def cut_graph(
    graph: onnx.GraphProto, said: Given
) -> tuple[_Ends, list[tuple[int, onnx.NodeProto]], _Ends]:
    """The inputs, the nodes with their places, and the outputs.

    The nodes before a new input stay, to give it its shape, unless the user gives that.
    """
    nodes, cut, shapes = list(enumerate(graph.node)), said.cut, said.shapes
    if not cut:
        return list(graph.input), nodes, list(graph.output)
    own = [x.name for x in graph.input]
    cut.check_names([*own, *(name for node in graph.node for name in node.output)])
    declared = {x.name: x for x in (*graph.value_info, *graph.output, *graph.input)}

    def describe(name: str) -> onnx.ValueInfoProto:
        kind = declared[name].type.tensor_type.elem_type if name in declared else None
        return onnx.helper.make_tensor_value_info(name, kind or onnx.TensorProto.FLOAT, None)

    given = [name for name in cut.inputs if name in shapes and name not in own]
    outputs = [describe(name) for name in cut.outputs] or list(graph.output)
    wanted = [y.name for y in outputs]
    nodes = needed_ops(nodes, lambda entry: (reads(entry[1]), entry[1].output), wanted, given)
    read = {*wanted, *(name for _, node in nodes for name in reads(node))}
    inputs = [x for x in graph.input if x.name in {*read, *shapes, *said.values}]
    return [*inputs, *map(describe, given)], nodes, outputs


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and the names that its branches use."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (name for inner in attribute.g.node for name in reads(inner))
        yield from (y.name for y in attribute.g.output)
