"""`docker/run-on-board`, on a board made of empty files, with an engine that prints its options."""

import os
import subprocess

import pytest

from tests.ffi.test_vendors import write_libraries
from tests.support.paths import ROOT

FILES = [
    "usr/lib/libc.so.6",
    "usr/lib/libOpenVX.so.1.3.0",
    "vendor/lib/libovxlib.so",
    "usr/include/CL/cl_viv_vx_ext.h",
]


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "a board"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "usr/lib/libOpenVX.so.1").symlink_to("libOpenVX.so.1.3.0")
    (root / "galcore").touch()
    (root / "engine").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (root / "engine").chmod(0o755)
    return root


def launch(root, *arguments, **more):
    variables = {
        "VX_ENGINE": root / "engine",
        "VX_DEVICE": root / "galcore",
        "VX_VENDOR_ROOT": root,
    }
    environment = os.environ | variables | {"XDG_CACHE_HOME": root} | more
    command = [ROOT / "docker/run-on-board", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_it_passes_the_device_its_group_a_cache_and_only_the_vendors_files(root):
    *options, image, command = launch(root, "image", "two words; $(words)").stdout.splitlines()
    assert (options[:2], image, command) == (["run", "--rm"], "image", "two words; $(words)")
    assert set(zip(options[2::2], options[3::2], strict=True)) == {
        ("--device", f"{root}/galcore:/dev/galcore"),
        ("--group-add", str(root.stat().st_gid)),
        ("--volume", "vx-cache:/var/cache/vx"),
        ("--volume", f"{root}/{FILES[1]}:/opt/vendor/lib/libOpenVX.so.1:ro"),
        ("--volume", f"{root}/{FILES[1]}:/opt/vendor/lib/libOpenVX.so.1.3.0:ro"),
        ("--volume", f"{root}/{FILES[2]}:/opt/vendor/lib/libovxlib.so:ro"),
        ("--volume", f"{root}/{FILES[3]}:/opt/vendor/include/CL/cl_viv_vx_ext.h:ro"),
    }


def test_compose_gets_the_same(root):
    lines = launch(root, "--compose").stdout.splitlines()
    assert f"      - '{root}/galcore:/dev/galcore'" in lines
    assert f"      - '{root}/{FILES[2]}:/opt/vendor/lib/libovxlib.so:ro'" in lines


@pytest.mark.parametrize(
    ("missing", "status", "message"),
    [
        ("galcore", 2, "load the galcore kernel module"),
        (FILES[2], 2, "neither libovxlib.so nor libtim-vx.so"),
        (FILES[3], 0, "ops that need a shader will fail"),
    ],
)
def test_what_is_missing_is_named(missing, status, message, root):
    (root / missing).unlink()
    result = launch(root, "image")
    assert result.returncode == status
    assert message in result.stderr


def test_nxps_shaders_and_the_libraries_own_dependencies_are_mounted(root):
    write_libraries(root / "vendor/lib")
    (root / "usr/lib/libc.so.6").unlink()  # ldd would load it
    (root / "usr/lib/libNNVXCBinary-evis2.so").touch()
    mounts = launch(root, "image").stdout
    for path in ("vendor/lib/libdrm-of-test.so.2", "usr/lib/libNNVXCBinary-evis2.so"):
        assert f"{root}/{path}:/opt/vendor/lib/{path.rpartition('/')[2]}:ro" in mounts
    assert "libc.so" not in mounts


def test_dependencies_are_found_without_ldd(root, monkeypatch):
    (root / "ldd").write_text("#!/bin/sh\nexit 127\n")
    (root / "ldd").chmod(0o755)
    write_libraries(root / "vendor/lib")
    (root / "usr/lib/libc.so.6").unlink()
    monkeypatch.setenv("PATH", f"{root}:{os.environ['PATH']}")
    assert "/opt/vendor/lib/libdrm-of-test.so.2:ro" in launch(root, "image").stdout


@pytest.mark.parametrize(("user", "keeps_groups"), [(1000, True), (0, False)])
def test_podman_without_root_keeps_the_users_groups(user, keeps_groups, root, monkeypatch):
    (root / "id").write_text(f"#!/bin/sh\necho {user}\n")
    (root / "id").chmod(0o755)
    monkeypatch.setenv("PATH", f"{root}:{os.environ['PATH']}")
    result = launch(root, "image", VX_ENGINE=(root / "engine").rename(root / "podman"))
    assert ("--group-add\nkeep-groups" in result.stdout) == keeps_groups


def test_viplite_gets_its_device_and_its_libraries(root):
    device = (root / "galcore").rename(root / "vipcore")
    assert "neither libNBGlinker.so" in launch(root, "image", VX_DEVICE=device).stderr
    (root / "usr/lib/libNBGlinker.so").touch()
    (root / FILES[3]).unlink()
    result = launch(root, "image", VX_DEVICE=device)
    assert f"{device}:/dev/vipcore" in result.stdout
    assert "/opt/vendor/lib/libNBGlinker.so:ro" in result.stdout
    assert "shader" not in result.stderr


def test_no_stage_on_the_way_to_the_board_image_needs_the_sdk():
    on_the_way = (ROOT / "docker/Dockerfile").read_text().partition("AS board")[0]
    assert "sdk install" not in on_the_way
