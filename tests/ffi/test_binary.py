"""Network binaries: making them, running them, and refusing the wrong ones."""

import json
import struct

import numpy as np
import pytest

import vx
from tests.ffi.support import (
    NEW_SDK,
    OLD_SDK,
    assert_passes,
    assert_same_outputs,
    feeds,
    in_process,
    installed,
    network,
    python,
)
from tests.support.build import add_input, relu_graph
from tests.support.paths import MODELS
from tests.support.tiny_model import write_color_classifier
from vx._cli import main
from vx._measure.faults import example_graph
from vx._npu.nbg import read_header
from vx._passes.workarounds import all_workarounds
from vx._passes.workarounds.example import FINE, IMAGE, Example

pytestmark = pytest.mark.emulator
CHIP_IDS = {"imx8mp": 0x9F, "a311d": 0x88, "stm32mp25": 0x15, "t527": 0x10000016}


@pytest.fixture(params=[NEW_SDK, OLD_SDK])
def sdk(request, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(request.param)))
    return request.param


@pytest.fixture
def binary():
    return network().compile_to_binary()


@pytest.mark.parametrize("target", list(CHIP_IDS))
def test_a_binary_runs_in_a_new_process_as_its_graph_does(target, tmp_path):
    graph = network(target=target)
    binary = graph.compile_to_binary()
    assert struct.unpack_from("<4s4xI", binary) == (b"VPMN", CHIP_IDS[target])
    (tmp_path / "model.nb").write_bytes(binary)
    script = f"m = vx.load('model.nb', 'driver', '{target}'); np.save('out.npy', m(*feeds(m)))"
    assert_passes(python(script, tmp_path))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), graph(*feeds(graph)))


def test_the_file_describes_its_tensors(sdk, tmp_path):
    graph = vx.Context("driver").create_graph()
    for shape, datatype, quantization in [
        ((5, 3), "int16", vx.Quantization.fixed_point(3)),
        ((7,), "int8", vx.Quantization.asymmetric(0.3, -3)),
        ((2, 3, 4, 5, 2), "float16", None),
    ]:
        graph.mark_output(vx.ops.Relu()(add_input(graph, shape, datatype, quantization)))
    (tmp_path / "model.nb").write_bytes(graph.compile_to_binary())
    model = vx.load(tmp_path / "model.nb", "driver")
    for ours, theirs in ((model.inputs, graph.inputs), (model.outputs, graph.outputs)):
        assert [tensor.spec for tensor in ours] == [tensor.spec for tensor in theirs]
    assert_same_outputs(model, graph)


def test_the_op_works_between_other_ops_and_as_a_clone(binary):
    reference, graph = network(), vx.Context("driver").create_graph()
    a, b = (graph.create_tensor(tensor.spec) for tensor in reference.inputs)
    op = vx.ops.NBG(binary, 2, 2).clone(vx.Context().create_graph())
    first, second = op(vx.ops.Relu()(a), b)
    graph.mark_output(vx.ops.Relu()(first))
    graph.mark_output(second)
    x, y = feeds(graph)
    expected = reference(np.maximum(x, 10), y)
    np.testing.assert_array_equal(graph(x, y), [np.maximum(expected[0], 128), expected[1]])


def test_an_output_may_go_unused(binary):
    reference, graph = network("sim"), vx.Context("driver").create_graph()
    inputs = [graph.create_tensor(tensor.spec) for tensor in reference.inputs]
    graph.mark_output(vx.ops.NBG(binary)(*inputs)[1])
    np.testing.assert_array_equal(graph(*feeds(graph))[0], reference(*feeds(graph))[1])


def test_the_op_checks_its_tensors(binary, graph):
    x = graph.create_tensor(read_header(binary).inputs[0])
    wrong = vx.TensorSpec("int8", (6, 4, 4, 1))
    for op, inputs, out, message in [
        (vx.ops.NBG(binary, 3, 2), [x, x], [], "input_count is 3; the binary has 2"),
        (vx.ops.NBG(binary), [x], [], "bind the 2"),
        (vx.ops.NBG(binary), [x, add_input(graph, x.shape)], [], "input 1 does not fit"),
        (vx.ops.NBG(binary), [x, x], [wrong], "does not fit the binary; make it uint8"),
        (vx.ops.NBG("model.nb"), [x, x], [], "pass the file's bytes"),
    ]:
        with pytest.raises(vx.GraphError, match=message):
            op(*inputs, out=out)


