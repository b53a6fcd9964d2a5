"""The records of a schedule. They are plain data, so that any language can run them."""

from dataclasses import dataclass
from enum import Flag, StrEnum, auto

from vx._core.program import Node, Value
from vx._core.spec import TensorSpec
from vx._core.types import Array


class Engine(StrEnum):
    """A part of the NPU, by the name in the driver's log."""

    CORE = "NN"
    TENSOR_PROCESSOR = "TP"
    SHADER = "SH"
    STREAM = "SP"


@dataclass(frozen=True)
class Arithmetic:
    """One way in which the chip computes and rounds an op."""

    name: str
    """The key of its exact kernel, of its claims, and of its row in docs/arithmetic.md."""
    engine: Engine | None
    """None where the driver's choice varies, and makes no difference to the bits."""
    is_approximate: bool = False
    """Whether it is known to miss a detail, so that no probe can earn it the claim "exact"."""


@dataclass(frozen=True, eq=False)
class Float16Scaling:
    """The shader after the core: `round(sum * gain + offset)` is the stored value, as a uint8."""

    gains: Array
    offsets: Array
    """Like the gains, float16 values in float32, one for each channel."""


@dataclass(frozen=True, eq=False)
class Requantization:
    """From an integer accumulator to the output: `round(accumulator * multiplier)`."""

    engine: Engine
    """On the core the product is exact. Elsewhere it is float32."""
    multipliers: Array
    """float32: one, or one for each channel."""
    operands: tuple[Array, Array] | None = None
    """The centred weights and the bias, its offset included, where the driver makes new ones."""
    scaling: Float16Scaling | None = None
    """With this the core rounds to float16, not to an integer, and adds no bias."""


@dataclass(frozen=True, eq=False)
class Slopes:
    """A LeakyRelu or a Prelu: negative sums get a multiplier of their own."""

    values: Array
    """float32: one, or one for each channel."""
    clamp: TensorSpec
    """What the anchor would have written. Its range still applies."""


@dataclass(frozen=True)
class Residual:
    """The core's adder adds the job's last input to the anchor's result, before that is rounded."""

    sign: int
    clamp: TensorSpec
    """What the anchor would have written. Its range still applies."""
    relu_first: bool = False
    """Whether a Relu stands between the anchor and the sum."""


class Stage(Flag):
    """A field of `Epilogue`."""

    NONE = 0
    BIAS_OFFSET = auto()
    SLOPES = auto()
    RESIDUAL = auto()
    RELU = auto()
    CEILING = auto()


@dataclass(frozen=True, eq=False)
class Epilogue:
    """What a job does for the ops that were fused into its anchor, in this order."""

    bias_offset: Array | None = None
    """Real values, one for each channel, that join the bias."""
    slopes: Slopes | None = None
    residual: Residual | None = None
    relu: bool = False
    ceiling: float | None = None
    """With `relu`, this makes a float layer's Relu6."""

    @property
    def stages(self) -> Stage:
        """The fields that are set."""
        stages = Stage.RELU if self.relu else Stage.NONE
        for stage, field in (
            (Stage.BIAS_OFFSET, self.bias_offset),
            (Stage.SLOPES, self.slopes),
            (Stage.RESIDUAL, self.residual),
            (Stage.CEILING, self.ceiling),
        ):
            if field is not None:
                stages |= stage
        return stages


NO_EPILOGUE = Epilogue()


@dataclass(frozen=True, eq=False)
class Job:
    """What the NPU does in one go: an anchor, and the nodes fused into it."""

    op: Node
    """The anchor as it runs: with the last node's outputs, and any residual as its last input."""
    nodes: tuple[Node, ...]
    """The program's nodes whose work this does, the anchor first."""
    epilogue: Epilogue = NO_EPILOGUE
    as_convolution: bool = False
    """Whether a sum runs as a 1x1 convolution of both its inputs."""
    feeds_stream: bool = False
    """Whether the core hands its sums to a stream processor, which rounds them."""
    is_widened: bool = False
    """Whether it is a float32 op between two conversions of integers, which has no subnormals."""
    is_modelled: bool = True
    """False where the driver may rewrite the nodes in a way that is not reproduced."""
    arithmetic: Arithmetic | None = None
    """None where nothing is known, and the op's definition stands in."""
    requantization: Requantization | None = None

    @property
    def engine(self) -> Engine | None:
        return self.arithmetic.engine if self.arithmetic else None


@dataclass(frozen=True, eq=False)
class Schedule:
    """A program as jobs, in running order."""

    jobs: tuple[Job, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    def jobs_by_node(self) -> dict[Node, Job]:
        return {node: job for job in self.jobs for node in job.nodes}
