"""What a workaround is, and the decorator that registers one."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, TypedDict, Unpack, cast

from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.tensor import Tensor
from vx._npu.chips import DEFAULT_TARGET
from vx._passes.rewriter import Pattern, Rewrite, Rule
from vx._passes.workarounds.example import Example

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
    on: Pattern
    """The nodes that it is offered: by kind for a fault between ops, otherwise by their op."""
    chips: tuple[str, ...] | None = None
    """The chips that have the fault. None is all of them. An unlisted chip counts as having it."""
    shown_on: str | None = None
    """A chip on which the example shows the fault, if not the first of `chips`, or imx8mp."""
    symptom: Symptom = "values"
    """How it shows: in wrong values or a crash, in the last bit, or in having no binary."""
    is_simulated: bool = False
    """Whether the simulator reproduces the fault, so that there it cannot be switched off."""
    is_early: bool = False
    """Whether it needs a layer's weights and bias as given, before legalization rounds them."""

    @property
    def is_between_ops(self) -> bool:
        return all(isinstance(each, str) for each in self.on)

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
    is_simulated: bool
    is_early: bool


REGISTRY: defaultdict[str, list[Workaround]] = defaultdict(list)
"""The workarounds of each module, as written."""


def workaround(
    id: str, on: Pattern, example: Callable[[Example], Tensor], **settings: Unpack[_Settings]
) -> Callable[[Rule], Rule]:
    """Register a rewrite. Its docstring's two paragraphs are the remedy and the fault."""

    def register(function: Rule) -> Rule:
        remedy, fault, *_ = (" ".join(p.split()) for p in (function.__doc__ or "").split("\n\n"))
        entry = Workaround(id, remedy, fault, cast("Rewrite", function), example, on, **settings)
        REGISTRY[function.__module__].append(entry)
        return function

    return register
