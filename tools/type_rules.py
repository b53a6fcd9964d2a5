"""Measure which types each ovxlib op takes: python -m tools.type_rules [--check] [KIND ...]

It writes vx/_passes/type_rules.json, or with --check compares that file with the driver. The nodes
come from tests/cases. Each combination of types first meets ovxlib's own table, which costs
microseconds. One that passes is then set up as a graph, which checks the nodes inside it and picks
its kernels. No shader is compiled, except to verify the few ops that have no table.
"""

import argparse
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import vx
from tests.cases import CASES
from tests.support.case import Trial
from vx._core.program import Program, Value
from vx._npu.chips import DEFAULT_TARGET, find_target
from vx._npu.predicates import type_name
from vx._passes.pipeline import lower
from vx._passes.type_rules import at_port, rule_name
from vx.ffi._graph import DriverGraph
from vx.ffi._installation import find_installation
from vx.ffi._layout import ffi
from vx.ffi._ovxlib import Ovxlib
from vx.ffi._tensors import type_fields

RULES = Path(__file__).resolve().parents[1] / "vx" / "_passes" / "type_rules.json"
INTEGERS = ("uint8", "int8", "int16", "uint16", "int32", "uint4", "int4")
# Some ops accept uint32, or an output with a scale per channel, and write nonsense. What is not
# measured is refused.
OUTPUT_TYPES = (
    *("float32", "float16", "bool", "int64"),
    *(name + form for name in INTEGERS for form in ("", ":asymmetric", ":fixed_point")),
)
TYPES = (*OUTPUT_TYPES, *(f"{name}:per_channel" for name in ("uint8", "int8", "int16")))
LAYER = ["input 0", "input 1", "output 0"]
FIRST = ["input 0", "output 0"]
# Where a node has over three tensors, those that the user's types reach unchanged.
PORTS = {
    **dict.fromkeys(["CONV2D", "CONV3D", "GROUPED_CONV2D", "DECONVOLUTION", "FCL2"], LAYER),
    **dict.fromkeys(["BATCH_NORM", "INSTANCE_NORM", "LAYER_NORM", "GRUCELL", "LSTM_OVXLIB"], FIRST),
    **dict.fromkeys(["ADDN", "CONCAT", "CUSTOM_TINY_YOLOV4_POSTPROCESS"], ("inputs", "outputs")),
    "HASHTABLE_LOOKUP": ["input 2", "output 0"],
    "ROI_ALIGN": LAYER,
    "SCATTER_ND_UPDATE": ["input 0", "input 2", "output 0"],
    "SELECT": ["input 1", "input 2", "output 0"],
}
COPIES = {"RESHAPE2", "CONCAT"}
"""These set up with any types and fail only when verified. vx gives them one type throughout."""
UNGUARDED = {"FCL2", "GRID_SAMPLE", "REDUCE", "RESIZE"}
"""These have no table, and on rare types crash or write nonsense. They get only the others."""
RARE = ("int4", "uint4", "uint16", "int64", "uint8:fixed_point", "int32:fixed_point")
MAKE_BOOLEANS = {"CAST", "DATACONVERT", "RELATIONAL_OPS"}
"""Other ops that accept a bool output for numbers write it as a rounded integer."""

ffi.cdef("""
void *vsi_nn_GetNode(void *graph, uint32_t id);
int32_t vsi_nn_OpCheck(int32_t op, void *node, void **inputs, void **outputs);
int set_up_to_first_shader(int32_t (*set_up)(void *, int32_t), void *graph);
""")


class _Enough(Exception):
    """Ends the building of a graph before it is verified."""


class _SetUp(DriverGraph):
    def _build(self):
        super()._build()
        raise _Enough


class _NoShaders:
    """ovxlib's functions, with a set-up that builds no shader."""

    def __init__(self, functions, stopper):
        self._functions, self._stopper = functions, stopper

    def __getattr__(self, name):
        return getattr(self._functions, name)

    def vsi_nn_SetupGraph(self, graph, _sort):
        return self._stopper.set_up_to_first_shader(self._functions.vsi_nn_SetupGraph, graph)


@functools.cache
def compile_stopper():
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_name("stop_at_shader.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", f"{folder.name}/stop.so"], check=True)
    return folder


def load_driver(with_shaders):
    if with_shaders:
        return Ovxlib(find_installation())
    stopper = ffi.dlopen(f"{compile_stopper().name}/stop.so", ffi.RTLD_GLOBAL)
    ovxlib = Ovxlib(find_installation())
    ovxlib.c = _NoShaders(ovxlib.c, stopper)
    return ovxlib


