"""The entry point that the core loads by name."""

import importlib
import pkgutil

from vx._core.backend import Executable, Options
from vx._core.program import Program
from vx.sim import _arithmetic, _kernels
from vx.sim._plan import Plan

# Kernels and planners register themselves, so that no list names each op a second time.
for package in (_kernels, _arithmetic):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def compile_program(program: Program, options: Options) -> Executable:
    return Plan(program, options.target, options.threads)
