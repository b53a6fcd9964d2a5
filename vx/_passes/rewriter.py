"""The one driver behind every pass that replaces or edits a node at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from vx._core.errors import UnsupportedError, blame
from vx._core.ir import IR, NodeOf, OpNode
from vx._core.operation import Operation
from vx._core.traits import Trait

Rewrite: TypeAlias = Callable[[OpNode], bool]
"""Returns False if it does not match the node. Otherwise it either writes the node's outputs with
other ops, and the node is erased, or edits the IR around the node. The ops that it applies go in
front of the node, with the node's origin."""

Rule = TypeVar("Rule", bound=Callable[[NodeOf[Any]], bool])
Pattern: TypeAlias = Collection[type[Operation] | Trait | str]
"""The nodes that a rewrite is offered: by their op's class, its traits, or its kind in ovxlib."""

_DEEPEST_EXPANSION = 200


def first_match(rules: Sequence[tuple[Pattern, Callable[[Any], bool]]]) -> Rewrite:
    """One rewrite that tries, in order, the rules whose patterns fit a node."""
    fitting: dict[type, list[Rewrite]] = {}

    def rewrite(node: OpNode) -> bool:
        if (cls := type(node.op)) not in fitting:
            fitting[cls] = [rule for pattern, rule in rules if _fits(pattern, node)]
        return any(rule(node) for rule in fitting[cls])

    return rewrite


def _fits(pattern: Pattern, node: OpNode) -> bool:
    classes = tuple(each for each in pattern if isinstance(each, type))
    has_trait = any(each & node.op.traits for each in pattern if isinstance(each, Trait))
    return has_trait or isinstance(node.op, classes) or node.kind in pattern


def apply_rewrites(
    ir: IR,
    rewrites: Sequence[Rewrite],
    then: Sequence[Rewrite] = (),
    nodes: Iterable[OpNode] | None = None,
) -> None:
    """Give each node, in running order, the first of `rewrites` that matches it.

    The nodes that a match builds get the first of `then`, and so on until none matches.
    """
    ir.forget_analyses()
    for root in ir.nodes if nodes is None else nodes:
        with blame(root.origin):
            pending = [(root, 0)]
            while pending:
                node, depth = pending.pop()
                if depth > _DEEPEST_EXPANSION:
                    name = type(node.op).__name__
                    raise UnsupportedError(f"it expands into {name} without end; use other types")
                built = _rewrite(node, then if depth else rewrites)
                pending += [(new, depth + 1) for new in reversed(built)]


def _rewrite(node: OpNode, rewrites: Sequence[Rewrite]) -> list[OpNode]:
    """Apply the first match, and return the nodes that it built."""
    ir = node.ir
    with ir.before(node):
        for rewrite in rewrites:
            start = ir.checkpoint()
            matched, built = rewrite(node), ir.built_since(start)
            if matched:
                if all(ir.producer(y) is not node for y in node.outputs):
                    ir.erase(node)
                return built
            if built:
                ir.roll_back(start)
                ir.rewire(node, node.inputs)
    return []
