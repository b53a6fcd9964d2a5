"""Write small TFLite models with `flatbuffers` alone, since tflite-runtime ships no schema.

A table is a dict from slot to value. Numbers are NumPy scalars, and vectors arrays or lists.
"""

import flatbuffers
import numpy as np

from vx._formats.tflite.schema import BUILTINS, TENSOR_TYPES

# Members of the union `BuiltinOptions`.
SVDF_OPTIONS, ADD_OPTIONS, SHAPE_OPTIONS = 6, 11, 55
PACK_OPTIONS, IF_OPTIONS, VAR_HANDLE_OPTIONS = 59, 92, 111


class Sketch:
    def __init__(self):
        self._tensors, self._ops, self._codes, self._inputs = [], [], [], []
        self._buffers, self._subgraphs = [{}], []

    def tensor(self, shape, dtype="float32", quantization=None, variable=False):
        """`quantization` is a scale and a zero point."""
        tensor = {
            0: np.int32(shape),
            1: np.int8(TENSOR_TYPES.index(dtype.upper())),
            3: f"t{len(self._tensors)}",
            5: np.bool_(variable),
        }
        if quantization:
            tensor[4] = {2: np.float32(quantization[:1]), 3: np.int64(quantization[1:])}
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def input(self, *description, **more):
        self._inputs.append(self.tensor(*description, **more))
        return self._inputs[-1]

    def constant(self, data, quantization=None):
        index = self.tensor(data.shape, data.dtype.name, quantization)
        self._tensors[index][2] = np.uint32(len(self._buffers))
        self._buffers.append({0: np.frombuffer(data.tobytes(), np.uint8)})
        return index

    def sparse_rows(self, matrix, block):
        """A constant whose rows hold only their runs of `block` values that are not all 0."""
        runs = matrix.reshape(len(matrix), -1, block)
        used = runs.any(axis=2)
        index = self.constant(runs[used])
        segments, columns = np.int32([0, *used.sum(axis=1).cumsum()]), np.int32(used.nonzero()[1])
        in_int32 = np.uint8(1)
        compressed = {0: np.int8(1), 2: in_int32, 3: {0: segments}, 4: in_int32, 5: {0: columns}}
        levels = [{1: np.int32(len(matrix))}, compressed, {1: np.int32(block)}]
        sparsity = {0: np.int32([0, 1, 2]), 1: np.int32([1]), 2: levels}
        self._tensors[index] |= {0: np.int32(matrix.shape), 6: sparsity}
        return index

    def op(self, name, inputs, *outputs, options=None, custom=None):
        """Returns the first output. `options` is a member of the union and its table."""
        number = BUILTINS.index(name if name in BUILTINS else "CUSTOM")
        op = {0: np.uint32(len(self._codes)), 1: np.int32(inputs), 2: np.int32(outputs)}
        if options:
            op |= {3: np.uint8(options[0]), 4: options[1]}
        if custom is not None:
            op[5] = np.frombuffer(custom, np.uint8)
        code = {0: np.int8(min(number, 127)), 3: np.int32(number)}
        self._codes.append(code if name in BUILTINS else code | {1: name})
        self._ops.append(op)
        return outputs[0] if outputs else None

    def add(self, a, b, y):
        return self.op("ADD", [a, b], y, options=(ADD_OPTIONS, {}))

    def end_subgraph(self, *outputs):
        subgraph = {0: self._tensors, 1: np.int32(self._inputs), 2: np.int32(outputs), 3: self._ops}
        self._subgraphs.append(subgraph)
        self._tensors, self._ops, self._inputs = [], [], []

    def finish(self, *outputs):
        self.end_subgraph(*outputs)
        model = {0: np.uint32(3), 1: self._codes, 2: self._subgraphs, 4: self._buffers}
        builder = flatbuffers.Builder()
        builder.Finish(_write(builder, model), b"TFL3")
        return bytes(builder.Output())


def _write(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        builder.Prep(16, value.nbytes)  # TFLite reads constants in place
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    scalars = {slot: item for slot, item in value.items() if isinstance(item, np.generic)}
    offsets = {slot: _write(builder, item) for slot, item in value.items() if slot not in scalars}
    builder.StartObject(max(value, default=0) + 1)
    for slot, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    for slot, item in scalars.items():
        getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")(slot, item.item(), None)
    return builder.EndObject()


def relu_plus_one(shape=(2, 3)):
    sketch = Sketch()
    positive = sketch.op("RELU", [sketch.input(shape)], sketch.tensor(shape))
    one = sketch.constant(np.float32([1]))
    return sketch.finish(sketch.add(positive, one, sketch.tensor(shape)))
