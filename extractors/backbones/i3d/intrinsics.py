"""The innermost steps of `kernels`, as Numba intrinsics.

Numba has neither bfloat16 nor vectors. An intrinsic is a Python function that runs at compile time
and writes LLVM instructions, here with `b`, a builder. They are portable but for the two that
bfloat16 needs. Numba's disk cache watches only kernels.py: after a change here, touch that file.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

from extractors.backbones.i3d.winograd import transforms

LANES = 16
BLOCK = 2 * LANES
"""Channels that are stored together."""
ROWS = 14
"""Tiles that are multiplied together: their sums fill 28 of AVX-512's 32 registers."""
STEP_WORDS = 4
"""The 4-byte words of each tile that one turn of the product's loop takes."""

# Callers do not pass an intrinsic's first parameter, as Numba's annotations would have them do.
intrinsic: Any = extending.intrinsic

_PREFETCH_BYTES = 2048
_BYTE, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_FLOATS, _WORDS, _HALVES = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), _I32, _I16))


def compiles_for(feature: str) -> bool:
    """Whether Numba may use one of LLVM's processor features, such as "avx512bf16"."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """A pointer to an element of a contiguous array. Unlike a slice, it counts no references."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        return b.gep(context.make_array(array)(context, b, arguments[0]).data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate


@intrinsic
def multiply(_: Any, tiles: Any, weight: Any, sums: Any, steps: Any) -> Any:
    """sums (ROWS, 32) = tiles (blocks, ROWS, 32) @ weight (steps × STEP_WORDS, 32)."""
    bits = tiles.dtype.bitwidth
    row_words = BLOCK * bits // 32
    # AVX2 and Neon have registers for the sums of three rows.
    rows_at_once = ROWS if compiles_for("avx512f") else 3

    def add_product(b: Any, total: Any, left: Any, right: Any) -> Any:
        if bits == 16:
            return _call(b, "x86.avx512bf16.dpbf16ps.512", _FLOATS, total, left, right)
        factors = b.bitcast(left, _FLOATS), b.bitcast(right, _FLOATS)
        return _call(b, f"fmuladd.v{LANES}f32", _FLOATS, *factors, total)

    def emit_rows(b: Any, rows: range, tiles: Any, weight: Any, sums: Any, steps: Any) -> None:
        places = product(rows, (0, LANES))
        totals = {place: cgutils.alloca_once_value(b, _FLOATS(None)) for place in places}
        with cgutils.for_range(b, steps) as loop:
            first = b.mul(loop.index, _I64(STEP_WORDS))
            left = _offset(b, tiles, b.udiv(first, _I64(row_words)), ROWS * row_words)
            left = _offset(b, left, b.urem(first, _I64(row_words)))
            right = _offset(b, weight, first, BLOCK)
            for word in range(STEP_WORDS):
                columns = {
                    lane: _load(b, right, _WORDS, word * BLOCK + lane) for lane in (0, LANES)
                }
                for lane in columns if rows.start == 0 else ():
                    _prefetch(b, _offset(b, right, _I64(word * BLOCK + lane)))
                for (row, lane), total in totals.items():
                    value = _broadcast(b, _load(b, left, _I32, row * row_words + word))
                    b.store(add_product(b, b.load(total), value, columns[lane]), total)
        for (row, lane), total in totals.items():
            _store(b, b.load(total), _offset(b, sums, _I64(row * BLOCK + lane)))

    def emit(b: Any, tiles: Any, weight: Any, sums: Any, steps: Any) -> None:
        tiles, weight = (b.bitcast(pointer, _I32.as_pointer()) for pointer in (tiles, weight))
        for row in range(0, ROWS, rows_at_once):
            emit_rows(b, range(ROWS)[row : row + rows_at_once], tiles, weight, sums, steps)

    return _procedure(emit, tiles, weight, sums, steps)


@intrinsic(prefer_literal=True)
def transform_input(
    _: Any, x: Any, sources: Any, tiles: Any, stride: Any, edge: Any, taps: Any
) -> Any:
    """Bᵀx, for 16 channels of one tile. Its positions are written `stride` apart."""
    matrix, bits = transforms(edge.literal_value, taps.literal_value).input, x.dtype.bitwidth

    def emit(b: Any, x: Any, sources: Any, tiles: Any, stride: Any, *_: Any) -> None:
        _transform(
            b,
            matrix,
            lambda index: _load_floats(b, _voxel(b, x, sources, _I64(index)), bits),
            lambda index, value: _store_floats(b, value, _offset(b, tiles, stride, index), bits),
        )

    return _procedure(emit, x, sources, tiles, stride, edge, taps)


