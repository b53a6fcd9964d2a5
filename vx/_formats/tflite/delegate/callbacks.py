"""The functions that TFLite calls. No exception leaves them, and they are never freed."""

import ctypes
import functools
import itertools
import logging
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vx._context import Context
from vx._core.errors import Error
from vx._formats.tflite.delegate import abi
from vx._formats.tflite.delegate.abi import address_of, ffi, items
from vx._formats.tflite.delegate.live import LiveSubgraph
from vx._formats.tflite.delegate.partition import Partition
from vx._formats.tflite.delegate.report import Ledger, Placement, Report
from vx._formats.tflite.delegate.selection import Selection, Verdict
from vx._formats.tflite.model import SourceTensor

Kept = TypeVar("Kept")

LOG = logging.getLogger("vx.tflite")


@dataclass(frozen=True, slots=True)
class _Native:
    struct: Any
    context: Context
    ledger: weakref.ref[Ledger]
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """By the subgraph's address, which a later interpreter may come to have."""


@dataclass
class _Offer:
    """A subgraph while TFLite cuts it into partitions."""

    selection: Selection
    context: Context
    partitions: list[tuple[int, ...]] = field(default_factory=list)
    folded: dict[int, SourceTensor] = field(default_factory=dict)


# TFLite never says when it is done with a delegate's struct, so these small records stay.
_natives: dict[int, _Native] = {}
_offers: dict[int, _Offer] = {}
_partitions: dict[int, Partition] = {}
_keys = itertools.count(1)


def create_native(context: Context, ledger: Ledger) -> int:
    """The address of a new `TfLiteDelegate`, which records in `ledger` for as long as it lives."""
    struct = _immortal(ffi.new("TfLiteDelegate *"))
    struct.Prepare = _claim_nodes
    # Without this flag, TFLite rejects a whole model for one tensor that is sized at run time.
    struct.flags = abi.ALLOW_DYNAMIC_TENSORS
    _natives[address_of(struct)] = _Native(struct, context, weakref.ref(ledger))
    return address_of(struct)


def _immortal(kept: Kept) -> Kept:
    """An interpreter may outlive this module, as Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
    return kept


def _callback(signature: str, failure: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a C function that hands any exception to the interpreter, and returns `failure`."""

    def wrap(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def guarded(tflite: Any, *arguments: Any) -> Any:
            try:
                return function(tflite, *arguments)
            except BaseException as error:  # noqa: BLE001
                kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
                message = f"vx: {kind}{error}\n".encode(errors="replace")
                tflite.ReportError(tflite, b"%s", ffi.new("char[]", message))
                return failure

        return _immortal(ffi.callback(signature, guarded, error=failure))

    return wrap


@_callback("int(TfLiteContext *, TfLiteDelegate *)", abi.ERROR)
def _claim_nodes(tflite: Any, struct: Any) -> int:
    native, address = _natives[address_of(struct)], address_of(tflite)
    live = LiveSubgraph(tflite)
    earlier = native.verdicts.get(address) if live.has_met(struct) else None
    selection = Selection(live, native.context, earlier)
    native.verdicts[address] = Verdict(tuple(selection.taken), selection.reasons)
    offer = _offers[address] = _Offer(selection, native.context)
    try:
        nodes = abi.int_array(list(selection.taken))
        status = tflite.ReplaceNodeSubsetsWithDelegateKernels(tflite, _KERNEL[0], nodes, struct)
    finally:
        del _offers[address]
    abi.check(status, "ReplaceNodeSubsetsWithDelegateKernels")
    if sum(map(len, offer.partitions)) != len(selection.taken):
        return abi.ERROR  # `_create` has reported why
    _record(offer, native.ledger() or Ledger(), address)
    return abi.OK


def _record(offer: _Offer, ledger: Ledger, address: int) -> None:
    subgraph, reasons = ledger.number(address), offer.selection.reasons
    partition = {node: number for number, nodes in enumerate(offer.partitions) for node in nodes}
    nodes = tuple(
        Placement(subgraph, op.index, op.name, partition.get(op.index), reasons.get(op.index, ""))
        for op in offer.selection.ops
    )
    ledger.record(address, nodes)
    LOG.info("%s", Report(nodes))


@_callback("void *(TfLiteContext *, void *, size_t)", ffi.NULL)
def _create(tflite: Any, buffer: Any, _length: int) -> Any:
    offer, params = _offers[address_of(tflite)], ffi.cast("TfLiteDelegateParams *", buffer)
    nodes, key = items(params.nodes_to_replace), next(_keys)
    ops = [offer.selection.taken[node] for node in nodes]
    outputs = items(params.output_tensors)
    _partitions[key] = Partition(LiveSubgraph(tflite), ops, outputs, offer.folded, offer.context)
    offer.partitions.append(nodes)
    return ffi.cast("void *", key)


@_callback("int(TfLiteContext *, TfLiteNode *)", abi.ERROR)
def _prepare(_tflite: Any, node: Any) -> int:
    _partitions[address_of(node.user_data)].prepare()
    return abi.OK


@_callback("int(TfLiteContext *, TfLiteNode *)", abi.ERROR)
def _invoke(_tflite: Any, node: Any) -> int:
    _partitions[address_of(node.user_data)].invoke()
    return abi.OK


def _free(_tflite: Any, key: Any, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
    """Not guarded: by now the interpreter's error reporter may be gone, and so may our globals."""
    if key and not finalizing():
        _partitions.pop(address_of(key)).close()


_KERNEL = ffi.new(
    "TfLiteRegistration *",
    {
        "init": _create,
        "free": _immortal(ffi.callback("void(TfLiteContext *, void *)", _free)),
        "prepare": _prepare,
        "invoke": _invoke,
        "custom_name": _immortal(ffi.new("char[]", b"vx")),
        "version": 1,
    },
)
