"""Activations on the tensor processor, which interpolates a table in 16-bit floats."""

from collections.abc import Callable

import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._registry import Step, planner
from vx.sim._values import all_quantized, step_limits

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "RELU6": lambda x: np.clip(x, 0, 6),
    "SIGMOID": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
}
_KNOT_BITS = 5
_FLOAT_BITS = 16


@planner(*_FUNCTIONS)
def plan(node: Node, target: Target) -> Step | None:
    if not all_quantized(node, bits=8):
        return None
    x, y, function = node.input(0).spec, node.output.spec, _FUNCTIONS[node.kind]
    least, most = step_limits(x)
    fraction, exponent = np.frexp(np.arange(least, most + 1, dtype=np.float64))
    below, place = np.divmod(np.abs(fraction) * 2**_KNOT_BITS, 1)
    spacing = np.ldexp(np.sign(fraction), exponent - _KNOT_BITS)
    near, far = (_short(function(knot * spacing * x.scale)) for knot in (below, below + 1))
    real = _short(_short(near * (1 - place)) + _short(far * place))
    stored = np.rint(_short(_short(real * _short(np.array(1 / y.scale))) + y.zero_point))
    table = np.clip(stored - y.zero_point, *step_limits(y)).astype(np.float32)
    table = np.roll(table, least)  # so that a negative step indexes from the end
    return lambda steps: table[steps.astype(np.intp)]


def _short(x: Array) -> Array:
    fraction, exponent = np.frexp(x)
    return np.asarray(np.ldexp(np.rint(fraction * 2**_FLOAT_BITS), exponent - _FLOAT_BITS))
