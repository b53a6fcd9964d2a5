"""Fixtures: a real sshd on loopback, with the emulator behind it."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from vx.ffi import _remote
from vx.ffi.sdk import cache_folder

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin")
VX = [sys.executable, "-m", "vx"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def ssh_config(tmp_path_factory):
    """Names the hosts "board", "stranger", whose key is refused, and "nowhere"."""
    if not SSHD:
        pytest.skip("needs OpenSSH's sshd")
    folder = tmp_path_factory.mktemp("ssh")
    for key in ("host", "user", "other"):
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / key], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with socket.socket() as free, socket.socket() as closed:
        for each in (free, closed):
            each.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        (folder / "sshd").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\n"
        )
        (folder / "ssh").write_text(
            f"Host nowhere\n Port {closed.getsockname()[1]}\n"
            f"Host stranger\n IdentityFile {folder}/other\n"
            f"Host board\n IdentityFile {folder}/user\nHost *\n HostName 127.0.0.1\n Port {port}\n"
            f" User {getpass.getuser()}\n IdentitiesOnly yes\n BatchMode yes\n"
            f" StrictHostKeyChecking accept-new\n UserKnownHostsFile {folder}/known\n"
        )
        with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd"]) as server:
            try:
                wait_until(lambda: listens(port))
                yield folder / "ssh"
            finally:
                for link in _remote._links.servers.values():
                    link.stop()
                server.terminate()


@pytest.fixture
def board(ssh_config, monkeypatch):
    """A login that prints, and a vx that leaves no cache behind."""
    variables = [f"XDG_CACHE_HOME={cache_folder().parent}", f"PYTHONPATH={ROOT}", "VX_CACHE_MB=0"]
    monkeypatch.setenv("VX_SSH", f"ssh -F {ssh_config}")
    monkeypatch.setenv("VX_HOST_COMMAND", f"echo Welcome; {shlex.join(['env', *variables, *VX])}")
