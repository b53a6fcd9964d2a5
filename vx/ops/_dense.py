"""Products of matrices."""

import math

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.traits import Trait
from vx._core.types import Shape
from vx.ops._checks import broadcast_shape, require, require_rank, resolve_axis
from vx.ops._weighted import check_weights
from vx.ops._window import require_addressable


class FullyConnected(DirectMapOp):
    """Multiply by a matrix and add a bias.

    Inputs: `x`, whose axes 0 to `axis` together hold K features; `kernel` (K, Oc); an optional
    `bias` (Oc). The output is Oc followed by the remaining axes of `x`.
    `weights` repeats Oc, and may stay 0.
    """

    kind, member = "FCL2", "fcl"
    traits = Trait.LAYER | Trait.PRODUCT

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
        require_addressable("Oc", channels)
        return (channels, *x.shape[split:])

    def nn_param(self, x: TensorSpec, kernel: TensorSpec) -> Params:
        return {"axis": 0, "weights": kernel.shape[1]}


class Matmul(DirectMapOp):
    """The matrix product `a @ b`, as in NumPy.

    Inputs: `a` (K, M, ...) and `b` (N, K, ...); the output is (N, M, ...), and the outer axes
    broadcast. Either may be a vector (K), whose other axis the output then lacks. `transpose_a`
    and `adjoint_a` both swap the first two axes of `a`, and likewise for `b`.
    A constant matrix `b` makes this a `FullyConnected`, and may be quantized per channel along N.
    """

    kind, member = "MATRIXMUL", "matrixmul"
    traits = Trait.PRODUCT

    transpose_a: bool = False
    transpose_b: bool = False
    adjoint_a: bool = False
    adjoint_b: bool = False

    def infer(self, a: TensorSpec, b: TensorSpec) -> Shape:
        (inner_a, rows), (columns, inner_b) = self._matrices(a, b)
        require(
            inner_a == inner_b,
            f"the rows of 'a' have {inner_a} elements but the columns of 'b' have {inner_b}; "
            "give (K, M) and (N, K), innermost first, or set a transpose",
        )
        require(
            a.datatype is b.datatype
            or (a.datatype.is_float and b.datatype.is_float)
            or (a.quantization and b.quantization),
            f"the inputs mix {a.datatype.value} and {b.datatype.value}; use DataConvert",
        )
        if is_per_channel(a) or is_per_channel(b):
            require(b.rank == 2, "only a matrix 'b' may be quantized per channel; use one scale")
            check_weights(a, b, None, columns, channel_dim=int(self.swaps[1]))
        outer = broadcast_shape(*(TensorSpec(x.datatype, (1, 1, *x.shape[2:])) for x in (a, b)))
        return (*[columns] * (b.rank > 1), *[rows] * (a.rank > 1), *outer[2:])

    def nn_param(self) -> Params:
        return {"transpose": tuple(map(int, self.swaps))}

    @property
    def swaps(self) -> tuple[bool, bool]:
        return self.transpose_a != self.adjoint_a, self.transpose_b != self.adjoint_b

    def _matrices(self, a: TensorSpec, b: TensorSpec) -> list[Shape]:
        """(K, M) and (N, K)."""
        matrices = []
        for name, x, swap in zip("ab", (a, b), self.swaps, strict=True):
            require(x.rank > 0, f"input {name!r} is a scalar; use Multiply")
            require(x.rank > 1 or not swap, f"input {name!r} is a vector; do not transpose it")
            matrix = ((*x.shape, 1) if name == "a" else (1, *x.shape)) if x.rank == 1 else x.shape
            matrices.append(matrix[1::-1] if swap else matrix[:2])
        return matrices
