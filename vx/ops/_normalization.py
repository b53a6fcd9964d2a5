"""Normalization."""

from vx._core.operation import DirectMapOp, Inferred
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import DataLayout, Perm, Shape
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import require, resolve_axis
from vx.ops._pointwise import require_numbers


class PerChannel(DirectMapOp):
    """An op on WHCN data whose other inputs have a value for each channel."""

    traits = Trait.SUITS_8_BITS | Trait.FLOAT_PARAMETERS


class BatchNorm(PerChannel):
    """`(x - mean) / sqrt(variance + eps) * gamma + beta`.

    Inputs: `x`, then `mean`, `variance`, `gamma` and `beta`, each with a value for every channel.
    The channels are on the outermost axis but one: CN, WCN, WHCN or WHDCN.
    """

    kind, member = "BATCH_NORM", "batch_norm"

    eps: float
    input_layout: DataLayout = DataLayout.WHCN

    def infer(
        self,
        x: TensorSpec,
        mean: TensorSpec,
        variance: TensorSpec,
        gamma: TensorSpec,
        beta: TensorSpec,
    ) -> Shape:
        require(x.rank >= 2, f"input 'x' has rank {x.rank}; give it a channel and a batch axis")
        _check_affine(x, x.rank - 2, self.eps, mean=mean, variance=variance, gamma=gamma, beta=beta)
        return x.shape

    def nn_param(self) -> Params:
        return {"eps": self.eps}


class InstanceNormalization(PerChannel):
    """Bring each channel of each sample to mean 0 and variance 1, then apply `* gamma + beta`.

    Inputs: `x` (WCN, WHCN or WHDCN), then `beta` before `gamma`, with a value for every channel.
    """

    kind, member = "INSTANCE_NORM", "instancenorm"

    eps: float = 1e-5
    input_layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec, beta: TensorSpec, gamma: TensorSpec) -> Shape:
        require(x.rank >= 3, f"input 'x' has rank {x.rank}; give it 3 axes or more, as in WCN")
        _check_affine(x, x.rank - 2, self.eps, beta=beta, gamma=gamma)
        return x.shape

    def nn_param(self) -> Params:
        return {"eps": self.eps}


class LayerNormalization(AlongAxis):
    """Bring each line along `axis` to mean 0 and variance 1, then apply `* gamma + beta`.

    Inputs: `x`, then `beta` before `gamma`, each with a value for every index of `axis`.
    """

    kind, member = "LAYER_NORM", "layernorm"
    traits = Trait.SUITS_8_BITS | Trait.FLOAT_PARAMETERS

    axis: int
    eps: float = 1e-5

    def infer(self, x: TensorSpec, beta: TensorSpec, gamma: TensorSpec) -> Shape:  # type: ignore[override]
        _check_affine(x, resolve_axis(self.axis, x.rank), self.eps, beta=beta, gamma=gamma)
        return x.shape

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": resolve_axis(self.axis, x.rank), "eps": self.eps}

    def permuted(self, perm: Perm) -> None:
        return None  # the driver is fastest on axis 0, where models normalize


class L2Normalization(AlongAxis):
    """Scale each line along `axis` to a Euclidean length of 1, taking it to be at least 1e-6."""

    kind, member = "L2_NORMALIZE", "l2_normalize"
    traits = Trait.SUITS_8_BITS
    fixed_range = (-1, 1)

    axis: int

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": resolve_axis(self.axis, x.rank)}


class LocalResponseNormalization(AlongAxis):
    """`x / (bias + alpha * s) ** beta`, where `s` sums the squares of `size` neighbours on `axis`.

    The window reaches `size // 2` each way. Unlike ONNX's, `alpha` is not divided by `size`.
    """

    kind, member = "LRN2", "lrn"

    size: int
    alpha: float
    beta: float
    bias: float
    axis: int

    def infer(self, x: TensorSpec) -> Inferred:
        require(self.size >= 1, f"size is {self.size}; give the window's width, 1 or more")
        return super().infer(x)

    def nn_param(self, x: TensorSpec) -> Params:
        return {
            "type": "VX_NN_NORMALIZATION_ACROSS_MAPS",
            "size": self.size,
            "alpha": self.alpha,
            "beta": self.beta,
            "bias": self.bias,
            "axis": resolve_axis(self.axis, x.rank),
        }


LRN = LocalResponseNormalization


def _check_affine(x: TensorSpec, axis: int, eps: float, **vectors: TensorSpec) -> None:
    require_numbers(x=x, **vectors)
    require(eps >= 0, f"eps is {eps}; give 0 or more")
    size = x.shape[axis]
    for name, spec in vectors.items():
        require(
            spec.size == max(spec.shape, default=1) == size,
            f"input {name!r} has shape {spec.shape}; give it shape ({size},), "
            "a value for each channel of 'x'",
        )
