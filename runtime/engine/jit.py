"""What numba must learn to compile the engine: structs, arrays, lanes, and calls to kernels.

Compiled functions allocate nothing, so their object code needs no interpreter and no numba to run.
Their signatures come from their annotations. An error, such as a failing `assert`, is handed up to
`library`, which raises it.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar, get_type_hints

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.sigutils import normalize_signature
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_global,
    make_concrete_template,
)

from covaria.compiler.native.layout import LANES
from covaria.runtime.engine.struct import CHECKED, JET, ArrayKind, Struct, kind_of

F = TypeVar("F", bound=Callable[..., Any])

WORD, REAL = ir.IntType(64), ir.DoubleType()
VECTOR = ir.VectorType(REAL, LANES)
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_compile": True}
OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "boundscheck": CHECKED}
SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}

MODULES: dict[object, tuple[str, str]] = {}
"""The symbol and the LLVM text of every compiled function."""

NumbaType: Any = types.Type
Template: Any = AttributeTemplate


class LanesType(NumbaType):  # type: ignore[misc]
    pass


class StructType(NumbaType):  # type: ignore[misc]
    def __init__(self, struct: type[Struct]) -> None:
        self.fields = struct.fields
        super().__init__(struct.__name__)


class ArrayType(NumbaType):  # type: ignore[misc]
    """An address and a shape. numba's own arrays take several times as long to compile."""

    def __init__(self, element: Any, dimensions: int) -> None:
        self.element, self.dimensions = element, dimensions
        super().__init__(f"{element}[{dimensions}]")

    def indexed(self, index: Any) -> Any:
        left = self.dimensions - (len(index) if isinstance(index, types.BaseTuple) else 1)
        return ArrayType(self.element, left) if left else self.element


class ArrayFields(Template):  # type: ignore[misc]
    key = ArrayType

    def resolve_shape(self, array: ArrayType) -> Any:
        return types.UniTuple(types.int64, array.dimensions)


class StructFields(Template):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return _numba_type(struct.fields[name][1])


LANES_TYPE = LanesType("Lanes")


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayKind):
        element = LANES_TYPE if kind.element == JET else numba.from_dtype(kind.element)
        return ArrayType(element, kind.dimensions)
    return SCALARS[kind] if kind in SCALARS else StructType(kind)


def _signature(function: Callable[..., Any]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    kinds = {name: _numba_type(kind_of(hint)) for name, hint in hints.items()}
    return kinds.pop("return")(*kinds.values())


def _declare(name: Any, signature: Any, lower: Callable[..., Any]) -> None:
    """Makes `name` callable from compiled code."""
    infer_global(name, types.Function(make_concrete_template(name.__name__, name, [signature])))
    extending.lower_builtin(name, *signature.args)(lower)


def compiled(function: F, inline: bool = False) -> F:
    """Compiles at once, so a function stands below those that it calls.

    Callers refer to it by name, and all of MODULES are linked once. Left to itself, numba would
    copy it into each caller and compile it there again, which takes three times as long.
    """
    signature = _signature(function)
    flags, contexts = compiler.Flags(), (cpu_target.typing_context, cpu_target.target_context)
    for name, value in (OPTIONS | {"forceinline": inline}).items():
        setattr(flags, name, value)
    with global_compiler_lock:
        result = compiler.compile_extra(
            *contexts, function, *normalize_signature(signature), flags, {}
        )
        # Finalising links numba's helpers in. Its last step would make machine code, for nobody.
        result.library._finalize_final_module = lambda: None
        result.library.finalize()
    description = result.fndesc
    MODULES[function] = description.mangled_name, result.library.get_llvm_str()

    def call(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.call_internal(builder, description, signature, args)

    _declare(function, signature, call)
    return function


def inlined(function: F) -> F:
    """For what every row goes through, where a call would cost as much as the work."""
    return compiled(function, inline=True)


# Arrays: a[i, j], a[i, j] = x, a[i] for a part, len(a) and a.shape. No index counts from the end.


def _array(builder: Any, data: Any, shape: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, cgutils.pack_array(builder, shape)])


def _shape(builder: Any, array: Any) -> list[Any]:
    return [builder.extract_value(array, [1, i]) for i in range(array.type.elements[1].count)]


def _check_index(context: Any, builder: Any, index: Any, length: Any) -> None:
    where = f"{context.fndesc.modname}.{context.fndesc.qualname}"
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
        context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds in {where}",))


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, list[Any]]:
    """The address of what an index names, and the shape that is left."""
    kind, shape, offset = signature.args[1], _shape(builder, args[0]), None
    indices = [(args[1], kind)]
    if isinstance(kind, types.BaseTuple):
        indices = [*zip(cgutils.unpack_tuple(builder, args[1]), kind, strict=True)]
    for (index, index_kind), length in zip(indices, shape, strict=False):
        word = context.cast(builder, index, index_kind, types.int64)
        if CHECKED:
            _check_index(context, builder, word, length)
        offset = word if offset is None else builder.add(builder.mul(offset, length), word)
    left = shape[len(indices) :]
    offset = reduce(builder.mul, left, offset)
    return builder.gep(builder.extract_value(args[0], 0), [offset], inbounds=True), left


