"""Tell whether a graph is still the one that a binary was compiled from."""

import hashlib

import numpy as np

from vx._core.graph import Graph, metadata_of
from vx._core.ir import IR
from vx._core.tensor import Tensor


def fingerprint(graph: Graph) -> str:
    """A hash of its ops, types and constants, but not of names. It holds within one process."""
    ir, digest, numbers = IR.from_graph(graph)[0], hashlib.sha256(), dict[Tensor, int]()
    for owner, tensors in (*((n.op, n.tensors) for n in ir.nodes), (None, ir.interface)):
        digest.update(repr(owner).encode())
        for x in tensors:
            spec, number = x.spec, numbers.setdefault(x, len(numbers))
            quantization = spec.quantization and vars(spec.quantization)
            digest.update(repr((number, spec.datatype, spec.shape, quantization)).encode())
            if x.is_const_tensor:
                digest.update(np.ascontiguousarray(ir.data(x)).data)
    return digest.hexdigest()


def binaries_of(graph: Graph) -> tuple[bytes, ...]:
    """One for each segment, if its file had them and it has not been changed."""
    known = metadata_of(graph).binaries
    return known.get(fingerprint(graph), ()) if known else ()
