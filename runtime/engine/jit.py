"""What numba must learn to compile the engine: structs, lanes, and calls into a model's kernels.

Compiled functions allocate nothing, so their object code needs no interpreter and no numba to run.
Their signatures come from their annotations. An error, such as a failing `assert`, is handed up to
`library`, which raises it.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_global, make_concrete_template
from numba.cpython import slicing
from numba.np.arrayobj import populate_array

from covaria.compiler.native.layout import LANES
from covaria.runtime.engine.struct import CHECKED, JET, ArrayKind, Struct, kind_of

F = TypeVar("F", bound=Callable[..., Any])

WORD, REAL = ir.IntType(64), ir.DoubleType()
VECTOR = ir.VectorType(REAL, LANES)
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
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


class StructFields(Template):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return _numba_type(struct.fields[name][1])


LANES_TYPE = LanesType("Lanes")


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayKind):
        element = LANES_TYPE if kind.element == JET else numba.from_dtype(kind.element)
        return types.Array(element, kind.dimensions, "C")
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
    dispatcher = numba.njit(signature, forceinline=inline, **OPTIONS)(function)
    description = dispatcher.overloads[signature.args].fndesc
    MODULES[function] = description.mangled_name, dispatcher.inspect_llvm(signature.args)

    def call(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.call_internal(builder, description, signature, args)

    _declare(function, signature, call)
    return function


def inlined(function: F) -> F:
    """For what every row goes through, where a call would cost as much as the work."""
    return compiled(function, inline=True)


def _check_index(context: Any, builder: Any, index: Any, length: Any, axis: Any = None) -> None:
    """In place of numba's check, whose error does not say where it happened."""
    where = f"{context.fndesc.modname}.{context.fndesc.qualname}"
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
        context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds in {where}",))


cgutils.do_boundscheck = _check_index
# No index counts from the end: a negative one is a mistake, and testing for it costs time.
slicing.fix_index = lambda builder, index, length: index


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
    array = context.make_array(field)(context, builder)
    shape = [
        _constant(builder, _word(builder, struct, offset + 1 + i)) for i in range(kind.dimensions)
    ]
    strides = [WORD(kind.element.itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = _constant(builder, _word(builder, struct, offset, array.data.type))
    populate_array(array, data, shape, strides, strides[-1], None)
    return array._getvalue()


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


# Lanes: a + b, a - b, number * a, a / b and a[lane], and the three functions below.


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
):
    _define(_operator, LANES_TYPE, (_left, LANES_TYPE), _arithmetic(_instruction))
_define(operator.getitem, types.float64, (LANES_TYPE, types.int64), ir.IRBuilder.extract_element)


def _flat(typing: Any, bank: Any) -> Any:
    line = bank.copy(ndim=1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(bank)(context, builder, args[0])
        view, size = context.make_array(line)(context, builder), WORD(JET.itemsize)
        populate_array(view, source.data, [source.nitems], [size], size, None)
        return view._getvalue()

    return line(bank), emit


flat: Callable[..., Any] = extending.intrinsic(_flat)
"""`flat(bank)[i]`: the slabs follow one another."""


def _run(typing: Any, address: Any, a: Any, b: Any, c: Any, blocks: Any, n_etas: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:4], args[1:4], strict=True)
        ]
        if CHECKED:
            last_slab = builder.mul(args[4], builder.add(args[5], WORD(1)))
            for array in arrays:
                _check_index(context, builder, last_slab, builder.extract_value(array.shape, 0))
        banks = [array.data for array in arrays]
        kernel = ir.FunctionType(ir.VoidType(), [*(bank.type for bank in banks), WORD, WORD])
        pointer = builder.inttoptr(args[0], kernel.as_pointer())
        builder.call(pointer, [*banks, *args[4:]], attrs=("nounwind",))

    return types.none(types.int64, a, b, c, types.int64, types.int64), emit


run: Callable[..., None] = extending.intrinsic(_run)
"""`run(kernel, registers, source, target, blocks, n_etas)` calls one of a model's kernels."""
