"""Installing an SDK, from small wheels made here."""

import hashlib
import io
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import vx
from tests.support.build import relu_graph
from vx.ffi import sdk

ROOT = "vsi_sdk/prebuilt-sdk/x86_64_linux"
FILES = {f"{ROOT}/lib/libovxlib.so.1": b"library", f"{ROOT}/lib/libovxlib.so": "libovxlib.so.1"}


@pytest.fixture
def make_wheel(tmp_path, monkeypatch):
    """From contents by name, where a string is a link's target. Its hash becomes the pinned one."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("VIVANTE_SDK_DIR", raising=False)

    def make(files=FILES):
        archive, path = io.BytesIO(), tmp_path / "sdk.whl"
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for name, contents in files.items():
                member = tarfile.TarInfo(name)
                if isinstance(contents, str):
                    member.type, member.linkname, contents = tarfile.SYMTYPE, contents, b""
                member.size = len(contents)
                tar.addfile(member, io.BytesIO(contents))
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("acuitylib/vsi_sdk.tar.gz", archive.getvalue())
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        release = replace(sdk.RELEASES[sdk.DEFAULT_SDK], sha256=digest)
        monkeypatch.setitem(sdk.RELEASES, sdk.DEFAULT_SDK, release)
        return path

    return make


def left_behind(tmp_path):
    return [path.name for path in (tmp_path / "cache/vx/sdk").iterdir() if path.is_dir()]


def test_concurrent_installs_give_one_whole_sdk(make_wheel, tmp_path):
    wheel = make_wheel()
    with ThreadPoolExecutor(4) as pool:
        (root,) = set(pool.map(lambda _: sdk.install(wheel=wheel), range(4)))
    assert (root / "lib/libovxlib.so").read_bytes() == b"library"
    assert left_behind(tmp_path) == [sdk.DEFAULT_SDK]


def test_a_wrong_hash_installs_nothing(make_wheel, tmp_path):
    wheel = make_wheel()
    wheel.write_bytes(wheel.read_bytes() + b"!")
    with pytest.raises(vx.DriverError, match="SHA-256"):
        sdk.install(wheel=wheel)
    assert left_behind(tmp_path) == []


@pytest.mark.parametrize("entry", [{f"{ROOT}/../../../../x": b""}, {f"{ROOT}/up": "../../x"}])
def test_entries_that_leave_the_folder_are_refused(make_wheel, tmp_path, entry):
    with pytest.raises(vx.DriverError, match="unsafe entry"):
        sdk.install(wheel=make_wheel(FILES | entry))
    assert left_behind(tmp_path) == []


def test_an_interrupted_install_leaves_nothing_and_the_next_works(
    make_wheel, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    wheel = make_wheel()
    with monkeypatch.context() as patch:
        patch.setattr(sdk.shutil, "copyfileobj", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sdk.install(wheel=wheel)
    assert left_behind(tmp_path) == []
    (tmp_path / f"cache/vx/sdk/.{sdk.DEFAULT_SDK}.partial/sdk").mkdir(parents=True)  # a killed one
    assert (sdk.install(wheel=wheel) / "lib/libovxlib.so").exists()
    assert left_behind(tmp_path) == [sdk.DEFAULT_SDK]


def test_no_driver_is_an_error_and_never_the_simulator(make_wheel, monkeypatch, tmp_path):
    with pytest.raises(vx.DriverError, match="no NPU"):
        relu_graph("driver").compile()
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(tmp_path))
    with pytest.raises(vx.DriverError, match="VIVANTE_SDK_DIR is"):
        relu_graph("driver").compile()
