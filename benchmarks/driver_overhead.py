"""What vx itself costs in each in-process run, beyond the driver's calls and the copies.

    LD_LIBRARY_PATH=$SDK/lib python benchmarks/driver_overhead.py

An emulated run takes a thousand times longer than what is measured, and would drown it. So a real
graph is compiled, and then the driver's functions are replaced by ones that return at once. The
copies that remain are of 48 bytes. The peer makes the same calls and copies from a bare loop.
"""

import timeit
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

import vx

SHAPE = (8, 6, 1, 1)
DATA = np.zeros(SHAPE[::-1], np.uint8)
IDLE_DRIVER = SimpleNamespace(
    vsi_nn_CopyDataToTensor=lambda graph, tensor, data: 0,
    vsi_nn_RunGraph=lambda graph: 0,
    vsi_nn_CopyTensorToBuffer=lambda graph, tensor, data: DATA.nbytes,
    vsi_nn_FlushHandle=lambda tensor: 0,
    vsi_nn_GetTensorHandle=lambda tensor, address: 0,
    vsi_nn_InvalidateHandle=lambda tensor: 0,
)


def idle_graph(mapped: bool) -> vx.Graph:
    graph = vx.Context("driver", isolate=False).create_graph()
    spec = vx.TensorSpec("uint8", SHAPE, "input", vx.Quantization.asymmetric(0.5, 10))
    x = graph.create_tensor(spec)
    y = graph.mark_output(vx.ops.Relu()(x))
    if mapped:
        x.map(), y.map()
    assert (graph(DATA)[0] == 10).all()
    _, executable = graph._compile()
    for part in (executable, *executable._inputs, *executable._outputs):
        part._c = IDLE_DRIVER
    return graph


def bare_loop() -> None:
    IDLE_DRIVER.vsi_nn_CopyDataToTensor(None, None, DATA.copy())
    IDLE_DRIVER.vsi_nn_RunGraph(None)
    IDLE_DRIVER.vsi_nn_CopyTensorToBuffer(None, None, DATA.copy())


def microseconds(action: Callable[[], object]) -> float:
    return min(timeit.repeat(action, number=50, repeat=200)) / 50 * 1e6


def main() -> None:
    copying, mapped = idle_graph(mapped=False), idle_graph(mapped=True)
    bare = microseconds(bare_loop)
    print(f"{'bare calls and copies':28}{bare:6.1f} us")
    for name, action in {
        "graph.run(), mapped tensors": mapped.run,
        "graph.run()": copying.run,
        "graph(x)": lambda: copying(DATA),
    }.items():
        total = microseconds(action)
        print(f"{name:28}{total:6.1f} us, of which vx's own {total - bare:.1f}")


if __name__ == "__main__":
    main()
