"""The search for the layer that makes the driver refuse a graph."""

import pytest

import vx
from tests.ffi.test_worker import SPARE_CHIP, Malformed
from tests.support.build import add_input, assert_relu_works, relu_graph
from vx._core.cutting import first_failing
from vx.ffi import _isolation


@pytest.mark.parametrize("total", [1, 2, 3, 10, 64, 1000])
def test_the_search_is_right_and_bounded(total):
    for culprit in range(1, total + 1):
        tried = []

        def fails(count, culprit=culprit, tried=tried):
            tried.append(count)
            return count >= culprit

        assert first_failing(range(1, total + 1), fails) == culprit
        assert len(tried) <= 2 * total.bit_length()
        assert max(tried, default=0) <= 2 * culprit


def chain(place, op):
    """Five layers, of which the one at `place` is `op`."""
    graph = vx.Context("driver", SPARE_CHIP).create_graph()
    x = add_input(graph, (4,), "uint8", vx.Quantization.asymmetric(0.5, 10))
    for index in range(5):
        x = (op if index == place else vx.ops.Tanh())(x, out=x.quantization)
    graph.mark_output(x)
    return graph


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("place", "action"), [(0, vx.Graph.compile), (2, vx.Graph.compile_to_binary), (4, vx.profile)]
)
def test_a_crash_names_its_layer(place, action):
    with pytest.raises(
        vx.DriverError, match=r"^Malformed \(culprit\): the driver crashed \(SIGSEGV"
    ):
        action(chain(place, Malformed(True, name="culprit")))


@pytest.fixture
def fail(monkeypatch):
    """Have the worker's first requests fail with `messages`, and count the compiles."""

    def fail(*messages):
        pending, compiles, exchange = list(messages), [], _isolation.Worker._exchange

        def failing(worker, name, *arguments):
            compiles.extend([name] * (name == "compile"))
            if name != "release" and pending and (message := pending.pop(0)):
                raise vx.DriverError(message)
            return exchange(worker, name, *arguments)

        monkeypatch.setattr(_isolation.Worker, "_exchange", failing)
        return compiles

    return fail


CRASH, HANG = "the driver crashed (SIGSEGV)", "the driver gave no answer in 1 s"


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("messages", "count"),
    [
        pytest.param([HANG], 1, id="a timeout"),
        pytest.param(["the driver crashed (SIGKILL)"], 1, id="a kill"),
        pytest.param([CRASH, CRASH, CRASH], 2, id="the driver does not load"),
        pytest.param([CRASH, CRASH, None, HANG], 3, id="a cut times out"),
        pytest.param([CRASH, CRASH], 6, id="it does not recur"),
    ],
)
def test_no_layer_is_blamed_for_other_failures(fail, messages, count):
    compiles = fail(*messages)
    with pytest.raises(vx.DriverError) as caught:
        chain(None, None).compile()
    assert (str(caught.value), len(compiles)) == (messages[0], count)


@pytest.mark.emulator
def test_a_crash_that_a_new_worker_does_not_have_is_no_error(fail):
    compiles = fail(CRASH)
    assert_relu_works(relu_graph("driver", SPARE_CHIP))
    assert len(compiles) == 2
