"""Cut a model at named tensors, before its ops are converted: those left out need no converter."""

import difflib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from vx._core.errors import ModelError
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.ir import IR
from vx._core.types import TensorAttribute
from vx._passes.dead_code import eliminate_dead_code

Op = TypeVar("Op")


@dataclass(frozen=True)
class Cut:
    """The tensors that become a model's inputs and outputs. Where there are none, its own stay."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        inputs: Sequence[str] | None,
        outputs: Sequence[str] | None,
        state: Mapping[str, str] | None = None,
    ) -> Self:
        """The outputs that update the `state` stay."""
        ins, outs = (
            [names] if isinstance(names, str) else names or () for names in (inputs, outputs)
        )
        outs = [*outs, *state.values()] if outs and state else outs
        return cls(tuple(dict.fromkeys(ins)), tuple(dict.fromkeys(outs)))

    def __bool__(self) -> bool:
        return bool(self.inputs or self.outputs)

    def check_names(self, known: Collection[str]) -> None:
        for name in (*self.inputs, *self.outputs):
            if name not in known:
                nearest = ", ".join(map(repr, difflib.get_close_matches(name, known, cutoff=0)))
                raise ModelError(
                    f"it computes no tensor named {name!r}; the nearest names are {nearest}"
                )


WHOLE = Cut()


def needed_ops(
    ops: Sequence[Op],
    edges: Callable[[Op], tuple[Iterable[Hashable], Iterable[Hashable]]],
    outputs: Iterable[Hashable],
    given: Collection[Hashable] = (),
) -> list[Op]:
    """The ops that `outputs` depend on, short of what is `given`. `edges` is (read, written)."""
    live, kept = set(outputs), []
    for op in reversed(ops):
        read, written = edges(op)
        if any(y in live and y not in given for y in written):
            live.update(read)
            kept.append(op)
    return kept[::-1]


def settle_inputs(ir: IR, cut: Cut) -> None:
    """Put the named inputs first, and keep of the model's own those that are still read."""
    eliminate_dead_code(ir)
    by_name = {x.name: x for x in ir.inputs}
    read = [x for x in by_name.values() if ir.consumers(x) or x in ir.outputs]
    for name in cut.inputs:
        if by_name.get(name) not in read:
            raise ModelError(f"no output depends on {name!r}; leave it out of the inputs")
    ir.set_inputs(dict.fromkeys([*(by_name[name] for name in cut.inputs), *read]))


def cut_graph(graph: Graph, cut: Cut) -> Graph:
    """The same for a model that is a graph already."""
    ir, _ = IR.from_graph(graph)
    written = (y for node in ir.nodes for y in node.outputs if not y.is_placeholder)
    by_name = {x.name: x for x in (*ir.inputs, *written)}
    cut.check_names(by_name)
    if both := set(cut.inputs) & set(cut.outputs or [y.name for y in ir.outputs]):
        raise ModelError(f"{min(both)!r} would be both an input and an output; name another")
    if cut.outputs:
        for y in ir.outputs:
            ir.set_role(y, TensorAttribute.TRANSIENT)
        ir.set_outputs(())
        with_metadata(ir, replace(metadata_of(ir), raw_head=()))
        for name in cut.outputs:
            ir.mark_output(by_name[name])
    for old in (by_name[name] for name in cut.inputs if ir.producer(by_name[name])):
        new = ir.create_tensor(replace(old.spec, attr=TensorAttribute.INPUT), name=old.name)
        ir.replace_all_uses(old, new)
    settle_inputs(ir, cut)
    return ir.into_graph()


def without_decoding(graph: Graph) -> Graph:
    """A detector as far as the raw head that `vx quantize` has found, if it has."""
    names = metadata_of(graph).raw_head
    return cut_graph(graph, Cut(outputs=names)) if names else graph


def variants(graph: Graph) -> dict[str, Graph]:
    """The forms in which a model is run, each of which has binaries of its own."""
    cut = without_decoding(graph)
    return {"whole": graph} | ({} if cut is graph else {"raw_head": cut})
