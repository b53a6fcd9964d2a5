"""Tie a streaming model's outputs to its inputs."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher

from vx import ops
from vx._core.errors import ModelError
from vx._core.graph import Graph
from vx._core.ir import IR
from vx._core.spec import same_encoding
from vx._core.tensor import Tensor
from vx._core.types import TensorAttribute


def tie_state(graph: Graph, pairs: Mapping[str, str]) -> Graph:
    """Make each named input a variable that starts at zero, and that its output updates."""
    ir, _ = IR.from_graph(graph)
    inputs, outputs = ({x.name: x for x in side} for side in (ir.inputs, ir.outputs))
    for name, source in pairs.items():
        for wanted, side, known in ((name, "inputs", inputs), (source, "outputs", outputs)):
            if wanted not in known:
                raise ModelError(
                    f"state names {wanted!r}, but the {side} are {list(known)}; "
                    "give each pair as input=output"
                )
        x, y = inputs[name], outputs[source]
        if not _fits(x, y):
            raise ModelError(
                f"the input {name!r} is {_described(x)}, and the output {source!r} is "
                f"{_described(y)}; tie it to an output of its own shape and type"
            )
        variable = ir.create_tensor(replace(x.spec, attr=TensorAttribute.VARIABLE), name=name)
        ir.replace_all_uses(x, variable)
        ir.set_role(y, TensorAttribute.TRANSIENT)
        if not same_encoding(x.spec, y.spec):
            y = ops.DataConvert(name=f"state {name!r}")(y, out=x.spec.as_transient_spec())
        ir.carry(variable, y)
    ir.set_inputs(x for x in ir.inputs if x.name not in pairs)
    ir.set_outputs(y for y in ir.outputs if y.name not in pairs.values())
    if not ir.outputs:
        raise ModelError("with that state no output is left; leave a pair out")
    return ir.into_graph()


def likely_pairs(graph: Graph) -> dict[str, str]:
    """Inputs after the first with an output of their shape and type, the likest names first."""
    candidates = [(x.name, y.name) for x in graph.inputs[1:] for y in graph.outputs if _fits(x, y)]
    pairs: dict[str, str] = {}
    for name, source in sorted(candidates, key=lambda pair: -SequenceMatcher(None, *pair).ratio()):
        if name not in pairs and source not in pairs.values():
            pairs[name] = source
    is_all = len(pairs) == len(graph.outputs)
    return {x.name: pairs[x.name] for x in graph.inputs if x.name in pairs and not is_all}


def _fits(x: Tensor, y: Tensor) -> bool:
    are_real = all(each.quantization or each.datatype.is_float for each in (x, y))
    return x.shape == y.shape and (are_real or same_encoding(x.spec, y.spec))


def _described(x: Tensor) -> str:
    return f"{x.spec.dtype} {x.spec.array_shape}"
