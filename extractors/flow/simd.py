"""A vector of 16 floats for Numba, with arithmetic and unchecked loads and stores.

LLVM's loop vectoriser gives up on stencils that update in place, and prefers half-width
registers. Explicit vectors leave it no choice. They are plain LLVM IR, which it maps onto one
AVX-512 register, two of AVX2 or four of Neon.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16
Vector = Any
"""For annotations: the type exists only inside compiled code."""

# Callers leave out an intrinsic's first parameter, which Numba's own annotations do not allow for.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FLAGS = ("contract", "nnan", "nsz")


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def _vectors(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> list[Any]:
    """The arguments, with each number repeated across a vector."""

    def widen(value: Any, numba_type: Any) -> Any:
        if numba_type == _VECTOR:
            return value
        number = context.cast(builder, value, numba_type, types.float32)
        first = builder.insert_element(ir.Constant(_FLOATS, None), number, _INT(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return [widen(*argument) for argument in zip(values, signature.args, strict=True)]


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature, values))

    return generate


def _llvm(name: str, result: Any = _FLOATS) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
        return builder.call(function, values, fastmath=(*_FLAGS, "reassoc"))

    return emit


def _define_operator(instruction: str, *operations: Any) -> None:
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return _VECTOR(*arguments) if _VECTOR in arguments else None

    generate = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))
    for operation in operations:
        infer_global(operation)(Template)
        for operands in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
            lower_builtin(operation, *operands)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return _VECTOR(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return _VECTOR(), _lanewise(lambda builder: ir.Constant(_FLOATS, list(range(LANES))))


def _estimated(instruction: str, estimate: Callable[..., Any], exact: Callable[..., Any]) -> Any:
    """From AVX-512's 14-bit estimate, as its divider is slow. Others' estimates are too coarse."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        if "+avx512f" not in features.split(","):
            return exact(builder, *values)
        emit = _llvm(f"x86.avx512.{instruction}.ps.512")
        return estimate(builder, *values, emit(builder, *values, *values, ir.IntType(LANES)(-1)))

    return generate


@intrinsic
def reciprocal(typing: Any, vector: Any) -> Any:
    return _VECTOR(vector), _estimated(
        "rcp14",
        estimate=lambda builder, value, inverse: inverse,
        exact=lambda builder, value: builder.fdiv(_FLOATS([1] * LANES), value),
    )


@intrinsic
def sqrt(typing: Any, positive: Any) -> Any:
    return _VECTOR(positive), _estimated(
        "rsqrt14",
        estimate=lambda builder, value, inverse: builder.fmul(value, inverse),
        exact=_llvm("sqrt.v16f32"),
    )


@intrinsic
def floor(typing: Any, vector: Any) -> Any:
    return _VECTOR(vector), _lanewise(_llvm("floor.v16f32"))


@intrinsic
def clamp(typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`, so a clamped coordinate is always safe to read at."""

    def emit(builder: Any, vector: Any, low: Any, high: Any) -> Any:
        raised = builder.select(builder.fcmp_ordered(">", vector, low), vector, low)
        return builder.select(builder.fcmp_ordered("<", raised, high), raised, high)

    return _VECTOR(vector, low, high), _lanewise(emit)


@intrinsic
def equal(typing: Any, first: Any, second: Any) -> Any:
    """1 in the lanes that are equal, and 0 in the others."""

    def emit(builder: Any, first: Any, second: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered("==", first, second), _FLOATS)

    return _VECTOR(first, second), _lanewise(emit)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    add_up = _llvm("vector.reduce.fadd.v16f32", _FLOAT)
    return types.float32(vector), _lanewise(lambda builder, v: add_up(builder, _FLOAT(0), v))


@intrinsic
def left_neighbours(typing: Any, previous: Any, vector: Any) -> Any:
    lanes = range(LANES - 1, 2 * LANES - 1)
    return _VECTOR(previous, vector), _lanewise(partial(_shuffle, lanes=lanes))


@intrinsic
def right_neighbours(typing: Any, vector: Any, following: Any) -> Any:
    lanes = range(1, LANES + 1)
    return _VECTOR(vector, following), _lanewise(partial(_shuffle, lanes=lanes))


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    """A pointer to the first element. Unlike an array, it is passed with no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


def _run_at(builder: Any, pointer: Any, index: Any, length: int) -> Any:
    run = ir.VectorType(_FLOAT, length)
    return builder.bitcast(builder.gep(pointer, [index]), run.as_pointer())


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_run_at(builder, values[0], values[1], LANES), align=4)

    return _VECTOR(pointer, types.intp), generate


@intrinsic
def store(typing: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _run_at(builder, values[0], values[1], LANES), align=4)

    return types.void(pointer, types.intp, _VECTOR), generate


@intrinsic
def load_fours(typing: Any, pointer: Any, start: Any, offsets: Any) -> Any:
    """Four vectors, the k-th of which holds pointer[start + offsets + k].

    Sixteen short loads and a transposition cost far less than four gather instructions.
    `offsets` points to 16 int32.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin = builder.gep(values[0], [values[1]])

        def join(lanes: Sequence[int]) -> Any:
            if len(lanes) == 1:
                offset = builder.load(builder.gep(values[2], [_INT(lanes[0])]))
                return builder.load(_run_at(builder, origin, offset, 4), align=4)
            half = len(lanes) // 2
            return _shuffle(builder, join(lanes[:half]), join(lanes[half:]), range(4 * len(lanes)))

        def weave(first: Any, second: Any, pattern: Sequence[int]) -> Any:
            lanes = [group + lane for group in range(0, LANES, 4) for lane in pattern]
            return _shuffle(builder, first, second, lanes)

        a, b, c, d = (join(range(first, LANES, 4)) for first in range(4))
        fours = []
        for k in 0, 2:
            singles = (k, LANES + k, k + 1, LANES + k + 1)
            ab, cd = weave(a, b, singles), weave(c, d, singles)
            fours += [weave(ab, cd, (j, j + 1, LANES + j, LANES + j + 1)) for j in (0, 2)]
        return context.make_tuple(builder, signature.return_type, fours)

    return types.UniTuple(_VECTOR, 4)(pointer, types.intp, offsets), generate


@intrinsic
def offsets_of(typing: Any, rows: Any, columns: Any, stride: Any) -> Any:
    """rows · stride + columns as 16 int32 on the stack, valid until this line runs again."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _vectors(context, builder, signature, values)
        rows, columns, stride = (builder.fptosi(vector, _INTS) for vector in vectors)
        slot = cgutils.alloca_once(builder, _INTS)
        builder.store(builder.add(builder.mul(rows, stride), columns), slot)
        return builder.bitcast(slot, _INT.as_pointer())

    return types.CPointer(types.int32)(rows, columns, stride), generate


@intrinsic
def consecutive(typing: Any, offsets: Any) -> Any:
    """Whether each of 16 offsets is one more than the last."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.load(builder.bitcast(values[0], _INTS.as_pointer()), align=4)
        run = builder.add(_shuffle(builder, lanes, lanes, [0] * LANES), _INTS(list(range(LANES))))
        differing = builder.bitcast(builder.icmp_signed("!=", lanes, run), ir.IntType(LANES))
        return builder.icmp_signed("==", differing, differing.type(0))

    return types.boolean(offsets), generate
