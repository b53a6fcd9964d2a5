"""What may be said of each layer: the rule that covers it, and how that rule fared on the chip.

`claims.json` is written by the measuring tool, tests/arithmetic/measure.py, and never by hand.
"""

import functools
import json
from importlib import resources

import vx.sim._backend  # noqa: F401  (registers the rules)
from vx._core.exactness import LayerExactness
from vx._core.program import Node, Program
from vx._core.targets import Target
from vx.sim._fusion import jobs_of
from vx.sim._registry import Rule, find_rule


def assess(program: Program, target: Target) -> list[LayerExactness]:
    return [_assess(node, job, target) for node, job in jobs_of(program, target).items()]


def rule_of(job: Node, target: Target) -> Rule | None:
    """The rule that answers for a job, if any does."""
    return None if "unmeasured" in job.params else find_rule(job, target)


def _assess(node: Node, job: Node, target: Target) -> LayerExactness:
    rule = rule_of(job, target)
    steps = _measured().get(target.name, {}).get(rule.name) if rule else None
    if rule is None or steps is None:
        return LayerExactness(node.label, node.kind, None, "unmeasured", None)
    return LayerExactness(node.label, node.kind, rule.engine, "within" if steps else "exact", steps)


@functools.cache
def _measured() -> dict[str, dict[str, int]]:
    """For each chip and rule, the greatest difference from the emulator, in steps."""
    claims: dict[str, dict[str, int]] = json.loads(
        resources.files("vx.sim").joinpath("claims.json").read_text()
    )
    return claims
