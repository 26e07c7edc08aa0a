"""A Numba type that holds one number in each of 64 lanes, as an LLVM vector.

LLVM maps it to whatever SIMD registers the machine has. This module teaches Numba the
type and its operators. `lanes` has the functions that kernels call on it.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 64  # several registers' worth, so that one's work hides another's latency
CACHE_LINE = 64  # bytes
INDEX = ir.IntType(32)

# By width. LLVM finds these instructions by itself only within one basic block.
_PERMUTATIONS = {
    8: ("avx2", "llvm.x86.avx2.permps"),
    16: ("avx512f", "llvm.x86.avx512.permvar.sf.512"),
}


@cache
def has_feature(name: str) -> bool:
    """Whether the processor that kernels are compiled for has it."""
    from numba.core.registry import cpu_target

    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


class Lanes(types.Type):
    """The type of a vector."""

    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Lanes({dtype}, {width})")

    def with_dtype(self, dtype: Any) -> Lanes:
        return Lanes(dtype, self.width)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


class Call:
    """One call of a primitive, with what it takes to emit its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        _align_stack(builder.function)
        self.context = context
        self.builder = builder
        self.values = values
        self.types = signature.args
        self.result = signature.return_type

    def llvm(self, numba_type: Any) -> Any:
        return self.context.get_value_type(numba_type)

    def scalar(self, i: int, dtype: Any) -> Any:
        """Argument i, converted."""
        return self.context.cast(self.builder, self.values[i], self.types[i], dtype)

    def vector(self, i: int, like: Lanes) -> Any:
        """Argument i. A scalar is converted and repeated in every lane."""
        if isinstance(self.types[i], Lanes):
            return self.values[i]
        zeros = self.llvm(like)(None)
        first = self.builder.insert_element(zeros, self.scalar(i, like.dtype), INDEX(0))
        return self.builder.shuffle_vector(first, first, index_vector([0] * like.width))

    def address(self, offset: Any, pointee: Any) -> Any:
        """A pointer into the first argument, a contiguous array that is read flat."""
        if self.types[0].layout != "C":
            raise TypeError(f"Vectors need a contiguous array, not {self.types[0]}")
        array_struct = self.context.make_array(self.types[0])
        array = array_struct(self.context, self.builder, self.values[0])
        pointer = self.builder.gep(array.data, [offset])
        return self.builder.bitcast(pointer, pointee.as_pointer())

    def load(self, lanes: Lanes) -> Any:
        """The vector in the first argument at the offset in the second."""
        pointer = self.address(self.scalar(1, types.intp), self.llvm(lanes))
        return self.builder.load(pointer, align=1)


def _align_stack(function: Any) -> None:
    """Otherwise spilled vectors straddle cache lines, by the luck of the caller."""
    function.attributes.alignstack = CACHE_LINE
    function.attributes.add("nounwind")  # llvmlite prints no alignment by itself


Emitter = Callable[[Call], Any]


def primitive(typer: Callable[..., Any]) -> Callable[[Emitter], Any]:
    """Make a function that emits instructions callable in kernels.

    `typer` has the arguments that kernels pass. From their types it gives the result's,
    or None to refuse them.
    """

    def register(emit: Emitter) -> Any:
        anything = (types.Any,) * typer.__code__.co_argcount
        _register(emit, typer, emit, [anything])
        return emit

    return register


def _register(
    function: Any, typer: Callable[..., Any], emit: Emitter, patterns: list[tuple]
) -> None:
    type_callable(function)(lambda context: typer)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lambda *arguments: emit(Call(*arguments)))


def common_type(a: Any, b: Any) -> Any:
    """The type of two equal vectors, or of a vector beside a scalar. Otherwise None."""
    if not isinstance(a, Lanes):
        return b if isinstance(b, Lanes) else None
    if isinstance(b, Lanes) and a != b:
        return None
    return a


