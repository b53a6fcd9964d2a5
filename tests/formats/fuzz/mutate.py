"""Damage a model. Most mutators keep the file well formed, so that the converters are reached."""

import json
import math
import struct
import zlib

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from vx._formats.paddle.wire import Message

_INTEGERS = [*range(-3, 10), 0, 0, -1, 1, 16, 127, 255, 1000, 2**16, 2**24, 2**31 - 1, -(2**31)]
_WIDE_INTEGERS = [2**32, 2**40, 2**63 - 1, -(2**63)]
_REALS = [0.0, -1.0, 0.5, 3.0, 1e-45, 1e-20, 1e6, 1e20, 3e38, -3e38, math.inf, -math.inf, math.nan]


def other_value(rng, old, bits=32):
    if isinstance(old, bool):
        return not old
    if isinstance(old, float):
        return rng.choice(_REALS)
    if isinstance(old, str | bytes):
        return rng.choice([old[:0], old[:-1], old * 2, old.swapcase()])
    if rng.random() < 0.3 and abs(old) < 2**20:
        return rng.choice([old - 1, old + 1, old * 2, -old])
    return rng.choice(_INTEGERS + _WIDE_INTEGERS * (bits > 32))


def rearrange(rng, items):
    """Drop, repeat or swap items of a list, in place."""
    if not items:
        return
    a, b = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(7):
        case 0 | 1:
            del items[a]
        case 2 | 3:
            items.insert(a, items[b])
        case 4:
            items.clear()
        case _:
            items[a], items[b] = items[b], items[a]


def mutate_bytes(rng, data):
    data, at = bytearray(data), rng.randrange(len(data) or 1)
    match rng.randrange(8):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 8)]
        case 2 | 3 | 4:
            data[at : at + 1] = rng.randbytes(1)
        case _:
            data[at & ~3 : (at & ~3) + 4] = struct.pack("<i", rng.choice(_INTEGERS))
    return bytes(data)


def mutate_nbg(rng, data):
    """A hostile file has the right checksum."""
    data = mutate_bytes(rng, data)
    checksum = zlib.crc32(data[:12] + bytes(4) + data[16:])
    return data[:12] + struct.pack("<I", checksum) + data[16:]


def _mutate_array(rng, array):
    array = array.copy().ravel()
    if array.size and array.dtype.kind in "iuf":
        at = rng.randrange(array.size)
        with np.errstate(all="ignore"):
            array[at] = np.array(other_value(rng, array[at].item(), 8 * array.itemsize)).astype(
                array.dtype
            )
    return array


def _places(node):
    """Every (container, key) in a tree of dicts, lists and records."""
    container = vars(node) if hasattr(node, "__dict__") else node
    if isinstance(container, dict | list):
        for key in container if isinstance(container, dict) else range(len(container)):
            yield container, key
            yield from _places(container[key])


def _mutate_tree(rng, root, bits=32):
    places = [(c, k) for c, k in _places(root) if c[k] is not None and k not in _UNREAD]
    container, key = rng.choice(places)
    old = container[key]
    if isinstance(old, np.ndarray):
        container[key] = items = old.tolist()
        if items and rng.random() < 0.7:
            _mutate_tree(rng, items)
        else:
            rearrange(rng, items)
    elif isinstance(old, list):
        rearrange(rng, old)
    elif isinstance(old, int | float | str | bytes):
        container[key] = other_value(rng, old, bits)
    elif isinstance(container, dict):
        container[key] = None


_UNREAD = {"name", "hasRank", "version", "debugMetadataIndex", "builtinOptions2Type", "customCode"}


def mutate_tflite(rng, data):
    model = schema.ModelT.InitFromPackedBuf(data)
    subgraph = rng.choice(model.subgraphs)
    tensor, op = rng.choice(subgraph.tensors), rng.choice(subgraph.operators)
    buffer = model.buffers[tensor.buffer]
    stored = {schema.TensorType.INT32: "i", schema.TensorType.INT64: "q"}.get(tensor.type, "f")
    choice = rng.randrange(12)
    if choice < 3 and buffer.data is not None and buffer.data.size % 8 in (0, 4):
        buffer.data = _mutate_array(rng, buffer.data.view(stored)).view(np.uint8)
    elif choice < 5:
        _reshape(rng, tensor, buffer)
    elif choice < 8 and op.builtinOptions and vars(op.builtinOptions):
        _mutate_tree(rng, op.builtinOptions)
    elif choice < 9:
        _retype(rng, tensor, buffer)
    else:
        _mutate_tree(rng, rng.choice([op, tensor, tensor.quantization or op, subgraph, model]))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _other_shape(rng, shape):
    shape = [int(size) for size in shape]
    if shape and rng.random() < 0.6:
        _mutate_tree(rng, shape)
    elif shape:
        rearrange(rng, shape)
    return shape or [1] * rng.randrange(3)


