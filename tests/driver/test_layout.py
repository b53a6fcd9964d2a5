"""The committed struct layouts, and the filler that uses them."""

import json

import pytest

import vx
from tests.support.paths import ROOT
from vx.ffi._layout import Layout, ffi
from vx.ffi._sdk import DEFAULT_SDK, RELEASES, sdk_root
from vx.ffi.layouts.generate import generate


@pytest.mark.emulator
def test_the_layout_matches_the_headers():
    if not sdk_root(DEFAULT_SDK).exists():
        pytest.skip("needs the SDK of `vx sdk install`")
    committed = ROOT / "ffi" / "layouts" / f"{RELEASES[DEFAULT_SDK].ovxlib}.json"
    assert generate(sdk_root(DEFAULT_SDK) / "include") == json.loads(committed.read_text())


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
        ("9.9.9", "pool", {}, vx.DriverError, r"9\.9\.9"),
    ],
)
def test_fill_refuses(version, member, fields, error, message):
    with pytest.raises(error, match=message):
        fill(version, member, **fields)