def test_the_simulator_refuses_both_directions(binary, tmp_path):
    (tmp_path / "model.nb").write_bytes(binary)
    for action in (vx.load(tmp_path / "model.nb").compile, network("sim").compile_to_binary):
        with pytest.raises(vx.UnsupportedError, match="use backend 'driver'"):
            action()


def test_the_wrong_chip_is_refused(binary, tmp_path):
    (tmp_path / "model.nb").write_bytes(binary)
    message = r"is for imx8mp \(chip 0x9f\) but the target is t527"
    with pytest.raises(vx.ModelError, match=message):
        vx.load(tmp_path / "model.nb", "driver", "t527")
    graph = network(target="t527")
    graph.mark_output(vx.ops.NBG(binary)(*graph.inputs)[0])
    with pytest.raises(vx.ModelError, match=message):
        graph.compile()


def test_every_truncation_is_refused(sdk):
    binary = network().compile_to_binary()
    for length in range(4, len(binary)):
        with pytest.raises(vx.ModelError, match="truncated"):
            read_header(binary[:length])


def test_a_damaged_header_gives_no_other_error_than_ours(sdk):
    binary, rng, refused = network().compile_to_binary(), np.random.default_rng(0), 0
    for _ in range(1000):
        damaged = bytearray(binary)
        damaged[rng.integers(4, 1400)] ^= int(rng.integers(1, 256))
        try:
            read_header(bytes(damaged))
        except vx.ModelError:
            refused += 1
    # Only the newer format has a checksum.
    assert refused > (990 if sdk == NEW_SDK else 100)


def test_a_format_too_new_for_vx_or_for_the_driver_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(NEW_SDK)))
    binary = network().compile_to_binary()
    with pytest.raises(vx.ModelError, match="format 0x30000"):
        read_header(binary[:4] + struct.pack("<I", 0x30000) + binary[8:])
    (tmp_path / "model.nb").write_bytes(binary)
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(OLD_SDK)))
    with pytest.raises(vx.ModelError, match="format 0x20005, and this driver reads up to 0x10020"):
        vx.load(tmp_path / "model.nb", "driver").compile()


def test_an_older_format_runs_on_a_newer_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(OLD_SDK)))
    (tmp_path / "model.nb").write_bytes(network().compile_to_binary())
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(NEW_SDK)))
    assert_same_outputs(vx.load(tmp_path / "model.nb", "driver"), network("sim"))


def test_exporting_leaves_no_file_and_needs_no_writable_folder(tmp_path):
    script = """
import os
network(isolate=False).compile_to_binary()
assert not os.listdir()
os.chdir("/proc")
network(isolate=False).compile_to_binary()
assert os.getcwd() == "/proc"
"""
    assert_passes(python(script, tmp_path, **in_process(OLD_SDK)))


def test_what_a_binary_cannot_hold_is_refused():
    unused = relu_graph("driver")
    add_input(unused, (2,), name="spare")
    with pytest.raises(vx.UnsupportedError, match="no output depends on input 'spare'"):
        unused.compile_to_binary()
    stateful = vx.Context("driver").create_graph()
    state = stateful.create_tensor(vx.TensorSpec("float32", (4,), "variable"))
    stateful.carry(state, stateful.mark_output(vx.ops.Add()(add_input(stateful, (4,)), state)))
    with pytest.raises(vx.UnsupportedError, match="keeps no state"):
        stateful.compile_to_binary()


@pytest.mark.shared
def test_a_host_op_is_refused():
    with pytest.raises(vx.UnsupportedError, match="runs on the host"):
        vx.load(MODELS / "ssd_mobilenet_v1_coco_uint8.tflite", "driver").compile_to_binary()


