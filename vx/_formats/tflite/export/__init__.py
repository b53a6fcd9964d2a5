"""Write a graph as a TFLite model: the reverse of the converters, for the ops that TFLite has."""

import json
import logging

from vx._core.errors import UnsupportedError, blame
from vx._core.graph import Graph, initial_state
from vx._core.ir import IR
from vx._core.text import printable
from vx._formats.common.description import describe
from vx._formats.tflite.export.builtins import write_op
from vx._formats.tflite.export.flatbuffer import serialize
from vx._formats.tflite.export.layout import channels_last, expand_to_builtins, turn_softmaxes
from vx._formats.tflite.export.ranks import limit_ranks
from vx._formats.tflite.export.runtimes import left_to_the_cpu
from vx._formats.tflite.export.subgraph import SubgraphWriter
from vx._formats.tflite.model import Subgraph
from vx._passes.dead_code import eliminate_dead_code
from vx._passes.declared_shapes import fit_shapes
from vx._passes.layout import infer_layout

_MOST_LISTED = 20


def export(graph: Graph) -> bytes:
    subgraph = as_subgraph(graph)
    if declined := list(left_to_the_cpu(subgraph)):
        logging.getLogger("vx").warning(
            "The vendor's TFLite delegate will leave %d node(s) to the CPU: %s.",
            len(declined),
            printable(", ".join(declined[:_MOST_LISTED])),
        )
    return serialize(subgraph, json.dumps(describe(graph)).encode())


def as_subgraph(graph: Graph) -> Subgraph:
    """Raises `UnsupportedError` for what cannot be written."""
    if initial_state(graph):
        raise UnsupportedError("vx does not write state to TFLite; save the graph as .vx")
    ir, _ = IR.from_graph(graph)
    fit_shapes(ir)
    infer_layout(ir)
    expand_to_builtins(ir)
    infer_layout(ir, channels_last)
    turn_softmaxes(ir)
    limit_ranks(ir)
    eliminate_dead_code(ir)
    writer = SubgraphWriter(ir)
    for node in ir.nodes:
        with blame(node.origin):
            write_op(writer, node)
    return writer.finish()
