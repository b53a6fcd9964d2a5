"""The compile cache."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vx
from tests.ffi.support import (
    NEW_SDK,
    assert_passes,
    assert_same_outputs,
    installed,
    link_sdk,
    network,
    python,
)
from tests.support.build import add_input
from vx._npu.chips import TARGETS
from vx._passes.pipeline import lower
from vx.ffi._cache import CompileCache, cache_key
from vx.ffi._installation import SHADER_HEADER, Installation

KEYS = [f"{digit}" * 64 for digit in range(4)]


@pytest.fixture
def folder(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "vx")
    monkeypatch.setenv("VX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("VX_CACHE_MB")
    return tmp_path / "cache"


def events(caplog):
    return [message.split()[0] for message in caplog.messages]


@pytest.mark.emulator
def test_a_hit_gives_the_same_outputs_and_other_weights_miss(folder, caplog):
    for seed in (0, 0, 1):
        assert_same_outputs(network(seed=seed), network("sim", seed=seed))
    assert events(caplog) == ["stored", "loaded", "stored"]


@pytest.mark.emulator
def test_a_second_start_needs_no_compiler(folder, tmp_path):
    """A shader cannot compile without its header, so only the cache can make the second run."""
    sdk = link_sdk(tmp_path / "sdk", NEW_SDK, header=True)
    variables = {"VIVANTE_SDK_DIR": sdk, "LD_LIBRARY_PATH": sdk / "lib"}
    script = """
