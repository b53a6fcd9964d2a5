"""Read and write ovxlib's structs by field name, with no headers at hand."""

import json
from collections.abc import Mapping
from importlib import resources
from typing import Any, Self

import cffi

from vx._core.errors import DriverError, GraphError, UnsupportedError

ffi: Any = cffi.FFI()


class Layout:
    """Where each field lies, and what each enumerator is, in one version of ovxlib."""

    def __init__(self, version: str, table: Mapping[str, Any]) -> None:
        self.version = version
        self.sizes: Mapping[str, int] = table["sizes"]
        self._constants: Mapping[str, int] = table["constants"]
        self._fields: Mapping[str, str] = table["fields"]

    @classmethod
    def for_version(cls, version: str) -> Self:
        files = resources.files("vx.ffi.layouts").iterdir()
        known = {f.name.removesuffix(".json"): f for f in files if f.name.endswith(".json")}
        if version not in known:
            raise DriverError(
                f"vx has no struct layout for ovxlib {version}, only for "
                f"{', '.join(sorted(known))}; use a driver of one of those versions"
            )
        return cls(version, json.loads(known[version].read_bytes()))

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
            field = self._locate(struct, f"{prefix}.{name}")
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
