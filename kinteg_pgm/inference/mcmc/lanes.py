"""A Numba type that holds one number for each of 64 chains, as an LLVM vector.

Kernels use it like a scalar, with operators and the functions below, and LLVM maps it to whatever SIMD
registers the machine has. A scalar beside a vector is converted to its type and repeated.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ...core.runtime import subroutine

LANES = 64
SHORT = 16  # the entries that `lookup` reaches, and the width of `load_short`
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager,
            lanes,
            ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.width),
        )


class _Code:
    """What a primitive needs to emit its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def llvm(self, numba_type: Any) -> Any:
        return self.context.get_value_type(numba_type)

    def scalar(self, i: int, dtype: Any) -> Any:
        return self.context.cast(self.builder, self.values[i], self.types[i], dtype)

    def vector(self, i: int, like: Lanes) -> Any:
        if isinstance(self.types[i], Lanes):
            return self.values[i]
        one = self.builder.insert_element(
            self.llvm(like)(None), self.scalar(i, like.dtype), _INDEX(0)
        )
        return self.builder.shuffle_vector(
            one, one, ir.VectorType(_INDEX, like.width)(None)
        )

    def address(self, offset: Any, pointee: Any) -> Any:
        """A pointer into the first argument, a contiguous array that is read flat."""
        if self.types[0].layout != "C":
            raise TypeError(f"Vectors need a contiguous array, not {self.types[0]}")
        data = self.context.make_array(self.types[0])(
            self.context, self.builder, self.values[0]
        ).data
        return self.builder.bitcast(
            self.builder.gep(data, [offset]), pointee.as_pointer()
        )

    def load(self, lanes: Lanes) -> Any:
        return self.builder.load(
            self.address(self.scalar(1, types.intp), self.llvm(lanes)), align=1
        )

    def each_lane(self, indices: Any, element: Callable[[Any], Any]) -> Any:
        result = self.llvm(self.result)(None)
        for lane in map(_INDEX, range(indices.type.count)):
            result = self.builder.insert_element(
                result, element(self.builder.extract_element(indices, lane)), lane
            )
        return result


def _primitive(
    typer: Callable[..., Any], name: Any = None
) -> Callable[[Callable[[_Code], Any]], Any]:
    """Make a function that emits instructions callable in kernels. `typer` gives the result's type."""

    def register(emit: Callable[[_Code], Any]) -> Any:
        type_callable(name or emit)(lambda context: typer)
        anything = (types.Any,) * typer.__code__.co_argcount
        for pattern in (
            [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]
            if name
            else [anything]
        ):
            lower_builtin(name or emit, *pattern)(
                lambda *arguments: emit(_Code(*arguments))
            )
        return emit

    return register


def _common(a: Any, b: Any) -> Any:
    if isinstance(a, Lanes):
        return a if a == b or not isinstance(b, Lanes) else None
    return b if isinstance(b, Lanes) else None


