"""A board over ssh: a real sshd on loopback, with the emulator behind it."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vx
from tests.support.build import assert_relu_works, relu_graph
from tests.support.paths import ROOT
from tests.support.ssh import VX, wait_until
from tests.support.tiny_model import write_color_classifier
from vx.ffi import _remote
from vx.ffi._protocol import GREETING, IDENTITY

pytestmark = pytest.mark.usefixtures("board")


def remote_relu(host="board", **options):
    return relu_graph("driver", "imx8mp", host=host, **options)


def fake_worker(monkeypatch, code):
    monkeypatch.setenv("VX_HOST_COMMAND", shlex.join([sys.executable, "-uc", code]))


@pytest.mark.emulator
def test_every_command_works_through_a_host(tmp_path):
    model = write_color_classifier(tmp_path / "m.tflite")
    (tmp_path / "images/0").mkdir(parents=True)
    (tmp_path / "images/0/red.ppm").write_bytes(b"P6 1 1 255 \xff\0\0")
    np.save(tmp_path / "x.npy", np.full(vx.load(model).inputs[0].spec.array_shape, 0.5))
    # The PC has no SDK.
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}

    def run(*command):
        arguments = [*VX, *command, "--host", "board", "--json"]
        return json.loads(subprocess.check_output(arguments, cwd=tmp_path, env=environment))

    assert run("compile", model, "-o", "m.nb")["target"] == "imx8mp"
    assert run("run", "m.nb", "x.npy", "-o", "y.npy")["backend"] == "driver"
    graph = vx.load(model)
    (wanted,) = graph(graph.inputs[0].spec.quantize(np.load(tmp_path / "x.npy")))
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), wanted)
    assert run("compare", model, "--against", "driver")["first_failure"] is None
    assert run("eval", model, "images")["top1"] == 1
    profile = run("profile", model)
    assert profile["measured_on"] == "emulator"
    assert any(layer["measured_ms"] for layer in profile["layers"])
    checks = [check["check"] for check in run("doctor")["checks"]]
    assert (checks[:2], checks[-1]) == (["host", "libraries"], "shader op")
    report = run("measure", "--only", "convolution", "idle-relu")
    assert (report["probes"], report["differences"], report["passed"]) == (2, [], True)
    assert report["workarounds"]["idle-relu"]["status"] == "needed"
    assert json.loads((tmp_path / "vx-measure.json").read_text()) == report


@pytest.mark.emulator
def test_the_pytest_plugin_takes_a_host(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "def test(vx_context):\n"
        "    assert (vx_context.backend, vx_context.target) == ('driver', 'imx8mp')"
    )
    command = [sys.executable, "-m", "pytest", "--vx-host"]
    assert subprocess.run([*command, "board"], cwd=tmp_path).returncode == 0
    assert subprocess.run([*command, "nowhere"], cwd=tmp_path).returncode == 1


@pytest.mark.emulator
def test_a_lost_link_leaves_no_process_and_the_next_run_logs_in_again(monkeypatch, tmp_path):
    monkeypatch.setenv(
        "VX_HOST_COMMAND", f"export MARK={tmp_path}; {os.environ['VX_HOST_COMMAND']}"
    )

    def remote_processes():
        found = subprocess.run(
            f"grep -lzx MARK={tmp_path} /proc/[0-9]*/environ", shell=True, capture_output=True
        )
        return found.stdout.split()

    with remote_relu() as graph:
        assert_relu_works(graph)
        assert len(remote_processes()) >= 2
        _remote.link_to(graph.context._options).process.kill()
        wait_until(lambda: not remote_processes())
        assert_relu_works(graph)


@pytest.mark.parametrize(
    ("host", "command", "cause"),
    [
        ("stranger", "vx", "login to stranger was refused"),
        ("nowhere", "vx", "cannot reach nowhere"),
        ("board", "no-such-vx", "board has no vx"),
        ("board", f"echo {GREETING} protocol 0;:", "has a different vx .protocol 0."),
        ("board", f"echo {GREETING} {IDENTITY}; exit 0", "link to board dropped"),
    ],
)
def test_each_failure_says_which_it_is(monkeypatch, host, command, cause):
    monkeypatch.setenv("VX_HOST_COMMAND", command)
    with pytest.raises(vx.DriverError, match=cause):
        remote_relu(host).compile()


def test_a_wrapper_round_ssh_ends_at_the_timeout(monkeypatch, tmp_path):
    monkeypatch.setenv("VX_SSH", f"sh -c 'sleep 600 & echo $! >{tmp_path}/pid; wait'")
    with pytest.raises(vx.DriverError, match="board gave no answer in 1 s"):
        remote_relu(timeout=1).compile()
    stat = Path("/proc", (tmp_path / "pid").read_text().strip(), "stat")
    wait_until(lambda: not stat.exists() or ") Z" in stat.read_text())


def test_a_remote_command_in_the_users_configuration_is_set_aside(
    monkeypatch, ssh_config, tmp_path
):
    (tmp_path / "ssh").write_text(f"RemoteCommand tmux\nRequestTTY yes\nInclude {ssh_config}\n")
    monkeypatch.setenv("VX_SSH", f"ssh -F {tmp_path}/ssh")
    fake_worker(monkeypatch, f"print('{GREETING} 0')")
    with pytest.raises(vx.DriverError, match="board has a different vx"):
        remote_relu().compile()


@pytest.mark.emulator
def test_closing_as_the_link_drops_is_no_error(monkeypatch):
    def drop(*_):
        link.process.kill()
        raise EOFError

    (graph := remote_relu()).compile()
    link = _remote.link_to(graph.context._options)
    monkeypatch.setattr(link, "_transfer", drop)
    graph.close()
    assert not link.is_alive


def test_a_hang(monkeypatch):
    fake_worker(monkeypatch, f"import sys; print('{GREETING} {IDENTITY}'); sys.stdin.buffer.read()")
    with pytest.raises(vx.DriverError, match="board gave no answer in 2 s"):
        remote_relu(timeout=2).compile()


@pytest.mark.parametrize(
    "replies",
    [
        [b"\x80\x04N."],  # a pickle
        [b'["ok", "seven"]'],
        [b'["ok", 0]', b'["ok", [["object", [0], {"bytes": [0, 0]}]]]'],
        [b'["ok", 0]', b'["ok", [["uint8", [0], {"bytes": [0, 0]}]]]'],
    ],
)
def test_a_reply_that_is_not_the_expected_data_is_refused(monkeypatch, replies):
    framed = b"".join(len(reply).to_bytes(8, "little") + reply for reply in replies)
    greeted = f"{GREETING} {IDENTITY}\n".encode() + framed
    fake_worker(monkeypatch, f"import os, sys; os.write(1, {greeted!r}); sys.stdin.buffer.read()")
    with pytest.raises(vx.DriverError, match="no answer of vx's"):
        assert_relu_works(remote_relu())


@pytest.mark.parametrize("host", ["-oProxyCommand=true", "a b", "$(true)", "a;b"])
def test_a_hosts_name_is_only_a_name(host):
    with pytest.raises(vx.UnsupportedError, match="is no host's name"):
        vx.Context(host=host)


def test_the_simulator_ignores_the_variable_and_refuses_the_argument(monkeypatch):
    monkeypatch.setenv("VX_HOST", "nowhere")
    assert_relu_works(relu_graph("sim"))
    with pytest.raises(vx.UnsupportedError, match="the simulator runs here"):
        vx.Context("sim", host="board")
