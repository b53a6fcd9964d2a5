"""What `shim.c` calls when `load_delegate` opens it. The options are the vendor delegate's."""

from collections.abc import Mapping

from vx._context import Context
from vx._core.errors import UnsupportedError
from vx._formats.tflite.delegate.abi import ffi, text
from vx._formats.tflite.delegate.callbacks import LOG, create_native
from vx._formats.tflite.delegate.report import Ledger

_OPTIONS = (
    "backend",
    "target",
    "device_id",
    "allowed_cache_mode",
    "cache_file_path",
    # The vendor's delegate parses these four, and does nothing with them.
    "allowed_builtin_code",
    "error_during_init",
    "error_during_prepare",
    "error_during_invoke",
)


def create(keys: int, values: int, count: int) -> int:
    """From the addresses of two arrays of C strings to the address of a `TfLiteDelegate`."""
    names, settings = ffi.cast("char **", keys), ffi.cast("char **", values)
    options = {text(names[index]): text(settings[index]) for index in range(count)}
    return create_native(_context_for(options), Ledger())


def _context_for(options: Mapping[str, str]) -> Context:
    for name in options:
        if name not in _OPTIONS:
            LOG.warning("the option %r has no effect; vx knows %s", name, ", ".join(_OPTIONS))
    if options.get("device_id", "0") != "0":
        raise UnsupportedError(
            f"device_id is {options['device_id']!r}, but vx uses only the first NPU; pass 0"
        )
    if options.get("allowed_cache_mode", "").lower() in ("true", "1"):
        LOG.warning(
            "allowed_cache_mode and cache_file_path have no effect: vx caches compiled graphs "
            "by itself, in the folder that VX_CACHE_DIR names"
        )
    return Context(options.get("backend"), options.get("target"))
