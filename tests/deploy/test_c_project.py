"""`vx compile --c-project`: on the emulator's OpenVX, and on the stand-in for VIPLite."""

import os
import shutil
import struct
import subprocess
from dataclasses import replace

import pytest

from tests.ffi import allwinner
from tests.ffi.support import OLD_SDK, feeds, installed
from vx._cli import main
from vx._core.graph import metadata_of, with_metadata

pytestmark = pytest.mark.emulator
NASTY = ('"; system("x"); /*', "??/", "*/ \\", "line\nbreak", "%s%n", "caf\xe9 \U0001f600")
SANITIZED = "CFLAGS=-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"


def make(folder, *variables):
    command = ["make", "-C", folder, f"VIVANTE_SDK_DIR={installed(OLD_SDK)}", *variables]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def write_project(folder, graph):
    graph.save(folder / "model.vx")
    assert main(["compile", f"{folder}/model.vx", "--c-project", f"{folder}/c"]) == 0
    return folder / "c"


def example(project, variables, *arguments, **options):
    # The vendor's libraries leak, and the stand-in aborts if a handle of ours is left.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | variables
    command = ["./example", *arguments]
    return subprocess.run(
        command, cwd=project, env=environment, capture_output=True, text=True, **options
    )


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return allwinner.build_board(tmp_path_factory.mktemp("board"), "t527")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"), allwinner.plain("t527"))


@pytest.mark.parametrize("model", [allwinner.plain, allwinner.with_state])
def test_both_runtimes_give_the_simulators_bits(model, board, tmp_path):
    graph, files = model("t527"), []
    project = write_project(tmp_path, graph)
    for step in range(3):
        expected = graph(*(inputs := feeds(graph, step)))
        for array in inputs:
            files.append(f"{len(files)}.raw")
            array.tofile(project / files[-1])
    for runtime in ("openvx", "viplite"):
        make(project, f"RUNTIME={runtime}", SANITIZED)
        result = example(project, board, "model.nb", *files)
        assert result.returncode == 0, result.stderr
        outputs = sorted(project.glob("output*"))
        assert [path.read_bytes() for path in outputs] == [y.tobytes() for y in expected]
        for path in outputs:
            path.unlink()


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs a cross compiler")
def test_it_builds_for_arm(project):
    make(project, "CROSS_COMPILE=aarch64-linux-gnu-", "RUNTIME=openvx", "libvxrt.a")
    make(project, "CROSS_COMPILE=aarch64-linux-gnu-", "RUNTIME=viplite")
    assert (project / "example").read_bytes()[18] == 183  # ELF's number for AArch64


@pytest.mark.parametrize("runtime", ["openvx", "viplite"])
def test_a_bad_file_is_named(runtime, project, board):
    make(project, f"RUNTIME={runtime}", SANITIZED)
    data = (project / "model.nb").read_bytes()
    for message, content in {
        "is for chip 0x9f": data[:8] + struct.pack("<I", 0x9F) + data[12:],
        "has format 0x20005": data[:4] + struct.pack("<I", 0x20005) + data[8:],
        "is truncated": data[:-1],
        "has 2 bytes": data[:2],
        "is damaged": data[:-1] + b"?",
        "no network binary": b"TFL3" * 9,
        "wrong size; give 144 bytes": data,
    }.items():
        (project / "bad.nb").write_bytes(content)
        result = example(project, board, "bad.nb", "model.h", "model.h")
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("runtime", ["openvx", "viplite"])
def test_a_missing_or_locked_device_is_named(runtime, project, board):
    # Not even root may write this one.
    for device, message in (
        ("/no/device", "no NPU at"),
        ("/proc/sys/kernel/ostype", "may not read"),
    ):
        make(
            project, f"RUNTIME={runtime}", f'CPPFLAGS=-UVXRT_EMULATED -DVXRT_DEVICE=\\"{device}\\"'
        )
        result = example(project, board | {"STAND_IN_FAULT": "device"}, "model.nb", "a", "b")
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_names_stay_data_and_values_convert(tmp_path):
    graph = allwinner.plain("t527")
    graph.inputs[0].name = NASTY[0]
    project = write_project(
        tmp_path, with_metadata(graph, replace(metadata_of(graph), labels=NASTY))
    )
    (project / "example.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            unsigned char x[2];
            vxrt_set(vx_inputs, x, 0, 3.2f), vxrt_set(vx_inputs, x, 1, -99);
            printf("%s|%d %d %g", vx_model.inputs[0].name, x[0], x[1], vxrt_get(vx_inputs, x, 0));
            for (int i = 0; i < vx_model.label_count; i++) printf("|%s", vx_model.labels[i]);
        }""")
    make(project, "RUNTIME=viplite")
    assert example(project, {}).stdout.split("|") == [NASTY[0], "16 0 3", *NASTY]


def test_a_host_op_is_refused_with_a_cut_that_works(tmp_path, capsys):
    allwinner.with_host_op("t527").save(path := tmp_path / "model.vx")
    command = ["compile", str(path), "--c-project", str(tmp_path / "c")]
    assert main(command) == 2
    message = capsys.readouterr().err
    assert "DetectionPostProcess" in message
    assert not (tmp_path / "c").exists()
    assert main([*command, "--outputs", message.rpartition("--outputs ")[2].strip(" '\n")]) == 0


def test_no_file_of_the_users_is_lost(tmp_path, capsys):
    project = write_project(tmp_path, allwinner.plain("t527"))
    (project / "example.c").write_text("mine")
    write_project(tmp_path, allwinner.with_state("t527"))
    assert (project / "example.c").read_text() == "mine"
    assert "vx_start" in (project / "model.h").read_text()
    (tmp_path / "Makefile").write_text("mine")
    assert main(["compile", f"{tmp_path}/model.vx", "--c-project", str(tmp_path)]) == 2
    assert "would be lost" in capsys.readouterr().err
