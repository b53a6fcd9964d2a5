"""Which job does the work of each node, while the driver's rewrites are applied."""

from collections import defaultdict
from dataclasses import replace

from vx._core.program import Node, Program, Value


class Jobs:
    """At first each node is its own job. A job is a node too, with marks added to its `params`."""

    def __init__(self, program: Program) -> None:
        self.of = {node: node for node in program.nodes}
        self.members = {node: [node] for node in program.nodes}
        self.writers = {value: node for node in program.nodes for value in node.outputs}
        self._readers: defaultdict[Value | None, list[Node]] = defaultdict(list)
        for node in program.nodes:
            for value in node.inputs:
                self._readers[value].append(node)

    def sole_writer(self, value: Value) -> Node | None:
        """The job that writes `value`, if only one reader sees that."""
        is_private = value.is_transient and len(self._readers[value]) == 1
        return self.of[self.writers[value]] if is_private else None

    def sole_source(self, node: Node) -> Node | None:
        """The `sole_writer` of a node's one input that is not constant."""
        variables = [value for value in node.inputs if value and value.data is None]
        return self.sole_writer(variables[0]) if len(variables) == 1 else None

    def mark(self, job: Node, **marks: object) -> None:
        self._replace([job], _marked(job, marks))

    def disclaim(self, *jobs: Node) -> None:
        for job in jobs:
            self.mark(job, unmeasured=True)

    def merge(self, host: Node, node: Node, **marks: object) -> None:
        """`host ─ node ─ y` becomes `host ─ y`."""
        self._replace([host, node], _marked(replace(host, outputs=node.outputs), marks))

    def join(self, host: Node, node: Node, other: Value, **marks: object) -> None:
        """As `merge`, for a node with an `other` input. A Relu's mark no longer names the end."""
        params = {name: value for name, value in host.params.items() if name != "relu"} | marks
        joined = replace(host, params=params, inputs=(*host.inputs, other), outputs=node.outputs)
        self._replace([host, node], joined)

    def recast(self, host: Node, node: Node, kind: str, **params: object) -> None:
        """`host ─ node ─ y` becomes one job of another kind, on the host's inputs."""
        self._replace([host, node], replace(host, kind=kind, params=params, outputs=node.outputs))

    def merge_across(self, host: Node, between: Node, node: Node, **marks: object) -> None:
        """`host ─ between ─ node ─ y` becomes `host ─ between ─ y`, all in the type of `y`."""
        spec = replace(node.output.spec.as_transient_spec(), shape=host.output.spec.shape)
        early = Value(host.output.name, spec)
        self.writers[early], self._readers[early] = self.writers[host.output], [between]
        self._replace([host], _marked(replace(host, outputs=(early,)), marks))
        self._replace([between, node], replace(between, inputs=(early,), outputs=node.outputs))

    def _replace(self, jobs: list[Node], new: Node) -> None:
        self.members[new] = [member for job in jobs for member in self.members.pop(job)]
        self.of.update(dict.fromkeys(self.members[new], new))


def _marked(node: Node, marks: dict[str, object]) -> Node:
    return replace(node, params={**node.params, **marks})
