"""Write small `.pdmodel` files, for forms that today's Paddle cannot export."""

import struct


def _varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number, *values):
    data = b""
    for value in values:
        if isinstance(value, int):
            data += _varint(number << 3) + _varint(value)
        elif isinstance(value, float):
            data += _varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            payload = value.encode() if isinstance(value, str) else value
            data += _varint(number << 3 | 2) + _varint(len(payload)) + payload
    return data


def description(shape):
    return field(1, 5) + field(2, *shape)


def tensor_header(shape):
    """What stands before the data of a float32 parameter."""
    return bytes(16) + struct.pack("<i", len(description(shape))) + description(shape)


def op(kind, inputs, outputs, **attributes):
    data = field(3, kind)
    for number, slots in ((1, inputs), (2, outputs)):
        data += field(number, *(field(1, slot) + field(2, name) for slot, name in slots.items()))
    for name, value in attributes.items():
        code, number = {int: (0, 3), float: (1, 4), str: (2, 5), list: (3, 6)}[type(value)]
        values = value if isinstance(value, list) else [value]
        data += field(4, field(1, name) + field(2, code) + field(number, *values))
    return data


def program(shape, *ops, parameters=None):
    """From the float32 input "x" to the output "y"."""
    variables = [
        field(1, name)
        + field(2, field(1, 7) + field(3, field(1, description(sizes))))
        + field(3, int(name != "x"))
        for name, sizes in {"x": shape, **(parameters or {})}.items()
    ]
    feed, fetch = op("feed", {}, {"Out": "x"}, col=0), op("fetch", {"X": "y"}, {}, col=0)
    return field(1, field(3, *variables) + field(4, feed, *ops, fetch))
