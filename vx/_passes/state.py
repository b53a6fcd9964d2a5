"""State that the host carries from run to run."""

from vx._core.ir import IR
from vx._core.types import TensorAttribute


def bind_state(ir: IR) -> None:
    """Make inputs and outputs of the state, which the host carries from run to run.

    variable ─ Add ─ update     becomes     input ─ Add ─ output
    """
    for tensor in ir.interface:
        if not tensor.is_const_tensor:
            is_written = ir.producer(tensor) is not None
            ir.set_role(tensor, TensorAttribute.OUTPUT if is_written else TensorAttribute.INPUT)