class _Screen(DriverGraph):
    """Asks ovxlib's table about one node, whose tensors change type in place."""

    def __init__(self, ovxlib, node, candidates):
        self._candidates, self.verdicts = candidates, []
        with suppress(_Enough):
            super().__init__(ovxlib, as_program(node), {})

    def _build(self):
        (node,) = self._program.nodes
        for value in self._program.values():
            self._add_tensor(value)
        self._add_node(node, 0)
        arguments = [
            self._layout.constant(f"VSI_NN_OP_{node.kind}"),
            self._c.vsi_nn_GetNode(self._graph, 0),
            *(self._pointers(side) for side in (node.inputs, node.outputs)),
        ]
        ports = [[self._forms(value) for value in values_at(node, p)] for p in ports_of(node)]
        for types in self._candidates:
            for name, port in zip(types, ports, strict=True):
                for attr, forms in port:
                    attr[:] = forms[name]
            self.verdicts.append(bool(self._c.vsi_nn_OpCheck(*arguments)))
        for attr, forms in itertools.chain(*ports):
            attr[:] = forms[None]
        raise _Enough

    def _pointers(self, values):
        """Some checks read the slots of optional tensors past the node's own."""
        tensors = [self._tensor(value) if value else ffi.NULL for value in values]
        return ffi.new("void *[]", tensors + [ffi.NULL] * 64)

    def _forms(self, value):
        """The memory of a tensor's attributes, and its contents for each type."""
        tensor = self._tensor(value)
        attr = ffi.buffer(tensor, self._layout.sizes["tensor_attr"])
        forms = {None: attr[:]}
        for name in TYPES:
            # ovxlib turns asymmetric int8 into uint8 before it checks anything.
            held = "uint8:asymmetric" if name == "int8:asymmetric" else name
            fields = {"dtype.qnt_type": "VSI_NN_QNT_TYPE_NONE"}
            fields |= type_fields(retyped(value, held).spec)
            self._buffers += self._layout.fill(tensor, "tensor.attr", fields)
            forms[name] = attr[:]
            attr[:] = forms[None]
        return attr, forms


def retyped(value, name):
    """A bias, which is int32, gets the product of two other tensors' scales, as ovxlib requires."""
    spec, (datatype, _, form) = value.spec, name.partition(":")
    bits = 2 if datatype == "int32" else 1
    axis = (spec.quantization and spec.quantization.channel_dim) or spec.rank - 1
    quantization = None
    if form == "asymmetric":
        quantization = vx.Quantization.asymmetric(0.5**bits)
    elif form == "fixed_point":
        quantization = vx.Quantization.fixed_point(bits)
    elif form:
        quantization = vx.Quantization.per_channel(axis, [0.5**bits] * spec.shape[axis])
    spec = vx.TensorSpec(datatype, spec.shape, spec.attr, quantization)
    return Value(
        value.name, spec, None if value.data is None else np.ones_like(value.data, spec.dtype)
    )


def with_values(node, change):
    inputs, outputs = (tuple(v and change(v) for v in side) for side in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)


def with_types(node, types):
    names = {
        v: name for p, name in zip(ports_of(node), types, strict=True) for v in values_at(node, p)
    }
    return with_values(node, lambda v: retyped(v, names[v]) if v in names else v)


def standing_alone(node):
    def alone(value):
        role = "output" if value in node.outputs else "input" if value.data is None else "constant"
        return retyped(replace(value, spec=replace(value.spec, attr=role)), type_name(value.spec))

    return with_values(node, alone)


def as_program(node):
    inputs = tuple(value for value in node.inputs if value and value.data is None)
    return Program((node,), inputs, tuple(filter(None, node.outputs)))


def values_at(node, port):
    return list(filter(None, at_port(node.inputs, node.outputs, port)))


def ports_of(node):
    if node.kind in PORTS:
        return list(PORTS[node.kind])
    ports = [f"input {index}" for index in range(len(node.inputs))]
    ports += [f"output {index}" for index in range(len(node.outputs))]
    assert len(ports) <= 3, f"add {node.kind} to PORTS"
    return ports