graph = vx.Context("driver", isolate=False).create_graph()
x = add_input(graph, (3,), "float16")
graph.mark_output(vx.ops.Add()(x, x))
assert graph(np.float16([1, 2, 3]))[0].tolist() == [2, 4, 6]
"""
    assert_passes(python(script, **variables))
    (sdk / SHADER_HEADER).unlink()
    assert_passes(python(script, **variables))
    assert "Cannot find the header file" in python(script, **variables, VX_CACHE_MB=0).stderr


@pytest.mark.emulator
@pytest.mark.parametrize("damage", [lambda old: old[:-9] + bytes([1] * 9), lambda old: old[:20]])
def test_a_damaged_entry_costs_a_recompile(damage, folder, caplog):
    network().compile()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert_same_outputs(network(), network("sim"))
    assert "damaged" in caplog.messages[1]
    assert events(caplog)[2:] == ["stored", "loaded"]


@pytest.mark.emulator
def test_a_folder_that_cannot_be_written_costs_a_recompile(folder, caplog):
    folder.touch()  # a file in its place stops root too
    assert_same_outputs(network(), network("sim"))
    assert "was not stored" in caplog.text


@pytest.mark.emulator
def test_state_survives_the_cache(folder, caplog):
    for _ in range(2):
        graph = vx.Context("driver").create_graph()
        state = graph.create_tensor(vx.TensorSpec("float32", (2,), "variable"))
        graph.carry(state, graph.mark_output(vx.ops.Add()(add_input(graph, (2,)), state)))
        assert [graph([1, 2])[0].tolist() for _ in range(2)] == [[1, 2], [2, 4]]
    assert events(caplog) == ["stored", "loaded"]


class Suppression(vx.DirectMapOp):
    """ovxlib computes this on the CPU."""

    kind, member = "NMS", "nms"

    def infer(self, boxes, scores):
        indices, count = vx.TensorSpec("int32", (2,)), vx.TensorSpec("int32", (1,))
        return [indices, vx.TensorSpec("float32", (2,)), count]

    def nn_param(self):
        return {"max_output_size": 2, "iou_threshold": 0.5}


@pytest.mark.emulator
def test_a_graph_that_fits_no_binary_still_runs(folder, monkeypatch):
    monkeypatch.setenv("VIVANTE_SDK_DIR", str(installed(NEW_SDK)))  # libtim-vx.so has no NMS
    graph = vx.Context("driver").create_graph()
    boxes, scores = add_input(graph, (4, 3)), vx.ops.Relu()(add_input(graph, (3,)))
    for output in Suppression().apply(boxes, scores):
        graph.mark_output(output)
    kept, *_ = graph([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3]], [0.9, 0.8, 0.7])
    assert kept.tolist() == [0, 2]
    assert not folder.exists()
    with pytest.raises(vx.UnsupportedError, match="op on the CPU"):
        graph.compile_to_binary()


class QuantizeOnCpu(vx.DirectMapOp):
    """No shader clips float32 to int16. Here the driver fails the export only half way."""

    kind, member = "CLIP", "clip"

    def infer(self, x):
        return x.shape

    def nn_param(self):
        return {"min": -100.0, "max": 100.0}


@pytest.mark.emulator
def test_a_failed_export_does_not_spoil_the_graph(folder):
    graph = vx.Context("driver").create_graph()
    x = add_input(graph, (8,))
    halves = vx.TensorSpec("int16", quantization=vx.Quantization.asymmetric(0.5, 0))
    for _ in range(3):
        steps = QuantizeOnCpu()(vx.ops.Add()(x, x), out=halves)
        x = vx.ops.DataConvert()(steps, out=vx.TensorSpec("float32"))
    graph.mark_output(x)
    assert graph(np.arange(8, dtype=np.float32))[0].tolist() == [0, 8, 16, 24, 32, 40, 48, 56]
    assert not folder.exists()


@pytest.mark.emulator
@pytest.mark.parametrize("zero_point", [0, 100])
def test_a_conversion_to_int16_fits_a_binary(folder, caplog, zero_point):
    x = np.float32([-1e12, -0.75, -0.25, 0.25, 0.3, 0.75, 1000, 1e12])
    spec = vx.TensorSpec("int16", quantization=vx.Quantization.asymmetric(0.5, zero_point))
    for _ in range(2):
        graph = vx.Context("driver").create_graph()
        graph.mark_output(vx.ops.DataConvert()(add_input(graph, x.shape), out=spec))
        assert np.array_equal(graph(x)[0], np.clip(np.rint(x * 2) + zero_point, -32768, 32767))
    assert events(caplog) == ["stored", "loaded"]


def test_the_key_covers_all_that_the_compiler_sees(tmp_path, monkeypatch):
    installation = Installation(tmp_path / "libovxlib.so", tmp_path)
    installation.library.write_bytes(b"ovxlib")
    driver = tmp_path / "libGAL.so"
    driver.write_bytes(b"$VERSION$6.4.3:1$")

    def key(target="imx8mp", stride=1, weight=1, scale=0.5, width=8, name=""):
        graph = vx.Context("sim").create_graph()
        x = add_input(graph, (width, 6, 1, 1), "int8", vx.Quantization.asymmetric(1), name)
        scales = vx.Quantization.per_channel(3, [1, scale])
        kernel = graph.create_constant(np.full((2, 1, 6, 1), weight, np.int8), scales)
        graph.mark_output(vx.ops.Conv2d(stride=(1, stride))(x, kernel, out=x.quantization))
        return cache_key(lower(graph).program, TARGETS[target], installation)

    assert key() == key(name="renamed")
    keys = [key(), key("a311d"), key(stride=2), key(weight=2), key(scale=0.25), key(width=9)]
    monkeypatch.setenv("VIV_VX_ENABLE_GRAPH_TRANSFORM", "-bn2dwconv:2")
    keys.append(key())
    installation.library.write_bytes(b"another ovxlib")
    keys.append(key())
    before = driver.stat()
    driver.write_bytes(b"$VERSION$6.4.3:2$")
    os.utime(driver, ns=(before.st_atime_ns, before.st_mtime_ns))  # as in reproducible images
    keys.append(key())
    assert len(set(keys)) == len(keys)


def test_the_least_recently_used_entry_goes_and_other_files_stay(tmp_path):
    cache = CompileCache(tmp_path, limit=3 * 132)
    (tmp_path / "mine.nbc").write_bytes(bytes(1000))
    for age, key in enumerate(KEYS[:3]):
        cache.store(key, bytes(100))
        os.utime(tmp_path / f"{key}.nbc", (age, age))
    cache.load(KEYS[0])
    cache.store(KEYS[3], bytes(100))
    cache.store(KEYS[1], bytes(1000))  # larger than the whole cache
    assert [bool(cache.load(key)) for key in KEYS] == [True, False, True, True]
    assert (tmp_path / "mine.nbc").exists()


def test_racing_writers_never_show_half_an_entry(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vx")
    cache = CompileCache(tmp_path, limit=250_000)

    def churn(number):
        key = KEYS[number % 4]
        cache.store(key, key.encode() * 1500)
        return cache.load(key) in (None, key.encode() * 1500)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(churn, range(64)))
    assert "damaged" not in caplog.text
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= cache.limit


def test_the_variables(folder, monkeypatch):
    assert CompileCache.from_environment() == CompileCache(folder, 512 << 20)
    with monkeypatch.context() as tracing:
        tracing.setenv("VIV_VX_DEBUG_LEVEL", "1")
        assert CompileCache.from_environment() is None
    monkeypatch.setenv("VX_CACHE_MB", "0")
    assert CompileCache.from_environment() is None
    monkeypatch.setenv("VX_CACHE_MB", "1G")
    with pytest.raises(vx.UnsupportedError, match="VX_CACHE_MB is '1G'"):
        CompileCache.from_environment()
