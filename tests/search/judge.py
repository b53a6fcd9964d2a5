"""Judge a network three ways, and shrink one that fails."""

from dataclasses import dataclass

import numpy as np

import vx
from tests.search.network import step_of

HANG_SECONDS = 120
PASSES = ("exact", "near", "refused")
"""The verdicts that are no faults."""
_PERTURBED_RUNS = 3


@dataclass(frozen=True)
class Verdict:
    kind: str
    detail: str = ""

    @property
    def is_fault(self):
        return self.kind not in PASSES


def judge(network, target):
    results = {}
    for backend in ("sim", "driver"):
        with vx.Context(backend, target, timeout=HANG_SECONDS).create_graph() as graph:
            try:
                feeds = network.build(graph)
                claims, results[backend] = graph.exactness(), graph(*feeds)
            except vx.DriverError as error:
                return Verdict("driver error", str(error).splitlines()[0])
            except (vx.GraphError, vx.UnsupportedError) as error:
                return Verdict("refused", str(error).splitlines()[0])
    return against_numpy(network, results) or _against_each_other(network, results, claims)


def against_numpy(network, results):
    """A backend may be as far from NumPy as other roundings of every layer take NumPy itself."""
    rng, expected = np.random.default_rng(0), network.reference()
    perturbed = [network.reference(rng) for _ in range(_PERTURBED_RUNS)]
    for index, number in enumerate(network.outputs):
        spec, real = network.layers[number].spec, expected[number]
        step = step_of(spec, real)
        spread = max(np.abs(run[number] - real).max() for run in perturbed)
        allowed = 2 * spread + 3 * step + 0.02 * np.abs(real).max()
        gaps = {name: np.abs(spec.dequantize(y[index]) - real).max() for name, y in results.items()}
        if wrong := [name for name, gap in gaps.items() if not gap <= allowed]:
            detail = f"layer {number} is {gaps[wrong[-1]] / step:.0f} steps from NumPy"
            return Verdict(f"wrong on {' and '.join(wrong)}", detail)
    return None


def _against_each_other(network, results, claims):
    inexact = {claim.layer.partition("(")[2][:-1] for claim in claims if claim.status != "exact"}
    claimed = [
        inexact.isdisjoint(map(str, network.ancestors(number))) for number in network.outputs
    ]
    for number, is_claimed, ours, theirs in zip(
        network.outputs, claimed, *results.values(), strict=True
    ):
        if is_claimed and not np.array_equal(ours, theirs):
            gaps = np.abs(np.float64(ours) - theirs)
            detail = f"{np.count_nonzero(gaps)} of {gaps.size} in layer {number}, by {gaps.max():g}"
            return Verdict("false exact", detail)
    return Verdict("exact" if all(claimed) else "near")


def shrink(network, target, verdict):
    """The least part of the network that still has such a fault, and its verdict."""
    while True:
        for smaller in _smaller(network):
            if (found := judge(smaller, target)).kind == verdict.kind:
                network, verdict = smaller, found
                break
        else:
            return network, verdict


def _smaller(network):
    """Shorter networks first: a prefix, fewer outputs, and then ever less of the front cut off."""
    computed = [number for number, layer in network.layers.items() if layer.op]
    for number in computed:
        if (number,) != network.outputs:
            yield network.with_outputs([number])
    if len(network.outputs) > 2:
        for dropped in network.outputs:
            yield network.with_outputs([y for y in network.outputs if y != dropped])
    for number in reversed(computed):
        if number not in network.outputs:
            yield network.with_input(number)
