"""Vectors of 16 float32 lanes for Numba.

Numba's own vectoriser gives up on loops that touch many arrays. With explicit vectors, LLVM emits
whatever the processor has (AVX-512, AVX2, NEON), and the speed does not hang on a heuristic.
Arithmetic operators work on vectors, and mix with scalars. Nothing here checks bounds.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array

LANES = 16
Vector = Any

# Kernels allocate nothing, so they do without reference counts, which cost more than a small loop.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
inline = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x16")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    return builder.shuffle_vector(value, value, order)


def _repeat(builder: Any, scalar: Any, width: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT(0)), [0] * width)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lanewise(emit: Callable[..., Any], result: Any = _vector) -> Any:
    """An intrinsic that applies `emit(builder, *vectors)`, with scalars repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == _vector
            else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    def unary(typing: Any, a: Any) -> Any:
        return result(a), generate

    def binary(typing: Any, a: Any, b: Any) -> Any:
        return result(a, b), generate

    return intrinsic(unary if emit.__code__.co_argcount == 2 else binary)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _total(builder: Any, a: Any) -> Any:
    for half in (8, 4, 2, 1):
        low, high = list(range(half)), list(range(half, 2 * half))
        a = builder.fadd(_shuffle(builder, a, low), _shuffle(builder, a, high))
    return builder.extract_element(a, _INT(0))


def _fold(builder: Any, a: Any) -> Any:
    evens = [2 * lane % LANES for lane in range(LANES)]
    return builder.fadd(_shuffle(builder, a, evens), _shuffle(builder, a, [i + 1 for i in evens]))


splat = _lanewise(lambda builder, a: a)
minimum = _lanewise(_minimum)
maximum = _lanewise(_maximum)
sqrt = _lanewise(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _FLOATS, a))
absolute = _lanewise(lambda builder, a: _call(builder, "llvm.fabs.v16f32", _FLOATS, a))
above = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _FLOATS))
total = _lanewise(_total, types.float32)
fold = _lanewise(_fold)  # sums of neighbouring lanes, in the lower half
# 1 in the first `count` lanes, 0 in the rest
first_lanes = _lanewise(
    lambda builder, count: builder.uitofp(
        builder.fcmp_ordered(">", count, _FLOATS([float(lane) for lane in range(LANES)])), _FLOATS
    )
)


def _define_operator(instruction: str, *operators: Any) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if _vector in (a, b) else None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True, "_nrt": False})(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of `array[index]`, from the first two arguments of an intrinsic."""
    kind, index_kind = signature.args[:2]
    index, kinds = [values[1]], [index_kind]
    if isinstance(index_kind, types.BaseTuple):
        index, kinds = cgutils.unpack_tuple(builder, values[1]), list(index_kind)
    index = [context.cast(builder, *pair, types.intp) for pair in zip(index, kinds, strict=True)]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _read(builder: Any, address: Any, dtype: Any, stride: int = 1, phase: int = 0) -> Any:
    run = ir.VectorType(address.type.pointee, LANES * stride)
    value = builder.load(builder.bitcast(address, run.as_pointer()), align=1)
    value = _shuffle(builder, value, [lane * stride + phase for lane in range(LANES)])
    if dtype == types.float32:
        return value
    return (builder.sitofp if dtype.signed else builder.uitofp)(value, _FLOATS)


def _narrow(builder: Any, value: Any, dtype: Any) -> Any:
    """int16 rounds to even and saturates; uint8 truncates a value that is in range."""
    if dtype == types.float32:
        return value
    if dtype == types.int16:
        most, least = (_FLOATS([bound] * LANES) for bound in (32767.0, -32767.0))
        value = _maximum(builder, _minimum(builder, value, most), least)
        value = _call(builder, "llvm.rint.v16f32", _FLOATS, value)
    whole = builder.fptosi(value, ir.VectorType(_INT, LANES))
    return builder.trunc(whole, ir.VectorType(ir.IntType(dtype.bitwidth), LANES))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 16 elements from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(builder, _address(context, builder, signature, values), array.dtype)

    return _vector(array, index), generate


def strided_loader(stride: int) -> Any:
    """An intrinsic that reads 16·stride elements from `array[index]` on, as `stride` vectors."""

    def load_strided(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature, values)
            phases = [_read(builder, address, array.dtype, stride, i) for i in range(stride)]
            return context.make_tuple(builder, signature.return_type, phases)

        return types.UniTuple(_vector, stride)(array, index), generate

    return intrinsic(load_strided)


def storer(lanes: int) -> Any:
    """An intrinsic that writes the first `lanes` lanes of a vector from `array[index]` on."""

    def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            run = _shuffle(builder, _narrow(builder, values[2], array.dtype), list(range(lanes)))
            address = _address(context, builder, signature, values)
            builder.store(run, builder.bitcast(address, run.type.as_pointer()), align=1)

        return types.void(array, index, value), generate

    return intrinsic(store)


store = storer(LANES)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, index), generate


def _stack_array(*sizes: Any) -> Any:
    if not all(isinstance(size, types.IntegerLiteral) for size in sizes):
        return None
    kind = types.Array(types.float32, len(sizes), "C")
    shape = [size.literal_value for size in sizes]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.FloatType(), math.prod(shape))
            memory.align = 64
        array = context.make_array(kind)(context, builder)
        whole = functools.partial(context.get_constant, types.intp)
        strides = [whole(4 * math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        populate_array(array, memory, list(map(whole, shape)), strides, whole(4), None)
        return array._getvalue()

    return kind(*sizes), generate


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any) -> Any:
    """An uninitialised float32 array of constant size on the caller's stack."""
    return _stack_array(size)


@intrinsic(prefer_literal=True)
def scratch_rows(typing: Any, rows: Any, size: Any) -> Any:
    return _stack_array(rows, size)
