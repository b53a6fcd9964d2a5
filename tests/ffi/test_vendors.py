"""What boards really ship, where it differs from the SDK."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import vx
from tests.formats.onnx.models import load, noise, parse
from tests.support.build import add_input
from tests.support.paths import ROOT
from vx import ops
from vx._cli import main
from vx._measure.probes import Probe
from vx.ffi import _diagnosis
from vx.ffi._installation import Installation, find_installation


@pytest.mark.parametrize(
    ("user", "kernel", "status"),
    [
        ("6.4.8:415784", "6.4.8.7.1.1.1", "ok"),
        ("6.4.3.p4:398061", "6.4.3.p4.398061", "ok"),
        ("6.4.3.p4:398061", "6.4.3.p2.336687", "fail"),
        ("6.4.6:345497", "6.4.8.7.1.1.1", "fail"),
    ],
)
def test_the_kernels_version(monkeypatch, user, kernel, status):
    monkeypatch.setattr(_diagnosis, "_kernel_version", lambda: f"Galcore version {kernel}")
    installation = SimpleNamespace(is_emulator=False, driver_version=lambda: user)
    assert _diagnosis.check_versions(installation).status == status


def write_libraries(folder):
    """The vendor's, of which one needs a libdrm."""
    for name, needs in (
        ("libdrm-of-test.so.2", []),
        ("libGAL.so", [folder / "libdrm-of-test.so.2"]),
    ):
        flags = ["-shared", f"-Wl,--no-as-needed,-soname,{name}", "-o", folder / name]
        subprocess.run(["cc", *flags, *needs, "-xc", "/dev/null"], check=True)
    for name in ("libOpenVX.so", "libovxlib.so"):
        (folder / name).touch()


def test_doctor_names_a_missing_dependency(tmp_path):
    write_libraries(tmp_path)
    installation = Installation(tmp_path / "libovxlib.so", None)
    assert _diagnosis.check_libraries(installation).status == "ok"
    (tmp_path / "libdrm-of-test.so.2").unlink()
    assert "no libdrm-of-test.so.2" in _diagnosis.check_libraries(installation).detail


def test_the_pc_knows_what_an_older_ovxlib_lacks():
    graph = vx.Context().create_graph()
    x = add_input(graph, (4, 4), "int8", vx.Quantization.asymmetric(0.1, 3))
    graph.mark_output(ops.Gather(1)(x, graph.create_constant(np.int32([1, 0]))))
    graph.mark_output(ops.CumSum(0)(add_input(graph, (4, 4))))

    def reasons(version):
        return [entry["reason"] for entry in vx.inspect(graph, ovxlib=version)["unsupported"]]

    of_types, of_op = reasons("1.1.36")
    assert "GATHER does not list int8:asymmetric and int32 to int8:asymmetric" in of_types
    assert "has no VSI_NN_OP_CUMSUM" in of_op
    assert reasons("1.2.22") == []
    with pytest.raises(vx.Error, match="no version of ovxlib"):
        reasons("../1")


@pytest.mark.emulator
def test_float32_is_not_in_fast_mode():
    x, weights = noise(1, 16, 8, 8), noise(8, 16, 1, 1)
    with vx.Context("driver", "t527").create_graph() as graph:
        graph.mark_output(
            ops.Conv2d()(add_input(graph, (8, 8, 16, 1)), graph.create_constant(weights))
        )
        wanted = np.einsum("nchw,oc->nohw", np.float64(x), weights[..., 0, 0])
        np.testing.assert_allclose(graph(x)[0], wanted, atol=5e-6)


@pytest.mark.emulator
def test_a_mapped_output_is_flushed_before_a_run():
    """The emulator has no caches, so only the call shows."""
    code = """if True:
        from tests.support.build import relu_graph
        from vx.ffi._ports import MappedPort
        flushed, flush = [], MappedPort.flush
        MappedPort.flush = lambda port: flushed.append(port._value.spec.attr.value) or flush(port)
        graph = relu_graph("driver", isolate=False)
        x, y = graph.inputs[0].map(), graph.outputs[0].map()
        x[:] = y[:] = 20
        graph.run()
        assert flushed == ["input", "output"], flushed
    """
    libraries = {"LD_LIBRARY_PATH": str(find_installation().library.parent), "VX_CACHE_MB": "0"}
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | libraries)
    assert done.returncode == 0


@pytest.mark.emulator
def test_a_binary_keeps_names_and_takes_int64_as_int32(tmp_path):
    long = "a" * 80 + "end"
    text = f"(int64[3] ids) => (float[3,2] rows, int64[3] {long})"
    text += f"{{ rows = Gather(w, ids) {long} = Add(ids, ids) }}"
    with load(parse(text, w=noise(5, 2)), backend="driver") as graph:
        (tmp_path / "a.nb").write_bytes(graph.compile_to_binary())
    with vx.load(tmp_path / "a.nb", "driver") as binary:
        assert [x.name for x in (*binary.inputs, *binary.outputs)] == ["ids", "rows", long[-60:]]
        rows, doubled = binary(np.int32([4, 0, 2]))
    np.testing.assert_array_equal(rows, noise(5, 2)[[4, 0, 2]])
    assert (doubled.dtype, doubled.tolist()) == (np.int32, [8, 0, 4])


@pytest.mark.emulator
def test_measure_fails_where_a_driver_breaks_a_claim(monkeypatch, tmp_path, capsys):
    run = Probe.run
    monkeypatch.setattr(Probe, "run", lambda self, on: run(self, on) + (on.backend == "driver"))
    assert main(["measure", "--only", "convolution", "-o", str(tmp_path / "r.json")]) == 1
    assert "convolution-1:" in capsys.readouterr().out
    found = json.loads((tmp_path / "r.json").read_text())["differences"][0]
    assert (found["most"], found["arithmetic"], found["is_expected"]) == (1, ["convolution"], False)
