"""The decorator that registers a legalization."""

from collections import defaultdict
from collections.abc import Callable
from typing import cast

from vx._core.operation import Operation
from vx._core.traits import Trait
from vx._passes.rewriter import Pattern, Rewrite, Rule

RULES: defaultdict[str, list[tuple[Pattern, Rewrite]]] = defaultdict(list)
"""Those of each module, as written."""


def legalizes(*on: type[Operation] | Trait) -> Callable[[Rule], Rule]:
    """Register a rewrite for a form that ovxlib does not take. It may also refuse the node."""

    def register(function: Rule) -> Rule:
        RULES[function.__module__].append((on, cast("Rewrite", function)))
        return function

    return register
