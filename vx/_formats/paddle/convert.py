"""Turn a Paddle program into a graph. A Paddle shape reversed is a vx shape, so no data moves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from vx._context import Context
from vx._core.errors import UnsupportedError, blame
from vx._core.graph import Graph
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._formats.common.cut import needed_ops
from vx._formats.common.finish import Output, add_input, cut_off, finish
from vx._formats.common.given import Given
from vx._formats.common.importer import Importer, check_op_count
from vx._formats.common.refusals import blaming_the_file, damaged
from vx._formats.common.values import REFUSED, Constant, Expr, computed_bytes
from vx._formats.paddle.converters import CONVERTERS
from vx._formats.paddle.converters.table import Call
from vx._formats.paddle.frozen import thaw
from vx._formats.paddle.program import OpDesc, ProgramDesc

_MAIN_OUTPUTS = ("Out", "Output", "Y", "OutputBox", "X@GRAD")


def convert(
    program: ProgramDesc, parameters: Mapping[str, Array], context: Context, given: Given
) -> Graph:
    cut = given.cut
    check_op_count(len(program.nodes))
    nodes, own = thaw(program.nodes), dict(program.outputs)
    cut.check_names([*program.inputs, *own, *(y for node in nodes for y in _edges(node)[1])])
    wanted = [(name, own.get(name, name)) for name in cut.outputs] or program.outputs
    importer = Importer(context, given)
    conversion = _Conversion(importer)
    conversion.values |= {name: Constant(data, name=name) for name, data in parameters.items()}
    for name, declared in program.inputs.items():
        shape = [None if size < 0 else size for size in declared.shape]
        conversion.values[name] = add_input(importer, name, declared.dtype, shape)
    # Exports keep ops that no output needs, and those need no converter.
    for node in needed_ops(nodes, _edges, [variable for _, variable in wanted]):
        conversion.add(node)
    outputs = []
    for name, variable in wanted:
        with blame(f"output {name!r}"):
            outputs.append(
                Output(name, conversion.read(variable), variable in program.int64_variables)
            )
    return finish(importer, outputs)


def _edges(node: OpDesc) -> tuple[list[str], list[str]]:
    read, written = (list(chain(*slots.values())) for slots in (node.inputs, node.outputs))
    return read, written


class _Conversion:
    def __init__(self, importer: Importer) -> None:
        self.values: dict[str, Expr] = {}
        """A variable's latest value: old programs write some of them several times."""
        self._importer = importer
        self._omitted: dict[str, str] = {}
        """Outputs that vx does not compute, such as saved statistics, and whose they are."""

    def read(self, name: str) -> Expr:
        if name in self.values:
            return self.values[name]
        if name in self._omitted:
            raise UnsupportedError(f"it reads {self._omitted[name]}, which vx does not compute")
        raise damaged(f"{name!r} is read before it is written")

    def add(self, node: OpDesc) -> None:
        tensors = self._importer.ir.tensors
        known = len(tensors)
        results = self._results(node)
        created = dict.fromkeys(tensor for tensor in tensors[known:] if not tensor.is_const_tensor)
        for number, tensor in enumerate(created):
            tensor.name = f"{node.where}:{number}"
        for slot, names in node.outputs.items():
            if results is None:
                self.values |= dict.fromkeys(names, REFUSED)
            elif slot not in results:
                self._omitted |= dict.fromkeys(names, f"the output {slot!r} of {node.op}")
            elif names and len(names) != len(results[slot]):
                raise damaged(f"{node.op} ({node.where}) has the wrong number of outputs")
            else:
                for name, result in zip(names, results[slot], strict=False):
                    if isinstance(result, Tensor) and result in created:
                        result.name = name
                    elif isinstance(result, Constant) and not result.name:
                        result = replace(result, name=name)
                    self.values[name] = cut_off(self._importer, name, result) or result

    def _results(self, node: OpDesc) -> dict[str, Sequence[Expr]] | None:
        """The op's outputs, or None if it is refused or follows one that is."""
        if node.op not in CONVERTERS:
            self._importer.refuse(node.op, node.where, "vx has no converter for this op")
            return None
        read = [self.values.get(name) for names in node.inputs.values() for name in names]
        if REFUSED in read:
            return None
        with blaming_the_file(node.op, node.where):
            return self._importer.attempt(node.op, node.where, lambda: self._build(node))

    def _build(self, node: OpDesc) -> dict[str, Sequence[Expr]]:
        results = CONVERTERS[node.op](Call(node, self.read))
        if not isinstance(results, Mapping):
            results = dict.fromkeys(_MAIN_OUTPUTS, results)
        slots: dict[str, Sequence[Expr]] = {
            slot: values if isinstance(values, Sequence) else [values]
            for slot, values in results.items()
        }
        made = {value for values in slots.values() for value in values}
        read = [self.values.get(name) for names in node.inputs.values() for name in names]
        self._importer.count_constants(computed_bytes(made, read))
        return slots
