"""The registry of passes, in named pipelines, and the functions that run them.

`VX_DUMP_IR=all`, or a list of passes' names, prints the IR after each to standard error.
`VX_VERIFY_IR=1` checks its invariants after each, as the tests do.
"""

import os
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from vx._core.errors import UnsupportedError
from vx._core.graph import Graph, Lowered
from vx._core.ir import IR, OpNode
from vx._core.ir_debug import find_defect, format_ir
from vx._core.program import Value
from vx._core.tensor import Tensor
from vx._core.types import Perm
from vx._passes.dead_code import eliminate_dead_code
from vx._passes.declared_shapes import fit_shapes
from vx._passes.emit import check_limits, emit
from vx._passes.layout import infer_layout, infer_layout_if_needed
from vx._passes.legalize import expand, legalize
from vx._passes.optimize.canonical_layers import canonicalize, drop_normalized_gains, fold_gates
from vx._passes.optimize.fewer_copies import spare_copies, spare_reshuffles
from vx._passes.optimize.idle_work import drop_idle_work
from vx._passes.optimize.interleaved import read_interleaved
from vx._passes.optimize.rejoin_activations import rejoin_activations
from vx._passes.optimize.rejoin_norms import rejoin_norms
from vx._passes.optimize.rows_as_pixels import merge_moves, rows_as_pixels
from vx._passes.simplify.fold_affine import fold_affine
from vx._passes.simplify.fold_constants import fold_constants
from vx._passes.simplify.fuse_quantization import fuse_quantization
from vx._passes.simplify.label_integers import label_integers
from vx._passes.state import bind_state
from vx._passes.type_rules import check_types
from vx._passes.workarounds import (
    apply_early_workarounds,
    apply_op_workarounds,
    apply_pattern_workarounds,
)


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[IR], object]


_DEAD_CODE = Pass("drop-dead-code", eliminate_dead_code)
_CONSTANTS = Pass("fold-constants", fold_constants)
_AFFINE = Pass("fold-affine", fold_affine)
_SHAPES = Pass("fit-shapes", fit_shapes)
_LAYOUT = Pass("infer-layout", infer_layout)

# Dead code first, so that it blocks no fusion. A batch norm's operands must be constants by then.
SIMPLIFY = (_DEAD_CODE, _CONSTANTS, _AFFINE)
"""What a front end runs on a model that it has read."""

FUSE = (
    # Before fuse-quantization, which must see a quantize and a dequantize op meet.
    Pass("label-integers", label_integers),
    Pass("fuse-quantization", fuse_quantization),
    _DEAD_CODE,
)
"""What follows, where a pair of quantize and dequantize ops stands for a quantized op."""

NORMALIZE = (_CONSTANTS, _LAYOUT)
"""What the quantizer runs first."""

CANONICALIZE = (
    # Before folding, which would take the pieces into their neighbours.
    Pass("rejoin-activations", rejoin_activations),
    Pass("drop-normalized-gains", drop_normalized_gains),
    _DEAD_CODE,
    Pass("canonicalize", canonicalize),
    _CONSTANTS,
    Pass("rejoin-norms", rejoin_norms),
    _DEAD_CODE,
    _AFFINE,
    Pass("fold-gates", fold_gates),
    _AFFINE,
    Pass("drop-idle-work", drop_idle_work),
    _DEAD_CODE,
)
"""Brings a float model to the forms that quantize best."""

OPTIMIZE = (
    Pass("spare-copies", spare_copies),
    _DEAD_CODE,
    Pass("spare-reshuffles", spare_reshuffles),
    _DEAD_CODE,
    _LAYOUT,
)
"""Brings it to those that its chip runs fastest."""

ARRANGE = (
    Pass("rows-as-pixels", rows_as_pixels),
    _DEAD_CODE,
    Pass("merge-moves", merge_moves),
    _DEAD_CODE,
)
"""Follows the passes that rescale a transformer, which know its layers as FullyConnected."""