@intrinsic(prefer_literal=True)
def transform_output(
    _: Any, sums: Any, targets: Any, out: Any, bias: Any, edge: Any, taps: Any
) -> Any:
    """ReLU(Aᵀsums + bias), for 16 channels of one tile."""
    matrix, bits = transforms(edge.literal_value, taps.literal_value).output, out.dtype.bitwidth

    def emit(b: Any, sums: Any, targets: Any, out: Any, bias: Any, *_: Any) -> None:
        def write(index: int, value: Any) -> None:
            value, zero = b.fadd(value, _load(b, bias, _FLOATS)), _FLOATS(None)
            value = b.select(b.fcmp_ordered(">", value, zero), value, zero)
            _store_floats(b, value, _voxel(b, out, targets, _I64(index)), bits)

        _transform(b, matrix, lambda index: _load(b, sums, _FLOATS, index * ROWS * BLOCK), write)

    return _procedure(emit, sums, targets, out, bias, edge, taps)


@intrinsic
def maximum(_: Any, x: Any, sources: Any, out: Any, count: Any) -> Any:
    """Of `count` voxels of one block. Floats that are not negative are ordered as their bits."""
    bits = x.dtype.bitwidth
    kind = ir.VectorType(ir.IntType(bits), BLOCK)

    def emit(b: Any, x: Any, sources: Any, out: Any, count: Any) -> None:
        best = cgutils.alloca_once_value(b, kind(None))
        with cgutils.for_range(b, count) as loop:
            voxel = _load(b, _voxel(b, x, sources, loop.index), kind)
            b.store(_call(b, f"umax.v{BLOCK}i{bits}", kind, b.load(best), voxel), best)
        _store(b, b.load(best), out)

    return _procedure(emit, x, sources, out, count)


def _transform(
    b: Any, matrix: np.ndarray, read: Callable[[int], Any], write: Callable[[int, Any], None]
) -> None:
    """Apply the matrix along each axis of a cube, a frame at a time to spare the registers."""

    def apply(values: Sequence[Any]) -> list[Any]:
        return [_weighted_sum(b, factors, values) for factors in matrix.tolist()]

    edge = matrix.shape[1]
    frames = []
    for lines in np.arange(edge**3).reshape(edge, edge, edge).tolist():
        rows = [apply([read(index) for index in line]) for line in lines]
        columns = [apply(column) for column in zip(*rows, strict=True)]
        frames.append([value for row in zip(*columns, strict=True) for value in row])
    for pixel, values in enumerate(zip(*frames, strict=True)):
        for frame, value in enumerate(apply(values)):
            write(frame * len(matrix) ** 2 + pixel, value)


def _weighted_sum(b: Any, factors: Sequence[float], values: Sequence[Any]) -> Any:
    # A factor of 1 comes first, where it costs nothing, and each other term is one instruction.
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    total, *others = (
        b.fmul(value, _FLOATS([factor] * LANES), flags=["contract"])
        for factor, value in terms
        if factor
    )
    for term in others:
        total = b.fadd(total, term, flags=["contract"])
    return total


def _procedure(emit: Callable[..., None], *kinds: Any) -> Any:
    """The signature and the body of an intrinsic that returns nothing."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emit(b, *arguments)
        return context.get_dummy_value()

    return types.void(*kinds), generate


def _call(b: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}"), values)


def _prefetch(b: Any, pointer: Any) -> None:
    ahead = _offset(b, b.bitcast(pointer, _BYTE.as_pointer()), _I64(_PREFETCH_BYTES))
    for_reading, into_every_level, as_data = _I32(0), _I32(3), _I32(1)
    _call(b, "prefetch.p0", ir.VoidType(), ahead, for_reading, into_every_level, as_data)


def _broadcast(b: Any, word: Any) -> Any:
    first = b.insert_element(_WORDS(None), word, _I32(0))
    return b.shuffle_vector(first, first, _WORDS(None))


def _offset(b: Any, pointer: Any, index: Any, stride: int = 1) -> Any:
    return b.gep(pointer, [b.mul(index, _I64(stride))])


def _voxel(b: Any, block: Any, table: Any, index: Any) -> Any:
    return _offset(b, block, b.zext(b.load(_offset(b, table, index)), _I64), BLOCK)


def _load(b: Any, pointer: Any, kind: Any, index: int = 0) -> Any:
    return b.load(b.bitcast(_offset(b, pointer, _I64(index)), kind.as_pointer()), align=2)


def _store(b: Any, value: Any, pointer: Any) -> None:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=2)


def _load_floats(b: Any, pointer: Any, bits: int) -> Any:
    if bits == 32:
        return _load(b, pointer, _FLOATS)
    widened = b.zext(_load(b, pointer, _HALVES), _WORDS)
    return b.bitcast(b.shl(widened, _WORDS([16] * LANES)), _FLOATS)


def _store_floats(b: Any, value: Any, pointer: Any, bits: int) -> None:
    if bits == 16:
        value = _call(b, "x86.avx512bf16.cvtneps2bf16.512", _HALVES, value)
    _store(b, value, pointer)
