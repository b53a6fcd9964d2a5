"""Choosing where per-channel weights run, and what reaches the driver."""

import numpy as np
import pytest

import vx
from tests.analysis.models import write_residual
from tests.ffi.support import assert_passes, in_process, python
from tests.npu.arithmetic import recording
from tests.support.build import add_input
from vx._backend import options_of
from vx._cli import main
from vx._measure import probes
from vx._npu.chips import TARGETS
from vx._npu.modes import MERGE_LIMIT, TRANSFORMS, driver_variables
from vx._passes.pipeline import lower
from vx.ffi._cache import cache_key
from vx.ffi._installation import find_installation


@pytest.fixture(autouse=True)
def _no_flags(monkeypatch):
    monkeypatch.delenv(TRANSFORMS, raising=False)
    monkeypatch.delenv(MERGE_LIMIT, raising=False)


def chip_of(context):
    return options_of(context.create_graph()).target


def layer(context):
    """A depthwise convolution with uneven weights, whose shader compiles quickly."""
    return probes.build(context, "core_threshold", 0)


def result(*arguments, **options):
    graph, data = layer(vx.Context(*arguments, **options))
    return graph(*data)[0]


def test_each_chip_defaults_to_what_its_vendor_ships():
    on_core = {name for name in TARGETS if vx.Context("sim", name).per_channel == "core"}
    assert on_core == {"imx8mp", "t527", "a733", "v853"}
    assert vx.Context("driver", "VIP9000NANODI_PID0X10000020").per_channel == "shader"


@pytest.mark.parametrize(
    ("options", "suffix"), [({}, "-core"), ({"per_channel": "shader"}, "")], ids=["core", "shader"]
)
def test_imx8mp_gives_the_emulators_bits_in_each_mode(options, suffix):
    graph, data = probes.build(vx.Context("sim", **options), "per_channel_convolution", 0)
    recorded = recording.read("imx8mp")
    assert recorded["per_channel_convolution-0"] != recorded["per_channel_convolution-0-core"]
    crc = recording.crc(graph(*data)[0].astype("<i2"))
    assert crc == recorded[f"per_channel_convolution-0{suffix}"].crc


def test_the_argument_beats_the_variable(monkeypatch):
    monkeypatch.setenv("VX_PER_CHANNEL", "shader")
    assert vx.Context().per_channel == "shader"
    assert vx.Context(per_channel="core").per_channel == "core"


def test_the_flag_reaches_the_commands(tmp_path, capsys):
    path = str(write_residual(tmp_path / "m.tflite", per_channel=True))
    for mode in ("core", "shader"):
        assert main(["inspect", path, "--json", "--per-channel", mode]) == 0
        assert ("not on its convolution core" in capsys.readouterr().out) == (mode == "shader")


