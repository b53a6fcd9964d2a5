"""For each format, small valid models and the way to damage them."""

import functools
import struct
import tarfile
import zlib

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import vx
from tests.formats.fuzz import mutate
from tests.formats.onnx.models import noise, parse
from tests.formats.paddle.exports import ARCHIVES
from tests.formats.tflite.row import Sample
from tests.formats.tflite.rows import ROWS
from tests.formats.tflite.sketch import IF_OPTIONS, Sketch


def _tflite(thorough):
    rows = ROWS if thorough else ROWS[::3]
    models = [Sample(row, v).model for row in rows for v in row.variants[: None if thorough else 1]]
    return [{"model.tflite": model} for model in (*models, *[sparse(), _branching()] * 4)]


def sparse():
    sketch = Sketch()
    matrix = sketch.sparse_rows(np.eye(4, dtype=np.float32), 2)
    dense = sketch.op("DENSIFY", [matrix], sketch.tensor((4, 4)))
    return sketch.finish(sketch.add(sketch.input((4, 4)), dense, sketch.tensor((4, 4))))


def _branching():
    sketch, branches = Sketch(), (IF_OPTIONS, {0: np.int32(1), 1: np.int32(1)})
    inputs = [sketch.input((1,), "bool"), sketch.input((3,))]
    sketch.end_subgraph(sketch.op("IF", inputs, sketch.tensor((3,)), options=branches))
    return sketch.finish(sketch.op("RELU", [sketch.input((3,))], sketch.tensor((3,))))


_ONNX_BODIES = [
    "c = Conv<pads=[1,0,1,0], strides=[1,2], group=1>(x, w, b) y = BatchNormalization(c,b,b,b,b)",
    "y = ConvTranspose<strides=[2,1], dilations=[1,2], output_padding=[1,0]>(x, w)",
    "y = MaxPool<kernel_shape=[2,3], pads=[1,1,0,1], strides=[2,1], ceil_mode=1>(x)",
    'y = AveragePool<kernel_shape=[2,3], auto_pad="SAME_UPPER">(x)',
    'y = Resize<mode="linear">(x, , scales)',
    "s = Shape(x) t = Gather<axis=0>(s, pair) z = ConstantOfShape(t) y = Tile(z, pair)",
    "p = Pad(x, pair, , one) s = Slice(p, pair, pair, pair) y = Concat<axis=1>(x, p)",
    "t = Transpose<perm=[0,2,3,1]>(x) m = ReduceMean(t, pair) y = Softmax<axis=-1>(m)",
    "q = QuantizeLinear(x, step) d = DequantizeLinear(q, step) v = DequantizeLinear(k, step) "
    "c = Conv(d, v) r = Relu(c) y = QuantizeLinear(r, step)",
    "f = Flatten<axis=3>(x) g = Gemm<transB=1, alpha=2.0>(f, f) y, i = TopK(g, one)",
]


def _onnx(thorough):
    constants = {
        "w": noise(3, 3, 2, 2),
        "k": noise(3, 3, 2, 2, dtype=np.uint8),
        "b": [1.0, 2.0, 3.0],
        "scales": [1.0, 1.0, 2.0, 1.5],
        "pair": [1, 2],
        "one": [1],
        "step": 0.1,
    }
    models = []
    for body in _ONNX_BODIES:
        words = set(body.replace(",", " ").replace(")", " ").replace("(", " ").split())
        used = {name: data for name, data in constants.items() if name in words}
        models.append(parse(f"(float[1,3,5,6] x) => (y) {{ {body} }}", **used))
    models = [*models * 10, *_onnx_node_tests()] if thorough else models
    return [{"model.onnx": model.SerializeToString()} for model in models]


def _onnx_node_tests():
    from tests.formats.onnx.node_cases import STATIC_INPUTS, cases_by_op

    for op, cases in cases_by_op().items():
        for case in cases[:: len(cases) // 6 + 1]:
            model, (inputs, _) = case.model, case.data_sets[0]
            names = model.graph.node[0].input
            static = {name for i, name in enumerate(names) if i in STATIC_INPUTS.get(op, ())}
            for declared, data in zip(model.graph.input, inputs, strict=True):
                if declared.name in static and isinstance(data, np.ndarray | np.generic):
                    model.graph.initializer.append(
                        onnx.numpy_helper.from_array(data, declared.name)
                    )
            yield model


def _nbg(thorough):
    """Headers with no commands behind them, in the old format and the new."""
    spec = struct.pack("<8I4xI", 2, 4, 3, 0, 0, 0, 0, 2, 2)
    old = b"VPMN" + struct.pack("<2I364x4I", 0x1000B, 0x9F, 392, 116, 508, 116)
    old += (spec + struct.pack("<ifi64x", 0, 0.5, 3)) * 2
    new = bytearray(b"VPMN" + struct.pack("<3IQ24x3I", 0x20005, 0x9F, 0, 228, 60, 36, 2))
    new += struct.pack("<IQQ12xI", 1, 132, 48, 48) + struct.pack("<IQQ12xI", 2, 180, 48, 48)
    new += (spec + struct.pack("<fi", 0.5, 3)) * 2
    struct.pack_into("<I", new, 12, zlib.crc32(new))
    return [{"model.nb": old}, {"model.nb": bytes(new)}]


def _paddle(thorough):
    models = []
    for path in ARCHIVES.values():
        with tarfile.open(path) as archive:
            files = {
                item.name: archive.extractfile(item).read() for item in archive if item.isfile()
            }
        for name, program in files.items():
            stem, _, suffix = name.rpartition(".")
            if suffix in ("pdmodel", "json") and (thorough or len(program) < 4000):
                parameters = files.get(f"{stem}.pdiparams", b"")
                models.append({f"model.{suffix}": program, "model.pdiparams": parameters})
    return models


FORMATS = {"tflite": _tflite, "onnx": _onnx, "paddle": _paddle, "nbg": _nbg}
_MUTATORS = {
    "tflite": mutate.mutate_tflite,
    "onnx": mutate.mutate_onnx,
    "nb": mutate.mutate_nbg,
    "json": mutate.mutate_json,
    "pdmodel": mutate.mutate_wire,
    "pdiparams": mutate.mutate_bytes,
}
# What a mutator raises where a value does not fit its field, or an earlier change left no target.
_MISSES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)
_UNPARSED = (DecodeError, onnx.checker.ValidationError, vx.ModelError)


@functools.cache
def seeds(name, thorough=False):
    return FORMATS[name](thorough)


def damaged(rng, files):
    """The model with one to three changes to one of its files."""
    name = rng.choices(list(files), [9, 1][: len(files)])[0]
    data, changes = files[name], rng.choice([1, 1, 1, 2, 2, 3])
    if rng.random() < 0.15:
        return files | {name: mutate.mutate_bytes(rng, data)}
    for _ in range(3 * changes):
        try:
            data = _MUTATORS[name.partition(".")[2]](rng, data)
        except (*_MISSES, *_UNPARSED):
            continue
        if not (changes := changes - 1):
            break
    return files | {name: data}