def _reshape(rng, tensor, buffer):
    """A constant gets as many bytes as its new shape wants."""
    old, tensor.shape = math.prod(map(int, tensor.shape)), _other_shape(rng, tensor.shape)
    if buffer.data is not None and old and 0 <= math.prod(tensor.shape) < 4096:
        buffer.data = np.resize(buffer.data, math.prod(tensor.shape) * buffer.data.size // old)


def _retype(rng, tensor, buffer):
    name = rng.choice(["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"])
    tensor.type = getattr(schema.TensorType, name.upper())
    if buffer.data is not None and math.prod(map(int, tensor.shape)) < 4096:
        buffer.data = np.ones(tensor.shape, name).ravel().view(np.uint8)


def mutate_onnx(rng, data):
    model = onnx.ModelProto.FromString(data)
    graph, choice = model.graph, rng.randrange(10)
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    if choice < 3 and graph.initializer:
        tensor = rng.choice(graph.initializer)
        array = onnx.numpy_helper.to_array(tensor)
        shape = _other_shape(rng, array.shape)
        if choice == 0 and all(0 <= size < 64 for size in shape):
            array = np.resize(array, shape)
        elif rng.random() < 0.2:
            array = np.ones(array.shape, rng.choice("fedbBiq?"))
        else:
            array = _mutate_array(rng, array).reshape(array.shape)
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    elif choice < 6 and attributes:
        _mutate_message(rng, rng.choice(attributes), skip=("name", "type"))
    elif choice < 8 and graph.input:
        _mutate_message(rng, rng.choice(graph.input).type)
    else:
        _mutate_message(rng, rng.choice([model, *graph.node]))
    return model.SerializeToString()


def _fields(message):
    for field, value in message.ListFields():
        yield message, field.name
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(child)


def _mutate_message(rng, root, skip=()):
    message, name = rng.choice([place for place in _fields(root) if place[1] not in skip])
    old = getattr(message, name)
    if isinstance(old, int | float | str | bytes):
        setattr(message, name, other_value(rng, old, bits=64))
    elif hasattr(old, "ListFields"):
        message.ClearField(name)
    else:
        items = list(old)
        if hasattr(items[0], "ListFields") or rng.random() < 0.3:
            rearrange(rng, items)
        else:
            _mutate_tree(rng, items, bits=64)
        message.ClearField(name)
        getattr(message, name).extend(items)


def mutate_json(rng, data):
    tree = json.loads(data)
    if rng.random() < 0.2:
        container, key = rng.choice(list(_places(tree)))
        container[key] = rng.choice([None, [], {}, "x", 1, 0.5, [[]], 10**30])
    else:
        numbers = [(c, k) for c, k in _places(tree) if k == "D" and not isinstance(c[k], str)]
        container, key = rng.choice(numbers or list(_places(tree)))
        holder = [container[key]]
        _mutate_tree(rng, holder, bits=64)
        container[key] = holder[0]
    return json.dumps(tree).encode()


def mutate_wire(rng, data):
    """Change one field of a protobuf message, at any depth, without its schema."""
    fields = [(n, item) for n, items in Message(data)._fields.items() for item in items]
    weights = [1 if isinstance(item, int) else 1 + len(item) / 16 for _, item in fields]
    (at,) = rng.choices(range(len(fields)), weights)
    number, item = fields[at]
    if rng.random() < 0.05:
        rearrange(rng, fields)
    elif isinstance(item, int):
        fields[at] = number, other_value(rng, item, bits=64)
    elif len(item) == 4 and not bytes(item).isalnum():
        fields[at] = number, struct.pack("<f", rng.choice(_REALS))
    else:
        fields[at] = number, mutate_wire(rng, item)
    return b"".join(
        _varint(8 * n) + _varint(item)
        if isinstance(item, int)
        else _varint(8 * n + 2) + _varint(len(item)) + item
        for n, item in fields
    )


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
