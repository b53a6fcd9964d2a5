"""The committed struct layouts, and the filler that uses them."""

import json
import shutil
import subprocess

import pytest

import vx
from tests.ffi.support import installed
from tests.support.paths import ROOT
from vx._cli import main
from vx.ffi._layout import Layout, ffi
from vx.ffi._selftest import convolution
from vx.ffi.layouts.generate import version_of
from vx.ffi.sdk import RELEASES

LAYOUTS = sorted((ROOT / "ffi" / "layouts").glob("*.json"))
CROSS_COMPILER = "aarch64-linux-gnu-gcc"


def committed(sdk):
    return json.loads((ROOT / "ffi" / "layouts" / f"{RELEASES[sdk].ovxlib}.json").read_text())


@pytest.mark.emulator
@pytest.mark.parametrize("sdk", RELEASES)
def test_one_command_makes_the_committed_layout(sdk, tmp_path, monkeypatch):
    include = installed(sdk) / "include"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main(["sdk", "layout", str(include)]) == 0
    (made,) = (tmp_path / "vx" / "layouts").iterdir()
    assert json.loads(made.read_text()) == committed(sdk)
    assert str(made) in Layout.for_version(RELEASES[sdk].ovxlib).origin


def test_a_folder_without_headers(tmp_path, capsys):
    assert main(["sdk", "layout", str(tmp_path)]) == 2
    assert "vsi_nn_pub.h" in capsys.readouterr().err


def assert_holds_on_arm64(table, include):
    """The compiler for arm64 checks every offset, size and enumerator."""
    claims = [f"sizeof(vsi_nn_tensor_attr_t) == {table['sizes']['tensor_attr']}"]
    claims += [f"(long long){name} == {value}" for name, value in table["constants"].items()]
    for name, entry in table["fields"].items():
        (struct, path), (offset, ctype) = name.split(".", 1), entry.split()
        claims.append(f"__builtin_offsetof(vsi_nn_{struct}_t, {path}) == {offset}")
        claims.append(f"sizeof ((vsi_nn_{struct}_t *)0)->{path} == sizeof({ctype})")
    source = '#include "vsi_nn_pub.h"\n' + "".join(f'_Static_assert({c}, "");\n' for c in claims)
    command = [CROSS_COMPILER, "-fsyntax-only", f"-I{include}", f"-I{include}/ovxlib", "-xc", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.emulator
@pytest.mark.skipif(not shutil.which(CROSS_COMPILER), reason=f"needs {CROSS_COMPILER}")
@pytest.mark.parametrize("sdk", RELEASES)
def test_the_layout_holds_on_arm64(sdk):
    assert_holds_on_arm64(committed(sdk), installed(sdk) / "include")


@pytest.mark.parametrize("path", LAYOUTS, ids=lambda path: path.stem)
def test_each_layout_has_its_own_version_and_can_describe_the_self_test(path):
    assert version_of(json.loads(path.read_text())) == path.stem
    (node,) = convolution().nodes
    struct, layout = ffi.new("char[]", 1024), Layout.for_version(path.stem)
    layout.fill(struct, "node.nn_param.conv2d", node.params)
    assert list(layout.read(struct, "node.nn_param.conv2d.ksize")) == [3, 3]


def test_a_version_between_two_gets_only_what_both_have_alike():
    between = Layout.for_version("1.1.40")
    assert between.origin == "vx's layout for 1.1.36 to 1.1.43"
    assert between.constant("VSI_NN_OP_RESHAPE2") == 162
    assert between.read(ffi.new("char[]", 1024), "node.op") == 0  # it only became signed
    with pytest.raises(vx.UnsupportedError, match="has no"):
        between.constant("VSI_NN_OP_GATHER_ELEMENTS")


@pytest.mark.parametrize("version", ["1.1.43", "1.1.50", "1.1.53", "1.1.67", "1.1.70", "1.1.81"])
def test_nxps_versions_have_layouts_of_their_own(version):
    assert Layout.for_version(version).origin == f"vx's layout for {version}"


@pytest.mark.parametrize("path", ["gather.batch_dims", "layernorm.axis", "topk.axis"])
def test_a_missing_field_matters_only_if_it_is_not_the_old_behaviour(path):
    member, field = path.split(".")
    assert set(bytes(ffi.buffer(fill("1.1.36", member, **{field: 0})[0]))[:-1]) == {0xAA}
    with pytest.raises(vx.UnsupportedError, match="has no field"):
        fill("1.1.36", member, **{field: 1})


def fill(version, member, **fields):
    node = ffi.new("char[]", b"\xaa" * 1024)
    return node, Layout.for_version(version).fill(node, f"node.nn_param.{member}", fields)


def test_fill_touches_only_the_named_fields():
    node, _ = fill("1.2.30", "pool", ksize=[3, 2], round_type="VSI_NN_ROUND_FLOOR")
    assert bytes(ffi.buffer(node)).replace(b"\xaa", b"") == b"\1\0\0\0\3\0\0\0\2\0\0\0\0"


@pytest.mark.parametrize(
    ("version", "member", "fields", "error", "message"),
    [
        ("1.2.30", "pool", {"ksize": [3]}, vx.GraphError, "takes 2 values, not 1"),
        ("1.2.30", "pool", {"ksize": [3, -1]}, vx.GraphError, "cannot hold"),
        ("1.1.92", "resize", {"cubic_coeff_a": 1.0}, vx.UnsupportedError, "1.1.92 has no field"),
        (
            "1.1.92",
            "resize",
            {"type": "VSI_NN_NEW"},
            vx.UnsupportedError,
            "1.1.92 has no VSI_NN_NEW",
        ),
        ("9.9.9", "pool", {}, vx.DriverError, r"9\.9\.9.*1\.1\.30 to 1\.2\.30.*vx sdk layout"),
    ],
)
def test_fill_refuses(version, member, fields, error, message):
    with pytest.raises(error, match=message):
        fill(version, member, **fields)
