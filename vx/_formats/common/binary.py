"""Open a network binary as a graph of one op."""

from vx import ops
from vx._backend import capabilities_of, options_of
from vx._context import Context
from vx._core.errors import ModelError
from vx._core.graph import Graph, with_metadata
from vx._core.metadata import Metadata
from vx._formats.common.description import recipes_of_bare_inputs
from vx._formats.common.given import InputShapes
from vx._npu.nbg import read_header


def import_binary(data: bytes, context: Context, input_shapes: InputShapes | None) -> Graph:
    """Tensors that the file does not name are named by position."""
    header = read_header(data)
    if input_shapes:
        raise ModelError("a network binary's shapes are fixed; give them to `vx compile`")
    graph = context.create_graph()
    if capabilities_of(graph).has_binaries:
        header.check_chip(options_of(graph).target)
    op = graph.create_operation(ops.NBG, data)
    names = iter(header.names)
    for index, spec in enumerate(header.inputs):
        op.bind_input(graph.create_tensor(spec, name=next(names) or f"input{index}"))
    for index, spec in enumerate(header.outputs):
        op.bind_output(graph.create_tensor(spec, name=next(names) or f"output{index}"))
    return with_metadata(graph, Metadata(recipes=recipes_of_bare_inputs(graph)))
