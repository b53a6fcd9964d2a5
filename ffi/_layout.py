"""Read and write ovxlib's structs by field name, with no headers at hand."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

import cffi

from vx._core.errors import DriverError, GraphError, UnsupportedError
from vx.ffi.sdk import cache_folder

ffi: Any = cffi.FFI()
Table: TypeAlias = Mapping[str, Mapping[str, Any]]
REMEDY = "make one from the headers of that build with `vx sdk layout INCLUDE_FOLDER`"
# Fields that older versions lack, and without which they do what 0 now means.
_ONCE_ZERO = {
    f"node.nn_param.{name}" for name in ("gather.batch_dims", "layernorm.axis", "topk.axis")
}


class Layout:
    """Where each field lies, and what each enumerator is, in one version of ovxlib."""

    def __init__(self, version: str, table: Table, origin: str) -> None:
        self.version, self.origin = version, origin
        self.sizes: Mapping[str, int] = table["sizes"]
        self._constants: Mapping[str, int] = table["constants"]
        self._fields: Mapping[str, str] = table["fields"]

    @classmethod
    def for_version(cls, version: str) -> Self:
        """The user's layout for `version`, else ours, else what its two neighbours agree on."""
        if (own := user_layout_path(version)).exists():
            return cls(version, _read_table(own), f"the layout in {own}")
        known = {path.stem: path for path in Path(__file__).with_name("layouts").glob("*.json")}
        if version in known:
            return cls(version, _read_table(known[version]), f"vx's layout for {version}")
        order = sorted([version, *known], key=lambda text: tuple(map(int, text.split("."))))
        place = order.index(version)
        if place in (0, len(known)):
            order.remove(version)
            raise DriverError(
                f"the driver has ovxlib {version}, and vx has struct layouts for {order[0]} to "
                f"{order[-1]}; {REMEDY}"
            )
        older, newer = order[place - 1], order[place + 1]
        table = _agreed(_read_table(known[older]), _read_table(known[newer]))
        return cls(version, table, f"vx's layout for {older} to {newer}")

    def constant(self, name: str) -> int:
        if name not in self._constants:
            raise UnsupportedError(f"ovxlib {self.version} has no {name}; use a newer driver")
        return self._constants[name]

    def read(self, struct: Any, path: str) -> Any:
        """A scalar field's value, or a cffi array or pointer for the other kinds."""
        return self._locate(struct, path)[0]

    def fill(self, struct: Any, prefix: str, fields: Mapping[str, Any]) -> list[Any]:
        """Set `fields` and no others, since ovxlib keeps private state beside them.

        Returns the buffers that pointer fields now refer to. The driver does not copy them,
        so the caller must keep them for as long as the struct lives.
        """
        buffers = []
        for name, value in fields.items():
            path = f"{prefix}.{name}"
            if path in _ONCE_ZERO and path not in self._fields and not value:
                continue
            field = self._locate(struct, path)
            ctype = ffi.typeof(field).item
            try:
                if ctype.kind == "pointer":
                    contents = value if isinstance(value, bytes) else list(value)
                    buffers.append(ffi.new(f"{ctype.item.cname}[]", contents))
                    field[0] = buffers[-1]
                elif ctype.kind == "array":
                    if len(value) != ctype.length:  # cffi would fill up with zeros
                        raise GraphError(f"{name} takes {ctype.length} values, not {len(value)}")
                    field[0] = list(value)
                else:
                    field[0] = self.constant(value) if isinstance(value, str) else value
            except (OverflowError, TypeError):
                raise GraphError(f"{name} is a C {ctype.cname} and cannot hold {value!r}") from None
        return buffers

    def _locate(self, struct: Any, path: str) -> Any:
        if path not in self._fields:
            raise UnsupportedError(f"ovxlib {self.version} has no field {path}; use a newer driver")
        offset, ctype = self._fields[path].split()
        return ffi.cast(ffi.getctype(ctype, "*"), ffi.cast("char *", struct) + int(offset))


def user_layout_path(version: str) -> Path:
    return cache_folder() / "layouts" / f"{version}.json"


def _read_table(path: Path) -> Table:
    try:
        table = json.loads(path.read_bytes())
        return {section: dict(table[section]) for section in ("sizes", "constants", "fields")}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DriverError(f"cannot read the layout in {path} ({error!r}); delete it") from None


def _agreed(older: Table, newer: Table) -> Table:
    """The entries that two versions share. Some fields changed only from unsigned to signed."""

    def bare(entry: object) -> str:
        return str(entry).replace("uint", "int")

    return {
        section: {k: v for k, v in entries.items() if bare(v) == bare(newer[section].get(k))}
        for section, entries in older.items()
    }
