"""Constant folding. The simulator does the arithmetic, so no op is defined a second time."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from vx._backend import SIMULATOR, load_backend, options_of
from vx._core.ir import IR, OpNode
from vx._core.limits import check_computable
from vx._core.tensor import Tensor
from vx._passes.emit import emit
from vx._passes.segments import compile_in_segments


def fold_constants(ir: IR) -> None:
    """Compute the ops that read only constants, unless their result is larger or an output.

    constant ─ Transpose ─ Neg ─ Add     becomes     constant' ─ Add
    """
    interface, known, nodes = ir.interface, set[Tensor](), []
    for node in ir.nodes:
        is_known = all(x.is_const_tensor or x.is_placeholder or x in known for x in node.inputs)
        largest = max((x.spec.size for x in node.inputs), default=0)
        if is_known and all(y.spec.size <= largest and y not in interface for y in node.outputs):
            nodes.append(node)
            known.update(node.outputs)
    folded = set(nodes)
    results = [y for node in nodes for y in node.outputs if not folded.issuperset(ir.consumers(y))]
    fold(ir, nodes, results)


def fold(ir: IR, nodes: Sequence[OpNode], results: Sequence[Tensor]) -> None:
    """Erase `nodes`, which read only constants and each other, and make `results` constants.

    A front end calls this after each source op, since the next may need the numbers.
    """
    from vx._passes.pipeline import LOWER, run_passes  # here, since that lists this pass

    computed = [y for y in dict.fromkeys(results) if ir.producer(y)]
    if computed:
        _check_sizes(nodes)
        part = ir.extract(nodes, computed)
        # No driver sees these nodes, so they may have types that none takes.
        run_passes(part, [step for step in LOWER if step.name != "check-types"], dump=False)
        options = replace(options_of(ir), threads=1)
        with closing(compile_in_segments(emit(part)[0], load_backend(SIMULATOR), options)) as run:
            for tensor, data in zip(computed, run.run([]), strict=True):
                ir.make_constant(tensor, data)
    for node in nodes:
        ir.erase(node)


def _check_sizes(nodes: Sequence[OpNode]) -> None:
    sizes = [x.spec.size for node in nodes for x in node.inputs if x.is_const_tensor]
    for y in (y for node in nodes for y in node.outputs):
        if y.spec.size > max(sizes, default=0):
            check_computable(y.spec.array_shape)
