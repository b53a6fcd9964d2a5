"""vx's plugin for pytest: `--vx-backend`, `--vx-target` and the `vx_context` fixture.

pytest imports it in every run, so it loads the rest of vx only on demand.
"""

from __future__ import annotations

import pytest

import vx


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vx", "VeriSilicon NPUs")
    group.addoption("--vx-backend", help="sim or driver; default: $VX_BACKEND, then sim")
    group.addoption("--vx-target", help="the chip; default: $VX_TARGET, then imx8mp")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("vx_backend") or config.getoption("vx_target"):
        _create_context(config)  # a misspelt name stops the run, and does not fail each test


@pytest.fixture(scope="session")
def vx_context(pytestconfig: pytest.Config) -> vx.Context:
    """The `vx.Context` that --vx-backend and --vx-target choose."""
    return _create_context(pytestconfig)


def _create_context(config: pytest.Config) -> vx.Context:
    try:
        return vx.Context(config.getoption("vx_backend"), config.getoption("vx_target"))
    except vx.Error as error:
        raise pytest.UsageError(f"vx: {error}") from None