def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, left = _locate(context, builder, signature, args)
    if left:
        return _array(builder, address, left)
    return context.unpack_value(builder, signature.return_type, address, align=8)


def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    element, address = signature.args[0].element, _locate(context, builder, signature, args)[0]
    value = context.cast(builder, args[2], signature.args[2], element)
    context.pack_value(builder, element, value, address, align=8)


def _on_arrays(
    name: Any, count: int, result: Callable[..., Any], lower: Callable[..., Any]
) -> None:
    """Defines a function of an array and `count` more arguments."""

    def generic(_: Any, args: Any, __: Any) -> Any:
        return result(*args)(*args) if isinstance(args[0], ArrayType) else None

    infer_global(name)(type(name.__name__, (AbstractTemplate,), {"generic": generic}))
    extending.lower_builtin(name, ArrayType, *[types.Any] * count)(lower)


def _array_model(manager: Any, array: ArrayType) -> Any:
    element = manager.lookup(array.element).get_data_type()
    parts = [element.as_pointer(), ir.ArrayType(WORD, array.dimensions)]
    return extending.models.PrimitiveModel(manager, array, ir.LiteralStructType(parts))


extending.register_model(ArrayType)(_array_model)
_on_arrays(operator.getitem, 1, ArrayType.indexed, _get_item)
_on_arrays(operator.setitem, 2, lambda *_: types.none, _set_item)
_on_arrays(len, 0, lambda _: types.int64, lambda _, b, __, args: b.extract_value(args[0], [1, 0]))
extending.infer_getattr(ArrayFields)
extending.lower_getattr(ArrayType, "shape")(lambda _, b, __, array: b.extract_value(array, 1))


# Structs


def _word(builder: Any, struct: Any, offset: int, content: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(struct, [WORD(offset)]), content.as_pointer())


def _constant(builder: Any, word: Any) -> Any:
    """Only Python points a field at an array or a struct, so LLVM need not load it twice."""
    loaded = builder.load(word)
    loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
    return loaded


def _get_field(context: Any, builder: Any, owner: StructType, struct: Any, name: str) -> Any:
    offset, kind = owner.fields[name]
    field = _numba_type(kind)
    if isinstance(field, StructType):
        return _constant(builder, _word(builder, struct, offset, WORD.as_pointer()))
    if not isinstance(kind, ArrayKind):
        return context.unpack_value(
            builder, field, _word(builder, struct, offset, context.get_data_type(field))
        )
    words = (_word(builder, struct, offset + 1 + i) for i in range(kind.dimensions))
    data = _word(builder, struct, offset, context.get_data_type(field.element).as_pointer())
    return _array(builder, _constant(builder, data), [_constant(builder, word) for word in words])