@pytest.mark.parametrize("backend", vx._backend.BACKENDS)
@pytest.mark.parametrize(
    ("target", "mode", "variables", "message"),
    [
        ("imx8mp", "fast", {}, "use core or shader"),
        ("t527", "shader", {}, "t527 has no per_channel='shader'"),
        ("imx8mp", "shader", {TRANSFORMS: "-bn2dwconv:2-pcq:1"}, "has -pcq:1, which means 'core'"),
        ("a311d", "core", {TRANSFORMS: "-pcq:0"}, "has -pcq:0, which means 'shader'"),
        ("a311d", None, {TRANSFORMS: "-pcq:0 -pcq:1"}, "give one of"),
        ("a311d", None, {TRANSFORMS: "-pcq:2"}, "give one of"),
        ("imx8mp", None, {MERGE_LIMIT: "high"}, "give a number"),
    ],
)
def test_what_cannot_be_done_is_refused(backend, target, mode, variables, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(vx.UnsupportedError, match=message):
        vx.Context(backend, target, per_channel=mode)


def test_a_computed_bias_needs_the_shader():
    def run(mode):
        graph, quant = vx.Context(per_channel=mode).create_graph(), vx.Quantization
        x = add_input(graph, (2, 1), "uint8", quant.asymmetric(1))
        weights = graph.create_constant(np.int8([[1, 2], [3, 4]]), quant.per_channel(1, [1, 2]))
        bias = add_input(graph, (2,), "int32", quant.per_channel(0, [1, 2]))
        graph.mark_output(vx.ops.FullyConnected()(x, weights, bias, out=quant.asymmetric(2)))
        return graph(np.uint8([[2, 4]]), np.int32([10, 20]))[0].tolist()

    assert run("shader") == [[10, 42]]
    with pytest.raises(vx.UnsupportedError, match="needs a constant bias"):
        run("core")


def test_the_users_flag_chooses_where_nothing_else_does(monkeypatch):
    monkeypatch.setenv(TRANSFORMS, "-pcq:1-bn2dwconv:2")
    context = vx.Context("sim", "a311d")
    assert context.per_channel == "core"
    assert driver_variables(chip_of(context))[TRANSFORMS] == "-pcq:1-bn2dwconv:2"


@pytest.mark.parametrize(("mode", "flag"), [("core", "-pcq:1"), ("shader", "-pcq:0")])
def test_the_switch_is_always_set_and_other_flags_stay(mode, flag, monkeypatch):
    chip = chip_of(vx.Context(per_channel=mode))
    assert driver_variables(chip)[TRANSFORMS] == flag
    monkeypatch.setenv(TRANSFORMS, "-bn2dwconv:2")
    assert driver_variables(chip)[TRANSFORMS] == f"-bn2dwconv:2 {flag}"


@pytest.mark.emulator
def test_the_modes_have_cache_entries_of_their_own():
    contexts = [vx.Context(per_channel=mode) for mode in ("core", "shader")]
    program = lower(layer(contexts[0])[0]).program
    assert len({cache_key(program, chip_of(each), find_installation()) for each in contexts}) == 2


@pytest.mark.emulator
def test_the_driver_runs_both_modes_side_by_side():
    results = {mode: result("driver", per_channel=mode) for mode in ("core", "shader")}
    assert not np.array_equal(*results.values())
    for mode, expected in results.items():
        np.testing.assert_array_equal(result("sim", per_channel=mode), expected)


@pytest.mark.emulator
def test_the_simulator_follows_the_users_limit(monkeypatch):
    usual = result("sim", "a311d", per_channel="core")
    monkeypatch.setenv(MERGE_LIMIT, "100")
    merged = result("driver", "a311d", per_channel="core")
    assert not np.array_equal(merged, usual)
    np.testing.assert_array_equal(result("sim", "a311d", per_channel="core"), merged)


@pytest.mark.emulator
def test_a_driver_in_this_process_keeps_its_mode():
    script = """
import pytest
from tests.npu.test_per_channel_modes import result
assert np.array_equal(result("driver", isolate=False), result("sim"))
assert vx.Context("sim", "a311d").per_channel == "shader"
with pytest.raises(vx.DriverError, match="already runs the driver with per_channel='core'"):
    result("driver", isolate=False, per_channel="shader")
"""
    assert_passes(python(script, **in_process()))


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("op", "shape", "kernel", "axis"),
    [
        (vx.ops.Conv2d(), (6, 5, 4, 1), (3, 3, 4, 4), 3),
        (vx.ops.Conv2d(multiplier=1), (6, 5, 4, 1), (3, 3, 4, 1), 2),
        (vx.ops.GroupedConv2d(group_number=2), (6, 5, 4, 1), (3, 3, 2, 4), 3),
        (vx.ops.Conv1d(), (6, 4, 1), (3, 4, 4), 2),
        (vx.ops.Conv3d(), (5, 4, 3, 4, 1), (2, 2, 2, 4, 4), 4),
        (vx.ops.DeConv2d(stride=(2, 2)), (6, 5, 4, 1), (3, 3, 4, 4), 3),
        (vx.ops.FullyConnected(), (16, 1), (16, 4), 1),
    ],
    ids=["dense", "depthwise", "grouped", "1d", "3d", "transposed", "fully connected"],
)
def test_int16_layers_are_right_in_the_mode_core(op, shape, kernel, axis):
    def run(backend, mode):
        rng, scales = np.random.default_rng(0), np.array([0.002, 0.0021, 0.0023, 0.0025])
        graph = vx.Context(backend, "imx8mp", per_channel=mode).create_graph()
        free, per_channel = vx.Quantization.asymmetric(2**-12), vx.Quantization.per_channel
        x = graph.create_tensor(vx.TensorSpec("int16", shape, "input", free))
        weights = rng.integers(-127, 128, kernel[::-1], np.int8)
        bias = rng.integers(-900_000, 900_000, 4, np.int32)
        constants = (
            graph.create_constant(weights, per_channel(axis, scales)),
            graph.create_constant(bias, per_channel(0, scales * 2**-12)),
        )
        graph.mark_output(op(x, *constants, out=free))
        return graph(rng.integers(-9000, 9000, shape[::-1], np.int16))[0]

    vx.testing.assert_close(run("driver", "core"), run("sim", "shader"), steps=1)


@pytest.mark.parametrize(("zero_point", "status"), [(0, "unmeasured"), (128, "exact")])
def test_merging_makes_no_claim_where_a_dead_channel_holds_the_extreme(zero_point, status):
    graph = vx.Context("sim", "imx8mp").create_graph()
    stored = np.int8([[-127, -120, -110], [127, 120, -110], [-127, 120, 110]] * 8)
    scales = vx.Quantization.per_channel(3, [0.011, 0.01, 0.01] * 8)
    x = graph.create_tensor(
        vx.TensorSpec("uint8", (4, 4, 3, 1), "input", vx.Quantization.asymmetric(0.02, 0))
    )
    kernel = graph.create_constant(stored[:, :, None, None], scales)
    graph.mark_output(vx.ops.Conv2d()(x, kernel, out=vx.Quantization.asymmetric(0.1, zero_point)))
    assert [claim.status for claim in graph.exactness()] == [status]
