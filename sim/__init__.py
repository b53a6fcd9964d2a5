"""The simulator: NumPy kernels that reproduce the NPU's arithmetic.

`vx.Context(backend="sim")` selects it. `kernel` teaches it an op of your own.
"""

from vx.sim._registry import kernel

__all__ = ["kernel"]
