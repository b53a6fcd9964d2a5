"""Compile a model's segments, for its file to carry."""

from dataclasses import replace

from vx._backend import load_backend, options_of
from vx._core.fingerprint import fingerprint
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.program import Program
from vx._formats.common.cut import variants
from vx._npu.nbg import within_format
from vx._npu.per_channel import check_biases
from vx._passes.pipeline import lower
from vx._passes.segments import programs_of


def compile_segment(graph: Graph, program: Program, newest: int | None) -> bytes:
    """In a format up to `newest`, if that can be had."""
    options = options_of(graph)
    check_biases(program, options.target)
    binary = load_backend(graph.context.backend).compile_binary(options, program)
    return within_format(binary, newest) if newest else binary


def add_binaries(graph: Graph, newest: int | None) -> list[bytes]:
    """Replace those that the graph has, and return the new ones."""
    found = {
        fingerprint(each): tuple(
            compile_segment(each, program, newest) for program in programs_of(lower(each).program)
        )
        for each in variants(graph).values()
    }
    mode = options_of(graph).target.per_channel
    with_metadata(graph, replace(metadata_of(graph), binaries=found, binary_mode=mode))
    return [binary for binaries in found.values() for binary in binaries]