def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    field = _numba_type(kind)
    value = context.cast(builder, args[1], signature.args[1], field)
    context.pack_value(
        builder, field, value, _word(builder, args[0], offset, context.get_data_type(field))
    )


def _model(value: Any) -> Callable[..., Any]:
    return lambda manager, kind: extending.models.PrimitiveModel(manager, kind, value)


extending.register_model(StructType)(_model(WORD.as_pointer()))
extending.register_model(LanesType)(_model(VECTOR))
extending.infer_getattr(StructFields)
extending.lower_getattr_generic(StructType)(_get_field)
extending.lower_setattr_generic(StructType)(_set_field)


# Lanes: a + b, a - b, number * a, a * b, a / b and a[lane], and the three functions below.


def _define(name: Any, result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    _declare(name, result(*arguments), lambda _, builder, __, args: emit(builder, *args))


def _lanes_from(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, LANES_TYPE, arguments, emit)
        return emit

    return define


@_lanes_from(types.float64, types.int64)
def lanes(builder: Any, number: Any, lane: Any) -> Any:
    """`lanes(number, lane)`: that number in that lane, and 0 in the others."""
    return builder.insert_element(VECTOR(None), number, lane)


@_lanes_from(types.float64)
def everywhere(builder: Any, number: Any) -> Any:
    first = builder.insert_element(VECTOR(None), number, WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_lanes_from(LANES_TYPE)
def magnitude(builder: Any, a: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, VECTOR(None)), builder.fneg(a), a)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        a = a if a.type == VECTOR else everywhere(builder, a)
        return getattr(builder, instruction)(a, b, flags=("contract",))

    return emit


for _operator, _left, _instruction in (
    (operator.add, LANES_TYPE, "fadd"),
    (operator.iadd, LANES_TYPE, "fadd"),
    (operator.sub, LANES_TYPE, "fsub"),
    (operator.isub, LANES_TYPE, "fsub"),
    (operator.truediv, LANES_TYPE, "fdiv"),
    (operator.mul, types.float64, "fmul"),
    (operator.mul, LANES_TYPE, "fmul"),
):
    _define(_operator, LANES_TYPE, (_left, LANES_TYPE), _arithmetic(_instruction))
_define(operator.getitem, types.float64, (LANES_TYPE, types.int64), ir.IRBuilder.extract_element)


def _flat(typing: Any, bank: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.mul(*_shape(builder, args[0]))
        return _array(builder, builder.extract_value(args[0], 0), [size])

    return ArrayType(LANES_TYPE, 1)(bank), emit


flat: Callable[..., Any] = extending.intrinsic(_flat)
"""`flat(bank)[i]`: the slabs follow one another."""


def _numbers(typing: Any, bank: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *outer, last = _shape(builder, args[0])
        data = builder.bitcast(builder.extract_value(args[0], 0), REAL.as_pointer())
        return _array(builder, data, [*outer, builder.mul(last, WORD(LANES))])

    return ArrayType(types.float64, bank.dimensions)(bank), emit


numbers: Callable[..., Any] = extending.intrinsic(_numbers)
"""`numbers(bank)[slab, i]`: the lanes of a slab's variables follow one another."""


def _run(typing: Any, address: Any, a: Any, b: Any, c: Any, blocks: Any, n_etas: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if CHECKED:
            last_slab = builder.mul(args[4], builder.add(args[5], WORD(1)))
            for array in args[1:4]:
                _check_index(context, builder, last_slab, _shape(builder, array)[0])
        banks = [builder.extract_value(array, 0) for array in args[1:4]]
        kernel = ir.FunctionType(ir.VoidType(), [*(bank.type for bank in banks), WORD, WORD])
        pointer = builder.inttoptr(args[0], kernel.as_pointer())
        builder.call(pointer, [*banks, *args[4:]], attrs=("nounwind",))

    return types.none(types.int64, a, b, c, types.int64, types.int64), emit


run: Callable[..., None] = extending.intrinsic(_run)
"""`run(kernel, registers, source, target, blocks, n_etas)` calls one of a model's kernels."""
