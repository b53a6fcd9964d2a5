"""Refuse the combinations of types that the driver refuses, on either backend.

`type_rules.json` is measured by tools/type_rules.py, and never written by hand.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TypedDict, TypeVar

from vx._core.errors import UnsupportedError, blame
from vx._core.ir import IR, OpNode
from vx._npu.predicates import MappedOp, type_name

Item = TypeVar("Item")


class TypeRule(TypedDict):
    ports: list[str]
    """The tensors that count, such as "input 1". "inputs" is each of the inputs in turn."""
    takes: list[list[str]]
    """Each row lists, for each port, the types that go with any of the other ports' in that row."""


def check_types(ir: IR) -> None:
    """Refuse the first node whose types the driver refuses, and say which would do."""
    for node in ir.nodes:
        if types := find_refused(node):
            rule = _rules()[rule_name(node)]
            pairs = zip(rule["ports"], types, strict=True)
            given = ", ".join(f"{port} {name}" for port, name in pairs)
            with blame(node.origin):
                raise UnsupportedError(
                    f"the driver's {node.kind} does not take {given}; {_advice(rule, types)}"
                )


def find_refused(node: OpNode) -> tuple[str, ...]:
    """The types at the ports, if they break the rule. A user's own kind of node has no rule."""
    rule = _rules().get(rule_name(node))
    if rule is None:
        return ()
    found = [
        [
            type_name(x.spec)
            for x in at_port(node.inputs, node.outputs, port)
            if not x.is_placeholder
        ]
        for port in rule["ports"]
    ]
    combinations = itertools.product(*map(dict.fromkeys, found))
    return next((types for types in combinations if not _takes(rule_name(node), types)), ())


def rule_name(node: MappedOp) -> str:
    """The key of the node's rule. Some kinds are several ops, told apart by a `type` field."""
    form = node.params.get("type")
    return f"{node.kind} {form}" if isinstance(form, str) else node.kind


def at_port(inputs: Sequence[Item], outputs: Sequence[Item], port: str) -> Sequence[Item]:
    side, _, index = port.partition(" ")
    edges = inputs if side.startswith("input") else outputs
    return edges[int(index) :][:1] if index else edges


@functools.cache
def _takes(name: str, types: tuple[str, ...]) -> bool:
    return bool(_rows_with(_rules()[name], types))


def _rows_with(rule: TypeRule, types: Sequence[str]) -> list[list[str]]:
    """The rows that allow `types` at the first ports."""
    return [
        row
        for row in rule["takes"]
        if all(name in allowed.split() for name, allowed in zip(types, row, strict=False))
    ]


def _advice(rule: TypeRule, types: Sequence[str]) -> str:
    """What the first port that does not go with those before it may be."""
    place = next(i for i in range(len(types)) if not _rows_with(rule, types[: i + 1]))
    choices = _listed(row[place] for row in _rows_with(rule, types[:place]))
    condition = "with the types before it, " if place else ""
    return (
        f"{condition}{rule['ports'][place]} may be {choices}. "
        "Declare one of those, or add a DataConvert to or from one"
    )


def _listed(cells: Iterable[str]) -> str:
    return ", ".join(sorted({name for cell in cells for name in cell.split()}))


@functools.cache
def _rules() -> dict[str, TypeRule]:
    text = resources.files("vx._passes").joinpath("type_rules.json").read_text()
    rules: dict[str, TypeRule] = json.loads(text)
    return rules
