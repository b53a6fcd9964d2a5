"""Write a model as a C project: its binary, a header that describes it, and the sources in `c/`."""

import shlex
import zlib
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from vx._backend import options_of
from vx._core.errors import Error, UnsupportedError
from vx._core.files import atomic_write
from vx._core.graph import Graph, Lowered, carried_state, initial_state, metadata_of
from vx._core.recipe import Recipe
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._deploy.binaries import compile_segment
from vx._npu.nbg import read_header, with_names
from vx._passes.binary import with_int32_ends
from vx._passes.pipeline import lower
from vx._passes.segments import programs_of

_SOURCES = ("Makefile", "example.c", "vxrt.c", "vxrt.h", "vxrt_openvx.c", "vxrt_viplite.c")
_GENERATED = ("model.nb", "model.h")


def lower_for_c(graph: Graph) -> Lowered:
    """Refuse what the C library cannot run, before the long work."""
    lowered = with_int32_ends(lower(graph))
    if host := next((node for node in lowered.program.nodes if node.on_host), None):
        names = [y.name for program in programs_of(lowered.program)[:1] for y in program.outputs]
        cut = f"end the model before it, with --outputs {shlex.quote(','.join(names))}"
        raise UnsupportedError(
            f"{host.origin}: it runs on the host, for which the C library has no code; "
            + (cut if names else "start the model after it, with --inputs")
        )
    for x in (*lowered.program.inputs, *lowered.program.outputs):
        if x.spec.datatype.bits < 8:
            raise UnsupportedError(f"{x.name!r} has 4 bits, which C cannot address; give it 8")
    return lowered


def check_folder(folder: Path) -> None:
    """An earlier project is updated, and any other files are left alone."""
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file; give a folder for the project")
    taken = [name for name in (*_SOURCES, *_GENERATED) if (folder / name).exists()]
    if taken and "vxrt.h" not in taken:
        raise Error(f"{folder / taken[0]} is not vx's, and would be lost; give a new folder")


def compile_for_c(graph: Graph, lowered: Lowered, newest: int | None) -> bytes:
    names = [x.name for x in (*lowered.inputs, *lowered.outputs)]
    return with_names(compile_segment(graph, lowered.program, newest), names)


def write_project(folder: Path, graph: Graph, lowered: Lowered, binary: bytes) -> None:
    """Sources that are there stay, since the user may have edited them."""
    files = {"model.nb": binary, "model.h": "\n".join(_header(graph, lowered, binary)).encode()}
    for name in (name for name in _SOURCES if not (folder / name).exists()):
        files[name] = resources.files(__package__).joinpath("c", name).read_bytes()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot create {folder}: {error.strerror}; give another folder") from None
    for name, content in sorted(files.items(), key=lambda file: file[0] != "vxrt.h"):
        with atomic_write(folder / name) as file:
            file.write(content)


def _header(graph: Graph, lowered: Lowered, binary: bytes) -> Iterator[str]:
    header, metadata, state = read_header(binary), metadata_of(graph), initial_state(graph)
    yield "/* Written by `vx compile --c-project`, for model.nb. Compile again to change it. */"
    yield '#ifndef VX_MODEL_H\n#define VX_MODEL_H\n#include "vxrt.h"\n'
    inputs = []
    for number, (x, spec) in enumerate(zip(lowered.inputs, header.inputs, strict=True)):
        fields = _tensor(x, spec) | _preprocessing(metadata.recipe(x.name))
        if x in state:
            yield f"static const unsigned char vx_start_{number}[] = {_list(state[x].tobytes())};"
            fields["start"] = f"vx_start_{number}"
            update = carried_state(graph).get(x)
            fields["update"] = lowered.outputs.index(update) if update in lowered.outputs else -1
        inputs.append(fields)
    outputs = [
        _tensor(y, spec) | {"is_state": int(y not in graph.outputs)}
        for y, spec in zip(lowered.outputs, header.outputs, strict=True)
    ]
    for side, rows in (("inputs", inputs), ("outputs", outputs)):
        yield f"static const vxrt_tensor vx_{side}[] = {{"
        yield from (f"    {_struct(row)}," for row in rows or [{"rank": 0}])
        yield "};"
    yield "static const char *const vx_labels[] = {"
    yield from (f"    {_text(label)}," for label in metadata.labels)
    yield "    0,\n};"
    target = options_of(graph).target
    model = {
        "target": _text(target.name),
        "emulator_name": _text(target.emulator_name),
        "chip_id": f"{header.chip_id:#x}u",
        "format": f"{header.format:#x}u",
        "bytes": f"{len(binary)}u",
        "checksum": f"{zlib.crc32(binary):#x}u",
        "inputs": "vx_inputs",
        "input_count": len(inputs),
        "outputs": "vx_outputs",
        "output_count": len(outputs),
        "labels": "vx_labels",
        "label_count": len(metadata.labels),
        "family": _text(metadata.family),
    }
    yield "static const vxrt_model vx_model = {"
    yield from (f"    .{name} = {value}," for name, value in model.items())
    yield "};\n#endif\n"


def _tensor(x: Tensor, spec: TensorSpec) -> dict[str, object]:
    quantization = spec.quantization
    is_fixed = quantization is not None and quantization.fl is not None
    return {
        "name": _text(x.name),
        "type": f"VXRT_{spec.datatype.name}",
        "rank": spec.rank,
        "sizes": _list(spec.shape),
        "bytes": spec.size * spec.dtype.itemsize,
        "quantization": "VXRT_FIXED_POINT"
        if is_fixed
        else "VXRT_AFFINE"
        if quantization
        else "VXRT_PLAIN",
        "scale": _float(spec.scale),
        "zero_point": spec.zero_point,
        "fraction_bits": (quantization and quantization.fl) or 0,
    }


def _preprocessing(recipe: Recipe) -> dict[str, object]:
    fields: dict[str, object] = {
        name: _list(map(_float, (values * 3)[:3]))
        for name, values in (("mean", recipe.mean), ("std", recipe.std))
        if values
    }
    texts = {"fit": recipe.fit, "camera": recipe.camera}
    fields |= {name: _text(str(text)) for name, text in texts.items() if text}
    return fields | {"is_bgr": int(bool(recipe.bgr))}


def _text(text: str) -> str:
    """A literal in which nothing can end it, start a trigraph or continue a line."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


def _float(number: float) -> str:
    return f"{number:.9e}f"


def _list(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _struct(fields: dict[str, object]) -> str:
    return _list(f".{name} = {value}" for name, value in fields.items())
