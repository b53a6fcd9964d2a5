"""Random numbers, which the host draws."""

from collections.abc import Sequence

import numpy as np

from vx._core.errors import GraphError, ModelError
from vx._core.graph import Graph, initial_state, start_from
from vx._core.ir import IR
from vx._core.operation import HostOp, ManyOutputs
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType, TensorAttribute

_SEEDS = 2**31


class Noise(ManyOutputs, HostOp):
    """Normal or uniform numbers, as `offset + scale * draw`, and the next `key`.

    The key is the model's seed, the op's own, and the count of runs. Since it is state, a
    quantized model draws what its source does, and `reset_state()` starts the draws again.
    """

    selects = False

    shape: Sequence[int]
    is_normal: bool
    offset: float
    scale: float

    def infer(self, key: TensorSpec) -> list[TensorSpec]:
        if (key.datatype, key.shape) != (DataType.INT32, (3,)):
            raise GraphError(f"key is {key}; give int32 of shape (3,)")
        return [TensorSpec(DataType.FLOAT32, self.shape), key]

    def compute(self, key: Array) -> Sequence[Array]:
        generator = np.random.default_rng(key.view(np.uint32))
        draw = generator.standard_normal if self.is_normal else generator.random
        noise = self.offset + self.scale * draw(tuple(self.shape), np.float32)
        return noise, key + np.array([0, 0, 1], np.int32)


def draw(ir: IR, op: Noise, own_seed: int) -> Tensor:
    spec = TensorSpec(DataType.INT32, (3,), TensorAttribute.VARIABLE)
    key = ir.create_tensor(spec, np.array([0, own_seed % _SEEDS, 0], np.int32), name="noise key")
    noise, following = op(key)
    ir.carry(key, following)
    return noise


def reseed(graph: Graph, seed: int) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < _SEEDS:
        raise ModelError(f"the seed is {seed!r}; give an integer from 0 to {_SEEDS - 1}")
    for key in (op.inputs[0] for op in graph.operations if isinstance(op, Noise)):
        start_from(graph, key, np.array([seed, initial_state(graph)[key][1], 0], np.int32))
