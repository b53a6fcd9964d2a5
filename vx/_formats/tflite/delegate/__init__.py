"""The live delegate: TFLite's interpreter hands vx the nodes that it can convert."""

import importlib.util

from vx._context import Context
from vx._core.errors import UnsupportedError
from vx._formats.tflite.delegate.report import Ledger, Report


class Delegate:
    """Goes into the `experimental_delegates` of any number of interpreters."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ledger = Ledger()

    @property
    def report(self) -> Report:
        """Where the nodes run, in the interpreter that was last given this delegate."""
        return self._ledger.report()

    def _get_native_delegate_pointer(self) -> int:
        """TFLite's Python `Interpreter` calls this once, as it is made."""
        from vx._formats.tflite.delegate.callbacks import (
            create_native,  # keeps cffi out of `import vx`
        )

        self._ledger = ledger = Ledger()
        return create_native(self._context, ledger)

    def __repr__(self) -> str:
        return f"Delegate({self._context!r})"


def delegate(
    backend: str | None = None, target: str | None = None, *, context: Context | None = None
) -> Delegate:
    """A delegate for `Interpreter(..., experimental_delegates=[...])`.

    `backend` and `target` are those of `Context`; pass a `context` in their place for its
    other settings.
    """
    if context and (backend or target):
        raise TypeError("pass either a context, or a backend and a target")
    return Delegate(context or Context(backend, target))


def library_path() -> str:
    """The library that TFLite's `load_delegate` takes in place of `libvx_delegate.so`."""
    spec = importlib.util.find_spec(f"{__name__}._shim")
    if not (spec and spec.origin):
        raise UnsupportedError(
            "vx was installed without its delegate library; install a C compiler and Python's "
            "headers and reinstall vx, or use vx.tflite.delegate(), which needs neither"
        )
    return spec.origin
