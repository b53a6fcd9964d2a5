"""Serve Frigate's stock ZeroMQ detector from the NPU.

    python examples/frigate.py [MODEL] [--endpoint ipc:///tmp/cache/zmq_detector]

Without MODEL it runs the one that Frigate sends. docs/vision.md has Frigate's side.
There is no login: whoever reaches the endpoint can use the NPU, and without MODEL choose the model.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import zmq

import vx

MOST_BYTES = 128 << 20
MOST_HEADER_BYTES = 4096
ROWS = 20


class Server:
    def __init__(self, model: Path | None, kept: Path, options: dict) -> None:
        """Frigate sends its model only as it starts, so that is `kept` for our own next start."""
        self._options, self._is_fixed, self._kept = options, bool(model), kept
        self._detector = self._open(model) if model else None
        if not model and kept.exists():
            try:
                self._detector = self._open(kept)
            except vx.Error as error:
                logging.error("the last model does not open; restart Frigate: %s", error)

    def answer(self, request: list[bytes]) -> bytes:
        """Never raises: a REP socket that owes a reply takes no further request."""
        try:
            if len(request) > 2 or len(request[0]) > MOST_HEADER_BYTES:
                raise ValueError("a request is a short header, and at most one more part")
            header = dict(json.loads(request[0]))
            if header.get("model_request"):  # a known name may be a new model, so ask for it
                reply = {"model_available": self._is_fixed, "model_loaded": self._is_fixed}
                return json.dumps(reply).encode()
            if header.get("model_data"):
                self._receive(request[1])
                return json.dumps({"model_saved": True, "model_loaded": True}).encode()
            return self._detect(as_picture(header, request[1])).tobytes()
        except Exception as error:  # noqa: BLE001
            logging.error("a request failed: %r", error)
            # Frigate logs any reply that has not the size of the rows. Zeros would pass in silence.
            return json.dumps({"error": str(error)}).encode().ljust(ROWS * 6 * 4 + 1)

    def _open(self, path: Path) -> vx.vision.Detector:
        detector = vx.vision.Detector(path, **self._options)
        detector.graph.compile()
        return detector

    def _receive(self, data: bytes) -> None:
        if self._is_fixed:
            raise ValueError("this server keeps the model that it was started with")
        if self._detector and self._kept.exists() and self._kept.read_bytes() == data:
            return
        self._kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._kept.parent) as folder:
            path = Path(folder, "model")  # vx knows a format by its first bytes
            path.write_bytes(data)
            detector = self._open(path)
            path.replace(self._kept)
        if self._detector:
            self._detector.close()
        self._detector = detector

    def _detect(self, picture: np.ndarray) -> np.ndarray:
        """Rows of class, score, top, left, bottom and right, from 0 to 1."""
        if not self._detector:
            raise ValueError("there is no model yet; restart Frigate, or give MODEL")
        rows, (height, width, _) = np.zeros((ROWS, 6), np.float32), picture.shape
        for row, found in zip(rows, self._detector(picture), strict=False):
            left, top, right, bottom = np.divide(found.box, (width, height) * 2)
            row[:] = found.index, found.score, top, left, bottom, right
        return rows


def as_picture(header: dict, data: bytes) -> np.ndarray:
    """Undo Frigate's `input_tensor` and `input_dtype`, since the detector prepares its own."""
    shape = header["shape"]
    if header["dtype"] not in ("uint8", "float32") or shape[0] != 1 or 3 not in shape[1::2]:
        raise ValueError("set input_tensor to nhwc or nchw in Frigate's model")
    picture = np.frombuffer(data, header["dtype"]).reshape(shape)[0]
    picture = picture if shape[3] == 3 else picture.transpose(1, 2, 0)
    is_unit = picture.dtype != np.uint8 and picture.max() <= 1  # float, and not float_denorm
    return np.rint(picture * 255 if is_unit else picture).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve Frigate's ZeroMQ detector from the NPU.")
    parser.add_argument("model", type=Path, nargs="?", help="default: the one that Frigate sends")
    parser.add_argument("--endpoint", default="ipc:///tmp/cache/zmq_detector")
    parser.add_argument("--family", help="where the model's outputs fit several")
    parser.add_argument("--threshold", type=float, default=0.4)
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path(os.environ.get("XDG_STATE_HOME", "~/.local/state"), "vx", "frigate-model"),
        metavar="FILE",
        help="where Frigate's model stays between starts (default: %(default)s)",
    )
    arguments = parser.parse_args()
    options = {"family": arguments.family, "threshold": arguments.threshold}
    server = Server(arguments.model, arguments.keep.expanduser(), options)
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.maxmsgsize = MOST_BYTES  # a larger part drops its sender's connection
        socket.linger = 0
        socket.bind(arguments.endpoint)
        print(f"listening on {arguments.endpoint}", flush=True)
        while True:
            socket.send(server.answer(socket.recv_multipart()))


if __name__ == "__main__":
    try:
        main()
    except (vx.Error, zmq.ZMQError) as error:
        sys.exit(str(error))
