"""Read Paddle 3's `.json` programs, in which values have numbers and inputs have positions."""

import json
from typing import Any, TypeVar

from vx._core.errors import GraphError, ModelError, UnsupportedError
from vx._core.text import printable
from vx._formats.common.refusals import damaged, expect, expect_count
from vx._formats.paddle.json_ops import translate
from vx._formats.paddle.program import Declared, OpDesc, ProgramDesc, numpy_dtype

Item = TypeVar("Item")

_TYPE_NAMES = {
    "0.t_bool": "bool",
    "0.t_f16": "float16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
    "0.t_i8": "int8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_ui8": "uint8",
}


def read_json_program(data: bytes) -> ProgramDesc:
    try:
        document = json.loads(data, parse_int=_integer)
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not JSON ({error})") from None
    if not isinstance(document, dict) or "base_code" not in document:
        raise ModelError("this JSON file is not a Paddle program; give the path of a model file")
    reader, where = _Reader(), "the program"
    try:
        ops = _entry(document, list, "program", "regions", 0, "blocks", 0, "ops")
        for index, op in enumerate(ops):
            place = where = f"Paddle op {index}"
            where = f"{_op_name(op)} ({place})"
            reader.add(op, place)
    except GraphError as error:
        raise damaged(f"{where}: {error}") from None
    except RecursionError:
        raise damaged(f"{where}: its attributes are nested too deeply") from None
    outputs = [reader.outputs[column] for column in sorted(reader.outputs)]
    if not outputs:
        raise ModelError("the program has no outputs; export it with paddle.jit.save")
    return ProgramDesc(
        reader.inputs, reader.parameters, reader.nodes, outputs, frozenset(reader.wide)
    )


def _integer(text: str) -> int:
    """Refuse an integer past 64 bits, which NumPy would hold as an object."""
    if not -(2**63) <= (number := int(text)) < 2**64:
        raise damaged(f"it holds an integer of {len(text)} digits, which is past 64 bits")
    return number


class _Reader:
    def __init__(self) -> None:
        self.inputs: dict[str, Declared] = {}
        self.parameters: dict[str, Declared] = {}
        self.nodes: list[OpDesc] = []
        self.outputs: dict[int, tuple[str, str]] = {}
        self.wide: set[str] = set()
        self._variables: dict[int, list[str]] = {0: []}
        """By value. A value is a tensor or a list of them, and value 0 is an omitted input."""

    def add(self, op: dict[str, Any], where: str) -> None:
        if op["#"] == "p":
            # An LSTM's dropout state is not stored.
            is_stored = "OA" not in op or _entry(op, bool, "OA", 0)
            name, result = _entry(op, str, "A", 3), _entry(op, dict, "O")
            self._declare(self.parameters if is_stored else {}, name, result)
            return
        attributes = {
            _entry(entry, str, "N"): _attribute(_entry(entry, dict, "AT"))
            for entry in _records(op, "A")
        }
        inputs = [self._read(_entry(operand, int, "%")) for operand in _records(op, "I")]
        results = _records(op, "O")
        match op["#"]:
            case "1.data" | "1.feed":
                name = expect("attribute name", attributes.get("name"), str)
                self._declare(self.inputs, name, _only("outputs", results))
            case "1.fetch":
                name = expect("attribute name", attributes.get("name"), str)
                column = expect("attribute col", attributes.get("col"), int)
                self.outputs[column] = name, _only("input tensors", _only("inputs", inputs))
            case "0.combine":
                names = [_only("tensors in an input", names) for names in inputs]
                self._write(_only("outputs", results), names)
            case "0.split":
                expect_count("outputs", results, len(_only("inputs", inputs)))
                for result, name in zip(results, inputs[0], strict=True):
                    self._write(result, [name])
            case "0.slice":
                names = _only("inputs", inputs)
                index = expect("attribute index", attributes.get("index"), int)
                if not 0 <= index < len(names):
                    raise GraphError(f"its index is {index}, in a list of {len(names)}")
                self._write(_only("outputs", results), [names[index]])
            case "0.shadow_output":
                pass
            case _:
                outputs = [self._define(item, f"%{_entry(item, int, '%')}") for item in results]
                self.nodes.append(translate(_op_name(op), where, inputs, outputs, attributes))

    def _read(self, value: int) -> list[str]:
        if value not in self._variables:
            raise GraphError(f"value {value} is read before it is written")
        return self._variables[value]

    def _write(self, result: dict[str, Any], names: list[str]) -> None:
        self._variables[_entry(result, int, "%")] = names

    def _declare(self, table: dict[str, Declared], name: str, result: dict[str, Any]) -> None:
        if _entry(result, str, "TT", "#") != "0.t_dtensor":
            raise UnsupportedError(f"{name!r} is not a dense tensor; export the model with those")
        element, shape = _entry(result, str, "TT", "D", 0, "#"), _entry(result, list, "TT", "D", 1)
        dtype = numpy_dtype(_TYPE_NAMES.get(element, element))
        table[name] = Declared(dtype, tuple(expect("size", size, int) for size in shape))
        self._define(result, name)

    def _define(self, result: dict[str, Any], name: str) -> list[str]:
        kind = _entry(result, dict, "TT")
        types = {name: kind}
        if _entry(kind, str, "#") == "0.t_vec":
            types = {f"{name}.{index}": item for index, item in enumerate(_records(kind, "D"))}
        for variable, item in types.items():
            is_dense = _entry(item, str, "#") == "0.t_dtensor"
            if is_dense and _entry(item, str, "D", 0, "#") == "0.t_i64":
                self.wide.add(variable)
        self._write(result, list(types))
        return list(types)


def _op_name(op: object) -> str:
    """The name without its dialect, and without the "_" that marks an in-place op."""
    name = _entry(op, str, "#")
    return "parameter" if name == "p" else printable(name.partition(".")[2].removesuffix("_"))


def _attribute(record: dict[str, Any]) -> Any:
    if "VD" in record:  # an infinity or NaN, which JSON has no number for
        text = _entry(record, str, "VD")
        try:
            return float(text)
        except ValueError:
            raise GraphError(f"its entry VD is {text!r}, not a number") from None
    kind = _entry(record, str, "#")
    if kind == "0.a_array":
        return [_attribute(item) for item in _records(record, "D")]
    if kind == "1.a_scalar":  # its type, then its value
        return [None, *_entry(record, list, "D")][-1]
    return record.get("D")


def _entry(record: object, kind: type[Item], *path: str | int) -> Item:
    """`record[path[0]][path[1]]...`, checked at every step."""
    what = "description"
    for depth, key in enumerate(path, 1):
        if isinstance(key, str):
            record = expect(what, record, dict).get(key)
        else:
            items = expect(what, record, list)
            record = items[key] if key < len(items) else None
        what = f"entry {'.'.join(map(str, path[:depth]))}"
    return expect(what, record, kind)


def _records(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """A list of records, which may be left out if it is empty."""
    items = expect(f"entry {key}", record.get(key, []), list)
    return [expect(f"entry {key}.{index}", item, dict) for index, item in enumerate(items)]


def _only(what: str, items: list[Item]) -> Item:
    expect_count(what, items, 1)
    return items[0]
