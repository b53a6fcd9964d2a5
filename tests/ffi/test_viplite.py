"""Allwinner's boards, through a stand-in for VIPLite that computes on the vendor's emulator."""

import json
import os
import shlex
import struct
import subprocess

import pytest

import vx
from tests.ffi import allwinner
from tests.ffi.support import assert_passes, assert_same_outputs, network, python
from tests.support.paths import ROOT
from tests.support.ssh import VX
from vx._cli import main
from vx._core.fingerprint import binaries_of
from vx.ffi import _backend

pytestmark = pytest.mark.emulator
MODELS = ("plain", "with_state", "with_host_op")


@pytest.fixture(scope="module", params=allwinner.RUNTIMES)
def allwinner_board(request, tmp_path_factory):
    """Its chip, its variables, and a folder with each model as it was and with its binaries."""
    chip, folder = request.param, tmp_path_factory.mktemp("board")
    for name in MODELS:
        getattr(allwinner, name)(chip).save(folder / f"{name}.vx")
        assert main(["compile", f"{folder}/{name}.vx", "-o", f"{folder}/{name}.board.vx"]) == 0
    assert main(["compile", f"{folder}/plain.vx", "-o", f"{folder}/plain.nb"]) == 0
    return chip, allwinner.build_board(folder, chip), folder


def on_board(board, *arguments, **more):
    _, variables, folder = board
    environment = os.environ | variables | {"PYTHONPATH": str(ROOT), "VX_BACKEND": "driver"} | more
    command = [*VX, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_models_give_the_simulators_bits_and_leave_nothing_behind(allwinner_board):
    chip, variables, folder = allwinner_board
    script = f"""
import ctypes
for name in {MODELS}:
    with vx.load(f"{{name}}.board.vx", "driver") as graph:
        reference = vx.load(f"{{name}}.vx")
        assert graph.context.target == "{chip}"
        for step in range(3):
            assert_same_outputs(graph, reference)
        graph.reset_state(), reference.reset_state()
        assert_same_outputs(graph, reference)
with vx.load("plain.nb", "driver") as graph:
    assert_same_outputs(graph, vx.load("plain.vx"))
library = ctypes.CDLL("{allwinner.RUNTIMES[chip][0]}")
os.environ["STAND_IN_FAULT"] = "memory"
with pytest.raises(vx.DriverError, match="out of NPU memory; close other models"):
    vx.load("plain.nb", "driver").compile()
assert ctypes.c_int.in_dll(library, "stand_in_handles").value == 0
os.environ["STAND_IN_FAULT"] = "hang"
with pytest.raises(vx.DriverError, match="gave no answer; reload"):
    assert_same_outputs(vx.load("plain.nb", "driver"), vx.load("plain.vx"))
with pytest.raises(vx.UnsupportedError, match="vx compile MODEL --target {chip} -o board.vx"):
    vx.load("plain.vx", "driver").compile()
changed = vx.load("plain.board.vx", "driver")
changed.operations[0].inputs[1].copy_data_to_tensor(np.zeros((4, 3, 3, 3), np.uint8))
with pytest.raises(vx.UnsupportedError, match="holds none for this graph"):
    changed.compile()
"""
    assert_passes(python(script, folder, **variables))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda data: data[:8] + struct.pack("<I", 0x9F) + data[12:], "binary is for imx8mp"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda _: network("driver", "t527").compile_to_binary(), "reads up to|binary is for t527"),
    ],
)
def test_a_binary_that_does_not_fit_is_never_run(edit, message, allwinner_board):
    _, variables, folder = allwinner_board
    (folder / "bad.nb").write_bytes(edit((folder / "plain.nb").read_bytes()))
    script = f"""
with pytest.raises(vx.ModelError, match={message!r}):
    vx.load("bad.nb", "driver").compile()
"""
    assert_passes(python(script, folder, **variables))


def test_a_missing_or_locked_device_is_named(allwinner_board):
    _, variables, folder = allwinner_board
    script = """
from vx.ffi import _viplite
with pytest.raises(vx.DriverError, match="no NPU at /dev/vipcore; load"):
    vx.load("plain.board.vx", "driver").compile()
_viplite.VIPCORE = "/proc/sys/kernel/ostype"  # which not even root may write
with pytest.raises(vx.DriverError, match="may not read and write .*; make it writable"):
    vx.load("plain.board.vx", "driver").compile()
"""
    assert_passes(python(script, folder, STAND_IN_FAULT="device", **variables))


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("", "ok", "simulator's bits"),
        ("flush", "fail", "wrong values"),
        ("properties", "fail", "interface"),
    ],
)
def test_the_doctor_catches_a_wrong_guess(fault, status, detail, allwinner_board):
    options = "doctor", "--json", "--model", "plain.board.vx"
    *others, last = json.loads(on_board(allwinner_board, *options, STAND_IN_FAULT=fault).stdout)[
        "checks"
    ]
    assert "VIPLite" in others[-1]["detail"]
    assert (last["check"], last["status"]) == ("model", status)
    assert detail in last["detail"]


def test_over_ssh_the_pc_compiles(allwinner_board, ssh_config, monkeypatch, capsys):
    chip, variables, folder = allwinner_board
    settings = [f"{name}={value}" for name, value in {**variables, "PYTHONPATH": ROOT}.items()]
    monkeypatch.setenv("VX_SSH", f"ssh -F {ssh_config}")
    monkeypatch.setenv("VX_HOST_COMMAND", shlex.join(["env", *settings, *VX]))
    context = vx.Context(host="board")
    for name in MODELS:
        graph, reference = (
            vx.load(folder / f"{name}.vx", context=context),
            vx.load(folder / f"{name}.vx"),
        )
        for _ in range(2):
            assert_same_outputs(graph, reference)
    assert vx.profile(folder / "plain.vx", context=context)["measured_ms"] == 1.25
    assert (
        vx.compare(folder / "plain.vx", against="driver", context=context)["first_failure"] is None
    )
    assert main(["doctor", "--host", "board"]) == 0
    assert f"on {chip}" in capsys.readouterr().out
    assert (
        main(["measure", "--host", "board", "--only", "convolution", "-o", f"{folder}/m.json"]) == 0
    )
    monkeypatch.setattr(_backend, "_export", None)
    assert_same_outputs(
        vx.load(folder / "plain.board.vx", context=context), vx.load(folder / "plain.vx")
    )


def test_ovxlib_runs_the_files_binary_if_it_fits_and_else_compiles(tmp_path, monkeypatch, caplog):
    network("sim", "imx8mp").save(source := tmp_path / "model.vx")
    board = tmp_path / "board.vx"
    assert main(["compile", str(source), "-o", str(board)]) == 0
    compiled, compile_graph = [], _backend._compile

    def spy(installation, program, *others, **more):
        compiled.append([node.kind for node in program.nodes])
        return compile_graph(installation, program, *others, **more)

    monkeypatch.setattr(_backend, "_compile", spy)
    assert_same_outputs(vx.load(board, "driver"), vx.load(source))
    assert compiled == [["NBG"]]
    assert_same_outputs(vx.load(board, "driver", "t527"), vx.load(source, target="t527"))
    assert compiled[1:] == [["CONV2D", "CONV2D"]]
    assert "compiled again" in caplog.text
    vx.load(board).save(again := tmp_path / "again.vx")
    assert binaries_of(vx.load(again)) == binaries_of(vx.load(board)) != ()
    assert binaries_of(vx.load(board, outputs=[vx.load(board).outputs[0].name])) == ()
