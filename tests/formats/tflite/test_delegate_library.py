"""`load_delegate`, as scripts written for the vendor's delegate call it."""

import importlib.util
import logging
import subprocess
import sys

import numpy as np
import pytest

import vx
from tests.formats.tflite.runtime import MODULE, Interpreter, invoke, load_delegate
from tests.formats.tflite.sketch import Sketch, relu_plus_one
from vx._formats.tflite.delegate.abi import ffi
from vx._formats.tflite.delegate.builtin_data import read_options
from vx._formats.tflite.delegate.runtime import check_version

VENDOR_OPTIONS = {
    "allowed_cache_mode": "true",
    "cache_file_path": "model.nb",
    "device_id": 0,
    "allowed_builtin_code": 0,
    "error_during_init": "false",
    "error_during_prepare": "false",
    "error_during_invoke": "false",
}


@pytest.mark.parametrize("options", [None, VENDOR_OPTIONS, {"backend": "sim", "target": "imx8mp"}])
def test_only_the_path_changes(options, caplog):
    caplog.set_level(logging.INFO, "vx.tflite")
    delegates = [load_delegate(vx.tflite.library_path(), options)]
    interpreter = Interpreter(model_content=relu_plus_one((2,)), experimental_delegates=delegates)
    delegates.clear()
    assert invoke(interpreter, np.float32([-4, 4]))[0].tolist() == [1, 5]
    assert "vx runs 2 of 2 nodes" in caplog.text
    assert ("have no effect" in caplog.text) == (options is VENDOR_OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "gpu"}, "unknown backend 'gpu'"),
        ({"device_id": 1}, "vx uses only the first NPU"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        load_delegate(vx.tflite.library_path(), options)


def test_a_script_that_never_imports_vx(tmp_path):
    (tmp_path / "model.tflite").write_bytes(relu_plus_one())
    script = f"""
import logging, sys
import {MODULE} as tflite
logging.basicConfig(level="INFO", stream=sys.stdout)
delegate = tflite.load_delegate(sys.argv[1])
interpreter = tflite.Interpreter(sys.argv[2], experimental_delegates=[delegate])
interpreter.allocate_tensors()
interpreter.invoke()
"""
    command = [sys.executable, "-c", script, vx.tflite.library_path(), tmp_path / "model.tflite"]
    assert "vx runs 2 of 2 nodes" in subprocess.check_output(command, text=True)


def test_an_install_without_the_library_says_what_to_do(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(vx.UnsupportedError, match="install a C compiler"):
        vx.tflite.library_path()


def test_one_loaded_delegate_serves_different_models_in_turn():
    """Interpreters that follow each other often get the same address."""
    delegates = [load_delegate(vx.tflite.library_path())]
    for name, expected in [("RELU", [0, 4]), ("Unknown", None)] * 4:
        sketch = Sketch()
        model = sketch.finish(sketch.op(name, [sketch.input((2,))], sketch.tensor((2,))))
        interpreter = Interpreter(model_content=model, experimental_delegates=delegates)
        assert len(interpreter._get_ops_details()) == (2 if expected else 1)
        if expected:
            assert invoke(interpreter, np.float32([-4, 4]))[0].tolist() == expected
        del interpreter


def test_an_option_that_the_vendors_delegate_ignores_is_a_warning(caplog):
    assert load_delegate(vx.tflite.library_path(), {"logging-severity": "info"})
    assert "'logging-severity' has no effect" in caplog.text


@pytest.mark.parametrize(
    ("op", "size", "field", "since", "absent"),
    [
        ("STRIDED_SLICE", 20, "offset", 14, False),
        ("TRANSPOSE_CONV", 12, "fused_activation_function", 12, "NONE"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", 14, "diagonal_recurrent_tensors", 12, False),
    ],
)
def test_nothing_past_an_older_struct_is_read(op, size, field, since, absent):
    struct = ffi.new("char[]", (b"\1\0\0\0" * 8)[:size] + b"\1\0\0\0")
    assert read_options(op, struct, (2, since - 1))[field] == absent
    assert read_options(op, struct, (2, since))[field] != absent


@pytest.mark.parametrize(
    "runtime", [("tflite_runtime", "2.9.1"), ("ai_edge_litert", "3.0.0"), ("tensorflow", "unknown")]
)
def test_a_runtime_of_unknown_structs_is_refused(runtime):
    with pytest.raises(vx.UnsupportedError, match="does not know the structs"):
        check_version(*runtime)
