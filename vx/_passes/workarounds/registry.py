"""What a workaround is, and the two decorators that register one."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._npu.chips import DEFAULT_TARGET
from vx._passes.rewriter import Rewrite
from vx._passes.workarounds.example import Example

Op = TypeVar("Op", bound=Operation)
OpRewrite: TypeAlias = Callable[[Op, Sequence[Tensor], Sequence[Tensor]], bool]
Symptom: TypeAlias = Literal["values", "bits", "binary"]


@dataclass(frozen=True)
class Workaround:
    """A fault of the driver, and the rewrite that avoids it."""

    id: str
    remedy: str
    """What the rewrite does: the first paragraph of its docstring."""
    fault: str
    """What the driver would do: the second."""
    rewrite: Rewrite
    example: Callable[[Example], Tensor]
    """Builds a small graph that shows the fault, and returns its last output."""
    kinds: Collection[str] = ()
    classes: tuple[type[Operation], ...] = ()
    """It is offered the nodes of those kinds, or else the ops of these classes."""
    chips: tuple[str, ...] | None = None
    """The chips that have the fault. None is all of them. An unlisted chip counts as having it."""
    shown_on: str | None = None
    """A chip on which the example shows the fault, if not the first of `chips`, or imx8mp."""
    symptom: Symptom = "values"
    """How it shows: in wrong values or a crash, in the last bit, or in having no binary."""

    @property
    def example_chip(self) -> str:
        return self.shown_on or (self.chips[0] if self.chips else DEFAULT_TARGET)

    def apply(self, node: OpNode) -> bool:
        """Rewrite the node if the chip needs that, and note it in the origins."""
        start, origin = node.ir.checkpoint(), node.origin
        if not (self._is_needed(node) and self.rewrite(node)):
            return False
        noted = replace(origin, workarounds=tuple(dict.fromkeys((*origin.workarounds, self.id))))
        for changed in (node, *node.ir.built_since(start)):
            if changed.origin is origin:
                changed.origin = noted
        return True

    def _is_needed(self, node: OpNode) -> bool:
        target = options_of(node.ir).target
        return self.chips is None or target.name in self.chips or not target.is_listed


class _Settings(TypedDict, total=False):
    chips: tuple[str, ...]
    shown_on: str
    symptom: Symptom


REGISTRY: defaultdict[str, list[Workaround]] = defaultdict(list)
"""The workarounds of each module, as written."""


def workaround(
    id: str,
    on: Collection[str],
    example: Callable[[Example], Tensor],
    **settings: Unpack[_Settings],
) -> Callable[[Rewrite], Rewrite]:
    """Register a rewrite for a fault between ops. It is offered the nodes of the kinds `on`."""

    def register(function: Rewrite) -> Rewrite:
        entry = Workaround(id, *_paragraphs(function), function, example, kinds=on, **settings)
        REGISTRY[function.__module__].append(entry)
        return function

    return register


def op_workaround(
    id: str,
    on: type[Operation] | tuple[type[Operation], ...],
    example: Callable[[Example], Tensor],
    **settings: Unpack[_Settings],
) -> Callable[[OpRewrite[Op]], OpRewrite[Op]]:
    """Register a rewrite for a fault of one op. It is written as `DirectMapOp.rewrite` is."""

    def register(function: OpRewrite[Any]) -> OpRewrite[Any]:
        def rewrite(node: OpNode) -> bool:
            return function(node.op, node.inputs, node.outputs)

        classes = on if isinstance(on, tuple) else (on,)
        entry = Workaround(
            id, *_paragraphs(function), rewrite, example, classes=classes, **settings
        )
        REGISTRY[function.__module__].append(entry)
        return function

    return register


def _paragraphs(function: object) -> tuple[str, str]:
    remedy, fault, *_ = f"{inspect.getdoc(function) or ''}\n\n".split("\n\n")
    return " ".join(remedy.split()), " ".join(fault.split())
