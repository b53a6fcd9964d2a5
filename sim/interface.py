"""What the core loads by name, and what vx's tools may ask. The rest is private."""

import importlib
import pkgutil

from vx._backend import Capabilities, Options
from vx._core.program import Executable, Program
from vx._npu.chips import Target
from vx._npu.schedule import schedule
from vx.sim import _arithmetic, _engine, _kernels
from vx.sim._engine.library import find_library
from vx.sim._plan import Plan, Tap

CAPABILITIES = Capabilities(runs_in_parallel=True)

# Kernels register themselves, so that no list names each op a second time.
for package in (_kernels, _arithmetic, _engine):
    for module in pkgutil.iter_modules(package.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{package.__name__}.{module.name}")


def compile_program(program: Program, options: Options) -> Executable:
    return plan(program, options.target, options.threads)


def plan(program: Program, target: Target, threads: int = 1, *, tapped: bool = False) -> Plan:
    return Plan(schedule(program, target), target, threads, tapped=tapped)
