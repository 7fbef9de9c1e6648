"""The steps that cost torch more to set up than to do, compiled for the processor at hand.

Numba does not vectorise across so few channels by itself, so the vectors are spelt out, and LLVM
splits them to suit. Only `scatter` checks its bounds: the rest go by the address book. It is one
file since Numba's cache notices changes to no other.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray
from torch import Tensor

from floodscout_core import compiling

LANES = 16
EVERY_CELL = np.empty(0, bool)
_CELLS_AT_ONCE, _LINE_BYTES = 16, 64
_FLOATS, _WORDS, _HALVES = (
    ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.IntType(32), ir.IntType(16))
)
Tail = tuple[bool, float, float, float, float]
"""Whether x multiplies clamp(slope * x + offset, low, high), and those four."""
NO_TAIL: Tail = (False, 1.0, 0.0, -math.inf, math.inf)
TAILS: dict[str | None, Tail] = {
    "relu": (False, 1.0, 0.0, 0.0, math.inf),
    "hardtanh": (False, 1.0, 0.0, 0.0, 6.0),
    "hardswish": (True, 1 / 6, 0.5, 0.0, 1.0),
}


def suits(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in (torch.float32, torch.bfloat16)


def flat(x: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, so its bits pass as int16."""
    return (x.view(torch.int16) if x.dtype is torch.bfloat16 else x).numpy().reshape(-1)


class _Lanes(types.Type):
    """Sixteen float32 values in registers."""


_VECTOR = _Lanes("lanes")
_instruction: Callable[[Any], Callable[..., Any]] = intrinsic


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = _FLOATS if kind.dtype == types.float32 else _HALVES
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@_instruction
def _load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *arguments), align=2)
        if array.dtype == types.float32:
            return loaded
        return builder.bitcast(builder.shl(builder.zext(loaded, _WORDS), _WORDS(16)), _FLOATS)

    return _VECTOR(array, types.intp), build


@_instruction
def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[2]
        if array.dtype != types.float32:  # to the nearest bfloat16, ties to even
            bits = builder.bitcast(value, _WORDS)
            odd = builder.and_(builder.lshr(bits, _WORDS(16)), _WORDS(1))
            rounded = builder.add(bits, builder.add(odd, _WORDS(0x7FFF)))
            value = builder.trunc(builder.lshr(rounded, _WORDS(16)), _HALVES)
        builder.store(value, _address(context, builder, array, *arguments[:2]), align=2)

    return types.none(array, types.intp, _VECTOR), build


@_instruction
def _spread(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _WORDS(None))

    return _VECTOR(types.float32), build


@_instruction
def _multiply_add(_: Any, first: Any, second: Any, term: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), build


@_instruction
def _clamp(_: Any, lanes: Any, low: Any, high: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        for beyond, bound in zip("<>", arguments[1:], strict=True):
            value = builder.select(builder.fcmp_ordered(beyond, value, bound), bound, value)
        return value

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), build


