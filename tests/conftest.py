"""Markers that skip with a reason, and the flags that change that."""

import gc
import os
import platform

import pytest

import vx
from tests.support.paths import SHARED
from vx.ffi._installation import find_installation

pytest_plugins = ["tests.support.ssh"]

# Tests must meet the real compiler, and leave the user's compile cache alone.
os.environ["VX_CACHE_MB"] = "0"
os.environ.setdefault("VX_VERIFY_IR", "1")
# Each core has a worker of pytest's, and idle BLAS threads would spin on the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that lacks something it needs"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # each full collection would walk every test's parameters


def pytest_runtest_setup(item):
    reason = None
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        reason = "needs the models and cases in ../shared"
    elif item.get_closest_marker("emulator"):
        try:
            find_installation()
        except vx.DriverError as error:
            reason = f"needs the driver: {error}"
    if reason:
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    strict = item.config.getoption("--no-skips") and platform.machine() == "x86_64"
    if strict and report.skipped and not hasattr(report, "wasxfail"):
        reason = str(call.excinfo.value)
        if reason.startswith("needs "):
            report.outcome, report.longrepr = "failed", f"--no-skips: this test {reason}"
    return report


@pytest.fixture(autouse=True)
def _default_context(monkeypatch):
    monkeypatch.delenv("VX_BACKEND", raising=False)
    monkeypatch.delenv("VX_TARGET", raising=False)
    monkeypatch.delenv("VX_DISABLE_WORKAROUNDS", raising=False)
    monkeypatch.delenv("VX_PER_CHANNEL", raising=False)


@pytest.fixture(params=["sim", pytest.param("driver", marks=pytest.mark.emulator)])
def backend(request):
    return request.param


@pytest.fixture
def graph():
    with vx.Context("sim").create_graph() as graph:
        yield graph
