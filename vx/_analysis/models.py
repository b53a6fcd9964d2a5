"""What the tools accept as a model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack, cast

from vx._backend import SIMULATOR
from vx._context import Context, with_settings
from vx._core.errors import UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph, check_open
from vx._core.ir import IR
from vx._core.program import Program
from vx._formats.common.cut import Cut
from vx._formats.common.given import Given, InputShapes, InputValues
from vx._formats.load import edited, finish_opening, load
from vx._npu.chips import DEFAULT_TARGET, SHADER
from vx._npu.kinds import Kind


class SourceOptions(TypedDict, total=False):
    """Those of `vx.load`'s options that a saved result keeps the effect of."""

    input_shapes: InputShapes | None
    input_values: InputValues | None
    state: Mapping[str, str] | None
    fallback: str | None
    seed: int | None


class ModelOptions(SourceOptions, total=False):
    """How a tool opens its model, as `vx.load` documents them."""

    context: Context | None
    target: str | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None


def source_options(options: Mapping[str, Any]) -> SourceOptions:
    return cast(SourceOptions, {key: options.get(key) for key in SourceOptions.__annotations__})


def open_graph(
    model: PathLike | Graph, backend: str | None = None, **options: Unpack[ModelOptions]
) -> Graph:
    """The model in the context that is given, or else in its own. `backend` replaces that one's."""
    for unknown in options.keys() - ModelOptions.__annotations__.keys():
        raise TypeError(f"there is no option {unknown!r}")
    context, target = options.pop("context", None), options.pop("target", None)
    if not isinstance(model, Graph):
        context = with_settings(context, backend, target) if context else Context(backend, target)
        return load(model, context=context, **options)  # type: ignore[misc]
    check_open(model)
    if options.get("input_shapes"):
        raise TypeError("a Graph has its own shapes; give input_shapes only with a path")
    values, state, seed = (
        options.get("input_values") or {},
        options.get("state"),
        options.get("seed"),
    )
    if context or target or seed is not None or backend not in (None, model.context.backend):
        ir, _ = IR.from_graph(model)
        ir.context = with_settings(context or model.context, backend, target)
        model = ir.into_graph()
    cut = Cut.of(options.get("inputs"), options.get("outputs"), state)
    return finish_opening(edited(model, Given({}, values, cut)), values, state, seed)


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