def _define_operator(name: Any, on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha()

    def emit(code: _Code) -> Any:
        lanes, builder = _common(*code.types), code.builder
        a, b, floats = (
            code.vector(0, lanes),
            code.vector(1, lanes),
            isinstance(lanes.dtype, types.Float),
        )
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(
                on_floats, a, b
            )
        return (
            getattr(builder, on_floats)(a, b, flags=["contract"])
            if floats
            else getattr(builder, on_integers)(a, b)
        )

    def typer(a: Any, b: Any) -> Any:
        lanes = _common(a, b)
        return Lanes(types.boolean, lanes.width) if lanes and compares else lanes

    _primitive(typer, name)(emit)


for _names, _on_floats, _on_integers in [
    ("add iadd", "fadd", "add"),
    ("sub isub", "fsub", "sub"),
    ("mul imul", "fmul", "mul"),
    ("truediv", "fdiv", "none"),
    ("and_", "none", "and_"),
    ("or_", "none", "or_"),
    ("xor ixor", "none", "xor"),
    ("lshift", "none", "shl"),
    ("rshift", "none", "lshr"),
    *(
        (name, sign, sign)
        for name, sign in [
            ("lt", "<"),
            ("le", "<="),
            ("gt", ">"),
            ("ge", ">="),
            ("eq", "=="),
        ]
    ),
]:
    for _name in _names.split():
        _define_operator(getattr(operator, _name), _on_floats, _on_integers)


def _computing(dtype: Any) -> Any:
    """States are stored in 16 bits, but all integers are computed with in 32."""
    return dtype if isinstance(dtype, types.Float) else types.int32


@_primitive(lambda value: Lanes(types.float32))
def floats(code: _Code) -> Any:
    """A scalar in every lane, or integer lanes converted."""
    if isinstance(code.types[0], Lanes):
        return code.builder.sitofp(code.values[0], code.llvm(code.result))
    return code.vector(0, code.result)


@_primitive(lambda value: Lanes(types.int32))
def integers(code: _Code) -> Any:
    """A scalar in every lane, or float lanes truncated."""
    if isinstance(code.types[0], Lanes):
        return code.builder.fptosi(code.values[0], code.llvm(code.result))
    return code.vector(0, code.result)


@_primitive(lambda value: Lanes(types.float64))
def doubles(code: _Code) -> Any:
    """A scalar in every lane, or float lanes widened, for long sums."""
    if isinstance(code.types[0], Lanes):
        return code.builder.fpext(code.values[0], code.llvm(code.result))
    return code.vector(0, code.result)


@_primitive(lambda value: Lanes(types.float32))
def narrowed(code: _Code) -> Any:
    return code.builder.fptrunc(code.values[0], code.llvm(code.result))


@_primitive(lambda: Lanes(types.int32))
def lane_numbers(code: _Code) -> Any:
    return code.llvm(code.result)(list(range(LANES)))


@_primitive(lambda array, offset: Lanes(_computing(array.dtype)))
def load(code: _Code) -> Any:
    stored = Lanes(code.types[0].dtype)
    value = code.load(stored)
    return (
        value
        if stored == code.result
        else code.builder.zext(value, code.llvm(code.result))
    )


@_primitive(lambda array, offset: Lanes(array.dtype, SHORT))
def load_short(code: _Code) -> Any:
    return code.load(code.result)


@_primitive(
    lambda array, offset, value: (
        types.none if value.dtype == _computing(array.dtype) else None
    )
)
def store(code: _Code) -> Any:
    stored = code.llvm(Lanes(code.types[0].dtype, code.types[2].width))
    value = code.builder.trunc(code.values[2], stored)
    code.builder.store(value, code.address(code.scalar(1, types.intp), stored), align=1)
    return code.context.get_dummy_value()


@_primitive(lambda table, indices: Lanes(table.dtype))
def lookup(code: _Code) -> Any:
    """`table[indices]` for a short vector, with indices modulo its width. LLVM makes this one permutation."""
    builder, (table, indices) = code.builder, code.values
    # Without AVX-512 a permutation reaches eight entries, so each half of the table needs its own.
    width = (
        SHORT if "+avx512f" in code.context.codegen().magic_tuple()[2] else SHORT // 2
    )
    pieces, parts = _pieces(builder, table, width), []
    for part in _pieces(builder, indices, width):
        low, *high = (
            builder.call(_permutation(builder.module, piece.type), [piece, part])
            for piece in pieces
        )
        upper = builder.icmp_signed(
            "!=", builder.and_(part, part.type([width] * width)), part.type(None)
        )
        parts.append(builder.select(upper, high[0], low) if high else low)
    while len(parts) > 1:
        both = ir.VectorType(_INDEX, 2 * parts[0].type.count)(
            [*range(2 * parts[0].type.count)]
        )
        parts = [
            builder.shuffle_vector(a, b, both) for a, b in zip(parts[::2], parts[1::2])
        ]
    return parts[0]


def _pieces(builder: Any, vector: Any, width: int) -> list[Any]:
    places = (
        ir.VectorType(_INDEX, width)([*range(i, i + width)])
        for i in range(0, vector.type.count, width)
    )
    return [builder.shuffle_vector(vector, vector, chosen) for chosen in places]


def _permutation(module: Any, short: Any) -> Any:
    indices = ir.VectorType(_INDEX, width := short.count)
    function = cgutils.get_or_insert_function(
        module, ir.FunctionType(short, [short, indices]), "kinteg_permute"
    )
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder, result = ir.IRBuilder(function.append_basic_block()), short(None)
        table, wrapped = (
            function.args[0],
            builder.and_(function.args[1], indices([width - 1] * width)),
        )
        for lane in map(_INDEX, range(width)):
            entry = builder.extract_element(
                table, builder.extract_element(wrapped, lane)
            )
            result = builder.insert_element(result, entry, lane)
        builder.ret(result)
    return function


@_primitive(lambda array, indices: Lanes(array.dtype))
def gather(code: _Code) -> Any:
    """`array[indices]`. Much slower than `lookup`."""
    element = code.llvm(code.result.dtype)
    return code.each_lane(
        code.values[1], lambda index: code.builder.load(code.address(index, element))
    )


@_primitive(lambda mask, a, b: _common(a, b))
def where(code: _Code) -> Any:
    return code.builder.select(
        code.values[0], code.vector(1, code.result), code.vector(2, code.result)
    )


@_primitive(lambda a, b: _common(a, b))
def maximum(code: _Code) -> Any:
    """Of floats."""
    a, b = code.vector(0, code.result), code.vector(1, code.result)
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), a, b)


