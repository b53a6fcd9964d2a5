"""Print an IR, and check its invariants."""

from vx._core.errors import Error
from vx._core.inference import infer_outputs
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._core.text import printable
from vx._core.types import TensorAttribute


def format_ir(ir: IR) -> str:
    """One line for each source tensor and each node."""
    numbers: dict[Tensor, int] = {}

    def name(tensor: Tensor) -> str:
        return "_" if tensor.is_placeholder else f"%{numbers.setdefault(tensor, len(numbers))}"

    def declare(tensor: Tensor) -> str:
        return "_" if tensor.is_placeholder else f"{name(tensor)}: {tensor} {tensor.spec}"

    lines = [declare(x) for x in ir.inputs]
    for node in ir.nodes:
        lines += [declare(x) for x in node.inputs if x not in numbers and not x.is_placeholder]
        call = f"{node.op!r}({', '.join(map(name, node.inputs))})"
        notes = ", ".join((str(node.origin), *node.origin.workarounds))
        lines.append(f"{', '.join(map(declare, node.outputs))} = {call}  # {notes}")
    lines.append(f"return {', '.join(map(name, ir.outputs))}")
    return "\n".join(map(printable, lines))


def find_defect(ir: IR, inferred: dict[OpNode, object]) -> str | None:
    """Describe the first broken invariant. `inferred` keeps what need not be inferred again."""
    nodes = ir.nodes
    defined = {x for x in ir.interface if not ir.producer(x) and _is_source(x)}
    for node in nodes:
        form = (node.op, node.inputs, [x.spec for x in node.tensors])
        defect = _find_defect_of(node, defined)
        if not defect and inferred.get(node) != form:
            defect = _find_wrong_shape(node)
        if defect:
            return f"{node.origin}: {defect}"
        inferred[node] = form
        defined.update(node.outputs)
    live = set(nodes)
    for tensor in (*defined, *ir.interface):
        if tensor not in defined and not tensor.is_const_tensor:
            return f"nothing writes {tensor}"
        if any(node not in live or tensor not in node.inputs for node in ir.consumers(tensor)):
            return f"{tensor} lists a consumer that does not read it"
    return None


def _find_defect_of(node: OpNode, defined: set[Tensor]) -> str | None:
    ir = node.ir
    for x in (x for x in node.inputs if not x.is_placeholder):
        if x not in defined and not ir.has_data(x):
            return f"it reads {x} before that is written"
        if x.graph is not ir:
            return f"{x} belongs to another graph"
    for y in (y for y in node.outputs if not y.is_placeholder):
        if y in defined or y.is_const_tensor or ir.producer(y) is not node:
            return f"it is not the only producer of {y}"
    return None


def _find_wrong_shape(node: OpNode) -> str | None:
    try:
        inferred = infer_outputs(node.op, node.inputs)
    except Error as error:
        return str(error)
    for y, spec in zip(node.outputs, inferred, strict=True):
        if not (y.is_placeholder or node.op.accepts_shape(y.shape, spec.shape)):
            return f"{y} has shape {y.shape} but the result has {spec.shape}"
    return None


def _is_source(tensor: Tensor) -> bool:
    return tensor.spec.attr not in (TensorAttribute.TRANSIENT, TensorAttribute.OUTPUT)
