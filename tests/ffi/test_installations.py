"""Drivers as boards have them: other versions, other files, other chips."""

import json

import pytest

import vx
from tests.ffi.support import (
    NEW_SDK,
    OLD_SDK,
    assert_passes,
    assert_same_outputs,
    in_process,
    installed,
    link_sdk,
    network,
    python,
)
from tests.support.build import assert_relu_works, relu_graph
from tests.support.paths import ROOT
from vx._cli import main
from vx.ffi import _installation
from vx.ffi._backend import read_facts
from vx.ffi._installation import SHADER_HEADER, Installation, find_installation
from vx.ffi.layouts.generate import generate


def write_layout(cache, version, table):
    (cache / "vx/layouts").mkdir(parents=True)
    (cache / f"vx/layouts/{version}.json").write_text(json.dumps(table))


@pytest.mark.emulator
@pytest.mark.parametrize(("without", "ovxlib"), [([], "1.1.92"), (["libovxlib.so"], "1.1.88")])
def test_the_older_sdk_with_no_headers(without, ovxlib, tmp_path, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(link_sdk(tmp_path, OLD_SDK, without)))
    graph = network()
    assert_same_outputs(graph, network("sim"))
    assert read_facts(graph.context._options).ovxlib == ovxlib


@pytest.mark.emulator
def test_mismatched_libraries_give_an_error_each_time(tmp_path):
    sdk = link_sdk(tmp_path, NEW_SDK, without=["libovxlib.so"])
    script = """
for isolate in (True, True, False, False):
    try:
        relu_graph("driver", isolate=isolate).compile()
    except vx.DriverError as error:
        print("refused:", error)
"""
    result = python(script, VIVANTE_SDK_DIR=sdk, LD_LIBRARY_PATH=sdk / "lib")
    assert_passes(result)
    assert result.stdout.count("refused: ovxlib 1.1.88") == 4
    assert result.stdout.count("driver 6.4.6:1214689; install all") == 4


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("moved", "symptom"),
    [
        ("node.uid", "a node's uid is not where"),
        ("node.nn_param.conv2d.pad", "self-test"),
        ("tensor.attr.dtype.zero_point", "self-test"),
    ],
)
def test_the_self_test_catches_a_wrong_layout(moved, symptom, tmp_path):
    variables = in_process()
    table = json.loads((ROOT / "ffi/layouts/1.2.30.json").read_text())
    offset, ctype = table["fields"][moved].split()
    table["fields"][moved] = f"{int(offset) + 8} {ctype}"
    write_layout(tmp_path, "1.2.30", table)
    script = "relu_graph('driver', isolate=False).compile()"
    error = python(script, **variables, XDG_CACHE_HOME=tmp_path).stderr
    assert "this build of ovxlib 1.2.30 does not fit the layout in" in error
    assert symptom in error
    assert "vx sdk layout" in error


@pytest.mark.emulator
@pytest.mark.slow
def test_a_layout_for_40_bit_addresses_is_told_apart(tmp_path):
    variables = in_process()
    wide = generate(installed(NEW_SDK) / "include", macros=["VSI_40BIT_VA_SUPPORT"])
    write_layout(tmp_path, "1.2.30", wide)
    script = "relu_graph('driver', isolate=False).compile()"
    error = python(script, **variables, XDG_CACHE_HOME=tmp_path).stderr
    assert "it was built without -D VSI_40BIT_VA_SUPPORT" in error


@pytest.mark.emulator
@pytest.mark.parametrize("isolate", [None, True])
def test_a_board_gives_its_chip_and_refuses_another(isolate, tmp_path):
    """With the emulator's own library out of sight, vx takes the rest for a board's driver."""
    script = f"""
graph = network(isolate={isolate})
assert graph.context.target == "a311d"
assert_same_outputs(graph, network("sim", "a311d"))
assert ("libovxlib" in open("/proc/self/maps").read()) == {isolate is None}
network(target="imx8mp", isolate={isolate}).compile()
"""
    board = link_sdk(tmp_path, NEW_SDK, without=["libEmulator.so"])
    chip = {"VSIMULATOR_CONFIG": "VIPNANOQI_PID0X88", "VSIMULATOR_CONTIGUOUS_SIZE": "0x4000000"}
    error = python(script, **in_process() | {"VIVANTE_SDK_DIR": board} | chip).stderr
    assert "the target is imx8mp (chip 0x9f) but the driver has a311d (chip 0x88)" in error


@pytest.mark.emulator
def test_any_emulator_name_is_a_target_and_a_misspelt_one_is_not():
    assert_relu_works(relu_graph("driver", "vip9000nanodi_pid0x10000020"))
    # The emulator would take this one, and run as the very chip whose id it ends with.
    with pytest.raises(vx.UnsupportedError, match="nearest names are VIP9000NANODI_PID0X10000020"):
        relu_graph("driver", "VIP9000NANOID_PID0X10000020").compile()


def test_the_simulator_takes_only_the_emulator_names_that_it_knows():
    assert vx.Context("sim", "VIPNANOQI_PID0X88").target == "a311d"
    with pytest.raises(vx.UnsupportedError, match="check the spelling"):
        vx.Context("sim", "VIPNANOIQ_PID0X88")


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Makes a board's file system from the names of its files."""
    monkeypatch.delenv("VIVANTE_SDK_DIR", raising=False)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(_installation, "GALCORE", str(tmp_path / "dev/galcore"))
    monkeypatch.setattr(_installation, "VIPCORE", str(tmp_path / "dev/vipcore"))
    folders = [f"{tmp_path}{folder}" for folder in _installation._SYSTEM_FOLDERS]
    monkeypatch.setattr(_installation, "_SYSTEM_FOLDERS", folders)

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return make


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["usr/lib/libtim-vx.so", f"usr/{SHADER_HEADER}"], "usr"),
        (["vendor/lib/libovxlib.so", "usr/lib/libtim-vx.so", f"vendor/{SHADER_HEADER}"], "vendor"),
        (["usr/lib/libovxlib.so.1.1", f"usr/{SHADER_HEADER}"], "usr"),
    ],
)
def test_the_vendors_usual_places(files, root, board, tmp_path):
    board("dev/galcore", *files)
    assert find_installation() == Installation(tmp_path / files[0], tmp_path / root)


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("dev/galcore", "install the vendor's NPU packages"),
        ("dev/vipcore", "add their folder to LD_LIBRARY_PATH"),
    ],
)
def test_a_board_without_ovxlib(device, message, board):
    board(device)
    with pytest.raises(vx.DriverError, match=message):
        relu_graph("driver").compile()


def test_sdks_are_listed_and_the_newest_installed_is_used(board, tmp_path, capsys):
    board(f"vx/sdk/{OLD_SDK}/lib/libovxlib.so")
    assert main(["sdk", "list", "--json"]) == 0
    paths = {sdk["version"]: sdk["path"] for sdk in json.loads(capsys.readouterr().out)["sdks"]}
    assert paths == {NEW_SDK: None, OLD_SDK: str(find_installation().root)}
    board(f"vx/sdk/{NEW_SDK}/lib/libovxlib.so")
    assert find_installation().root.name == NEW_SDK
