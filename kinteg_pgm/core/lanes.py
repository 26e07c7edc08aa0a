"""What kernels can do with a vector of 64 lanes, such as one for each of 64 chains.

They use it like a scalar, with operators and the functions below. A scalar beside a
vector is converted to its type and repeated. A primitive's arguments are those of the
lambda above it, and its body runs while a kernel is compiled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .runtime import subroutine
from .simd import (
    CACHE_LINE,
    INDEX,
    LANES,
    Call,
    Lanes,
    common_type,
    has_feature,
    index_vector,
    intrinsic,
    join,
    permute,
    permute_quarter,
    primitive,
    split,
)

SHORT = 16  # the floats in one AVX-512 register, which is what `lookup` reaches

_HALF = SHORT // 2  # those in one AVX2 register
_QUARTER = SHORT // 4
_MOST_LOOKUPS = 4  # more than these are slower than one gather


def aligned(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no register straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    first = -raw.ctypes.data % CACHE_LINE
    return raw[first : first + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: type) -> np.ndarray:
    copy = aligned(array.shape, dtype)
    copy[:] = array
    return copy


# Making and converting


def _converted(call: Call, instruction: Callable[[Any, Any], Any]) -> Any:
    if isinstance(call.types[0], Lanes):
        return instruction(call.values[0], call.llvm(call.result))
    return call.vector(0, call.result)


@primitive(lambda value: Lanes(types.float32))
def floats(call: Call) -> Any:
    """A scalar in every lane, or integer lanes converted."""
    return _converted(call, call.builder.sitofp)


@primitive(lambda value: Lanes(types.int32))
def integers(call: Call) -> Any:
    """A scalar in every lane, or float lanes truncated."""
    return _converted(call, call.builder.fptosi)


@primitive(lambda value: Lanes(types.float64))
def doubles(call: Call) -> Any:
    """A scalar in every lane, or float lanes widened, for long sums."""
    return _converted(call, call.builder.fpext)


@primitive(lambda value: Lanes(types.float32))
def narrowed(call: Call) -> Any:
    """Double lanes as floats."""
    return _converted(call, call.builder.fptrunc)


@primitive(lambda: Lanes(types.int32))
def lane_numbers(call: Call) -> Any:
    return index_vector(range(LANES))


@primitive(lambda value: types.UniTuple(Lanes(value.dtype, SHORT), LANES // SHORT))
def shorts(call: Call) -> Any:
    """A vector in pieces. A long formula on one at a time stays in AVX2's registers."""
    pieces = split(call.builder, call.values[0], SHORT)
    return call.context.make_tuple(call.builder, call.result, pieces)


@primitive(lambda pieces: Lanes(pieces.dtype.dtype))
def joined(call: Call) -> Any:
    """The reverse of `shorts`."""
    return join(call.builder, cgutils.unpack_tuple(call.builder, call.values[0]))


# Reading and writing arrays, which are taken as flat


def _in_registers(dtype: Any) -> Any:
    """States are stored in 16 bits, but all integers are computed with in 32."""
    return dtype if isinstance(dtype, types.Float) else types.int32


@primitive(lambda array, offset: Lanes(_in_registers(array.dtype)))
def load(call: Call) -> Any:
    stored = Lanes(call.types[0].dtype)
    value = call.load(stored)
    if stored == call.result:
        return value
    return call.builder.zext(value, call.llvm(call.result))


@primitive(lambda array, offset: Lanes(array.dtype, SHORT))
def load_short(call: Call) -> Any:
    return call.load(call.result)


def _type_of_store(array: Any, offset: Any, value: Any) -> Any:
    return types.none if value.dtype == _in_registers(array.dtype) else None


@primitive(_type_of_store)
def store(call: Call) -> Any:
    array, _, lanes = call.types
    stored = call.llvm(lanes.with_dtype(array.dtype))
    value = call.builder.trunc(call.values[2], stored)
    pointer = call.address(call.scalar(1, types.intp), stored)
    call.builder.store(value, pointer, align=1)
    return call.context.get_dummy_value()


