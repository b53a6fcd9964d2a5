"""`vx doctor` on healthy and on broken installations."""

import json
import os

import pytest

from tests.ffi.support import NEW_SDK, link_sdk
from vx._cli import main
from vx.ffi import _diagnosis
from vx.ffi._installation import Installation


def doctor(capsys, *options):
    status = main(["doctor", "--json", *options])
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] == (status == 0)
    return status, {c["check"]: f"{c['status']}: {c['detail']}" for c in report["checks"]}


@pytest.mark.emulator
def test_with_an_sdk(capsys):
    status, checks = doctor(capsys)
    assert status == 0
    assert "imx8mp (chip 0x9f)" in checks["driver"]
    assert all(checks[name].startswith("ok") for name in ("convolution", "shader op"))


def test_a_pc_without_an_sdk_is_healthy_unless_the_driver_is_wanted(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("VIVANTE_SDK_DIR", raising=False)
    status, checks = doctor(capsys)
    assert (status, list(checks)) == (0, ["simulator", "libraries"])
    assert checks["libraries"].startswith("skip: there is no NPU")
    assert doctor(capsys, "--backend", "driver")[0] == 1


@pytest.mark.emulator
def test_a_missing_header_fails_only_the_shader(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(link_sdk(tmp_path, NEW_SDK)))
    status, checks = doctor(capsys)
    assert status == 1
    assert checks["convolution"].startswith("ok")
    assert checks["shader header"].startswith("warn")
    assert checks["shader op"].startswith("fail")
    assert "the cause is that there is no include/CL/cl_viv_vx_ext.h" in checks["shader op"]


@pytest.mark.parametrize(
    ("user", "kernel", "status"),
    [
        ("6.4.11.p2:745085", "6.4.11.p2.745085 built at host", "ok"),
        ("6.4.11.p2:745085", "6.4.3.p4.398061 built at host", "fail"),
        ("6.4.8:415784", "6.4.8.7.415784", "ok"),
        ("6.4.8:415784", "6.4.8.7.415785", "fail"),
        ("6.4.8:415784", "", "skip"),
    ],
)
def test_the_kernel_against_user_space(user, kernel, status, tmp_path, monkeypatch):
    (tmp_path / "libGAL.so").write_bytes(f"\0$VERSION${user}$\0".encode())
    (tmp_path / "version").write_text(kernel)
    monkeypatch.setattr(_diagnosis, "_KERNEL_VERSION", tmp_path / "version")
    finding = _diagnosis.check_versions(Installation(tmp_path / "libovxlib.so", None))
    assert finding.status == status
    assert user in finding.detail


def test_a_locked_device_names_its_group(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not stop root
    finding = _diagnosis.check_device(str(tmp_path))
    assert finding.status == "fail"
    assert f"--group-add {tmp_path.stat().st_gid}" in finding.detail
