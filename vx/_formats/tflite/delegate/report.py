"""Where each node of a model runs, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from vx._core.text import printable


@dataclass(frozen=True)
class Placement:
    """The place of one TFLite node."""

    subgraph: int
    node: int
    op: str
    """The builtin's or the custom op's name."""
    partition: int | None
    """The NPU graph that holds it, counted within its subgraph, or None on the CPU."""
    reason: str
    """Why it stays on the CPU, or "" if it does not."""

    @property
    def delegated(self) -> bool:
        return self.partition is not None


@dataclass(frozen=True)
class Report:
    """Every node's place. Printed, it gives the totals and each node left to the CPU."""

    nodes: tuple[Placement, ...]

    @property
    def partitions(self) -> int:
        """The number of NPU graphs."""
        return len({(node.subgraph, node.partition) for node in self.nodes if node.delegated})

    def __str__(self) -> str:
        left = [node for node in self.nodes if not node.delegated]
        lines = [
            f"vx runs {len(self.nodes) - len(left)} of {len(self.nodes)} nodes, "
            f"in {self.partitions} partition(s)"
        ]
        for node in left:
            within = f" of subgraph {node.subgraph}" if node.subgraph else ""
            lines.append(f"  {node.op} (node {node.node}{within}) runs on the CPU: {node.reason}")
        return "\n".join(map(printable, lines))


class Ledger:
    """One interpreter's placements. TFLite may offer a subgraph again, as after a resize."""

    def __init__(self) -> None:
        self._subgraphs: dict[int, Sequence[Placement]] = {}

    def number(self, address: int) -> int:
        """Subgraphs are known by address, and first offered in the model's order."""
        self._subgraphs.setdefault(address, ())
        return list(self._subgraphs).index(address)

    def record(self, address: int, nodes: Sequence[Placement]) -> None:
        self._subgraphs[address] = nodes

    def report(self) -> Report:
        return Report(tuple(node for nodes in list(self._subgraphs.values()) for node in nodes))