@_instruction
def _copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into = _address(context, builder, target, *arguments[:2])
        out_of = _address(context, builder, source, *arguments[2:4])
        cgutils.raw_memcpy(builder, into, out_of, arguments[4], target.dtype.bitwidth // 8)

    return types.none(target, types.intp, source, types.intp, types.intp), build


@_instruction
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(_address(context, builder, array, *arguments), pointer)
        to_read, second_level, data = word(0), word(2), word(1)
        builder.call(prefetch, [address, to_read, second_level, data])

    return types.none(array, types.intp), build


@compiling.kernel
def scatter(x: NDArray[Any], places: NDArray[np.intp], rows: NDArray[Any]) -> None:
    """Equal runs of `x` go to these places in `rows`, which count in such runs."""
    run = len(x) // len(places)
    for index in range(len(places)):
        if not 0 <= places[index] < len(rows) // run:
            raise IndexError("a feature map does not fit its cache")
        _copy(rows, places[index] * run, x, index * run, run)


@compiling.kernel
def gather(rows: NDArray[Any], addresses: NDArray[np.int32], out: NDArray[Any]) -> None:
    """Cells that follow one another in the cache are copied together."""
    channels, first = len(out) // len(addresses), 0
    for end in range(1, len(addresses) + 1):
        if end == len(addresses) or addresses[end] != addresses[end - 1] + 1:
            count = (end - first) * channels
            _copy(out, first * channels, rows, addresses[first] * channels, count)
            first = end


@compiling.kernel
def pool(
    x: NDArray[Any],
    cover: NDArray[np.bool_],
    slots: NDArray[np.intp],
    sums: NDArray[np.float32],
    counts: NDArray[np.intp],
) -> NDArray[np.float32]:
    """Put the sum of each tile's cells in its slot, and return the mean over all slots' cells.

    `cover` picks the cells, or is empty for all of them. `counts` are each slot's picked cells.
    """
    channels, one = len(sums) // len(counts), _spread(1.0)
    cells, mean = len(x) // channels // len(slots), np.empty(channels, np.float32)
    chunk = max(_CELLS_AT_ONCE, int(math.sqrt(cells)))  # one running sum would round off
    for tile in range(len(slots)):
        total = sums[slots[tile] * channels :][:channels]
        total[:] = 0
        for start in range(tile * cells, (tile + 1) * cells, chunk):
            # The last block overlaps the one before it, and so is read before that is written.
            last = _load(total, channels - LANES)
            for block in range(0, channels, LANES):
                first, lanes = min(block, channels - LANES), _spread(0.0)
                for cell in range(start, min(start + chunk, (tile + 1) * cells)):
                    if not len(cover) or cover[np.uintp(cell)]:
                        lanes = _multiply_add(_load(x, cell * channels + first), one, lanes)
                before = last if first == channels - LANES else _load(total, first)
                _store(total, first, _multiply_add(lanes, one, before))
    share = _spread(1 / max(1, counts.sum()))
    for block in range(0, channels, LANES):
        first, lanes = min(block, channels - LANES), _spread(0.0)
        for slot in range(len(counts)):
            if counts[slot]:
                lanes = _multiply_add(_load(sums, slot * channels + first), share, lanes)
        _store(mean, first, lanes)
    return mean


@njit(inline="always")
def _activate(total: Any, tail: Tail) -> Any:
    gates, slope, offset, low, high = tail
    scaled = _multiply_add(total, _spread(slope), _spread(offset))
    clamped = _clamp(scaled, _spread(low), _spread(high))
    return _multiply_add(clamped, total, _spread(0.0)) if gates else clamped


@njit
def _fetch_halo(rows: NDArray[Any], window: NDArray[np.int32], channels: int, depth: int) -> None:
    """Idle neighbours are cold in memory, and too scattered for the processor to foresee."""
    for row in range(len(window)):
        for column in range(len(window)):
            if min(row, column) < depth or max(row, column) >= len(window) - depth:
                for first in range(0, channels, _LINE_BYTES // rows.itemsize):
                    _prefetch(rows, window[row, column] * channels + first)


@njit
def _tap(rows: Any, addresses: Any, cell: int, channels: int, first: int) -> Any:
    return _load(rows, addresses[np.uintp(cell)] * channels + first)


@compiling.kernel
def depthwise(
    rows: NDArray[Any],
    windows: NDArray[np.int32],
    weights: NDArray[np.float32],
    bias: NDArray[np.float32],
    out: NDArray[Any],
    geometry: tuple[tuple[int, ...], tuple[int, ...]],
    tail: Tail,
) -> None:
    """Computes squares of four outputs, so their count along a tile's side must be even.

    The kernel's side and stride are the lengths of two tuples. That makes them constants, so the
    loops unroll and the four outputs share their loads.
    """
    side, stride = len(geometry[0]), len(geometry[1])
    channels, pitch, addresses = len(bias), windows.shape[2], windows.reshape(-1)
    cells, down = (pitch - side) // stride + 1, stride * pitch
    for tile in range(len(windows)):
        _fetch_halo(rows, windows[tile], channels, side // 2)
        for top in range(0, cells, 2):
            for left in range(0, cells, 2):
                corner = (tile * pitch + top * stride) * pitch + left * stride
                for block in range(0, channels, LANES):
                    first = min(block, channels - LANES)  # the last block overlaps the one before
                    a = b = c = d = _load(bias, first)
                    for row in range(side):
                        for column in range(side):
                            weight = _load(weights, (row * side + column) * channels + first)
                            at = corner + row * pitch + column
                            tap = _tap(rows, addresses, at, channels, first)
                            a = _multiply_add(tap, weight, a)
                            tap = _tap(rows, addresses, at + stride, channels, first)
                            b = _multiply_add(tap, weight, b)
                            tap = _tap(rows, addresses, at + down, channels, first)
                            c = _multiply_add(tap, weight, c)
                            tap = _tap(rows, addresses, at + down + stride, channels, first)
                            d = _multiply_add(tap, weight, d)
                    place = ((tile * cells + top) * cells + left) * channels + first
                    _store(out, place, _activate(a, tail))
                    _store(out, place + channels, _activate(b, tail))
                    _store(out, place + cells * channels, _activate(c, tail))
                    _store(out, place + (cells + 1) * channels, _activate(d, tail))
