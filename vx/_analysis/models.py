"""What the tools accept as a model."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from vx._backend import SIMULATOR
from vx._context import Context, with_settings
from vx._core.errors import UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph, check_open
from vx._core.ir import IR
from vx._core.program import Program
from vx._formats.common.cut import Cut, cut_graph
from vx._formats.common.importer import InputShapes
from vx._formats.load import load
from vx._npu.chips import DEFAULT_TARGET, SHADER
from vx._npu.kinds import Kind


class ModelOptions(TypedDict, total=False):
    """How a tool opens its model, as `vx.load` documents them."""

    context: Context | None
    target: str | None
    input_shapes: InputShapes | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None


def open_graph(
    model: PathLike | Graph, backend: str | None = None, **options: Unpack[ModelOptions]
) -> Graph:
    """The model in the context that is given, or else in its own. `backend` replaces that one's."""
    context, target = options.pop("context", None), options.pop("target", None)
    if not isinstance(model, Graph):
        context = with_settings(context, backend, target) if context else Context(backend, target)
        return load(model, context=context, **options)  # type: ignore[misc]
    check_open(model)
    if options.pop("input_shapes", None):
        raise TypeError("a Graph has its own shapes; give input_shapes only with a path")
    if context or target or backend not in (None, model.context.backend):
        ir, _ = IR.from_graph(model)
        ir.context = with_settings(context or model.context, backend, target)
        model = ir.into_graph()
    cut = Cut.of(options.get("inputs"), options.get("outputs"))
    return cut_graph(model, cut) if cut else model


def refuse_binary(program: Program) -> None:
    if any(node.kind == Kind.NBG for node in program.nodes):
        raise UnsupportedError(
            "a network binary does not show its layers; give the model that it was compiled from"
        )


def open_source(model: PathLike | Graph, **options: Unpack[ModelOptions]) -> Graph:
    """The model on the simulator, where a file's per-channel weights run as they are written."""
    options.update(
        {"context": None if isinstance(model, Graph) else reference_context(), "target": None}
    )
    return open_graph(model, SIMULATOR, **options)


def reference_context() -> Context:
    """Where a model runs as its file defines it, whatever the target would do."""
    return Context(SIMULATOR, DEFAULT_TARGET, per_channel=SHADER, disable_workarounds=())
