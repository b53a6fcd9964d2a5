"""One small function per Paddle op. Each builds vx ops, or raises `UnsupportedError`."""

import importlib
import pkgutil

from vx._formats.paddle.converters.table import CONVERTERS

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

__all__ = ["CONVERTERS"]