def index_vector(numbers: Any) -> Any:
    """A constant vector of integers."""
    return ir.VectorType(INDEX, len(numbers))(list(numbers))


def split(builder: Any, vector: Any, width: int) -> list[Any]:
    """A vector in pieces."""
    pieces = []
    for first in range(0, vector.type.count, width):
        chosen = index_vector(range(first, first + width))
        pieces.append(builder.shuffle_vector(vector, vector, chosen))
    return pieces


def join(builder: Any, pieces: list[Any]) -> Any:
    """The reverse of `split`."""
    while len(pieces) > 1:
        both = index_vector(range(2 * pieces[0].type.count))
        pairs = zip(pieces[::2], pieces[1::2])
        pieces = [builder.shuffle_vector(a, b, both) for a, b in pairs]
    return pieces[0]


def intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    """Call one of LLVM's own functions, whose result is like its first argument."""
    signature = ir.FunctionType(vectors[0].type, [each.type for each in vectors])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, vectors)


def permute_quarter(builder: Any, table: Any, indices: Any) -> Any:
    """`permute` of 8 lanes with indices under 4, which takes a third as long."""
    if not has_feature("avx2"):
        return permute(builder, table, indices)
    twice = builder.shuffle_vector(table, table, index_vector([0, 1, 2, 3] * 2))
    return intrinsic(builder, "llvm.x86.avx.vpermilvar.ps.256", twice, indices)


def permute(builder: Any, table: Any, indices: Any) -> Any:
    """`table[indices]`, for floats and indices of one width, modulo that width."""
    width = table.type.count
    feature, name = _PERMUTATIONS[width]
    if has_feature(feature):
        return intrinsic(builder, name, table, indices)
    wrapped = builder.and_(indices, index_vector([width - 1] * width))
    result = table.type(None)
    for lane in map(INDEX, range(width)):
        entry = builder.extract_element(table, builder.extract_element(wrapped, lane))
        result = builder.insert_element(result, entry, lane)
    return result


_OPERANDS = [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]


def _define_arithmetic(function: Any, on_floats: str = "", on_others: str = "") -> None:
    """An operator, by the names of its LLVM instructions."""

    def emit(call: Call) -> Any:
        a = call.vector(0, call.result)
        b = call.vector(1, call.result)
        if isinstance(call.result.dtype, types.Float):
            # Fusing is allowed, but not reordering, which would undo `exp`'s rounding.
            return getattr(call.builder, on_floats)(a, b, flags=["contract"])
        return getattr(call.builder, on_others)(a, b)

    _register(function, common_type, emit, _OPERANDS)


def _define_comparison(function: Any, sign: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        lanes = common_type(a, b)
        return None if lanes is None else lanes.with_dtype(types.boolean)

    def emit(call: Call) -> Any:
        lanes = common_type(*call.types)
        a = call.vector(0, lanes)
        b = call.vector(1, lanes)
        if isinstance(lanes.dtype, types.Float):
            return call.builder.fcmp_ordered(sign, a, b)
        return call.builder.icmp_signed(sign, a, b)

    _register(function, typer, emit, _OPERANDS)


_define_arithmetic(operator.add, "fadd", "add")
_define_arithmetic(operator.iadd, "fadd", "add")
_define_arithmetic(operator.sub, "fsub", "sub")
_define_arithmetic(operator.isub, "fsub", "sub")
_define_arithmetic(operator.mul, "fmul", "mul")
_define_arithmetic(operator.imul, "fmul", "mul")
_define_arithmetic(operator.truediv, on_floats="fdiv")
_define_arithmetic(operator.and_, on_others="and_")
_define_arithmetic(operator.or_, on_others="or_")
_define_arithmetic(operator.xor, on_others="xor")
_define_arithmetic(operator.ixor, on_others="xor")
_define_arithmetic(operator.lshift, on_others="shl")
_define_arithmetic(operator.rshift, on_others="lshr")  # shifts zeros in
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