def _looked_up(call: Call, reach: int) -> Any:
    builder = call.builder
    table, indices = call.values
    if has_feature("avx512f"):
        parts = split(builder, indices, SHORT)
        return join(builder, [permute(builder, table, part) for part in parts])

    # Otherwise a permutation reaches half of the table, so each half needs its own.
    lower, upper = split(builder, table, _HALF)
    in_lower = permute if reach > _QUARTER else permute_quarter
    in_upper = permute if reach > _HALF + _QUARTER else permute_quarter
    found = []
    for part in split(builder, indices, _HALF):
        entries = in_lower(builder, lower, part)
        if reach > _HALF:
            is_upper = builder.icmp_signed(">=", part, index_vector([_HALF] * _HALF))
            entries = builder.select(is_upper, in_upper(builder, upper, part), entries)
        found.append(entries)
    return join(builder, found)


@primitive(lambda table, indices: Lanes(table.dtype))
def _lookup_in_quarter(call: Call) -> Any:
    return _looked_up(call, _QUARTER)


@primitive(lambda table, indices: Lanes(table.dtype))
def _lookup_in_half(call: Call) -> Any:
    return _looked_up(call, _HALF)


@primitive(lambda table, indices: Lanes(table.dtype))
def _lookup_in_three_quarters(call: Call) -> Any:
    return _looked_up(call, _HALF + _QUARTER)


@primitive(lambda table, indices: Lanes(table.dtype))
def _lookup_in_whole(call: Call) -> Any:
    return _looked_up(call, SHORT)


@subroutine
def lookup(table: Any, size: int, indices: Any) -> Any:
    """`table[indices]` for a short vector. Lanes outside its `size` get any entry."""
    if size <= _QUARTER:
        return _lookup_in_quarter(table, indices)
    if size <= _HALF:
        return _lookup_in_half(table, indices)
    if size <= _HALF + _QUARTER:
        return _lookup_in_three_quarters(table, indices)
    return _lookup_in_whole(table, indices)


@primitive(lambda array, indices: Lanes(array.dtype))
def gather(call: Call) -> Any:
    """`array[indices]`. Much slower than `lookup`."""
    builder = call.builder
    element = call.llvm(call.result.dtype)
    result = call.llvm(call.result)(None)
    for lane in map(INDEX, range(LANES)):
        index = builder.extract_element(call.values[1], lane)
        entry = builder.load(call.address(index, element))
        result = builder.insert_element(result, entry, lane)
    return result


@subroutine
def fetch(array: np.ndarray, start: int, size: int, indices: Any) -> Any:
    """`array[start + indices]` for indices below `size`, by the quickest way."""
    if size > _MOST_LOOKUPS * SHORT:
        return gather(array, indices + start)
    found = lookup(load_short(array, start), size, indices)
    for first in range(SHORT, size, SHORT):
        table = load_short(array, start + first)
        further = lookup(table, size - first, indices - first)
        found = where(indices >= first, further, found)
    return found


# Choosing and reducing


@primitive(lambda mask, a, b: common_type(a, b))
def where(call: Call) -> Any:
    a = call.vector(1, call.result)
    b = call.vector(2, call.result)
    return call.builder.select(call.values[0], a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@primitive(common_type)
def maximum(call: Call) -> Any:
    """Of floats."""
    a = call.vector(0, call.result)
    b = call.vector(1, call.result)
    return _larger(call.builder, a, b)


@primitive(lambda value: value)
def ones_in(call: Call) -> Any:
    """The number of bits that are set in each integer."""
    return intrinsic(call.builder, f"llvm.ctpop.v{LANES}i32", call.values[0])


@primitive(lambda value: value)
def ones_in_bytes(call: Call) -> Any:
    """The same for each byte by itself, which AVX2 does in fewer steps."""
    builder = call.builder
    in_bytes = builder.bitcast(call.values[0], ir.VectorType(ir.IntType(8), 4 * LANES))
    ones = intrinsic(builder, f"llvm.ctpop.v{4 * LANES}i8", in_bytes)
    return builder.bitcast(ones, call.llvm(call.result))


def _reduced(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine a vector's two halves until one lane is left."""
    value = call.values[0]
    while value.type.count > 1:
        value = combine(*split(call.builder, value, value.type.count // 2))
    return call.builder.extract_element(value, INDEX(0))


@primitive(lambda value: value.dtype)
def sum_of_lanes(call: Call) -> Any:
    return _reduced(call, call.builder.fadd)


@primitive(lambda value: value.dtype)
def largest_lane(call: Call) -> Any:
    return _reduced(call, partial(_larger, call.builder))
