"""One-hot encoding."""

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import DataType
from vx.ops._checks import require


class OneHot(DirectMapOp):
    """Insert an axis of size `depth`, with `on_value` at each index and `off_value` elsewhere.

    It is `axis` of the output; as in TIM-VX, -1 also means the innermost. An index outside
    the axis gives `off_value` throughout. The output is float32 unless it is given another type.
    """

    kind, member = "ONE_HOT", "one_hot"

    depth: int
    on_value: float = 1.0
    off_value: float = 0.0
    axis: int = 0

    def infer(self, indices: TensorSpec) -> TensorSpec:
        require(self.depth >= 1, f"depth is {self.depth}; give 1 or more")
        require(
            -1 <= self.axis <= indices.rank,
            f"axis is {self.axis}; give 0 to {indices.rank}, counting from the innermost",
        )
        axis = max(self.axis, 0)
        shape = (*indices.shape[:axis], self.depth, *indices.shape[axis:])
        return TensorSpec(DataType.FLOAT32, shape)

    def nn_param(self) -> Params:
        values = {"on_value": self.on_value, "off_value": self.off_value}
        return {"depth": self.depth, "axis": max(self.axis, 0), **values}
