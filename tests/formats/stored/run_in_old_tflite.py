"""Run each `.tflite` in a folder on the `.npz` of its name, with `tflite_runtime` alone."""

import sys
from pathlib import Path

import numpy as np
from tflite_runtime.interpreter import Interpreter, OpResolverType

for path in sorted(Path(sys.argv[1]).glob("*.tflite")):
    print(path.stem, flush=True)  # an abort names no file
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    feeds = np.load(path.with_suffix(".npz")).values()
    for detail, data in zip(interpreter.get_input_details(), feeds):  # noqa: B905  (Python 3.9)
        interpreter.set_tensor(detail["index"], data.reshape(detail["shape"]))
    interpreter.invoke()
    results = [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
    np.savez(path.with_suffix(".out.npz"), *results)
