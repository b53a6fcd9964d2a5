import contextlib
import json
import runpy
import subprocess
import sys

import cv2
import numpy as np
import pytest
import zmq

from tests.support.paths import ROOT
from tests.vision import heads
from tests.vision.heads import BOXES


@pytest.fixture
def model(tmp_path):
    heads.planted(heads.yolov8()).save(tmp_path / "yolo.vx")
    return tmp_path / "yolo.vx"


def camera(*arguments, stdin=b""):
    command = [sys.executable, ROOT / "examples/camera.py", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=60)


def test_the_camera_example_reads_a_video_and_raw_frames(model, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (192, 128))
    for _ in range(4):
        video.write(np.zeros((128, 192, 3), np.uint8))
    video.release()
    whole = camera(model, tmp_path / "a.avi")
    cut_short = camera(model, "nv12:192x128", stdin=bytes(4 * 192 * 192 + 7))
    assert (whole.returncode, cut_short.returncode) == (0, 1)
    assert b"this is 7 bytes" in cut_short.stderr
    for result in (whole, cut_short):
        boxes = [
            [d["box"] for d in json.loads(x)["detections"]] for x in result.stdout.splitlines()
        ]
        np.testing.assert_allclose(boxes, [BOXES * 2] * 4)


@contextlib.contextmanager
def frigate_server(folder):
    endpoint = f"ipc://{folder}/socket"
    command = [
        sys.executable,
        ROOT / "examples/frigate.py",
        "--endpoint",
        endpoint,
        "--keep",
        "kept",
    ]
    with subprocess.Popen(command, cwd=folder) as server, zmq.Context().socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.connect(endpoint)

        def ask(header, *parts):
            socket.send_multipart([json.dumps(header).encode(), *parts])
            return socket.recv()

        try:
            yield ask
        finally:
            server.kill()


def test_the_frigate_example_never_goes_blind_in_silence(model, tmp_path_factory):
    folder, header = tmp_path_factory.mktemp("z"), {"shape": [1, 64, 96, 3], "dtype": "uint8"}
    name, frame = {"model_name": str(folder / "escaped.vx")}, bytes(64 * 96 * 3)
    with frigate_server(folder) as ask:
        assert "no model yet" in json.loads(ask(header, frame))["error"]
        assert "error" in json.loads(ask({"model_data": True, **name}, b"no model"))
        assert json.loads(ask({"model_data": True, **name}, model.read_bytes()))["model_loaded"]
        for bad in ((7,), (header,), (header, b"short"), (header | {"dtype": "O"}, bytes(8))):
            assert len(reply := ask(*bad)) != 480
            assert "error" in json.loads(reply)
    with frigate_server(folder) as ask:  # Frigate does not notice the restart
        rows = np.frombuffer(ask(header, frame), np.float32).reshape(20, 6)
        assert ask({"shape": [1, 3, 64, 96], "dtype": "float32"}, frame * 4) == rows.tobytes()
        assert not json.loads(ask({"model_request": True, **name}))["model_available"]
        heads.planted(0 * heads.yolov8()).save(model)
        assert json.loads(ask({"model_data": True, **name}, model.read_bytes()))["model_loaded"]
        assert ask(header, frame) == bytes(480)
    corners = BOXES[:, [1, 0, 3, 2]] / (64, 96, 64, 96)
    np.testing.assert_allclose(rows[:2], np.column_stack([(2, 5), (0.9, 0.6), corners]), 1e-6)
    assert not rows[2:].any()
    assert sorted(path.name for path in folder.iterdir()) == ["kept", "socket"]


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1), np.float32(255)])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_the_frigate_example_undoes_each_form_of_input(scale, axes):
    picture = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 3), np.uint8)
    sent = (picture / scale).astype(scale.dtype).transpose(axes)
    as_picture = runpy.run_path(ROOT / "examples/frigate.py")["as_picture"]
    found = as_picture({"shape": sent.shape, "dtype": sent.dtype.name}, sent.tobytes())
    np.testing.assert_array_equal(found, picture[0])
