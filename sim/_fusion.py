"""The driver's rewrites that change results.

A convolution and the Relu that alone reads it are one job, which requantizes once:

    x ─ CONV2D ─ transient ─ RELU ─ y
    x ─ CONV2D(relu) ─ y
"""

from collections import Counter
from dataclasses import replace

from vx._core.program import Node, Program
from vx._core.targets import Target


def fuse(program: Program, target: Target) -> list[Node]:
    readers = Counter(value for node in program.nodes for value in node.inputs)
    nodes = {next(filter(None, node.outputs)): node for node in program.nodes}
    for relu in (node for node in program.nodes if node.kind == "RELU"):
        between = relu.input(0)
        source = nodes.get(between)
        alone = between.is_transient and readers[between] == 1
        if source and source.kind in ("CONV2D", "FCL2") and alone:
            del nodes[between]
            params = {**source.params, "relu": True}
            nodes[relu.output] = replace(source, params=params, outputs=relu.outputs)
    return list(nodes.values())