def compile_command(tmp_path, target):
    source = write_color_classifier(tmp_path / "model.tflite")
    return ["compile", str(source), "--target", target, "-o", str(tmp_path / "model.nb")]


@pytest.mark.parametrize(
    ("target", "written"),
    [("t527", 0x1001E), ("stm32mp25", 0x1001E), ("a733", 0x10020), ("imx8mp", 0x20005)],
)
def test_the_command_writes_what_the_stock_image_loads(monkeypatch, tmp_path, target, written):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(NEW_SDK)))
    installed(OLD_SDK)
    assert main(compile_command(tmp_path, target)) == 0
    assert read_header((tmp_path / "model.nb").read_bytes()).format == written
    model = vx.load(tmp_path / "model.nb", "driver", target)
    assert_same_outputs(model, vx.load(tmp_path / "model.tflite", "sim", target))


def test_a_chosen_sdk_is_used_and_its_format_is_warned_of(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(NEW_SDK)))
    assert main([*compile_command(tmp_path, "stm32mp25"), "--sdk", NEW_SDK, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["chip_id"], report["format"]) == ("0x15", "0x20005")
    assert f"up to 0x1001e; compile with --sdk {OLD_SDK}" in report["notes"][0]


def test_the_command_tells_where_the_older_driver_places_a_job_otherwise(tmp_path, capsys):
    installed(OLD_SDK)
    assert main([*compile_command(tmp_path, "stm32mp25"), "--json"]) == 0
    (note,) = json.loads(capsys.readouterr().out)["notes"]
    assert "vx expects a job on NN, but the driver gives it a job on TP" in note


def test_nothing_is_written_that_the_older_driver_gets_wrong(tmp_path, capsys):
    installed(OLD_SDK)
    entry = next(e for e in all_workarounds() if e.id == "select-wraps")
    with example_graph(entry, vx.Context("sim", "a733")) as (graph, _):
        graph.save(tmp_path / "model.vx")
    command = ["compile", str(tmp_path / "model.vx"), "-o", str(tmp_path / "model.nb")]
    assert main(command) == 1
    assert f"SDK {OLD_SDK} computes Select" in capsys.readouterr().err
    assert not (tmp_path / "model.nb").exists()
    assert main([*command, "--no-check"]) == 0


def test_roundings_of_the_older_driver_do_not_count_as_faults(tmp_path):
    installed(OLD_SDK)
    with vx.Context("sim", "stm32mp25").create_graph() as graph:
        x = Example(graph).input(IMAGE)
        average = vx.ops.Pool2d("avg_android", ksize=(3, 3), pad=(1,) * 4)(x)
        graph.mark_output(vx.ops.Linear(40.0)(vx.ops.Gelu()(average, out=FINE), out=FINE))
        graph.save(tmp_path / "model.vx")
    assert main(["compile", str(tmp_path / "model.vx"), "-o", str(tmp_path / "model.nb")]) == 0


def test_the_command_asks_for_the_sdk_that_it_needs(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main(compile_command(tmp_path, "t527")) == 2
    assert f"vx sdk install --version {OLD_SDK}" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["v853", "a311d"])
def test_nothing_is_written_for_an_image_that_is_too_old(tmp_path, capsys, target):
    assert main(compile_command(tmp_path, target)) == 1
    assert "no SDK writes one that old" in capsys.readouterr().err
    assert not (tmp_path / "model.nb").exists()


def test_the_command_does_not_overwrite_the_model(tmp_path, capsys):
    assert main(["compile", str(tmp_path / "model"), "-o", str(tmp_path / "model")]) == 2
    assert "the model itself" in capsys.readouterr().err


def test_inspect_shows_a_binarys_chip_and_ends(tmp_path, capsys):
    (tmp_path / "relu.nb").write_bytes(relu_graph("driver", "a311d").compile_to_binary())
    assert main(["inspect", str(tmp_path / "relu.nb"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["target"], report["unsupported"]) == ("a311d", [])
    assert [len(report[side]) for side in ("inputs", "outputs")] == [1, 1]