@_primitive(
    lambda value: Lanes(types.int32 if value.dtype == types.float32 else types.float32)
)
def same_bits(code: _Code) -> Any:
    return code.builder.bitcast(code.values[0], code.llvm(code.result))


def _fold(code: _Code, combine: Callable[[Any, Any], Any]) -> Any:
    value, width = code.values[0], LANES
    while width := width // 2:
        value = combine(*_pieces(code.builder, value, width))
    return code.builder.extract_element(value, _INDEX(0))


@_primitive(lambda value: value.dtype)
def sum_of_lanes(code: _Code) -> Any:
    return _fold(code, code.builder.fadd)


@_primitive(lambda value: value.dtype)
def largest_lane(code: _Code) -> Any:
    return _fold(
        code,
        lambda a, b: code.builder.select(code.builder.fcmp_ordered(">", a, b), a, b),
    )


_LN2 = math.log(2)
_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
_ROUNDER = (
    1.5 * 2**23
)  # adding this leaves the nearest integer in a float's lowest bits


@subroutine
def exp(x: Any) -> Any:
    """For x <= 0, to float32's precision, and exactly 0 below -87."""
    clipped = maximum(x, -87.0)
    shifted = clipped * (1 / _LN2) + _ROUNDER
    rest = clipped - (shifted - _ROUNDER) * _LN2
    value = (
        ((((rest * (1 / 720) + 1 / 120) * rest + 1 / 24) * rest + 1 / 6) * rest + 0.5)
        * rest
        + 1.0
    ) * rest + 1.0
    return where(
        x > -87.0, same_bits(same_bits(value) + (same_bits(shifted) << 23)), 0.0
    )


@subroutine
def log(x: Any) -> Any:
    """For x >= 1."""
    power = (same_bits(x) - _ROOT_HALF) >> 23
    mantissa = same_bits(same_bits(x) - (power << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return (
        ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0
    ) * ratio + floats(power) * _LN2


@subroutine
def uniform(generators: np.ndarray) -> Any:
    """A draw from (0, 1) in each lane, from a xoshiro128+ generator of its own (Blackman and Vigna)."""
    a, b = load(generators, 0), load(generators, LANES)
    c, d = load(generators, 2 * LANES), load(generators, 3 * LANES)
    bits = a + d
    c, d = c ^ a, d ^ b
    store(generators, 0, a ^ d)
    store(generators, LANES, b ^ c)
    store(generators, 2 * LANES, c ^ (b << 9))
    store(generators, 3 * LANES, (d << 11) | (d >> 21))
    return (floats(bits >> 9) + 0.5) * 2.0**-23


def aligned(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    first = -raw.ctypes.data % 64
    return raw[first : first + size].view(dtype).reshape(shape)


@subroutine
def fetch(array: np.ndarray, start: int, size: int, indices: Any) -> Any:
    """`array[start + indices]` for indices below `size`, by the quickest way."""
    if size > 8 * SHORT:
        return gather(array, indices + start)
    found = lookup(load_short(array, start), indices)
    for first in range(SHORT, size, SHORT):
        found = where(
            indices >= first, lookup(load_short(array, start + first), indices), found
        )
    return found
