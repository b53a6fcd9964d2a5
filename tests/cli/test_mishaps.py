"""Files as users really have them, and what goes wrong round a run."""

import gzip
import json
import os
import signal
import struct
import threading
import unicodedata
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from tests.support.build import add_input, assert_relu_works, relu_graph
from tests.support.tiny_model import write_color_classifier
from vx import _progress as progress
from vx._cli import main
from vx._core.text import printable
from vx._data.pictures import read_picture
from vx.ffi._isolation import Worker, worker_for

RAMP = np.linspace(0, 1, 64).reshape(8, 8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_echo(shape):
    graph = vx.Context().create_graph()
    graph.mark_output(vx.ops.Reshape(shape[::-1])(add_input(graph, shape[::-1])))
    graph.save("echo.vx")


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(("shape", "axes"), [((1, 2, 2, 3), (3,)), ((1, 3, 2, 2), (3, 1, 1))])
def test_mean_and_std_apply_to_an_array(shape, axes, dtype):
    save_echo(shape)
    np.save("x.npy", x := np.arange(12).astype(dtype).reshape(shape))
    assert main(["run", "echo.vx", "x.npy", "-o", "y.npy", "--mean", "1,2,3", "--std", "4"]) == 0
    np.testing.assert_array_equal(np.load("y.npy"), (x - np.reshape([1, 2, 3], axes)) / 4)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.tif", np.float32(RAMP)),
        ("a.tif", np.float32(RAMP * 255)),
        ("a.png", np.uint16(RAMP * 65535)),
    ],
)
def test_a_deep_picture_is_as_bright_as_a_plain_one(name, pixels):
    Image.fromarray(pixels).save(name)
    np.testing.assert_allclose(np.asarray(read_picture(Path(name)))[..., 0], RAMP * 255, atol=0.51)


@pytest.mark.parametrize(("colour_type", "depth"), [(0, 1), (2, 3)])
def test_twelve_bits_in_sixteen_are_refused(colour_type, depth):
    rows = b"".join(b"\0" + row.repeat(depth).astype(">u2").tobytes() for row in RAMP * 4095)
    header = struct.pack(">IIB4B", 8, 8, 16, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with pytest.raises(vx.Error, match="12-bit data"):
        read_picture(Path("a.png"))


@pytest.mark.parametrize(
    ("output", "cause"),
    [("x.npy", "an input"), ("a" * 300 + ".npy", "too long"), ("loop.npy", "symbolic links")],
    ids=["input", "long", "loop"],
)
def test_an_output_that_cannot_be(output, cause, capsys):
    save_echo((2,))
    np.save("x.npy", np.float32([1, 2]))
    Path("loop.npy").symlink_to("loop.npy")
    assert main(["run", "echo.vx", "x.npy", "-o", output, "--std", "2"]) == 2
    assert cause in capsys.readouterr().err
    assert np.load("x.npy").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("m.zip", "a zip archive"), ("m.task", "MediaPipe"), ("m.pt", "PyTorch"), ("m.onnx", "gzip")],
)
def test_a_packed_model_is_named(name, cause):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("m.tflite", b"TFL3")
    if cause == "gzip":
        Path(name).write_bytes(gzip.compress(b"model"))
    with pytest.raises(vx.ModelError, match=cause):
        vx.load(name)


def test_spaces_and_joiners_print_but_controls_do_not():
    assert printable("a\xa0b\u200cc\x1b\u202e") == "a\xa0b\u200cc\\x1b\\u202e"


def test_a_folder_named_on_macos_finds_its_label(capsys):
    write_color_classifier(Path("m.tflite"))
    Path("labels.txt").write_text("ros\xe9\ngreen\nblue\n", "utf-8")
    (place := Path("images", unicodedata.normalize("NFD", "ros\xe9"))).mkdir(parents=True)
    Image.new("RGB", (4, 4), "red").save(place / "a.png")
    assert main(["eval", "m.tflite", "images", "--labels", "labels.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["top1"] == 1


def test_a_misspelt_option_names_the_right_ones():
    with pytest.raises(vx.GraphError, match=r"no option 'strides'; it has .*stride,") as caught:
        vx.ops.Conv2d(strides=(2, 2))
    assert isinstance(caught.value, TypeError)


def test_no_memory_to_copy_an_input():
    class Huge:
        def __array__(self, *_, **__):
            raise MemoryError

    with pytest.raises(vx.UnsupportedError, match="not enough memory"):
        relu_graph()(Huge())


def test_long_work_says_so_in_a_log(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(progress, "print", lambda *_, **__: said.set(), raising=False)
    with progress.waiting("compiling"):
        assert said.wait(60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_runs_the_graph(backend, monkeypatch):
    graph, is_running, may_end = (
        relu_graph(backend, threads=2),
        threading.Event(),
        threading.Event(),
    )
    graph.compile()
    executable, parent = graph._compiled[1], os.getpid()
    run = executable.run

    def held(inputs):
        if os.getpid() == parent:
            is_running.set()
            may_end.wait()
        return run(inputs)

    monkeypatch.setattr(executable, "run", held)
    thread = threading.Thread(target=assert_relu_works, args=[graph])
    thread.start()
    is_running.wait()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            assert_relu_works(graph)
            os._exit(0)
        finally:
            os._exit(1)
    may_end.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.emulator
def test_ctrl_c_during_a_recompile_leaves_no_other_graphs_results(monkeypatch):
    first = relu_graph("driver")
    options = first.context._options
    installation = vx.ffi._installation.find_installation()
    worker_for(installation, options).stop()
    assert_relu_works(first)  # graph 0 of a new worker
    worker_for(installation, options).stop()
    other = vx.Context("driver").create_graph()
    other.mark_output(vx.ops.Reverse([0])(other.create_tensor(first.inputs[0].spec)))
    other.compile()  # graph 0 of the next

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "request", interrupt)
        with pytest.raises(KeyboardInterrupt):
            assert_relu_works(first)
    assert_relu_works(first)