def find_samples():
    """For each rule, the cases' first node with each set of types at the tensors it leaves out."""
    samples = defaultdict(dict)
    for case in CASES:
        for variant in case.variants:
            graph = Trial(case, variant).build(vx.Context("sim").create_graph())
            for node in lower(graph, skip=["check-types"]).program.nodes:
                if not node.on_host:
                    ruled = {v for port in ports_of(node) for v in values_at(node, port)}
                    rest = {*node.inputs, *node.outputs, None} - {*ruled, None}
                    key = frozenset(type_name(value.spec) for value in rest)
                    samples[rule_name(node)].setdefault(key, node)
    return {name: [*map(standing_alone, nodes.values())] for name, nodes in samples.items()}


def screen(ovxlib, node, candidates):
    yield bytes(_Screen(ovxlib, node, candidates).verdicts)


def build(ovxlib, node, candidates):
    graph = DriverGraph if node.kind in COPIES else _SetUp
    for types in candidates:
        try:
            with suppress(_Enough):
                graph(ovxlib, as_program(with_types(node, types)), {}).close()
            yield b"\1"
        except vx.DriverError:
            yield b"\0"


def sift(judge, node, candidates):
    """The candidates that pass. The driver loads in a fork, so that a crash is only a refusal."""
    verdicts = b""
    while len(verdicts) < len(candidates):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            for found in judge(load_driver(node.kind in COPIES), node, candidates[len(verdicts) :]):
                os.write(writer, found)
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            verdicts += pipe.read()
        if status := os.waitpid(child, 0)[1]:
            if judge is screen or not os.WIFSIGNALED(status):
                raise SystemExit(f"measuring {node.kind} failed")
            print(f"{node.kind} crashes on {candidates[len(verdicts)]}", file=sys.stderr)
            verdicts += b"\0"
    return list(itertools.compress(candidates, verdicts))


def candidates_for(kind, ports):
    if kind in COPIES:
        return [(name, name) for name in OUTPUT_TYPES]
    choices = [OUTPUT_TYPES if port.startswith("output") else TYPES for port in ports]
    if kind in UNGUARDED:
        choices = [[name for name in names if not name.startswith(RARE)] for names in choices]
    return [
        types
        for types in itertools.product(*choices)
        if types[-1] != "bool" or types[0] == "bool" or kind in MAKE_BOOLEANS
    ]


def measure(nodes):
    ports, taken = ports_of(nodes[0]), set()
    candidates = candidates_for(nodes[0].kind, ports)
    for node in nodes:
        screened = sift(screen, node, [types for types in candidates if types not in taken])
        taken.update(sift(build, node, screened))
    return {"ports": ports, "takes": as_rows(taken, len(ports))}


def as_rows(combinations, width):
    """Merge the combinations that differ at one port only, for each port in turn."""
    rows = sorted(combinations)
    for port in reversed(range(width)):
        merged = defaultdict(list)
        for row in rows:
            merged[row[:port], row[port + 1 :]].append(row[port])
        rows = sorted((*a, " ".join(sorted(names)), *b) for (a, b), names in merged.items())
    return [list(row) for row in rows]


def write(rules):
    """One row a line, so that a change of driver shows well in a diff."""
    entries = [
        f'"{name}": {{"ports": {json.dumps(rule["ports"])}, "takes": [\n'
        + ",\n".join(f"  {json.dumps(row)}" for row in rule["takes"])
        + "]}"
        for name, rule in sorted(rules.items())
    ]
    RULES.write_text("{\n" + ",\n".join(entries) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the file differs")
    parser.add_argument("kinds", nargs="*", help="ovxlib ops, such as ADD; the default is all")
    arguments = parser.parse_args()
    installation = find_installation()
    needed = installation.environment(find_target(DEFAULT_TARGET))
    needed |= {"LD_LIBRARY_PATH": str(installation.library.parent), "VSI_NN_LOG_LEVEL": "0"}
    if not needed.items() <= os.environ.items():  # the loader reads its path only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | needed)

    compile_stopper()  # before any fork
    rules = json.loads(RULES.read_text())
    samples = find_samples()
    if unknown := set(arguments.kinds) - {nodes[0].kind for nodes in samples.values()}:
        parser.error(f"no row of tests/cases lowers to {sorted(unknown)}; give an op's `kind`")
    for name, nodes in sorted(samples.items()):
        if arguments.kinds and nodes[0].kind not in arguments.kinds:
            continue
        print(name, file=sys.stderr)
        rule = measure(nodes)
        if rule != rules.get(name):
            if arguments.check:
                raise SystemExit(f"{name} differs from the driver; run python -m tools.type_rules")
            rules[name] = rule
            write(rules)


if __name__ == "__main__":
    main()
