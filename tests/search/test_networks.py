"""A short run of the search. `python -m tools.search` makes a long one."""

from dataclasses import replace

import pytest

from tests.search import judge as judging
from tests.search.blocks import draw
from tests.search.judge import Verdict, judge, shrink
from vx import ops
from vx._npu.chips import TARGETS

NETWORKS = 4


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("target", "seed"),
    [
        *(
            (target, place * NETWORKS + number)
            for place, target in enumerate(TARGETS)
            for number in range(NETWORKS)
        ),
        ("imx8mp", 90748),  # a per-channel layer with a faint input
    ],
)
def test_both_backends_and_numpy_agree(target, seed):
    network = draw(seed)
    verdict = judge(network, target)
    assert not verdict.is_fault, f"{verdict}\n{network}"


def test_a_seed_gives_one_network():
    assert str(draw(7)) == str(draw(7)) != str(draw(8))


def test_a_failure_shrinks_to_the_layer_that_causes_it(monkeypatch):
    def adds(network):
        return [layer for layer in network.layers.values() if isinstance(layer.op, ops.Add)]

    fault = Verdict("false exact")
    monkeypatch.setattr(
        judging, "judge", lambda network, _: fault if adds(network) else replace(fault, kind="near")
    )
    smallest, _ = shrink(next(filter(adds, map(draw, range(99)))), "imx8mp", fault)
    assert [layer for layer in smallest.layers.values() if layer.op] == adds(smallest)[:1]
