"""Run a model in TFLite's interpreter with vx as its delegate, and compare with the CPU.

    python examples/delegate.py model.tflite

It needs the `litert` or the `tflite` extra. `VX_BACKEND=driver` uses the vendor's driver.
"""

import argparse

import numpy as np

import vx

try:
    from ai_edge_litert.interpreter import Interpreter
except ImportError:
    from tflite_runtime.interpreter import Interpreter


def run(interpreter: Interpreter) -> dict[str, np.ndarray]:
    """The outputs for seeded random inputs."""
    rng = np.random.default_rng(0)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        data = rng.uniform(0, 127 if detail["quantization"][0] else 1, detail["shape"])
        interpreter.set_tensor(detail["index"], data.astype(detail["dtype"]))
    interpreter.invoke()
    return {d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Show where vx's delegate runs a model's nodes.")
    parser.add_argument("model")
    path = parser.parse_args().model

    delegate = vx.tflite.delegate()
    with_vx = run(Interpreter(path, experimental_delegates=[delegate]))
    print(delegate.report)
    for name, on_cpu in run(Interpreter(path)).items():
        gap = np.abs(with_vx[name].astype(float) - on_cpu).max()
        print(f"{name!r} {on_cpu.dtype} {on_cpu.shape} differs from the CPU's by at most {gap:.3g}")


if __name__ == "__main__":
    main()
