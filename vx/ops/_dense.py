"""Products of matrices."""

import math
from collections.abc import Sequence

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx.ops._checks import require, require_rank, resolve_axis
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._weighted import check_weights, rewrite_bias


class FullyConnected(DirectMapOp):
    """Multiply by a matrix and add a bias.

    Inputs: `x`, whose axes 0 to `axis` together hold K features; `kernel` (K, Oc); an optional
    `bias` (Oc). The output is Oc followed by the remaining axes of `x`.
    `weights` repeats Oc, and may stay 0.
    """

    kind, member = "FCL2", "fcl"

    axis: int = 0
    weights: int = 0

    def infer(self, x: TensorSpec, kernel: TensorSpec, bias: TensorSpec | None = None) -> Shape:
        require_rank("kernel", kernel, 2, "(K, Oc)")
        split = resolve_axis(self.axis, x.rank) + 1
        features, channels = math.prod(x.shape[:split]), kernel.shape[1]
        require(
            kernel.shape[0] == features,
            f"axes 0 to {self.axis} of 'x' hold {features} features but the kernel takes "
            f"{kernel.shape[0]}; give a kernel of shape ({features}, Oc), or another axis",
        )
        check_weights(x, kernel, bias, channels, channel_dim=1)
        return (channels, *x.shape[split:])

    def rewrite(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        x, kernel, *bias = inputs
        features, channels = kernel.shape
        rows = x.spec.size // features
        if (x.shape, self.axis, outputs[0].spec.rank) == ((features, rows), 0, 2):
            return rewrite_bias(self, inputs, outputs, channels)
        # At other ranks the driver's idea of the batch depends on whether the kernel is constant.
        with reshaped_result(outputs[0], (channels, rows)) as flat:
            FullyConnected()(Reshape((features, rows))(x), kernel, *bias, out=flat)
        return True

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {"axis": 0, "weights": kernel.shape[1]}