LOWER = (
    # First, so that later passes can take every shape at its word.
    _SHAPES,
    # While ops are whole: the parts of an expansion have no permuted form.
    Pass("infer-layout", infer_layout_if_needed),
    Pass("read-interleaved", read_interleaved),
    # Before legalize, since the driver treats an output unlike a transient tensor.
    Pass("bind-state", bind_state),
    Pass("expand", expand),
    Pass("early-workarounds", apply_early_workarounds),
    Pass("legalize", legalize),
    # Workarounds match ovxlib's ops. What they build is legalized in turn.
    Pass("op-workarounds", apply_op_workarounds),
    # Last of the rewrites, since they must see each node's final neighbours.
    Pass("pattern-workarounds", apply_pattern_workarounds),
    # Before the checks, so that only what will run can be refused.
    _DEAD_CODE,
    Pass("check-limits", check_limits),
    Pass("check-types", check_types),
)
"""What `compile()` runs on any graph."""

_LISTED = (step.name for step in (*SIMPLIFY, *FUSE, *CANONICALIZE, *OPTIMIZE, *ARRANGE, *LOWER))
_ON_SAMPLES = ("drop-idle-clips", "equalize", "smooth", "centre-attention", "limit-logits")
"""These need samples, so the quantizer makes them."""
PASS_NAMES = (*dict.fromkeys(_LISTED), *_ON_SAMPLES)


@dataclass(frozen=True)
class Location:
    """A graph's tensor, as the `value` whose axis `perm[i]` is the tensor's axis `i`."""

    value: Value
    perm: Perm


def lower(graph: Graph, *, skip: Collection[str] = ()) -> Lowered:
    """The program that a backend runs for `graph`, which stays as it was written."""
    return trace(graph, skip=skip)[0]


def trace(graph: Graph, *, skip: Collection[str] = ()) -> tuple[Lowered, dict[Tensor, Location]]:
    """The lowered graph, and where in it the tensors that ops write have gone."""
    ir, copies = IR.from_graph(graph)
    run_passes(ir, [p for p in LOWER if p.name not in skip])
    program, values = emit(ir)
    tensors = {values[copy]: tensor for tensor, copy in copies.items() if copy in values}
    ends = (tuple(tensors[value] for value in side) for side in (program.inputs, program.outputs))
    locations = {}
    for tensor in (y for op in graph.operations for y in op.outputs if not y.is_placeholder):
        final, perm = ir.relocated.get(copies[tensor], (copies[tensor], ()))
        if ir.producer(final):
            locations[tensor] = Location(
                values[final], perm or tuple(range(values[final].spec.rank))
            )
    return Lowered(program, *ends), locations


def layout_inference(graph: Graph) -> tuple[Graph, dict[Tensor, Tensor]]:
    """An equivalent graph whose ops are all in the NPU's layout, and a map from old tensors to new.

    Inputs, outputs and variables keep their shapes and order. Other tensors map to their
    counterparts, which may be transposed. `compile()` runs this pass where it is needed.
    """
    ir, copies = IR.from_graph(graph)
    run_passes(ir, [_SHAPES, _LAYOUT])
    final = {old: ir.relocated.get(new, (new, ()))[0] for old, new in copies.items()}
    native = ir.into_graph()
    return native, {old: new for old, new in final.items() if new.graph is native}


def run_passes(ir: IR, passes: Iterable[Pass], *, dump: bool = True) -> None:
    dumped = _dumped_passes() if dump else set()
    verify, inferred = os.environ.get("VX_VERIFY_IR") == "1", dict[OpNode, object]()
    for step in passes:
        step.run(ir)
        if step.name in dumped:
            print(f"# after {step.name}\n{format_ir(ir)}\n", file=sys.stderr)
        if verify and (defect := find_defect(ir, inferred)):
            raise AssertionError(f"after the pass {step.name}, {defect}")


def _dumped_passes() -> set[str]:
    chosen = set(os.environ.get("VX_DUMP_IR", "").replace(",", " ").split()) - {"0"}
    if chosen & {"1", "all"}:
        return set(PASS_NAMES)
    if unknown := sorted(chosen.difference(PASS_NAMES)):
        raise UnsupportedError(
            f"VX_DUMP_IR names {unknown[0]!r}, which is no pass; use all, or "
            f"{', '.join(PASS_NAMES)}"
        )
    return chosen
