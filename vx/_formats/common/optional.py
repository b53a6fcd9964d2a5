"""Libraries that only some formats and commands need."""

import importlib
from types import ModuleType

from vx._core.errors import UnsupportedError


def require_library(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which of vx's extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"{purpose} needs the package {module} ({error}); run: pip install 'vx-npu[{extra}]'"
        ) from None
