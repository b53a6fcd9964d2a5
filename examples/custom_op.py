"""Two ops of your own, defined without editing vx. Both run on either backend."""

from collections.abc import Sequence

import numpy as np

import vx
import vx.sim


class Hypot(vx.CompositeOp):
    """`sqrt(a**2 + b**2)`. It is made of other ops, so it needs no kernel."""

    def infer(self, a: vx.TensorSpec, b: vx.TensorSpec) -> tuple[int, ...]:
        if a.shape != b.shape:
            raise vx.GraphError("the inputs differ in shape; give two of one shape")
        return a.shape

    def expand(self, inputs: Sequence[vx.Tensor], outputs: Sequence[vx.Tensor]) -> None:
        squares = [vx.ops.Square()(x) for x in inputs]
        vx.ops.Sqrt()(vx.ops.Add()(*squares), out=outputs[0])


class InverseSigmoid(vx.DirectMapOp):
    """`log(x / (1 - x))`: an op that ovxlib has and TIM-VX lacks."""

    kind, member = "INVERSE_SIGMOID", "inverse_sigmoid"

    eps: float = 1e-5

    def infer(self, x: vx.TensorSpec) -> tuple[int, ...]:
        return x.shape

    def nn_param(self) -> dict[str, float]:
        return {"eps": self.eps}


@vx.sim.kernel("INVERSE_SIGMOID")
def inverse_sigmoid(x: np.ndarray, *, eps: float) -> np.ndarray:
    x = x.clip(0, 1)
    return np.log(np.maximum(x, eps) / np.maximum(1 - x, eps))


def main() -> None:
    with vx.Context().create_graph() as graph:
        a, b = (graph.create_tensor(vx.TensorSpec("float32", (2,), "input")) for _ in range(2))
        graph.mark_output(InverseSigmoid()(Hypot()(a, b)))
        (logits,) = graph([0.3, 0.48], [0.4, 0.64])
    print("odds:", *(f"{odds:.2f}" for odds in np.exp(logits)))  # 0.5 is 1 to 1, and 0.8 is 4 to 1


if __name__ == "__main__":
    main()
